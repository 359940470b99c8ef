package bundle

import (
	"cmp"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// decideRollout sets the action of each targeted cluster.
func decideRollout(b *fleet.Bundle, targeted []*placement, back rollback, out *report) (rollout.Decision, error) {
	members := make([]rollout.Member, len(targeted))
	for i, p := range targeted {
		reachable := p.cluster.Unreachable() == ""
		members[i] = rollout.Member{
			Cluster:   p.id(),
			Partition: p.want.Partition,
			Exists:    p.bd != nil,
			Current:   p.current(),
			Available: reachable && status.Available(p.bd),
			Ready:     reachable && p.ready(),
			Paused:    p.paused(b),
			Held:      p.held || back.stopped,
		}
	}
	decision, err := rollout.Decide(b.Spec.RolloutStrategy, members, back.On)
	if err != nil {
		return decision, fault.Permanent("%w", err)
	}
	if decision.More {
		out.recheckIn(0)
	}
	restoring := back.storedStop() != nil
	for i, p := range targeted {
		p.action = actionFor(p, decision.Actions[i], restoring)
		if m := members[i]; !m.Current && !m.Held && p.action != release {
			note := delayNote(b, p, decision.Waiting)
			p.waiting = note.Message
			out.notes[fleet.ConditionRolloutHeld] = cmp.Or(out.notes[fleet.ConditionRolloutHeld], note)
		} else if back.stopped && !p.held && (p.bd == nil || p.bd.Spec.DeploymentID == "") {
			p.waiting = "the rollout is stopped, and this cluster has no earlier revision: " +
				"it gets the release when the spec changes"
		}
	}
	return decision, nil
}

func actionFor(p *placement, decided rollout.Action, restoring bool) action {
	switch {
	case decided == rollout.Release:
		return release
	case decided == rollout.Stage:
		return keep
	case p.bd == nil || p.deleting() || p.identity == "" || p.fromFleet() || p.fromBackup() && p.held:
		return leave
	case restoring && p.updating():
		return restore
	}
	return keep
}

// delayNote says why a change is not released to a cluster. strategy is what the rollout strategy waits for.
func delayNote(b *fleet.Bundle, p *placement, strategy string) status.Note {
	switch {
	case b.Spec.Paused:
		return status.Note{Reason: "Paused", Message: "paused: set spec.paused to false to release the change"}
	case p.cluster.Spec.Paused:
		message := "Cluster " + p.id() + " is paused: set its spec.paused to false to release the change"
		return status.Note{Reason: "Paused", Message: message}
	}
	return status.Note{Reason: "Waiting", Message: strategy}
}
