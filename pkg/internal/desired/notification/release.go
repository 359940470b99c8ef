package notification

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// Fleet is what the subjects of HelmOps, GitRepos and Bundles are made from, besides the objects.
type Fleet struct {
	// Deployments is called only for a Bundle that is in trouble.
	Deployments func(*fleet.Bundle) []*fleet.BundleDeployment
	// Cluster returns nil if there is none.
	Cluster func(namespace, name string) *fleet.Cluster
	// Covered holds, as namespace/name, the unreachable Clusters that the Notifier reports as such.
	// Their releases are not reported to fail as well.
	Covered map[string]bool
	// Returned holds since when those that were covered a moment ago have been reachable.
	// An error from before then is about to be retried.
	Returned map[string]time.Time
}

// release is what the three kinds have in common.
type release struct {
	*Subject
	conditions []fleet.Condition
	summary    fleet.BundleSummary
	waits      fleet.WaitStatus
	rollback   *fleet.RollbackStatus
	bundles    []*fleet.Bundle
	// version and commit are what it is asked to deploy.
	version, commit string
}

func (f Fleet) OfHelmOp(op *fleet.HelmOp, bundles []*fleet.Bundle) *Subject {
	spec, at := op.Spec, &op.Status
	spec.Paused, spec.PollingInterval = false, ""
	data, _ := json.Marshal(spec) // It was decoded from JSON.
	return f.describe(release{
		Subject:    newSubject("HelmOp", op, at.Conditions, string(data), at.Version),
		conditions: at.Conditions, summary: at.Summary, waits: at.Waits, rollback: at.Rollback,
		bundles: bundles, version: at.Version,
	})
}

func (f Fleet) OfGitRepo(repo *fleet.GitRepo, bundles []*fleet.Bundle) *Subject {
	spec, at := repo.Spec, &repo.Status
	spec.Paused, spec.PollingInterval, spec.DisablePolling = false, "", false
	data, _ := json.Marshal(spec) // It was decoded from JSON.
	commit := status.LatestCommit(repo)
	r := release{
		Subject:    newSubject("GitRepo", repo, at.Conditions, string(data), commit),
		conditions: at.Conditions, summary: at.Summary, waits: at.Waits, rollback: at.Rollback,
		bundles: bundles, commit: commit,
	}
	r.repository = spec.Repo
	if !status.IsTrue(at.Conditions, fleet.ConditionGitPolling) && !status.IsTrue(at.Conditions, fleet.ConditionReady) {
		// A repository that cannot be asked is no fault of its last commit.
		r.commit = ""
	}
	return f.describe(r)
}

// OfBundle returns the subject of a Bundle that has no HelmOp or GitRepo.
func (f Fleet) OfBundle(b *fleet.Bundle) *Subject {
	spec, at := b.Spec, &b.Status
	spec.Paused = false
	data, _ := json.Marshal(spec) // It was decoded from JSON.
	return f.describe(release{
		Subject:    newSubject("Bundle", b, at.Conditions, string(data)),
		conditions: at.Conditions, summary: at.Summary, waits: at.Waits, rollback: at.Rollback,
		bundles: []*fleet.Bundle{b}, commit: b.Labels[fleet.LabelCommit],
	})
}

func (f Fleet) describe(r release) *Subject {
	ready := status.Current(r.conditions, fleet.ConditionReady, r.GetGeneration())
	if ready == nil {
		return r.Subject
	}
	r.bundles = target.SortedByName(r.bundles)
	r.facts[manualRollback], r.facts[approval], r.facts[removal] = r.rollbackFact(), r.approvalFact(), r.removalFact()
	if r.rollback != nil {
		r.version, r.commit = r.rollback.Version, r.rollback.Commit
		r.change = short(r.change, fmt.Sprint(r.rollback.To))
	}
	if ready.Status == corev1.ConditionTrue && r.GetDeletionTimestamp() == nil {
		r.addSuccess()
		return r.Subject
	}
	if r.summary.Modified == 0 && r.summary.WaitApplied == 0 {
		// The next drift is reported, however long something else keeps the release from being Ready.
		r.facts[drift] = fact{}
	}
	overdue := status.IsTrue(r.conditions, fleet.ConditionProgressDeadlineExceeded)
	if ready.Reason != fleet.ReasonError && !overdue && r.summary.Modified == 0 {
		return r.Subject
	}
	failed, drifted := f.troubles(r, overdue)
	if drifted.count > 0 {
		r.facts[drift] = r.troubleFact(drover.EventDrifted, "has drifted", drifted)
	}
	own := slices.IndexFunc(r.conditions, func(c fleet.Condition) bool {
		return c.Reason == fleet.ReasonError && c.Type != fleet.ConditionReady && c.Type != fleet.ConditionHistory
	})
	switch back := status.Find(r.conditions, fleet.ConditionRolledBack); {
	case back != nil:
		failed.cause, failed.growing = back.Message, false
		r.fail(r.troubleFact(drover.EventRolledBack, "was rolled back", failed))
	case failed.count > 0:
		r.fail(r.troubleFact(drover.EventFailed, "failed", failed))
	case own >= 0:
		r.fail(r.troubleFact(drover.EventFailed, "failed", trouble{cause: r.conditions[own].Message}))
	}
	return r.Subject
}

// at is such as " at version 1.2.3", or empty.
func (r release) at() string {
	switch {
	case r.commit != "":
		return fmt.Sprintf(" at commit %.7s", r.commit)
	case r.version != "":
		return " at version " + r.version
	}
	return ""
}

