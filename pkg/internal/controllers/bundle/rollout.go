package bundle

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// decided is one step of a rollout. Its lists are in the order of the summaries.
type decided struct {
	rollout.Decision
	// waits says why the change is not released to a cluster, and is nil if it has it or cannot be given it.
	waits   []*fleet.Hold
	stopped bool
}

// decideRollout sets the action of each targeted cluster that has been read, and reads those that need one.
func decideRollout(ctx context.Context, clusters *clusterReader, back *rollback, removalsHeld bool, out *report) (
	decided, error,
) {
	b, st, owner := clusters.bundle, clusters.state, ownerOf(clusters.m, clusters.bundle)
	restoring := back.storedStop() != nil
	for {
		targeted := st.summaries.sorted
		members := make([]rollout.Member, len(targeted))
		for i, s := range targeted {
			members[i] = s.member
			members[i].Held = s.member.Held || back.stopped
		}
		decision, err := decideWithGates(b, owner, st, members, *back, out)
		if err != nil {
			return decided{}, fault.Permanent("%w", err)
		}
		// A login that cannot be read holds every cluster, and the fallbacks are still needed afterwards.
		back.finished, st.summaries.changed = clusters.accessErr == nil && back.allUpdated(targeted), false

		// Nothing is written on the strength of a summary. If reading the cluster changes that, the step is made again.
		unread := sets.New[string]()
		for i, s := range targeted {
			written := decision.Actions[i] != rollout.Keep || s.addedWhileHeld && !removalsHeld ||
				s.updating && (back.finished || restoring && s.hold == nil)
			if written && !clusters.hasRead(s.namespace) {
				unread.Insert(s.namespace)
			}
		}
		if len(unread) > 0 {
			if err := clusters.read(ctx, unread); err != nil {
				return decided{}, err
			}
			continue
		}

		for _, p := range targetedOf(clusters.placements) {
			i := st.summaries.position(st.summaries.byNamespace[p.namespace])
			p.action = actionFor(p, decision.Actions[i], restoring)
		}
		if decision.More {
			out.recheckIn(0)
		}
		d := decided{Decision: decision, waits: make([]*fleet.Hold, len(targeted)), stopped: back.stopped}
		for n, partition := range decision.Partitions {
			strategy := strategyWait(b, owner, st.gates.Partitions, n, decision.Waiting)
			for _, i := range partition.Members {
				if m := members[i]; !m.Current && !m.Held && decision.Actions[i] != rollout.Release {
					d.waits[i] = cmp.Or(targeted[i].blocker, strategy)
				}
			}
		}
		return d, nil
	}
}

func memberOf(b *fleet.Bundle, p *placement) rollout.Member {
	reachable, waits := p.cluster.Unreachable() == "", p.waitsForHold(b.RollbackRequest())
	m := rollout.Member{
		Cluster:   p.id(),
		Partition: p.want.Partition,
		Exists:    p.bd != nil,
		Empty:     p.bd == nil || p.bd.Spec.DeploymentID == "",
		Current:   p.current(),
		Available: reachable && status.Available(p.bd),
		Ready:     reachable && p.ready(),
		Paused:    p.paused(b) || waits,
		Held:      p.held,
	}
	if m.Idle = m.Empty && waits; m.Ready && rollout.HasGates(b.Spec.RolloutStrategy) {
		if c := status.Find(p.bd.Status.Conditions, fleet.ConditionReady); c != nil {
			m.ReadyAt = parseTime(c.LastTransitionTime) // It is by the deployer's clock.
		}
	}
	return m
}

// decideWithGates takes one step of the rollout, through any soaks and approvals. A rollback passes them.
func decideWithGates(b *fleet.Bundle, owner desired.Object, st *state, members []rollout.Member, back rollback,
	out *report,
) (rollout.Decision, error) {
	strategy := b.Spec.RolloutStrategy
	if err := rollout.CheckGates(strategy); err != nil {
		return rollout.Decision{}, err
	}
	if st.gates == nil {
		st.gates = &rollout.Gates{Change: b.Status.GatedChange, Partitions: b.Status.Partitions}
	}
	// Changes are counted also after the gates are gone, or an old approval would fit when they return.
	if rollout.HasGates(strategy) || st.gates.Change.Number > 0 {
		if st.targeting.change == "" {
			st.targeting.change = rollout.ChangeDigest(b.Spec)
		}
		st.gates.Follow(st.targeting.change)
	}
	if !rollout.HasGates(strategy) || b.RollbackRequest() != "" {
		st.gates.Partitions = nil
		return rollout.Decide(strategy, members, back.On)
	}

	in := rollout.GateInputs{Bundle: b, Approved: b.Annotations[fleet.AnnotationApprove], Now: out.now}
	if owner != nil {
		in.Approved += "," + owner.GetAnnotations()[fleet.AnnotationApprove]
	}
	decision, approval, err := st.gates.Decide(in, members, back.On)
	if out.approvals = nil; approval != nil && !back.stopped {
		out.approvals = []fleet.Approval{*approval}
	}
	for _, partition := range st.gates.Partitions {
		if partition.SoakUntil != nil {
			out.recheckIn(partition.SoakUntil.Sub(out.now))
		}
	}
	return decision, err
}

func actionFor(p *placement, decided rollout.Action, restoring bool) action {
	switch {
	case decided == rollout.Release:
		return release
	case decided == rollout.Stage:
		return keep
	case p.bd == nil || p.deleting() || p.identity == "" || p.fromFleet() || p.fromBackup() && p.held:
		return leave
	case restoring && p.updating() && p.hold == nil:
		return restore
	}
	return keep
}

// holdOrPause says why a change is not released to a cluster whatever the strategy says, or is nil.
func holdOrPause(b *fleet.Bundle, p *placement) *fleet.Hold {
	switch {
	case p.waitsForHold(b.RollbackRequest()):
		return p.hold
	case b.Spec.Paused:
		message := "paused: set spec.paused to false to release the change"
		return &fleet.Hold{Reason: fleet.HoldPaused, By: "Bundle " + b.Namespace + "/" + b.Name, Message: message}
	case p.cluster.Spec.Paused:
		message := "Cluster " + p.id() + " is paused: set its spec.paused to false to release the change"
		return &fleet.Hold{Reason: fleet.HoldPaused, By: "Cluster " + p.id(), Message: message}
	}
	return nil
}

// strategyWait says what the clusters of one partition wait for: a gate up to theirs, or else what the decision names.
func strategyWait(b *fleet.Bundle, owner desired.Object, gates []fleet.PartitionStatus, partition int,
	decided string,
) *fleet.Hold {
	for i, gate := range gates[:min(len(gates), partition+1)] {
		switch {
		case gate.Phase == fleet.PartitionAwaitingApproval:
			name := "bundle/" + b.Name
			if owner != nil {
				name = strings.Replace(kubectlName(b, owner), " ", "/", 1)
			}
			return &fleet.Hold{Reason: fleet.HoldApproval, Message: fmt.Sprintf(
				"partition %q needs approval: run drover approve -n %s %s", gate.Name, b.Namespace, name)}
		case gate.Phase == fleet.PartitionSoaking && i < partition:
			return &fleet.Hold{Reason: fleet.HoldSoak, Until: gate.SoakUntil, Message: fmt.Sprintf(
				"partition %q has to stay Ready until %s", gate.Name, hold.FormatTime(gate.SoakUntil))}
		}
	}
	return &fleet.Hold{Reason: fleet.HoldRollout, Message: decided}
}
