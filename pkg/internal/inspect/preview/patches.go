package preview

import (
	"fmt"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/readiness"
	"github.com/drover-io/drover/pkg/internal/release"
)

// Patches names each of the release's patches by what it is aimed at.
func (r *Release) Patches() (described []string) {
	for n, p := range r.desired.Patches {
		described = append(described, patch.Describe(n, p))
	}
	return described
}

// Readiness returns the release's own rules of readiness, and whether it has to pass the chart's tests.
func (r *Release) Readiness() (rules []fleet.ReadinessRule, test bool) {
	return r.desired.Readiness, r.desired.Test
}

// notesOn says what patches, rules of readiness and tests come to for the rendered objects.
func notesOn(d release.Desired, rendered release.Rendering) (notes []string) {
	for _, sentence := range rendered.UnmatchedPatches {
		notes = append(notes, sentence+", so it has no effect")
	}
	used := map[fleet.ReadinessRule]int{}
	for _, object := range rendered.Objects {
		if rule, found := readiness.RuleFor(d.Readiness, object.GroupVersionKind()); found {
			used[rule]++
		}
	}
	for _, rule := range d.Readiness {
		notes = append(notes, fmt.Sprintf("the readiness rule for %s %s decides for %d of the objects",
			rule.APIVersion, rule.Kind, used[rule]))
	}
	if d.Test && rendered.Tests == 0 {
		notes = append(notes, "helm.test is set, and the chart has no test hooks")
	} else if d.Test {
		notes = append(notes, fmt.Sprintf("it is Ready only once the chart's test hooks have passed (%d)", rendered.Tests))
	}
	return notes
}
