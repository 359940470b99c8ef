package web

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// cause is one thing that is wrong, with everything that it affects.
type cause struct {
	State state
	// Message is the first one. The others differ only in names and numbers.
	Message  string
	Releases []link
	// Clusters are a sample, since a status names few. Count is of all deployments, or of all clusters.
	Clusters []link
	Count    int

	manyBundles bool
}

// Unit is what Count counts.
func (c *cause) Unit() string {
	if len(c.Releases) > 1 || c.manyBundles {
		return "deployment"
	}
	return "cluster"
}

// causes groups trouble by its cause.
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
	key := causeKey{s, status.Cause(message[:min(len(message), comparedBytes)], names...)}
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
		return cmp.Or(cmp.Compare(a.State.Tone, b.State.Tone), b.Count-a.Count)
	})
	return c.list
}

// ownFailures are the conditions with which an object reports a failure that is no cluster's.
var ownFailures = map[string]corev1.ConditionStatus{
	fleet.ConditionAccepted:   corev1.ConditionFalse,
	fleet.ConditionPolled:     corev1.ConditionFalse,
	fleet.ConditionGitPolling: corev1.ConditionFalse,
	fleet.ConditionProcessed:  corev1.ConditionFalse,
	fleet.ConditionStalled:    corev1.ConditionTrue,
	fleet.ConditionRolledBack: corev1.ConditionTrue,
}

// addRelease adds what is wrong with a release. Unless all is set, it leaves out
// what follows from an unreachable or held Cluster, which has its own place.
func (c *causes) addRelease(r *release, clusters *clusterIndex, all bool) {
	explained := r.Status == stateRemovalHeld
	for _, condition := range r.conditions {
		if ownFailures[condition.Type] == condition.Status && condition.Message != "" &&
			condition.Reason != fleet.ReasonWaiting {
			c.add(stateFailed, condition.Message, 0, r.Name).addRelease(r.Link)
			explained = true
		}
	}
	for _, bundle := range r.bundles {
		overdue := status.IsTrue(bundle.Status.Conditions, fleet.ConditionProgressDeadlineExceeded)
		unnamed := bundle.Status.Summary.ErrApplied
		for _, entry := range bundle.Status.Summary.NonReadyResources {
			if entry.State == fleet.ErrApplied {
				unnamed -= 1 + entry.Unlisted
			}
			cluster := clusters.get(entry.Name)
			away := cluster != nil && cmp.Or(cluster.Unreachable(), cluster.Held()) != ""
			s, wrong := entryState(entry, overdue || away)
			if explained = explained || wrong && s != stateDrifted; !wrong || away && !all {
				continue
			}
			message := cmp.Or(entry.Message, status.ObjectsMessage(entry.ModifiedStatus, entry.NonReadyStatus))
			found := c.add(s, cmp.Or(message, "no cause is given yet"), 1+entry.Unlisted, entry.Name, bundle.Name)
			found.addRelease(r.Link)
			found.addCluster(entry.Name)
			found.manyBundles = found.manyBundles || len(r.bundles) > 1
		}
		if unnamed > 0 {
			c.add(stateFailed, "Further causes, for which a status has no room. Each cluster's page has its own.",
				unnamed).addRelease(r.Link)
		}
	}
	if r.Failed && !explained {
		c.add(stateFailed, r.Message, 0, r.Name).addRelease(r.Link)
	}
}

// entryState tells trouble from progress. With overdue, not being ready is trouble.
func entryState(entry fleet.NonReadyResource, overdue bool) (_ state, wrong bool) {
	failed := func(object fleet.NonReadyStatus) bool { return object.Summary.Error }
	switch {
	case entry.State == fleet.ErrApplied, slices.ContainsFunc(entry.NonReadyStatus, failed):
		return stateFailed, true
	case entry.State == fleet.Modified:
		return stateDrifted, true
	}
	return stateFailed, overdue && entry.State == fleet.NotReady
}
