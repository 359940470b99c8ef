package e2e

import (
	"errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// eachSite joins one check for every site.
func eachSite(of func(*site) check, sites ...*site) check {
	return func() error {
		var errs []error
		for _, s := range sites {
			errs = append(errs, of(s)())
		}
		return errors.Join(errs...)
	}
}

// haveValues checks the final values of a release on every site.
func haveValues(release, want string, sites ...*site) check {
	return eachSite(func(s *site) check { return s.Values(release, want) }, sites...)
}

// runVersion checks the chart version of a release of sandbox.App on every site.
func runVersion(release, want string, sites ...*site) check {
	return eachSite(func(s *site) check { return s.Field("ConfigMap", release, ".data.version", want) }, sites...)
}

func (w *workspace) annotate(kind, name, key, value string) {
	w.t.Helper()
	w.Patch(kind, name, "metadata: {annotations: "+toJSON(map[string]string{key: value})+"}")
}

// lacksCondition checks that a condition is absent, not merely harmless.
func (w *workspace) lacksCondition(kind, name, conditionType string) check {
	return w.Field(kind, name, `.status.conditions[?(@.type=="`+conditionType+`")].type`, "")
}

// helmOpSays checks a HelmOp's status, once that is about the present spec.
func (w *workspace) helmOpSays(name string, holds func(fleet.HelmOpStatus) bool) check {
	return matches(w, name, func(op *fleet.HelmOp) error {
		ready := conditionOf(op.Status.Conditions, fleet.ConditionReady)
		return expect(ready.ObservedGeneration == op.Generation && holds(op.Status), "HelmOp %s has status %s", name, toJSON(op.Status))
	})
}

func (w *workspace) group(name, selector string) {
	w.t.Helper()
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: " + name + "}, spec: {selector: " + selector + "}}")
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
