package bundle

import (
	"cmp"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// advance takes one step of the rollout.
func (p *pass) advance() (err error) {
	stopped := p.judgeWaves()
	members := make([]rollout.Member, len(p.targeted))
	for i, s := range p.targeted {
		reachable := s.cluster.Unreachable() == ""
		members[i] = rollout.Member{
			Cluster:   s.id(),
			Partition: s.want.partition,
			Exists:    s.bd != nil,
			Current:   s.current(),
			Available: reachable && status.Available(s.bd),
			Ready:     reachable && isReady(s.bd),
			Paused:    p.paused(s),
			Held:      s.held || stopped,
		}
	}
	if p.decision, err = rollout.Decide(p.bundle.Spec.RolloutStrategy, members, p.waves.On); err != nil {
		return fault.Permanent("%w", err)
	}
	if p.decision.More {
		p.again(0)
	}
	for i, s := range p.targeted {
		s.fate = p.fateOf(s, p.decision.Actions[i])
		if m := members[i]; !m.Current && !m.Held && p.decision.Actions[i] != rollout.Release {
			p.explainDelay(s)
		} else if stopped && !s.held && (s.bd == nil || s.bd.Spec.DeploymentID == "") {
			s.waiting = "the rollout is stopped, and this cluster has no earlier revision: it gets the release when the spec changes"
		}
	}
	return nil
}

func (p *pass) fateOf(s *site, action rollout.Action) fate {
	switch {
	case action == rollout.Release:
		return release
	case action == rollout.Stage:
		return keep
	case s.bd == nil || s.deleting() || s.identity == "" || s.fromFleet() || (s.restored() && s.held):
		return leave
	case p.rolledBack() != nil && underWay(s):
		return restore
	}
	return keep
}

func (p *pass) explainDelay(s *site) {
	note := status.Note{Reason: "Waiting", Message: p.decision.Waiting}
	switch {
	case p.bundle.Spec.Paused:
		note = status.Note{Reason: "Paused", Message: "paused: set spec.paused to false to release the change"}
	case s.cluster.Spec.Paused:
		note = status.Note{Reason: "Paused", Message: "Cluster " + s.id() + " is paused: set its spec.paused to false to release the change"}
	}
	s.waiting = note.Message
	p.notes[fleet.ConditionRolloutHeld] = cmp.Or(p.notes[fleet.ConditionRolloutHeld], note)
}

// isReady is about the released revision, whatever is staged.
func isReady(bd *fleet.BundleDeployment) bool {
	return status.Available(bd) && bd.Status.NonModified && status.Failing(bd, fleet.ConditionDeployed) == nil
}
