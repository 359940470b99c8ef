package rollout

import (
	"slices"
	"testing"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestGates(t *testing.T) {
	now := time.Now()
	soaked := func(d time.Duration) Gate { return Gate{Soak: time.Minute, ReadySince: now.Add(-d)} }
	for _, c := range []struct {
		name, members string
		gates         []Gate
		want          []Progress
	}{
		{"a soak begins", "r0 o1", []Gate{{Soak: time.Minute}}, []Progress{Soaking, Blocked}},
		{"a soak ends", "r0 o1", []Gate{soaked(time.Minute)}, []Progress{Done, Updating}},
		{"a soak needs every member", "r0 u0 o1", []Gate{soaked(time.Hour)}, []Progress{Updating, Blocked}},
		{"an empty partition does not soak", "o1", []Gate{{Soak: time.Minute}}, []Progress{Done, Updating}},
		{"not its turn", "u0 o1", []Gate{{Soak: time.Minute}, {NeedsApproval: true}}, []Progress{Updating, Blocked}},
		{"approval", "r0 o1", []Gate{{}, {NeedsApproval: true}}, []Progress{Done, AwaitingApproval}},
		{"an empty partition still gates", "o1", []Gate{{NeedsApproval: true}}, []Progress{AwaitingApproval, Blocked}},
		{"nothing is left to approve", "r0 r1", []Gate{{}, {NeedsApproval: true}}, []Progress{Done, Done}},
		{"a hold", "o0 o1", []Gate{{Hold: "why"}}, []Progress{Held, Blocked}},
	} {
		t.Run(c.name, func(t *testing.T) {
			members := fleetOf(c.members)
			strategy := &fleet.RolloutStrategy{Partitions: make([]fleet.Partition, 2)}
			d, err := Plan{Strategy: strategy, Gates: c.gates, Now: now}.Decide(members)
			if err != nil {
				t.Fatal(err)
			}
			var got []Progress
			for _, p := range d.Partitions {
				got = append(got, p.Progress)
				if p.Progress != Updating && slices.ContainsFunc(p.Members, func(i int) bool { return d.Actions[i] != Keep }) {
					t.Errorf("%s is updated at progress %d", p.Name, p.Progress)
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}
