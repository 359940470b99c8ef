package rollout

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

// MaxListed is how many partitions a Bundle's status lists. A gate needs its entry there, which is its memory.
const MaxListed = 100

func isGated(p fleet.Partition) bool {
	soak, err := fleet.Duration(p.Soak).Parse()
	return p.Approval || soak != 0 || err != nil
}

// HasGates reports whether a partition has a soak or an approval. The strategy may be nil.
func HasGates(strategy *fleet.RolloutStrategy) bool {
	return strategy != nil && slices.ContainsFunc(strategy.Partitions, isGated)
}

// CheckGates says why a strategy's soaks and approvals cannot work. The strategy may be nil.
func CheckGates(strategy *fleet.RolloutStrategy) error {
	for i := 0; strategy != nil && i < len(strategy.Partitions); i++ {
		switch soak, err := fleet.Duration(strategy.Partitions[i].Soak).Parse(); {
		case err != nil:
			return fmt.Errorf("rolloutStrategy.partitions[%d].soak: %w", i, err)
		case soak < 0:
			return fmt.Errorf("rolloutStrategy.partitions[%d].soak: it must not be negative", i)
		case i >= MaxListed && isGated(strategy.Partitions[i]):
			return fmt.Errorf("rolloutStrategy.partitions[%d]: only the first %d can have a soak or an approval",
				i, MaxListed)
		}
	}
	return nil
}

// ChangeDigest stands for what a Bundle deploys, and where. A pause or another strategy does not make another change.
func ChangeDigest(spec fleet.BundleSpec) string {
	spec.Paused, spec.RolloutStrategy = false, nil
	// Typed objects always encode.
	encoded, _ := json.Marshal(spec)
	return "v1-" + naming.Hash(string(encoded))[:16]
}

// Gates is how far one change of a Bundle has come through its soaks and approvals. It is stored in the status.
type Gates struct {
	Change fleet.GatedChange
	// Partitions has the name and the GateStatus of each.
	Partitions []fleet.PartitionStatus
}

// Follow starts again from the first partition if digest is that of another change.
func (g *Gates) Follow(digest string) {
	if digest != g.Change.Digest {
		*g = Gates{Change: fleet.GatedChange{Digest: digest, Number: g.Change.Number + 1}}
	}
}

// GateInputs are what a Bundle's gates depend on, beside its members.
type GateInputs struct {
	Bundle *fleet.Bundle
	// Approved holds the annotation drover.io/approve of the Bundle and of its owner, joined by a comma.
	Approved string
	Now      time.Time
}

// Decide takes one step of a Bundle that has gates, and notes the progress. It also returns the next approval, or nil.
func (g *Gates) Decide(in GateInputs, members []Member, whollyReady bool) (Decision, *fleet.Approval, error) {
	strategy := in.Bundle.Spec.RolloutStrategy
	partitions, err := listed(strategy, members)
	if err != nil {
		return Decision{}, nil, err
	}
	next := make([]fleet.PartitionStatus, len(partitions))
	plan := Plan{
		Strategy: strategy, WhollyReady: whollyReady, Now: in.Now, Gates: make([]Gate, len(strategy.Partitions)),
	}
	// onward sums up a partition and all after it.
	var onward standing
	for i, p := range slices.Backward(partitions) {
		own := standingOf(p, members)
		onward.add(own)
		state := &next[i]
		if state.Name = p.Name; i < len(g.Partitions) && g.Partitions[i].Name == p.Name {
			state.GateStatus = g.Partitions[i].GateStatus
		}
		if i < len(strategy.Partitions) && isGated(strategy.Partitions[i]) {
			plan.Gates[i] = g.gateOf(in, i, state, own, onward)
		} else {
			state.GateStatus = fleet.GateStatus{}
		}
	}
	decision, err := plan.Decide(members)
	if err != nil {
		return decision, nil, err
	}
	var approval *fleet.Approval
	var underWay string
	for i, p := range decision.Partitions {
		state := &next[i]
		if state.Phase = phases[p.Progress]; i == len(plan.Gates) {
			break
		}
		noteSoak(state, plan.Gates[i], p)
		if plan.Gates[i].NeedsApproval && approval == nil {
			approval = &fleet.Approval{
				Bundle: in.Bundle.Name, Partition: p.Name, Token: g.token(in.Bundle, i, state),
				Due: p.Progress == AwaitingApproval, After: underWay,
			}
		}
		if state.Approved && p.Progress != Done {
			underWay = p.Name
		}
	}
	g.Partitions = next
	return decision, approval, nil
}

