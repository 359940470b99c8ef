package e2e

import (
	"errors"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// eachCluster joins one check for every cluster.
func eachCluster(of func(*framework.Cluster) framework.Check, clusters ...*framework.Cluster) framework.Check {
	return func() error {
		var errs []error
		for _, s := range clusters {
			errs = append(errs, of(s)())
		}
		return errors.Join(errs...)
	}
}

// haveValues checks the final values of a release on every cluster.
func haveValues(release, want string, clusters ...*framework.Cluster) framework.Check {
	return eachCluster(func(s *framework.Cluster) framework.Check { return s.Values(release, want) }, clusters...)
}

// runVersion checks the chart version of a release of sandbox.App on every cluster.
func runVersion(release, want string, clusters ...*framework.Cluster) framework.Check {
	return eachCluster(func(s *framework.Cluster) framework.Check {
		return s.Field("ConfigMap", release, ".data.version", want)
	}, clusters...)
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
