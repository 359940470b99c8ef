package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/deployer/restart"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

// targeted is a Bundle's decision for each cluster that it may target.
type targeted struct {
	// bundle is nil if there is none.
	bundle    *preview.Bundle
	decisions map[string]preview.Decision
	// unlisted is why there may be more clusters.
	unlisted error
}

func decide(p *preview.Previewer, ref live.Ref) (t targeted, err error) {
	if ref.Kind == "HelmOp" {
		var op *fleet.HelmOp
		if op, err = live.Get[fleet.HelmOp](p.View, ref.Namespace, ref.Name); op != nil {
			t.bundle, err = p.HelmOp(op)
		}
	} else {
		var bundle *fleet.Bundle
		if bundle, err = live.Get[fleet.Bundle](p.View, ref.Namespace, ref.Name); bundle != nil {
			t.bundle, err = p.BundleAsReadable(bundle)
		}
	}
	if t.bundle == nil {
		return t, err
	}
	clusters, err := t.bundle.Candidates()
	if live.IsUnread(err) && len(clusters) > 0 {
		t.unlisted, err = err, nil
	}
	t.decisions = map[string]preview.Decision{}
	for _, cluster := range clusters {
		t.decisions[cluster.Namespace+"/"+cluster.Name] = t.bundle.Decide(cluster)
	}
	return t, err
}

// pairDeployments pairs what each cluster was last given with what it would get.
func (s *subject) pairDeployments(previewer *preview.Previewer) error {
	deployments, err := previewer.Base.Deployments(s.ref.Namespace, s.ref.Name)
	if s.declaredOnly = live.IsUnread(err); s.declaredOnly {
		s.unknown = append(s.unknown, fmt.Sprintf("what the clusters run, and which copies other releases hold, "+
			"so this is compared with what is declared now: the deployments could not be read: %v", err))
	} else if err != nil {
		return err
	}
	maps.DeleteFunc(deployments, func(_ string, bd *fleet.BundleDeployment) bool { return bd.DeletionTimestamp != nil })
	after, err := decide(previewer, s.ref)
	var before targeted
	var errBefore error
	// A stored Bundle also tells which of the deployments' values are plain.
	if s.indirect || s.declaredOnly || s.ref.Kind == "Bundle" {
		before, errBefore = decide(previewer.Before(), s.ref)
	}
	if s.indirect && err != nil && fmt.Sprint(errBefore) == err.Error() {
		return nil
	}
	if s.declaredOnly && err == nil && live.IsUnread(errBefore) {
		err = errBefore
	}
	if err != nil {
		return err
	}
	if after.unlisted != nil {
		s.unknown = append(s.unknown,
			fmt.Sprintf("the Clusters of other namespaces could not be read: %v", after.unlisted))
	}
	ids := slices.AppendSeq(slices.Collect(maps.Keys(deployments)), maps.Keys(after.decisions))
	if s.declaredOnly {
		ids = slices.AppendSeq(ids, maps.Keys(before.decisions))
	}
	slices.Sort(ids)
	remaining := remainingClusters{}
	for _, id := range slices.Compact(ids) {
		d, bd := after.decisions[id], deployments[id]
		for _, c := range copiesOf(d.Release) {
			if c.Rotation != nil {
				s.rotated = append(s.rotated, rotatedCopy{c, id, d.Release, bd})
			}
		}
		was := before.decisions[id]
		deployed := bd != nil || s.declaredOnly && was.Deploy
		if !deployed && !d.Deploy && d.Err == nil || s.indirect && sameResult(was.Release, was.Err, d.Release, d.Err) {
			continue
		}
		if deployed && d.Cluster == nil && remaining.lacks(previewer.View, id) {
			s.notes = append(s.notes, fmt.Sprintf("Cluster %s goes, and its release stays as it is, unmanaged", id))
			continue
		}
		if missing := missingGroups(after.bundle, d, bd); len(missing) > 0 {
			s.notes = append(s.notes, fmt.Sprintf("Cluster %s stays as it is while the targets name a ClusterGroup "+
				"that does not exist: %s", id, strings.Join(missing, ", ")))
			continue
		}
		p := &pair{cluster: id, bd: bd, after: d.Release, err: d.Err}
		if s.declaredOnly {
			p.startFromDeclared(was, before.bundle)
		} else {
			p.startFromRunning(previewer, was.Release)
		}
		if h := holdOn(after.bundle, d, bd); h != nil {
			p.notes = append(p.notes, "nothing is written there for now, because "+hold.WithRemedy(*h))
		}
		p.complete(d, after.bundle)
		s.pairs = append(s.pairs, p)
		s.noteStale(d.Release)
	}
	if after.bundle != nil {
		s.noteRemovalLimit(after, len(deployments))
		s.noteBundle(after.bundle)
	}
	return nil
}

// noteBundle adds what holds for all of a Bundle's clusters.
func (s *subject) noteBundle(bundle *preview.Bundle) {
	if bundle.RolledBack && !s.indirect {
		s.notes = append(s.notes, `it stays rolled back until its spec or commit changes, or "drover resume"`)
	} else if bundle.EndsRollback {
		s.notes = append(s.notes, "this ends its rollback")
	}
	if _, err := restart.Enabled(bundle.Annotations); err != nil && len(s.pairs) > 0 {
		s.notes = append(s.notes, fmt.Sprintf("it is deployed and never Ready, since %v", err))
	}
	if len(s.pairs) == 0 && !s.indirect {
		s.notes = append(s.notes, "no cluster matches its targets")
	}
}

