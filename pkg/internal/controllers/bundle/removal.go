package bundle

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

const (
	// retargetingWindow makes the relabelling of many Clusters, which arrives one by one, count as one retargeting.
	retargetingWindow = 2 * time.Second
	// listedClusters is how many clusters a condition names.
	listedClusters = 50
)

type removalState struct {
	// token stands for the removals that are waiting, and since is when they last changed.
	token string
	since time.Time
	// approved are the deployments that have passed the limit. Once some are gone, the rest would have another token.
	approved map[types.UID]bool
}

// decideRemovals sets the action of the clusters that have something and are not targeted.
// It reports whether removals wait at the removal limit.
func (r *reconciler) decideRemovals(b *fleet.Bundle, st *state, placements []*placement, out *report) bool {
	var candidates []*placement
	var leftovers []string
	approved := map[types.UID]bool{}
	for _, p := range placements {
		switch {
		case p.want != nil || p.deleting() || p.identity == "":
		case p.bd != nil && p.cluster.IsDrained():
			// Whoever drained the cluster has seen the list, so no limit applies.
			p.action = removalAction(p)
		case p.fromBackup() || p.fromFleet() && len(missingGroups(r.Management, b, p.cluster.Namespace)) > 0:
			// What would target it may not have arrived yet.
			if p.bd != nil {
				leftovers = append(leftovers, p.id())
			}
		case p.bd == nil:
			p.action = remove
		case st.removals.approved[p.bd.UID]:
			approved[p.bd.UID], p.action = true, removalAction(p)
		default:
			candidates = append(candidates, p)
		}
	}
	candidates = certainlyUntargeted(r.Management, b, st.targeting.namespaces, candidates, out)
	limit, err := rollout.ParseRemovalLimit(cmp.Or(b.Annotations[fleet.AnnotationMaxRemovals], r.options.MaxRemovals))
	if err != nil {
		out.notes[fleet.ConditionProcessed] = status.Note{Reason: fleet.ReasonError, Message: fmt.Sprintf(
			"annotation %s: %v; until it is mended, every removal has to be confirmed",
			fleet.AnnotationMaxRemovals, err)}
	}
	held := st.removals.holds(limit, b, ownerOf(r.Management, b), countDeployed(st, placements), candidates, out)
	if !held {
		for _, p := range candidates {
			approved[p.bd.UID], p.action = true, removalAction(p)
		}
	}
	st.removals.approved = approved
	holdRemovals(placements)
	out.notes[fleet.ConditionRemovalHeld] = cmp.Or(out.notes[fleet.ConditionRemovalHeld], heldRemovalNote(placements))
	if len(leftovers) > 0 {
		out.notes[fleet.ConditionLeftovers] = status.Note{Reason: "NotTargeted", Message: fmt.Sprintf(
			"deployments from a backup, or from Fleet, are not targeted and are left as they are, on clusters %s: "+
				"target those clusters to adopt them; they are removed with this object",
			status.List(leftovers, listedClusters))}
	}
	return held
}

func removalAction(p *placement) action {
	if p.bd != nil && !p.owned {
		return claim
	}
	return remove
}

// countDeployed counts the clusters that have the release. The placements include all that are not targeted.
func countDeployed(st *state, placements []*placement) (deployed int) {
	for _, s := range st.summaries.sorted {
		if s.deployed {
			deployed++
		}
	}
	for _, p := range placements {
		if p.want == nil && p.bd != nil && !p.deleting() && !p.clusterGone() {
			deployed++
		}
	}
	return deployed
}

