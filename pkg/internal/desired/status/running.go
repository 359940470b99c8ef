package status

import (
	"cmp"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

const (
	maxRunningGroups = 100
	// maxRunningNames bounds the bytes of all cluster names in one status.
	maxRunningNames = 256 << 10
	// maxVersion bounds a text that an agent reports.
	maxVersion = 128
)

// AnnotationEarlierCommits tells, on a deployment from Git, the commits of the earlier revisions that its cluster may
// still run or return to. The deployment's label only has the newest. Its value is "DIGEST=COMMIT,...".
const AnnotationEarlierCommits = "drover.io/earlier-commits-v1"

// RunningID returns the ID of the revision that was last deployed with success, or "".
func RunningID(bd *fleet.BundleDeployment) string {
	if IsFalse(bd.Status.Conditions, fleet.ConditionInstalled) {
		return bd.Status.LastInstalledID
	}
	return bd.Status.AppliedDeploymentID
}

// RunningOf says what a deployment, which may be nil, runs. wantedID is the revision that it is to have, and
// wantedCommit that revision's commit. Without an ID, the staged revision counts as wanted.
func RunningOf(bd *fleet.BundleDeployment, wantedID, wantedCommit string) fleet.Running {
	if bd == nil || bd.Status.Release == "" || bd.Status.Removed {
		return fleet.Running{NotInstalled: true, Behind: true}
	}
	id := RunningID(bd)
	running := fleet.Running{Behind: id != cmp.Or(wantedID, bd.Spec.StagedDeploymentID)}
	running.Version = Clip(bd.Status.ChartVersion, maxVersion)
	if helm := bd.Spec.Options.Helm; running.Version == "" && helm != nil && id == bd.Spec.DeploymentID {
		// Older agents do not report the version.
		running.Version = helm.Version
	}
	if strings.HasPrefix(running.Version, "v0.0.0+") {
		// Drover makes this one up for files that are no chart.
		running.Version = ""
	}
	if running.Commit = wantedCommit; id == "" || id != wantedID {
		running.Commit = commitOf(bd, id)
	}
	return running
}

func commitOf(bd *fleet.BundleDeployment, id string) string {
	if earlier := bd.Annotations[AnnotationEarlierCommits]; earlier != "" {
		digest := digestOfID(id)
		for entry := range strings.SplitSeq(earlier, ",") {
			if commit, found := strings.CutPrefix(entry, digest+"="); found {
				return commit
			}
		}
	}
	if id != "" && id == bd.Spec.StagedDeploymentID {
		return bd.Labels[fleet.LabelCommit]
	}
	return ""
}

func digestOfID(id string) string { return naming.Hash(id)[:12] }

// EarlierCommits returns AnnotationEarlierCommits for a stored deployment, which may be nil, that is about to get
// wantedID and its commit. The ID is empty if that commit gives no revision. The value changes only together with the
// commit or the staged revision, so it causes no write of its own.
func EarlierCommits(stored *fleet.BundleDeployment, wantedID, commit string) string {
	if stored == nil {
		return ""
	}
	if commit == stored.Labels[fleet.LabelCommit] && (wantedID == "" || wantedID == stored.Spec.StagedDeploymentID) {
		return stored.Annotations[AnnotationEarlierCommits]
	}
	var entries []string
	for _, id := range []string{
		RunningID(stored), stored.Spec.DeploymentID, stored.Annotations[fleet.AnnotationLastReady],
	} {
		if earlier := commitOf(stored, id); earlier != "" && id != wantedID {
			entries = append(entries, digestOfID(id)+"="+earlier)
		}
	}
	slices.Sort(entries)
	return strings.Join(slices.Compact(entries), ",")
}

// RunningOn is what one cluster has of a Bundle.
type RunningOn struct {
	fleet.Running
	State fleet.BundleState
	// Cluster is as in fleet.RunningGroup.
	Cluster string
}

// GroupRunning returns a Bundle's status.running. The clusters keep their order.
func GroupRunning(clusters []RunningOn) []fleet.RunningGroup {
	var groups []fleet.RunningGroup
	indexOf := map[RunningOn]int{}
	for _, c := range clusters {
		key := RunningOn{Running: c.Running, State: c.State}
		i, known := indexOf[key]
		if !known {
			i, indexOf[key] = len(groups), len(groups)
			groups = append(groups, fleet.RunningGroup{Running: c.Running, State: c.State})
		}
		groups[i].Count, groups[i].Clusters = groups[i].Count+1, append(groups[i].Clusters, c.Cluster)
	}
	slices.SortStableFunc(groups, func(a, b fleet.RunningGroup) int { return cmp.Compare(b.Count, a.Count) })
	groups = groups[:min(len(groups), maxRunningGroups)]

	// The small groups get their names first, since they are the exceptions.
	left := maxRunningNames
	for i, group := range slices.Backward(groups) {
		for n, name := range group.Clusters {
			if left -= len(name) + len(`"",`); left < 0 {
				groups[i].Clusters = group.Clusters[:n]
				break
			}
		}
	}
	return groups
}