func (r release) addSuccess() {
	f := fact{commit: r.commit}
	for _, b := range r.bundles {
		f.count = max(f.count, b.Status.Summary.Ready)
		for _, group := range b.Status.Running {
			f.clusters = append(f.clusters, group.Clusters...)
		}
	}
	f.clusters = r.names(f.clusters)
	if f.count = max(f.count, len(f.clusters)); f.count == 0 {
		// Its first clusters are then reported.
		r.change = short(r.change, "nowhere")
	}
	r.succeed(r.at()+onClusters(f.count, f.clusters), f)
	r.facts[drift] = fact{}
	if r.rollback != nil {
		// The rollback has been reported, and deploys nothing new.
		r.facts[deployed] = fact{keys: []string{r.change}}
	}
}

func (r release) rollbackFact() fact {
	if r.rollback == nil {
		return fact{}
	}
	to := release{version: r.rollback.Version, commit: r.rollback.Commit}
	return fact{
		keys:  []string{fmt.Sprint(r.rollback.From, "-", r.rollback.To)},
		event: drover.EventRolledBack, commit: r.commit,
		text: fmt.Sprintf("was rolled back on request, to change %d%s", r.rollback.To, to.at()),
	}
}

func (r release) approvalFact() (f fact) {
	var partitions []string
	for _, a := range r.waits.Approvals {
		if a.Due {
			f.keys, partitions = append(f.keys, short(a.Bundle, a.Token)), append(partitions, a.Partition)
		}
	}
	if len(f.keys) == 0 {
		return f
	}
	var ids []string
	for _, waiting := range r.waits.Waiting {
		if waiting.Reason == fleet.HoldApproval {
			ids = append(ids, waiting.Cluster)
		}
	}
	slices.Sort(partitions)
	f.event, f.commit, f.clusters = drover.EventAwaitingApproval, r.commit, r.names(ids)
	for _, b := range r.bundles {
		for _, partition := range b.Status.Partitions {
			if partition.Phase == fleet.PartitionAwaitingApproval {
				f.count = max(f.count, partition.Count)
			}
		}
	}
	f.text = fmt.Sprintf("awaits approval%s for partition %s%s",
		r.at(), status.Clip(strings.Join(slices.Compact(partitions), ", "), maxCause), howToApprove(r.Subject))
	return f
}

func (r release) removalFact() fact {
	held := status.Find(r.conditions, fleet.ConditionRemovalHeld)
	if held == nil {
		return fact{}
	}
	t := trouble{cause: held.Message}
	for _, b := range r.bundles {
		if removal := b.Status.HeldRemoval; removal != nil {
			t.clusters, t.count = append(t.clusters, removal.Clusters...), max(t.count, removal.Count)
		}
	}
	return r.troubleFact(drover.EventRemovalHeld, "has a removal held", t)
}

// trouble is the clusters on which something is wrong, with the first cause.
type trouble struct {
	clusters []string
	count    int
	cause    string
	growing  bool
}

func (t *trouble) add(cluster, bundle, cause string, several bool) {
	t.clusters, t.count = append(t.clusters, cluster), max(t.count, 1)
	if t.cause == "" && cause != "" {
		if t.cause = cause; several {
			t.cause = "Bundle " + bundle + ": " + cause
		}
	}
}

func (r release) troubleFact(event drover.Event, verb string, t trouble) fact {
	f := fact{keys: []string{string(event)}, event: event, growing: t.growing, commit: r.commit}
	f.text, f.clusters = verb+r.at(), r.names(t.clusters)
	if f.count = max(t.count, len(f.clusters)); f.count > 0 {
		f.text += onClusters(f.count, f.clusters)
	}
	f.text += because(t.cause)
	return f
}

// excused returns the clusters whose trouble is that they are, or just were, out of reach.
func (f Fleet) excused(deployments []*fleet.BundleDeployment) map[string]bool {
	excused := map[string]bool{}
	maps.Copy(excused, f.Covered)
	for _, bd := range deployments {
		id := status.ClusterID(bd)
		fromBefore := func(c fleet.Condition) bool {
			updated, _ := time.Parse(time.RFC3339, c.LastUpdateTime)
			return c.Reason == fleet.ReasonError && updated.Before(f.Returned[id])
		}
		if slices.ContainsFunc(bd.Status.Conditions, fromBefore) {
			excused[id] = true
		}
	}
	return excused
}

// troubles goes through the deployments. With overdue, those whose objects are not ready have had their time.
func (f Fleet) troubles(r release, overdue bool) (failed, drifted trouble) {
	several := len(r.bundles) > 1
	for _, b := range r.bundles {
		deployments := slices.SortedFunc(slices.Values(f.Deployments(b)), func(a, b *fleet.BundleDeployment) int {
			return strings.Compare(a.Namespace, b.Namespace)
		})
		excused := f.excused(deployments)
		// The Bundle alone knows of the clusters that it could write no deployment for.
		refused := 0
		for _, e := range b.Status.Summary.NonReadyResources {
			if e.State == fleet.ErrApplied && !excused[e.Name] {
				failed.add(e.Name, b.Name, e.Message, several)
				refused += 1 + e.Unlisted
			}
		}
		failed.count = max(failed.count, refused)
		failed.growing = failed.growing || b.Status.Summary.Pending > 0
		for _, bd := range deployments {
			d := status.Of(bd, f.Cluster(bd.Labels[fleet.LabelClusterNamespace], bd.Labels[fleet.LabelCluster]))
			switch {
			case excused[d.Cluster]:
			case d.Failed || overdue && d.State == fleet.NotReady:
				failed.add(d.Cluster, b.Name, d.Cause(), several)
			case d.State == fleet.Modified:
				drifted.add(d.Cluster, b.Name, status.ObjectsMessage(d.Modified, nil), several)
			case d.State == fleet.WaitApplied || d.State == fleet.NotReady:
				failed.growing = failed.growing || !slices.Contains(failed.clusters, d.Cluster)
			}
		}
	}
	return failed, drifted
}
