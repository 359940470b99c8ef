package lint

import (
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// patchesAndRules parses each patch, and compiles each rule of readiness.
func (c *checker) patchesAndRules(prefix string, patches []fleet.Patch, rules []fleet.ReadinessRule) {
	for _, refusal := range target.CheckPatchesAndRules(c.prefix+prefix, patches, rules) {
		c.faults = append(c.faults, Fault{Path: refusal.Path, Message: refusal.Err.Error()})
	}
}
