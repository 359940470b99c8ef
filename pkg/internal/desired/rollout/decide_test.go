package rollout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/intstr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func amount(s string) *intstr.IntOrString { return new(intstr.Parse(s)) }

// fleetOf reads words such as "o0": a state, then optionally a partition.
// n: new, o: outdated and healthy, b: outdated and broken, u: updating,
// r: ready, m: modified, p: paused and outdated, q: paused and new, h: held.
func fleetOf(words string) (members []Member) {
	for i, word := range strings.Fields(words) {
		is := func(states string) bool { return strings.Contains(states, word[:1]) }
		m := Member{
			Cluster: fmt.Sprint("c", i), Partition: Unlisted,
			Exists: !is("nq"), Current: is("urm"), Available: is("ormph"), Ready: is("orph"), Paused: is("pq"), Held: is("h"),
		}
		if len(word) > 1 {
			m.Partition = int(word[1] - '0')
		}
		members = append(members, m)
	}
	return members
}

func TestDecide(t *testing.T) {
	type strategy = fleet.RolloutStrategy
	two := []fleet.Partition{{Name: "canary"}, {Name: "rest"}}
	strict := []fleet.Partition{{Name: "canary", MaxUnavailable: amount("1")}, {Name: "rest"}}
	for _, c := range []struct {
		name, members string
		strategy      strategy
		waves         bool
		want, waiting string
	}{
		{name: "defaults release everything", members: "o b n r", want: "RRR-"},
		{name: "defaults never gate partitions", members: "o0 o1", strategy: strategy{Partitions: two}, want: "RR"},
		{name: "paused and held stay", members: "p q h o", want: "-S-R"},
		{name: "cap", members: "o o o", strategy: strategy{MaxUnavailable: amount("2")}, want: "RR-", waiting: "maxUnavailable is 2"},
		{name: "percentages round down", members: "o o o", strategy: strategy{MaxUnavailable: amount("66%")}, want: "R--", waiting: "is 1"},
		{name: "percentages are at least one", members: "o o", strategy: strategy{MaxUnavailable: amount("1%")}, want: "R-", waiting: "is 1"},
		{name: "broken clusters pass the cap", members: "o b b", strategy: strategy{MaxUnavailable: amount("1")}, want: "-RR", waiting: "2 clusters"},
		{name: "drift uses no cap", members: "m o", strategy: strategy{MaxUnavailable: amount("1")}, want: "-R"},
		{name: "a cap of zero is reported", members: "o n", strategy: strategy{MaxUnavailable: amount("0")}, want: "-R", waiting: "set it to 1"},
		{name: "a partition over its cap gates", members: "o1 o0 o0 n1", strategy: strategy{Partitions: strict}, want: "-R--", waiting: "canary"},
		{name: "at its cap it does not", members: "r0 u0 o1", strategy: strategy{Partitions: strict}, want: "--R"},
		{name: "one partition may lag", members: "u0 u0 o1", strategy: strategy{Partitions: strict, MaxUnavailablePartitions: amount("1")}, want: "--R"},
		{name: "unlisted clusters come last", members: "o u0 u0", strategy: strategy{Partitions: strict}, want: "---", waiting: RemainderName},
		{name: "and are deployed", members: "n r0", strategy: strategy{Partitions: strict}, want: "R-"},
		{name: "maxNew", members: "n n n", strategy: strategy{MaxNew: new(2)}, want: "RR-"},
		{name: "maxNew of zero is reported", members: "n", strategy: strategy{MaxNew: new(0)}, want: "-", waiting: "maxNew"},
		{name: "waves wait", members: "o0 o1 b1", strategy: strategy{Partitions: two}, waves: true, want: "R--", waiting: "not wholly Ready"},
		{name: "waves wait for drift", members: "m0 o1", strategy: strategy{Partitions: two}, waves: true, want: "--", waiting: "c0"},
		{name: "waves go on", members: "r0 o1 n", strategy: strategy{Partitions: two}, waves: true, want: "-R-", waiting: `"rest"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			d, err := Decide(&c.strategy, fleetOf(c.members), c.waves)
			if err != nil {
				t.Fatal(err)
			}
			got := ""
			for _, a := range d.Actions {
				got += string("-SR"[a])
			}
			if got != c.want || !strings.Contains(d.Waiting, c.waiting) || (c.waiting == "") != (d.Waiting == "") {
				t.Errorf("got %s, waiting %q; want %s, waiting %q", got, d.Waiting, c.want, c.waiting)
			}
		})
	}
}

func TestAutomaticPartitions(t *testing.T) {
	for _, c := range []struct {
		clusters int
		strategy fleet.RolloutStrategy
		want     string
	}{
		{199, fleet.RolloutStrategy{}, "All"},
		{200, fleet.RolloutStrategy{}, "Partition 0 - 50,Partition 50 - 100,Partition 100 - 150,Partition 150 - 200"},
		{200, fleet.RolloutStrategy{AutoPartitionSize: amount("-1")}, "All"},
		{200, fleet.RolloutStrategy{AutoPartitionThreshold: new(0)}, "All"},
		{3, fleet.RolloutStrategy{AutoPartitionThreshold: new(2), AutoPartitionSize: amount("2")}, "Partition 0 - 2,Partition 2 - 3"},
	} {
		d, err := Decide(&c.strategy, make([]Member, c.clusters), false)
		var names []string
		for _, p := range d.Partitions {
			names = append(names, p.Name)
		}
		if got := strings.Join(names, ","); err != nil || got != c.want {
			t.Errorf("%d clusters: got %s, %v; want %s", c.clusters, got, err, c.want)
		}
	}
}

func TestBadStrategyNamesItsField(t *testing.T) {
	for field, strategy := range map[string]fleet.RolloutStrategy{
		"maxUnavailable":               {MaxUnavailable: amount("half")},
		"maxUnavailablePartitions":     {MaxUnavailablePartitions: amount("-1")},
		"autoPartitionSize":            {AutoPartitionSize: amount("NaN%")},
		"maxNew":                       {MaxNew: new(-1)},
		"partitions[0].maxUnavailable": {Partitions: []fleet.Partition{{MaxUnavailable: amount("1.5")}}},
	} {
		if _, err := Decide(&strategy, fleetOf("o"), false); err == nil || !strings.Contains(err.Error(), "rolloutStrategy."+field+":") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

// Whatever the strategy, a rollout in which updates succeed finishes, and no
// step takes down a healthy cluster beyond a cap or ahead of its wave.
func TestRolloutsKeepTheirCapsAndFinish(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		some := func() *intstr.IntOrString {
			return []*intstr.IntOrString{nil, amount(fmt.Sprint(1 + r.IntN(4))), amount(fmt.Sprint(r.IntN(100), "%"))}[r.IntN(3)]
		}
		strategy := &fleet.RolloutStrategy{MaxUnavailable: some(), MaxUnavailablePartitions: some(), AutoPartitionSize: some(), AutoPartitionThreshold: new(r.IntN(20)), MaxNew: new(1 + r.IntN(5))}
		for range r.IntN(4) {
			strategy.Partitions = append(strategy.Partitions, fleet.Partition{MaxUnavailable: some()})
		}
		words := ""
		for range 1 + r.IntN(30) {
			words += fmt.Sprintf("%c%d ", "noor"[r.IntN(4)], r.IntN(5))
		}
		members, waves := fleetOf(words), r.IntN(2) == 0
		for steps := 0; slices.ContainsFunc(members, func(m Member) bool { return !m.Current }); steps++ {
			d, err := Decide(strategy, members, waves)
			if err != nil || steps > 1000 {
				t.Fatalf("seed %d: %v after %d steps: %s", seed, err, steps, d.Waiting)
			}
			if problem := carryOut(d, members, waves); problem != "" || d.NewlyCreated > *strategy.MaxNew {
				t.Fatalf("seed %d: %s; %d created", seed, problem, d.NewlyCreated)
			}
			for i, m := range members {
				if m.Current && r.IntN(2) == 0 {
					members[i].Available, members[i].Ready = true, true
				}
			}
		}
	}
}

func carryOut(d Decision, members []Member, waves bool) (problem string) {
	down := func(indexes []int) (n int) {
		for _, i := range indexes {
			if members[i].Exists && !members[i].Available {
				n++
			}
		}
		return n
	}
	var seen []int
	for _, p := range d.Partitions {
		for _, i := range p.Members {
			if d.Actions[i] != Release {
				continue
			}
			if members[i].Available && (down(p.Members) >= p.MaxUnavailable || down(span(0, len(members))) >= d.MaxUnavailable) {
				return "released past a cap"
			}
			if waves && slices.ContainsFunc(seen, func(j int) bool { return !members[j].Current || !members[j].Ready }) {
				return "released ahead of its wave"
			}
			members[i] = Member{Partition: members[i].Partition, Exists: true, Current: true}
		}
		seen = append(seen, p.Members...)
	}
	if slices.Sort(seen); !slices.Equal(seen, span(0, len(members))) {
		return "not every cluster is in exactly one partition"
	}
	return ""
}
