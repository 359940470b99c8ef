package e2e

import (
	"errors"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// eachSite joins one check for every site.
func eachSite(of func(*framework.Cluster) framework.Check, sites ...*framework.Cluster) framework.Check {
	return func() error {
		var errs []error
		for _, s := range sites {
			errs = append(errs, of(s)())
		}
		return errors.Join(errs...)
	}
}

// haveValues checks the final values of a release on every site.
func haveValues(release, want string, sites ...*framework.Cluster) framework.Check {
	return eachSite(func(s *framework.Cluster) framework.Check { return s.Values(release, want) }, sites...)
}

// runVersion checks the chart version of a release of sandbox.App on every site.
func runVersion(release, want string, sites ...*framework.Cluster) framework.Check {
	return eachSite(func(s *framework.Cluster) framework.Check {
		return s.Field("ConfigMap", release, ".data.version", want)
	}, sites...)
}

// helmOpSays checks a HelmOp's status, once that is about the present spec.
func helmOpSays(w *framework.Workspace, name string, holds func(fleet.HelmOpStatus) bool) framework.Check {
	return framework.Matches(w, name, func(op *fleet.HelmOp) error {
		ready := conditionOf(op.Status.Conditions, fleet.ConditionReady)
		return framework.Expect(ready.ObservedGeneration == op.Generation && holds(op.Status), "HelmOp %s has status %s", name, framework.ToJSON(op.Status))
	})
}

// conditionOf returns the condition of that type, or an empty one.
func conditionOf(conditions []fleet.Condition, conditionType string) fleet.Condition {
	for _, c := range conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return fleet.Condition{}
}
