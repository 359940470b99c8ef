package target

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/readiness"
)

// CheckPatchesAndRules returns the patches and rules of readiness that cannot work with any chart. Each path starts
// with prefix, and each error with its path.
func CheckPatchesAndRules(prefix string, patches []fleet.Patch, rules []fleet.ReadinessRule) (refusals []Refusal) {
	passes := func(path string, err error) bool {
		if err != nil {
			refusals = append(refusals, Refusal{prefix + path, fault.Permanent("%s%s: %w", prefix, path, err)})
		}
		return err == nil
	}
	if passes("patches", patch.CheckLimits(patches)) {
		for n, p := range patches {
			passes(fmt.Sprintf("patches[%d]", n), patch.Check(p))
		}
	}
	if passes("readiness", readiness.CheckLimits(rules)) {
		for n, rule := range rules {
			passes(fmt.Sprintf("readiness[%d]", n), readiness.Check(rule))
		}
	}
	return refusals
}

// FirstRefusal returns the error of the first refusal, or nil.
func FirstRefusal(refusals []Refusal) error {
	if len(refusals) == 0 {
		return nil
	}
	return refusals[0].Err
}

// Refusal is a field for which the server does not accept a HelmOp.
type Refusal struct {
	Path string
	Err  error
}

// Refusals checks a HelmOp's own fields, which leaves out its chart.
func Refusals(op *fleet.HelmOp) (refusals []Refusal) {
	refuse := func(path, format string, args ...any) {
		refusals = append(refusals, Refusal{path, fault.Permanent(format, args...)})
	}
	if len(op.Name) > validation.LabelValueMaxLength {
		refuse("metadata.name", "the name has %d characters, and labels that hold it allow %d: "+
			"give the HelmOp a shorter one", len(op.Name), validation.LabelValueMaxLength)
	}
	if interval, err := op.Spec.PollingInterval.Parse(); err != nil {
		refuse("spec.pollingInterval", "spec.pollingInterval: %w", err)
	} else if interval < 0 {
		refuse("spec.pollingInterval", "spec.pollingInterval is negative: to turn polling off, remove it")
	}
	var problems []string
	for key, value := range op.Spec.Labels {
		for _, problem := range append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...) {
			problems = append(problems, fmt.Sprintf("%.80q: %s", key, problem))
		}
	}
	if len(problems) > 0 {
		refuse("spec.labels", "spec.labels: %s", strings.Join(slices.Sorted(slices.Values(problems)), "; "))
	}
	return refusals
}
