package bundle

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

const (
	// brakeSettle makes the relabelling of many Clusters, which arrives one by one, count as one retargeting.
	brakeSettle = 2 * time.Second
	// listedClusters is how many clusters a condition names.
	listedClusters = 50
)

// removals is what the brake remembers.
type removals struct {
	// token stands for the removals that have waited since then.
	token string
	since time.Time
	// approved have passed the brake. Once some are done, the rest would have another token.
	approved map[types.UID]bool
}

// planRemovals decides about the clusters that have something and are not targeted.
func (p *pass) planRemovals() {
	var asked []*site
	var leftovers []string
	approved := map[types.UID]bool{}
	for _, s := range p.sites {
		switch {
		case s.want != nil || s.deleting() || s.identity == "":
		case s.restored() || (s.fromFleet() && len(p.missingGroups(s.cluster.Namespace)) > 0):
			// What would target it may not have arrived yet.
			if s.bd != nil {
				leftovers = append(leftovers, s.id())
			}
		case s.bd == nil:
			s.fate = remove
		case p.memory.removals.approved[s.bd.UID]:
			approved[s.bd.UID], s.fate = true, removalStep(s)
		default:
			asked = append(asked, s)
		}
	}
	asked = p.withoutMissingGroups(asked)
	if p.braking = !p.passBrake(asked); !p.braking {
		for _, s := range asked {
			approved[s.bd.UID], s.fate = true, removalStep(s)
		}
	}
	p.memory.removals.approved = approved
	if len(leftovers) > 0 {
		p.notes[fleet.ConditionLeftovers] = status.Note{Reason: "NotTargeted", Message: fmt.Sprintf(
			"deployments from a backup, or from Fleet, are not targeted and are left as they are, on clusters %s: target those clusters to adopt them; they are removed with this object",
			rollout.List(leftovers, listedClusters))}
	}
}

func removalStep(s *site) fate {
	if s.bd != nil && !s.owned {
		return claim
	}
	return remove
}

func (p *pass) passBrake(asked []*site) bool {
	brake, err := rollout.ParseBrake(cmp.Or(p.bundle.Annotations[fleet.AnnotationMaxRemovals], p.options.MaxRemovals))
	if err != nil {
		p.notes[fleet.ConditionProcessed] = status.Note{Reason: fleet.ReasonError, Message: fmt.Sprintf(
			"annotation %s: %v; until it is mended, every removal has to be confirmed", fleet.AnnotationMaxRemovals, err)}
	}
	memory := &p.memory.removals
	if !brake.On() || len(asked) == 0 {
		memory.token = ""
		return true
	}
	var uids, clusters []string
	for _, s := range asked {
		uids, clusters = append(uids, string(s.bd.UID)), append(clusters, s.id())
	}
	deployed := 0
	for _, s := range p.sites {
		if s.bd != nil && !s.deleting() && !s.departed() && (s.want == nil || !rollout.AddedWhileBraking(s.bd.Annotations)) {
			deployed++
		}
	}
	if token := rollout.Token(uids); token != memory.token {
		memory.token, memory.since = token, p.now
	}
	if brake.Holds(uids, deployed, p.bundle.Annotations[fleet.AnnotationConfirmRemoval]) {
		kind, name := p.writtenAs()
		p.notes[fleet.ConditionRemovalHeld] = status.Note{Reason: "TooManyRemovals", Message: fmt.Sprintf(
			"the release would be removed from %d of %d clusters, and %s allows %d, so it stays on %s. To remove it from exactly these, run: kubectl annotate --overwrite -n %s %s %s %s=%s",
			len(asked), deployed, fleet.AnnotationMaxRemovals, brake.Allowed(deployed), rollout.List(clusters, listedClusters),
			p.key.Namespace, kind, name, fleet.AnnotationConfirmRemoval, memory.token)}
		return false
	}
	if left := brakeSettle - p.now.Sub(memory.since); left > 0 {
		for _, s := range asked {
			s.waiting = "about to be removed"
		}
		p.again(left)
		return false
	}
	return true
}

// leaving reports whether the site's deployment is on its way out.
func (s *site) leaving() bool {
	return s.bd != nil && s.want == nil && (s.deleting() || s.fate == remove || s.fate == claim || s.waiting != "")
}

// noteRemovals says which clusters have yet to uninstall, and why if that is known.
func (p *pass) noteRemovals() {
	var clusters []string
	note, cause := status.Note{Reason: "Uninstalling"}, ""
	for _, s := range p.sites {
		if !s.leaving() || (s.departed() && p.bundle.DeletionTimestamp == nil) {
			continue
		}
		clusters = append(clusters, s.id())
		if d := p.describeRemoval(s); d.Failed && note.Reason != fleet.ReasonError {
			note.Reason, cause = fleet.ReasonError, fmt.Sprintf(
				" (on %s: %s; the removal is retried, and deleting that Cluster ends the wait and leaves its workloads)", s.id(), d.Message)
		} else if d.Message != "" && cause == "" {
			cause = fmt.Sprintf(" (on %s: %s)", s.id(), d.Message)
		}
	}
	if len(clusters) > 0 {
		note.Message = "waiting for the release to be removed from " + rollout.List(clusters, listedClusters) + cause
		p.notes[fleet.ConditionRemoving] = note
	}
}

func (p *pass) describeRemoval(s *site) status.Deployment {
	d := status.Deployment{Cluster: s.id(), State: fleet.WaitApplied}
	switch {
	case s.failure != nil:
		d.State, d.Failed, d.Message = fleet.ErrApplied, true, s.failure.Error()
	case s.deleting():
		if seen := status.Of(s.bd, s.cluster); seen.Failed {
			d.State, d.Failed, d.Message = seen.State, true, seen.Message
		} else if dependents := s.bd.Annotations[fleet.AnnotationAwaitsDependents]; dependents != "" {
			d.Message = "waiting for the Bundles that depend on it to be removed first: " + dependents + "; their conditions say what holds them"
		} else if c := status.Find(s.bd.Status.Conditions, fleet.ConditionReconciling); c != nil {
			d.Message = c.Message
		}
	}
	return d
}
