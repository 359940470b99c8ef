package web

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// trouble is one thing that is wrong with a release.
type trouble struct {
	state   state
	message string
	// bundle and cluster say where, and count on how many clusters. They are empty for a failure of the object itself.
	bundle, cluster string
	count           int
}

// ownFailures are the conditions with which an object reports a failure that is no cluster's.
var ownFailures = map[string]corev1.ConditionStatus{
	fleet.ConditionAccepted:   corev1.ConditionFalse,
	fleet.ConditionPolled:     corev1.ConditionFalse,
	fleet.ConditionGitPolling: corev1.ConditionFalse,
	fleet.ConditionProcessed:  corev1.ConditionFalse,
	fleet.ConditionRolledBack: corev1.ConditionTrue,
	fleet.ConditionStalled:    corev1.ConditionTrue,
}

// troublesOf goes by the summaries in a release's status, which name one deployment for each cause.
func troublesOf(r *release, clusters *live.ClusterIndex) (troubles []trouble) {
	for _, c := range r.Conditions {
		failure, listed := ownFailures[c.Type]
		said := slices.ContainsFunc(troubles, func(t trouble) bool { return t.message == c.Message })
		if listed && c.Status == failure && c.Message != "" && c.Reason != fleet.ReasonWaiting && !said {
			troubles = append(troubles, trouble{state: stateFailed, message: c.Message})
		}
	}
	for _, bundle := range r.bundles {
		unnamed := bundle.Status.Summary.ErrApplied
		for _, entry := range bundle.Status.Summary.NonReadyResources {
			if entry.State == fleet.ErrApplied {
				unnamed -= 1 + entry.Unlisted
			}
			if s, wrong := entryState(bundle, entry, clusters.Get(entry.Name)); wrong {
				troubles = append(troubles, trouble{
					state: s, message: cmp.Or(status.OfEntry(entry).Cause(), "no cause is given yet"),
					bundle: bundle.Name, cluster: entry.Name, count: 1 + entry.Unlisted,
				})
			}
		}
		if unnamed > 0 {
			troubles = append(troubles, trouble{
				state: stateFailed, bundle: bundle.Name, count: unnamed,
				message: "There are more causes than a status has room for. Each cluster's page has its own.",
			})
		}
	}
	explains := func(t trouble) bool { return t.state != stateDrifted }
	held := status.IsTrue(r.Conditions, fleet.ConditionRemovalHeld)
	if r.Failed && !held && !slices.ContainsFunc(troubles, explains) {
		troubles = append(troubles, trouble{state: stateFailed, message: r.Message})
	}
	return troubles
}

// entryState tells trouble from progress. The Cluster may be nil.
func entryState(bundle *fleet.Bundle, entry fleet.NonReadyResource, cluster *fleet.Cluster) (_ state, wrong bool) {
	if away, isAway := outOfReach(cluster); isAway {
		return away, true
	}
	switch {
	case status.OfEntry(entry).Failed:
		return stateFailed, true
	case entry.State == fleet.Modified:
		return stateDrifted, true
	}
	overdue := status.IsTrue(bundle.Status.Conditions, fleet.ConditionProgressDeadlineExceeded)
	return stateFailed, overdue && entry.State == fleet.NotReady
}

// outOfReach reports whether nothing can be deployed to a Cluster, which may be nil. That is not its releases' failure.
func outOfReach(cluster *fleet.Cluster) (state, bool) {
	switch {
	case cluster == nil:
	case cluster.Unreachable() != "":
		return stateUnreachable, true
	case cluster.Held() != "":
		return stateHeld, true
	}
	return state{}, false
}

// runningState is the state of a group of a Bundle's deployments, whichever cluster they are on.
func runningState(bundle *fleet.Bundle, group fleet.RunningGroup, clusters *live.ClusterIndex) state {
	if group.Leaving && group.State != fleet.ErrApplied {
		if status.IsTrue(bundle.Status.Conditions, fleet.ConditionRemovalHeld) {
			return stateRemovalHeld
		}
		return stateRemoving
	}
	if group.Behind && bundle.Status.Waits.Freeze != nil && group.State != fleet.ErrApplied {
		return stateFrozen
	}
	// A group does not say whether its objects have failed or are on their way, so the named ones speak for it.
	failed := group.State == fleet.NotReady &&
		slices.ContainsFunc(bundle.Status.Summary.NonReadyResources, func(entry fleet.NonReadyResource) bool {
			s, wrong := entryState(bundle, entry, clusters.Get(entry.Name))
			return entry.State == fleet.NotReady && wrong && s == stateFailed
		})
	return deploymentState(group.State, failed)
}