// holdOn returns what keeps a change or a removal from a cluster, or nil. bundle is nil if it is deleted.
func holdOn(bundle *preview.Bundle, d preview.Decision, bd *fleet.BundleDeployment) *fleet.Hold {
	switch {
	case bundle != nil && d.Cluster != nil:
		return bundle.Hold(d.Cluster)
	case bd != nil:
		return bd.Spec.Hold
	}
	return nil
}

// missingGroups returns the ClusterGroups for whose lack the server would keep a change or a removal from a cluster.
func missingGroups(bundle *preview.Bundle, d preview.Decision, bd *fleet.BundleDeployment) (missing []string) {
	switch {
	case d.Cluster == nil || d.Err != nil:
	case d.Deploy:
		missing = target.LostGroups(bundle.Bundle, d.Cluster, d.Groups)
	case bd != nil:
		missing, _ = target.RemovalAwaits(bundle.Bundle, d.Cluster, d.Groups)
	}
	return missing
}

// remainingClusters holds, by namespace and name, the Clusters that there will be.
type remainingClusters map[string]map[string]bool

// lacks reports whether a Cluster is gone, or would be.
func (r remainingClusters) lacks(view *live.View, id string) bool {
	namespace, name, _ := strings.Cut(id, "/")
	if r[namespace] == nil {
		clusters, err := live.List[fleet.Cluster](view, namespace)
		if err != nil {
			return false
		}
		r[namespace] = map[string]bool{}
		for _, c := range clusters {
			r[namespace][c.Name] = c.DeletionTimestamp == nil
		}
	}
	return !r[namespace][name]
}

// startFromRunning takes what the cluster was last given.
// declared, which may be nil, is what its stored Bundle asks for.
func (p *pair) startFromRunning(previewer *preview.Previewer, declared *preview.Release) {
	var err error
	if p.before, err = previewer.Running(p.bd); err != nil {
		p.setBeforeUnknown(err)
	}
	p.before.Reveal(p.after, declared)
	if p.before != nil && p.bd.Status.AppliedDeploymentID != p.bd.Spec.DeploymentID {
		p.notes = append(p.notes,
			"the last change has not been applied there yet; this is compared with that change, not with what runs")
	}
}

// startFromDeclared takes what the stored Bundle, which may be nil, asks of the cluster.
func (p *pair) startFromDeclared(was preview.Decision, stored *preview.Bundle) {
	switch p.before = was.Release; {
	case !was.Deploy:
	case was.Err != nil:
		p.setBeforeUnknown(was.Err)
	case stored.Unread != nil && p.after != nil:
		p.err = stored.Unread
	}
}

// complete adds what stands in the way of a change. bundle is nil if it is deleted.
func (p *pair) complete(d preview.Decision, bundle *preview.Bundle) {
	if p.before != nil && bundle != nil {
		// The namespace goes only with the Bundle, and not with a target.
		p.before.DeleteNamespace = false
	}
	if p.after == nil {
		return
	}
	if bundle.Unread != nil {
		p.err = bundle.Unread
	}
	switch {
	case bundle.Spec.Paused:
		p.notes = append(p.notes,
			"it is paused, so the change is staged and not released; only new content of copies goes through")
	case d.Cluster.Spec.Paused:
		p.notes = append(p.notes,
			"the Cluster is paused, so the change is staged and not released; only new content of copies goes through")
	case d.Cluster.Unreachable() != "":
		p.notes = append(p.notes, "the cluster is unreachable, so the change waits for it")
	case d.Cluster.Held() != "":
		p.notes = append(p.notes, "the cluster is held: "+d.Cluster.Held())
	}
	if gates := bundle.Gates(d); len(gates) > 0 {
		p.notes = append(p.notes, "a change waits for "+strings.Join(gates, ", then "))
	}
	for _, c := range p.after.Copies {
		switch {
		case c.Source != nil || c.Unread != nil:
		case fault.IsPermanent(c.Err):
			p.err = c.Err
		default:
			p.awaitsSource = p.awaitsSource || fault.IsWaiting(c.Err)
			p.notes = append(p.notes, fmt.Sprintf("the release waits for a source: %v", c.Err))
		}
	}
}

// noteStale names the copies that have lost their source, which changes nothing on a cluster.
func (s *subject) noteStale(r *preview.Release) {
	for _, c := range copiesOf(r) {
		if c.Err != nil && c.Source != nil {
			s.notes = status.AppendNew(s.notes, fmt.Sprintf(
				"the copies of %s %s stay as they are, and the server reports: %v", c.Kind, c.From.Name, c.Err))
		}
	}
}

func (s *subject) noteRemovalLimit(after targeted, deployed int) {
	var uids []string
	for _, p := range s.pairs {
		switch {
		case p.bd == nil:
		case p.after == nil && p.err == nil:
			// The limit does not apply to a cluster that someone has drained.
			if cluster := after.decisions[p.cluster].Cluster; cluster == nil || !cluster.IsDrained() {
				uids = append(uids, string(p.bd.UID))
			}
		case rollout.AddedWhileHeld(p.bd.Annotations):
			deployed--
		}
	}
	limit, _ := rollout.ParseRemovalLimit(after.bundle.Annotations[fleet.AnnotationMaxRemovals])
	if limit.Holds(uids, deployed, after.bundle.Annotations[fleet.AnnotationConfirmRemoval]) {
		s.notes = append(s.notes, fmt.Sprintf(
			"the removal limit holds the removals: %s allows %d, and these are %d; the annotation %s=%s confirms them",
			fleet.AnnotationMaxRemovals, limit.Allowed(deployed), len(uids),
			fleet.AnnotationConfirmRemoval, rollout.Token(uids)))
	}
}
