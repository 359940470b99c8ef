package bundle

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// summary is all that the rollout and the status need to know of a targeted cluster.
// It is kept between reconciles, so that a cluster is read again only when it has changed or is to be written to.
type summary struct {
	name, namespace string
	member          rollout.Member
	// hold is the placement's, and blocker is its holdOrPause.
	hold, blocker *fleet.Hold
	// marked says that the deployment shows a hold, so that waiting includes its update.
	marked  bool
	waiting []fleet.WaitingWrite

	deployment       status.Deployment
	running          status.RunningOn
	unmatchedPatches []string
	// format is that of its deployer, and is taken for the newest while it is not known.
	format int

	// updating is the placement's, and unfinished says that it keeps a rollout with wave rollback from ending.
	updating, unfinished bool
	// deployed says that the removal limit counts it, which it does not if it was added while that held.
	deployed, addedWhileHeld bool
}

func summarize(b *fleet.Bundle, p *placement) summary {
	s := summary{
		name: p.cluster.Name, namespace: p.namespace, member: memberOf(b, p),
		hold: p.hold, blocker: holdOrPause(b, p), deployment: describe(p), format: fleet.AgentFormat,
		updating: p.updating(), unfinished: p.updating() && !p.ready() || !p.current() && !p.held && !p.paused(b),
	}
	s.running = runningOn(b, p, s.deployment.State)
	if format, known := cluster.DeployerFormat(p.cluster); known {
		s.format = format
	}
	if p.bd != nil {
		s.marked, s.waiting = p.bd.Spec.Hold != nil, status.WaitingOf(p.bd)
		s.addedWhileHeld = rollout.AddedWhileHeld(p.bd.Annotations)
		s.deployed = !p.deleting() && !s.addedWhileHeld
	}
	if p.current() {
		s.unmatchedPatches = p.bd.Status.UnmatchedPatches
	}
	return s
}

// summaries are those of all the targeted clusters. The zero value has none.
type summaries struct {
	// sorted is in the order of the rollout, which is that of the clusters' names.
	sorted      []*summary
	byNamespace map[string]*summary
	// changed says that the last decision was not made from exactly these.
	changed bool
}

// update takes in placements that have been read or written.
func (all *summaries) update(b *fleet.Bundle, placements []*placement) {
	if all.byNamespace == nil {
		all.byNamespace = map[string]*summary{}
	}
	for _, p := range placements {
		old := all.byNamespace[p.namespace]
		switch {
		case p.want == nil && old == nil:
			continue
		case p.want == nil:
			i := all.position(old)
			all.sorted = slices.Delete(all.sorted, i, i+1)
			delete(all.byNamespace, p.namespace)
		case old == nil:
			s := new(summarize(b, p))
			all.sorted, all.byNamespace[p.namespace] = slices.Insert(all.sorted, all.position(s), s), s
		default:
			s := summarize(b, p)
			if reflect.DeepEqual(*old, s) {
				continue
			}
			*old = s
		}
		all.changed = true
	}
}

func (all *summaries) position(s *summary) int {
	i, _ := slices.BinarySearchFunc(all.sorted, s, func(a, b *summary) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.namespace, b.namespace))
	})
	return i
}

// runningOn says what a cluster has of the Bundle, whose deployment there is in the given state.
func runningOn(b *fleet.Bundle, p *placement, state fleet.BundleState) status.RunningOn {
	running := status.RunningOf(p.bd, p.wantedID(), b.Labels[fleet.LabelCommit])
	running.Behind = running.Behind || p.want != nil && p.want.Err != nil
	if state == fleet.WaitApplied && p.wantedID() != "" && !p.current() && status.Available(p.bd) {
		// The summary counts a change that is held back as Fleet does. Here it is told from one that is being applied.
		state = fleet.OutOfSync
	}
	name := strings.TrimPrefix(p.id(), b.Namespace+"/")
	return status.RunningOn{Running: running, State: state, Cluster: name}
}
