package notification

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// Filter says what a Notifier asks for.
type Filter struct {
	spec     *drover.NotifierSpec
	selector labels.Selector
}

// FilterOf returns a Filter that passes nothing together with an error.
func FilterOf(spec *drover.NotifierSpec) (Filter, error) {
	if spec.Selector == nil {
		return Filter{spec, labels.Everything()}, nil
	}
	selector, err := target.Selector(spec.Selector)
	if err != nil {
		return Filter{spec, labels.Nothing()}, fault.Permanent("selector is invalid: %w", err)
	}
	return Filter{spec, selector}, nil
}

func (f Filter) Selects(kind string, object metav1.Object) bool {
	return (kind == "GitRepo" || !f.spec.Type.SetsCommitStatus()) && f.selector.Matches(labels.Set(object.GetLabels()))
}

func (f Filter) Wants(event drover.Event) bool {
	switch {
	case event == drover.EventDeployed && f.spec.Type.SetsCommitStatus():
		return true
	case len(f.spec.Events) == 0:
		return event != "" && event != drover.EventDeployed
	}
	return slices.Contains(f.spec.Events, event)
}
