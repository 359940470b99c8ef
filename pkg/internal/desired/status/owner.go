package status

import (
	"cmp"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// The values of a GitRepo's status.gitJobStatus, which are kstatus's.
// It is Current once the Bundles are those of the latest commit.
const (
	JobCurrent    = "Current"
	JobInProgress = "InProgress"
	JobFailed     = "Failed"
)

// LatestCommit is the commit that a GitRepo's status is about, which may not have been built.
func LatestCommit(repo *fleet.GitRepo) string {
	if repo.Status.GitJobStatus == JobCurrent {
		return repo.Status.Commit
	}
	return cmp.Or(repo.Status.PollingCommit, repo.Status.Commit)
}

// Owned is what the status of a HelmOp or GitRepo is computed from.
type Owned struct {
	// Generation is the owner's.
	Generation int64
	// Bundles are the owner's, and Sums those of their deployments, or nil if there are none.
	Bundles []*fleet.Bundle
	Sums    *Sums
	// Failure is the owner's own error, if it has one.
	Failure string
	// Waiting is set while Bundles do not yet reflect this generation, and says
	// why. That includes a cache that has not caught up with the owner's write.
	Waiting string
	// Unfinished keeps the owner from being Ready although its Bundles may be, and says why.
	Unfinished string
	// Declared names the Bundle of an owner that has exactly one, as a HelmOp does. While
	// that is missing, or Failure keeps the spec from it, no deployment counts as ready.
	Declared string
	// Unsupported are the owner's own fields that have no effect.
	Unsupported []string
	// Notes are the owner's own. Each takes the place of what its Bundles say in that condition.
	Notes Notes
}

// Owner fills in the status that HelmOp and GitRepo share: everything in
// StatusBase, with Ready and the conditions repeated from Bundles. Other
// conditions are left as they are. Nothing that s refers to is written to.
func Owner(s *fleet.StatusBase, o Owned) {
	o.Bundles = target.SortedByName(o.Bundles)
	o.Sums = cmp.Or(o.Sums, &Sums{})
	s.ObservedGeneration = o.Generation
	var failed bool
	var text string
	s.Summary, text, failed = o.summary()
	if o.Declared != "" && (o.Failure != "" || len(o.Bundles) == 0) {
		s.Summary = o.unwritten(max(1, s.Summary.DesiredReady))
	}
	o.clusters(s)
	var waits Waits
	for _, b := range o.Bundles {
		waits.addBundle(b, o.current(b))
	}
	s.Waits = waits.WaitStatus

	blocking, blockedByFailure := o.notes().apply(&s.Conditions, o.Generation)
	failed = failed || blockedByFailure || o.Failure != ""
	s.Display = fleet.StatusDisplay{ReadyBundleDeployments: Ratio(s.Summary), State: Worst(s.Summary), Error: failed}
	if len(s.Summary.NonReadyResources) > 0 {
		s.Display.Message = s.Summary.NonReadyResources[0].Message
	}
	s.Display.Message = Clip(cmp.Or(o.Failure, s.Display.Message, join(blocking)), maxEntryMessage)

	waiting := o.Waiting
	outdated := func(b *fleet.Bundle) bool { return !o.current(b) }
	if waiting == "" && text == "" && o.Failure == "" && slices.ContainsFunc(o.Bundles, outdated) {
		waiting = "waiting for the clusters to be targeted"
	}
	messages := slices.Concat([]string{o.Failure, waiting, text}, blocking, []string{o.Unfinished})
	setReady(&s.Conditions, o.Generation, s.Display.State, failed, messages...)
}

// current reports whether the Bundle's status is about what the owner asks for now.
func (o *Owned) current(b *fleet.Bundle) bool { return o.Waiting == "" && BundleReady(b) != nil }

// summary adds up the Bundles' summaries, which know of clusters that have no deployment yet.
func (o *Owned) summary() (summary fleet.BundleSummary, text string, failed bool) {
	var byCluster, byBundle []fleet.NonReadyResource
	var bundles []string
	for _, b := range o.Bundles {
		if !o.current(b) {
			// Rancher reads equal counts, even zero, as success.
			n := max(1, b.Status.Summary.DesiredReady, o.Sums.ofBundle(b.Name).deployments)
			addCounts(&summary, fleet.BundleSummary{DesiredReady: n, WaitApplied: n})
			byBundle = append(byBundle, fleet.NonReadyResource{Name: b.Name, State: fleet.WaitApplied})
			continue
		}
		addCounts(&summary, b.Status.Summary)
		// A Bundle counts a change that is held back as WaitApplied, and its owner as OutOfSync.
		staged := o.Sums.ofBundle(b.Name).outOfSync
		n := min(len(staged), b.Status.Summary.WaitApplied)
		summary.WaitApplied, summary.OutOfSync = summary.WaitApplied-n, summary.OutOfSync+n
		failed = failed || Find(b.Status.Conditions, fleet.ConditionReady).Reason == fleet.ReasonError
		for _, e := range b.Status.Summary.NonReadyResources {
			if e.State == fleet.WaitApplied && staged[e.Name] > 0 {
				e.State = fleet.OutOfSync
			}
			byCluster, bundles = append(byCluster, e), append(bundles, b.Name)
			e.Name, e.Message = b.Name, strings.TrimSuffix("cluster "+e.Name+": "+e.Message, ": ")
			byBundle = append(byBundle, e)
		}
	}
	summary.NonReadyResources = chooseEntries(byBundle)
	return summary, message(summary, "cluster", byCluster, bundles), failed
}

// unwritten is the summary of a spec that has not reached its Bundle. Rancher reads
// equal counts as success, and takes an error from the first entry.
func (o *Owned) unwritten(desired int) fleet.BundleSummary {
	entry := fleet.NonReadyResource{Name: o.Declared, State: fleet.WaitApplied, Message: o.Waiting}
	if o.Failure != "" {
		entry.State, entry.Message = fleet.ErrApplied, o.Failure
	}
	summary := fleet.BundleSummary{DesiredReady: desired, NonReadyResources: []fleet.NonReadyResource{trim(entry)}}
	*counter(&summary, entry.State) = desired
	return summary
}

func (o *Owned) notes() Notes {
	merged := Notes{}
	for _, kind := range noteKinds {
		var note Note
		var messages []string
		if kind.conditionType == fleet.ConditionUnsupported && len(o.Unsupported) > 0 {
			note.Reason, messages = fleet.ReasonIgnored, []string{join(o.Unsupported)}
		}
		for _, b := range o.Bundles {
			c := Find(b.Status.Conditions, kind.conditionType)
			// A mere notice stays until the Bundle withdraws it, so that each edit does not announce it anew.
			if c == nil || c.Status != kind.status || (kind.blocks && !o.current(b)) {
				continue
			}
			if note.Reason != fleet.ReasonError {
				note.Reason = c.Reason
			}
			if len(o.Bundles) > 1 {
				messages = append(messages, "Bundle "+b.Name+": "+c.Message)
			} else if !slices.Contains(messages, c.Message) {
				messages = append(messages, c.Message)
			}
		}
		note.Message = join(messages)
		merged[kind.conditionType] = cmp.Or(o.Notes[kind.conditionType], note)
	}
	return merged
}

// clusters fills in the counts of clusters and everything about resources.
func (o *Owned) clusters(s *fleet.StatusBase) {
	outdated, lagging := map[string]bool{}, map[string]bool{}
	for _, b := range o.Bundles {
		if !o.current(b) {
			outdated[b.Name] = true
		}
		for _, e := range b.Status.Summary.NonReadyResources {
			lagging[e.Name] = true
		}
	}
	s.DesiredReadyClusters, s.ReadyClusters = len(o.Sums.clusters), 0
	if s.Summary.Ready > 0 {
		s.ReadyClusters = min(o.Sums.readyClusters(lagging, outdated), s.Summary.Ready)
	}
	listed := o.Sums.list()
	s.ResourceCounts, s.PerClusterResourceCounts, s.Resources = o.Sums.total, listed.perCluster, listed.resources
}