var phases = map[Progress]fleet.PartitionPhase{
	Blocked: fleet.PartitionPending, AwaitingApproval: fleet.PartitionAwaitingApproval,
	Updating: fleet.PartitionProgressing, Soaking: fleet.PartitionSoaking, Done: fleet.PartitionComplete,
}

type standing struct {
	// outdated says that one lacks the change, and replacing that one has an earlier revision which it could replace.
	hasMembers, outdated, replacing bool
	// readyAt is when the last of them became Ready.
	readyAt time.Time
}

func standingOf(p Partition, members []Member) (s standing) {
	for _, i := range p.Members {
		m := members[i]
		s.add(standing{true, !m.Current, !m.Current && m.Exists && !m.Empty && !m.Held, m.ReadyAt})
	}
	return s
}

func (s *standing) add(other standing) {
	s.hasMembers = s.hasMembers || other.hasMembers
	s.outdated, s.replacing = s.outdated || other.outdated, s.replacing || other.replacing
	if other.readyAt.After(s.readyAt) {
		s.readyAt = other.readyAt
	}
}

// gateOf brings a partition's approval up to date, and returns what it waits for.
func (g *Gates) gateOf(in GateInputs, index int, state *fleet.PartitionStatus, own, onward standing) Gate {
	spec := in.Bundle.Spec.RolloutStrategy.Partitions[index]
	if state.Released && onward.replacing {
		// The Bundle is the same, and a Cluster or a Policy has changed what it gives. Nobody has approved that.
		state.Released, state.Approved = false, false
		state.Round++
	}
	state.Approved = state.Approved || spec.Approval && hasToken(in.Approved, g.token(in.Bundle, index, state))
	state.Released = state.Released || onward.hasMembers && !onward.outdated
	needsApproval := spec.Approval && !state.Approved && !state.Released && onward.hasMembers
	gate := Gate{AfterReady: true, NeedsApproval: needsApproval}

	// CheckGates reports the error.
	gate.Soak, _ = fleet.Duration(spec.Soak).Parse()
	switch {
	case own.replacing || gate.Soak == 0:
		state.ReadySince, state.SoakUntil = nil, nil
	case hasSoaked(state):
		gate.ReadySince = in.Now.Add(-gate.Soak)
	case state.ReadySince == nil:
	case own.readyAt.After(state.ReadySince.Time) && !own.readyAt.After(in.Now):
		// A cluster has stopped being Ready in between, perhaps while the server was down.
		gate.ReadySince = own.readyAt
	default:
		gate.ReadySince = state.ReadySince.Time
	}
	if gate.ReadySince.IsZero() {
		// A status holds whole seconds, and rounding down would shorten the soak.
		gate.ReadySince = in.Now.Truncate(time.Second).Add(time.Second)
	}
	return gate
}

// hasSoaked reports whether the soak has ended. It is not repeated for the same change.
func hasSoaked(state *fleet.PartitionStatus) bool {
	return state.ReadySince != nil && state.SoakUntil == nil
}

func noteSoak(state *fleet.PartitionStatus, gate Gate, p Partition) {
	if hasSoaked(state) {
		return
	}
	if state.ReadySince, state.SoakUntil = nil, nil; !p.ReadySince.IsZero() {
		state.ReadySince = new(metav1.NewTime(p.ReadySince))
	}
	if p.Progress == Soaking {
		state.SoakUntil = new(metav1.NewTime(p.ReadySince.Add(gate.Soak + time.Second - 1).Truncate(time.Second)))
	}
}

// token is what approves one partition for this change and no other.
func (g *Gates) token(b *fleet.Bundle, index int, state *fleet.PartitionStatus) string {
	return "v1-" + naming.Hash(string(b.UID), g.Change.Digest, strconv.FormatInt(g.Change.Number, 10),
		strconv.Itoa(index), state.Name, strconv.Itoa(state.Round))[:16]
}
