package target

import (
	"fmt"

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
