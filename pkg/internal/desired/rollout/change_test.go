package rollout

import (
	"encoding/json"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// gatedBundle steps a Bundle's gates, and keeps of them only what its status would.
type gatedBundle struct {
	t        *testing.T
	in       GateInputs
	gates    Gates
	approval *fleet.Approval
}

func newGatedBundle(t *testing.T, partitions ...fleet.Partition) *gatedBundle {
	b := &fleet.Bundle{Spec: fleet.BundleSpec{RolloutStrategy: &fleet.RolloutStrategy{Partitions: partitions}}}
	g := &gatedBundle{t: t, in: GateInputs{Bundle: b, Now: time.Unix(1_800_000_000, 0)}}
	g.gates.Follow("first")
	return g
}

func (g *gatedBundle) step(members []Member, wantReleases int) {
	g.t.Helper()
	decision, approval, err := g.gates.Decide(g.in, members, false)
	stored, _ := json.Marshal(g.gates)
	g.gates, g.approval = Gates{}, approval
	if err != nil || json.Unmarshal(stored, &g.gates) != nil {
		g.t.Fatal(err)
	}
	releases := 0
	for _, action := range decision.Actions {
		if action == Release {
			releases++
		}
	}
	if releases != wantReleases {
		g.t.Fatalf("released to %d clusters, want %d: %s", releases, wantReleases, stored)
	}
}

func TestAnApprovalIsForOneChange(t *testing.T) {
	g := newGatedBundle(t, fleet.Partition{Name: "canary"}, fleet.Partition{Name: "prod", Approval: true})
	g.step(fleetOf("o0 o1"), 1)
	if g.approval == nil || g.approval.Due {
		t.Fatalf("the next approval is %+v", g.approval)
	}
	// Approved early, it still waits for the partition before it.
	g.in.Approved = "other, " + g.approval.Token
	g.step(fleetOf("u0 o1"), 0)
	g.step(fleetOf("r0 o1"), 1)
	g.step(fleetOf("r0 r1"), 0)

	// A cluster that joins gets what its partition has. One whose own inputs change has something new.
	g.step(append(fleetOf("r0 r1"), Member{Partition: 1, Empty: true}), 1)
	g.step(fleetOf("r0 o1"), 0)
	g.in.Approved = g.approval.Token
	g.step(fleetOf("r0 o1"), 1)

	for _, digest := range []string{"second", "first"} {
		g.gates.Follow(digest)
		if g.step(fleetOf("r0 o1"), 0); !g.approval.Due {
			t.Errorf("the change %s does not ask for approval", digest)
		}
	}
}

func TestASoakRestartsUntilItHasEnded(t *testing.T) {
	g := newGatedBundle(t, fleet.Partition{}, fleet.Partition{Soak: "10m"}, fleet.Partition{})
	wait := func(minutes int) { g.in.Now = g.in.Now.Add(time.Duration(minutes)*time.Minute + time.Second) }
	g.step(fleetOf("u0 o1 o2"), 0)
	g.step(fleetOf("r0 o1 o2"), 1)
	g.step(fleetOf("r0 r1 o2"), 0)
	wait(9)
	g.step(fleetOf("r0 u1 o2"), 0)
	g.step(fleetOf("r0 r1 o2"), 0)
	wait(9)
	g.step(fleetOf("r0 r1 o2"), 0)

	// No step has seen that the cluster was not Ready.
	recovered := fleetOf("r0 r1 o2")
	recovered[1].ReadyAt = g.in.Now
	wait(9)
	g.step(recovered, 0)
	wait(1)
	g.step(recovered, 1)
	g.step(fleetOf("r0 u1 o2"), 0)
	g.step(fleetOf("r0 r1 o2"), 1)
}

func TestAClusterThatWaitsForItsFirstWindowHoldsNoOtherUp(t *testing.T) {
	members := append([]Member{{Exists: true, Empty: true, Idle: true, Paused: true}}, fleetOf("o0")...)
	d, err := Decide(&fleet.RolloutStrategy{MaxUnavailable: new(intstr.FromInt32(1))}, members, false)
	if err != nil || d.Actions[0] != Keep || d.Actions[1] != Release {
		t.Errorf("got %v and %v", d.Actions, err)
	}
}
