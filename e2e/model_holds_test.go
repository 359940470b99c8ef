package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// A modelHold is a freeze or a closed window.
type modelHold struct {
	// op or cluster is what it covers.
	op      *modelOp
	cluster *framework.Cluster
	lift    func()
}

// placeHold freezes a HelmOp, a Cluster or its group, or closes a Cluster's window. The server may be down meanwhile,
// and then finds the hold together with all that follows it.
func (m *model) placeHold(op *modelOp) modelHold {
	if m.random.IntN(2) == 0 {
		m.note("kill the server")
		m.w.KillServer()
	}
	s := pickOne(m, m.clusters)
	h, seen := modelHold{cluster: s}, m.w.Field(framework.FleetCluster, s.Name, ".status.hold.reason", "Frozen")
	freeze := func(kind, name string) {
		m.note("freeze %s %s for %s", kind, name, s.Name)
		m.w.Annotate(kind, name, fleet.AnnotationFreeze, "the model says so")
		h.lift = func() { m.w.Patch(kind, name, "metadata: {annotations: {drover.io/freeze: null}}") }
	}
	switch kind := m.random.IntN(4); {
	case kind == 0 && op != nil && slices.Contains(m.opsOn(s), op):
		h.op, h.cluster, seen = op, nil, m.w.Condition("Bundle", op.name, fleet.ConditionFrozen, "True")
		freeze("HelmOp", op.name)
	case kind <= 1:
		freeze(framework.FleetCluster, s.Name)
	case kind == 2:
		freeze("ClusterGroup", "only-"+s.Name)
	default:
		m.note("close the window of %s", s.Name)
		declareSchedule(m.w, "window", s.Name, time.Now().Add(12*time.Hour))
		seen = m.w.Field(framework.FleetCluster, s.Name, ".status.hold.reason", "OffSchedule")
		h.lift = func() { m.w.Delete("Schedule", "window") }
	}
	if !m.w.Server.IsDown() {
		m.w.Eventually(seen)
	}
	return h
}

// frozenChecks notes what a hold covers. What it returns checks that none of it has been written since, other than by
// tampering, and that a held cluster has got no new release.
func (m *model) frozenChecks(h modelHold) func() []framework.Check {
	var fixed []framework.Check
	copies, had := map[string][]framework.Check{}, map[string]bool{}
	for _, s := range m.clusters {
		for _, op := range m.opsOn(s) {
			if op != h.op && s != h.cluster {
				continue
			}
			at := s.In(op.namespace)
			had[op.name] = true
			fixed = append(fixed, at.Deployed(op.name, at.Revision(op.name)), at.Untouched("ConfigMap", op.name))
			for _, key := range op.copies() {
				kind, name, _ := strings.Cut(key, "/")
				copies[key] = append(copies[key], at.Untouched(kind, name))
			}
		}
	}
	if h.cluster != nil {
		fixed = append(fixed, h.cluster.In(modelSOPSNamespace).Untouched("Secret", "sealed"))
	}
	return func() []framework.Check {
		checks := fixed
		for key, untouched := range copies {
			if !m.touched["tampered "+key] {
				checks = append(checks, untouched...)
			}
		}
		for _, op := range m.ops {
			if op != nil && h.cluster != nil && !had[op.name] {
				checks = append(checks, h.cluster.In(op.namespace).NoRelease(op.name))
			}
		}
		return checks
	}
}

// gatesYAML updates Cluster "one" first, and "two" after a soak and an approval.
func (op *modelOp) gatesYAML() string {
	if !op.gated {
		return "rolloutStrategy: null"
	}
	return fmt.Sprintf("rolloutStrategy: {partitions: [{clusterName: one, soak: %ds}, {clusterName: two, approval: true}]}",
		op.value%2)
}

// gatedChecks notes the values of the gated HelmOps. What it returns checks that Cluster "two" has got no others.
func (m *model) gatedChecks() (checks []framework.Check) {
	for _, op := range m.ops {
		if op == nil || !op.gated {
			continue
		}
		for _, namespace := range modelNamespaces {
			at := m.clusters[1].In(namespace)
			approved, absent := runsValue(at, op.name, op.value), at.Absent("ConfigMap", op.name)
			checks = append(checks, func() error {
				if err := approved(); err != nil && absent() != nil {
					return fmt.Errorf("a change has passed its gate: %w", err)
				}
				return nil
			})
		}
	}
	return checks
}

// approveOps approves each HelmOp whose approval is due. A token of an earlier change approves nothing, and the
// next round tries again.
func (m *model) approveOps() error {
	for _, op := range framework.List[fleet.HelmOp](m.w) {
		for _, approval := range op.Status.Waits.Approvals {
			if approval.Due && op.DeletionTimestamp == nil &&
				op.Annotations[fleet.AnnotationApprove] != approval.Token {
				m.w.Annotate("HelmOp", op.Name, fleet.AnnotationApprove, approval.Token)
			}
		}
	}
	return nil
}

// rollBack takes a gated HelmOp back through a hold, with the server killed on the way. The rollback passes the gate
// and the hold, and the change that it took back does not.
func (m *model) rollBack(slot int) {
	op := m.ops[slot]
	good := op.value
	m.editOp(slot, func(op *modelOp) { op.value = m.next() })
	bad := op.value
	m.converge(nil)

	h := m.placeHold(op)
	m.note("roll %s back, and kill the server", op.name)
	m.w.Drover("rollback", "-n", m.w.NS, "helmop/"+op.name).Output()
	m.w.KillServer()
	m.w.StartServer()
	op.value = good
	m.w.Eventually(runsValue(m.clusters[0].In(op.namespace), op.name, good),
		runsValue(m.clusters[1].In(op.namespace), op.name, good),
		m.w.Condition("HelmOp", op.name, fleet.ConditionRollbackActive, "True"), m.w.Ready("HelmOp", op.name))

	frozen, gated := m.frozenChecks(h), m.gatedChecks()
	m.note("resume %s", op.name)
	m.w.Drover("resume", "-n", m.w.NS, "helmop/"+op.name).Output()
	op.value = bad
	m.w.Eventually(m.w.Condition("HelmOp", op.name, fleet.ConditionRolloutHeld, "True"))
	m.w.Now(append(frozen(), gated...)...)
	h.lift()
	m.converge(nil)
}