// onCluster lets what holds a Cluster up explain a deployment's state. The Cluster may be nil.
func onCluster(s state, cluster *fleet.Cluster) state {
	if s == stateReady || cluster == nil {
		return s
	}
	if away, isAway := outOfReach(cluster); isAway {
		return away
	}
	switch {
	case s != stateWaiting && s != stateUpdating && s != stateRemoving:
	case cluster.Status.Hold != nil:
		return holdState(cluster.Status.Hold.Reason)
	case cluster.Spec.Paused && s != stateRemoving:
		return statePaused
	}
	return s
}

func (t *tally) addDeployments(bundle *fleet.Bundle, clusters *live.ClusterIndex) {
	for _, group := range bundle.Status.Running {
		s, left := runningState(bundle, group, clusters), group.Count
		for i := 0; s != stateReady && i < len(group.Clusters); i++ {
			if there := onCluster(s, clusters.Get(live.ClusterID(bundle.Namespace, group.Clusters[i]))); there != s {
				t.add(there, 1)
				left--
			}
		}
		t.add(s, left)
	}
}

// cause is one thing that is wrong, with everything that it affects.
type cause struct {
	State state
	// Message is the first one. The others differ only in names and numbers.
	Message  string
	Releases []link
	// Clusters are a sample, since a status names few. Count is of all deployments, or of all clusters.
	Clusters []link
	Count    int
}

// Unit is what Count counts.
func (c *cause) Unit() string {
	if len(c.Releases) > 1 {
		return "deployment"
	}
	return "cluster"
}

type causes struct {
	list    []*cause
	indexOf map[causeKey]*cause
}

type causeKey struct {
	state state
	text  string
}

// comparedBytes is how much of a message tells its cause.
const comparedBytes = 500

// add counts a message n times. names are those in it that differ between things with the same cause.
func (c *causes) add(s state, message string, n int, names ...string) *cause {
	key := causeKey{s, status.CauseKey(message[:min(len(message), comparedBytes)], names...)}
	found := c.indexOf[key]
	if found == nil {
		if found = (&cause{State: s, Message: message}); c.indexOf == nil {
			c.indexOf = map[causeKey]*cause{}
		}
		c.indexOf[key], c.list = found, append(c.list, found)
	}
	found.Count += n
	return found
}

func (c *cause) addRelease(l link) {
	if len(c.Releases) == 0 || c.Releases[len(c.Releases)-1] != l {
		c.Releases = append(c.Releases, l)
	}
}

func (c *cause) addCluster(id string) {
	const sample = 12
	if l := clusterLink(id); len(c.Clusters) < sample && !slices.Contains(c.Clusters, l) {
		c.Clusters = append(c.Clusters, l)
	}
}

// sorted puts failures before drift, and then what affects most first.
func (c *causes) sorted() []*cause {
	slices.SortStableFunc(c.list, func(a, b *cause) int {
		return cmp.Or(a.State.compare(b.State), b.Count-a.Count)
	})
	return c.list
}

// addRelease adds what is wrong with a release, but for the Clusters out of reach that the page lists anyway.
func (c *causes) addRelease(r *release, listed map[string]bool) {
	for _, t := range r.troubles {
		if t.state.Tone == toneAway && listed[t.cluster] {
			continue
		}
		found := c.add(t.state, t.message, t.count, t.cluster, cmp.Or(t.bundle, r.Name))
		if len(r.bundles) > 1 && t.bundle != "" {
			found.addRelease(linkTo(live.Ref{Kind: "Bundle", Namespace: r.Namespace, Name: t.bundle}))
		} else {
			found.addRelease(r.Link)
		}
		if t.cluster != "" {
			found.addCluster(t.cluster)
		}
	}
}
