package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
)

// modelRotated are the sources that can have a Rotation: one that is copied whole and in part, one of the other kind,
// and one that only a template names.
var modelRotated = []string{"Secret/red", "ConfigMap/grey", "Secret/own-two"}

// A modelRotation updates Cluster "one" first, and then "two".
type modelRotation struct{ approval bool }

func rotationName(source string) string { return strings.ToLower(strings.ReplaceAll(source, "/", "-")) }

// editRotation creates, changes or deletes a source's Rotation.
func (m *model) editRotation(source string) {
	if _, exists := m.rotations[source]; exists && m.random.IntN(2) == 0 {
		m.deleteRotation(source)
	} else {
		m.writeRotation(source, modelRotation{approval: m.random.IntN(2) == 0})
	}
}

func (m *model) writeRotation(source string, r modelRotation) {
	kind, name, _ := strings.Cut(source, "/")
	m.note("apply the Rotation of %s %+v", source, r)
	m.rotations[source], m.touched[rotationName(source)] = r, true
	m.w.Apply(fmt.Sprintf(`
apiVersion: drover.io/v1alpha1
kind: Rotation
metadata: {name: %s}
spec:
  source: {kind: %s, name: %s}
  waves: [{name: first, clusterName: one}, {name: second, clusterName: two, approval: %t}]
  restart: true`, rotationName(source), kind, name, r.approval))
}

func (m *model) deleteRotation(source string) {
	if _, exists := m.rotations[source]; exists {
		m.note("delete the Rotation of %s", source)
		m.w.Delete("Rotation", rotationName(source))
		delete(m.rotations, source)
		m.touched[rotationName(source)] = true
	}
}

// heldChecks notes the copies that only an approval may change. What it returns checks that they still have
// their old content, whatever else the burst has done, and that a Rotation with new content asks for approval.
func (m *model) heldChecks() func() []framework.Check {
	two, before, rotations := m.clusters[1], maps.Clone(m.sources), maps.Clone(m.rotations)
	var ops []modelOp
	for _, op := range m.opsOn(two) {
		ops = append(ops, *op)
	}
	return func() (checks []framework.Check) {
		for _, op := range ops {
			for _, key := range op.copies() {
				entry := entryOf(key)
				source := entry.sourceOn(two)
				reasons := []string{op.name, rotationName(source)}
				if op.target != modelTargets[0] {
					reasons = append(reasons, two.Name, "group")
				}
				if !rotations[source].approval || slices.ContainsFunc(reasons, func(r string) bool { return m.touched[r] }) {
					continue
				}
				var pairs []string
				for name, value := range entry.copyOf(before[source]).Data {
					pairs = append(pairs, name, value)
				}
				kind, name, _ := strings.Cut(key, "/")
				checks = append(checks, two.In(op.namespace).Data(kind, name, pairs...))
				if !maps.Equal(before[source].Data, m.sources[source].Data) {
					checks = append(checks, m.w.Field("Rotation", rotationName(source), ".status.phase", "AwaitingApproval"))
				}
			}
		}
		return checks
	}
}

// approveAll approves each Rotation that asks for it, and checks that those whose source is in use are complete.
func (m *model) approveAll() error {
	used := map[string]bool{}
	for _, s := range m.clusters {
		for _, op := range m.opsOn(s) {
			for _, key := range op.copies() {
				used[entryOf(key).sourceOn(s)] = true
			}
		}
	}
	var checks []framework.Check
	for source := range m.rotations {
		name := rotationName(source)
		if m.w.Field("Rotation", name, ".status.phase", "AwaitingApproval")() == nil {
			// The phase may be about earlier content, in which case the next round tries again.
			m.w.Drover("approve", "-n", m.w.NS, "rotation/"+name).Run()
		}
		if used[source] {
			checks = append(checks, m.w.Field("Rotation", name, ".status.phase", "Complete"), m.w.Ready("Rotation", name))
		}
	}
	return framework.AllOf(checks...)()
}

// oldContentIsPruned checks that each Rotation keeps only its state and the present content.
func (m *model) oldContentIsPruned() error {
	var names []string
	for _, secret := range framework.List[corev1.Secret](m.w, "drover.io/set=rotation") {
		names = append(names, secret.Name)
	}
	return framework.Expect(len(names) == 2*len(m.rotations), "%d Rotations keep the Secrets %v", len(m.rotations), names)
}