// holds reports whether the removal of the candidates has to wait.
func (s *removalState) holds(limit rollout.RemovalLimit, b *fleet.Bundle, owner desired.Object, deployed int,
	candidates []*placement, out *report,
) bool {
	if !limit.On() || len(candidates) == 0 {
		s.token = ""
		return false
	}
	var uids, clusters []string
	for _, p := range candidates {
		uids, clusters = append(uids, string(p.bd.UID)), append(clusters, p.id())
	}
	if token := rollout.Token(uids); token != s.token {
		s.token, s.since = token, out.now
	}
	if limit.Holds(uids, deployed, b.Annotations[fleet.AnnotationConfirmRemoval]) {
		out.notes[fleet.ConditionRemovalHeld] = status.Note{Reason: "TooManyRemovals", Message: fmt.Sprintf(
			"the release would be removed from %d of %d clusters, and %s allows %d, so it stays on %s. "+
				"To remove it from exactly these, run: kubectl annotate --overwrite -n %s %s %s=%s",
			len(candidates), deployed, fleet.AnnotationMaxRemovals, limit.Allowed(deployed),
			status.List(clusters, listedClusters),
			b.Namespace, kubectlName(b, owner), fleet.AnnotationConfirmRemoval, s.token)}
		for _, p := range candidates {
			p.removalWaits = &fleet.Hold{Reason: fleet.HoldRemovalLimit, Message: "the removal has to be confirmed"}
		}
		out.heldRemoval = &fleet.HeldRemoval{
			Token: s.token, Count: len(clusters), Clusters: clusters[:min(len(clusters), listedClusters)],
		}
		return true
	}
	left := retargetingWindow - out.now.Sub(s.since)
	if left > 0 {
		for _, p := range candidates {
			p.aboutToGo = true
		}
		out.recheckIn(left)
	}
	return left > 0
}

// kubectlName names the object that the user wrote, as kubectl takes it.
func kubectlName(b *fleet.Bundle, owner desired.Object) string {
	switch owner.(type) {
	case *fleet.HelmOp:
		return "helmop " + owner.GetName()
	case *fleet.GitRepo:
		return "gitrepo " + owner.GetName()
	}
	// Other projects have a kind Bundle too.
	return "bundles.fleet.cattle.io " + b.Name
}

// removalNote says which clusters have yet to uninstall, and why if that is known.
func removalNote(b *fleet.Bundle, placements []*placement) status.Note {
	var clusters []string
	reason, cause := "Uninstalling", ""
	for _, p := range placements {
		leaving := p.deleting() || p.action == remove || p.action == claim || p.aboutToGo
		if p.bd == nil || p.want != nil || !leaving || p.clusterGone() && b.DeletionTimestamp == nil {
			continue
		}
		clusters = append(clusters, p.id())
		if d := describeRemoval(p); d.Failed && reason != fleet.ReasonError {
			reason, cause = fleet.ReasonError, fmt.Sprintf(" (on %s: %s; the removal is retried, "+
				"and deleting that Cluster ends the wait and leaves its workloads)", p.id(), d.Message)
		} else if d.Message != "" && cause == "" {
			cause = fmt.Sprintf(" (on %s: %s)", p.id(), d.Message)
		}
	}
	if len(clusters) == 0 {
		return status.Note{}
	}
	message := "waiting for the release to be removed from " + status.List(clusters, listedClusters) + cause
	return status.Note{Reason: reason, Message: message}
}

func describeRemoval(p *placement) status.Deployment {
	d := status.Deployment{Cluster: p.id(), State: fleet.WaitApplied}
	switch {
	case p.failure != nil:
		d.State, d.Failed, d.Message = fleet.ErrApplied, true, p.failure.Error()
	case p.hold != nil:
		d.Message = hold.WithRemedy(*p.hold)
	case p.deleting():
		if seen := status.Of(p.bd, p.cluster); seen.Failed {
			d.State, d.Failed, d.Message = seen.State, true, seen.Message
		} else if dependents := p.bd.Annotations[fleet.AnnotationAwaitsDependents]; dependents != "" {
			d.Message = "waiting for the Bundles that depend on it to be removed first: " + dependents +
				"; their conditions say what holds them"
		} else if c := status.Find(p.bd.Status.Conditions, fleet.ConditionReconciling); c != nil {
			d.Message = c.Message
		}
	}
	return d
}
