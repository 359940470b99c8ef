package status

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestRunningCommitFollowsTheRevisionThatRuns(t *testing.T) {
	bd := &fleet.BundleDeployment{Status: fleet.BundleDeploymentStatus{Release: "apps/web:1"}}
	var wantedID, wantedCommit string
	// An empty ID is a commit that gives this cluster no revision.
	push := func(commit, id string) {
		bd.Annotations = map[string]string{
			AnnotationEarlierCommits:  EarlierCommits(bd, id, commit),
			fleet.AnnotationLastReady: bd.Annotations[fleet.AnnotationLastReady],
		}
		bd.Labels, wantedID, wantedCommit = map[string]string{fleet.LabelCommit: commit}, id, commit
		if id != "" {
			bd.Spec.StagedDeploymentID = id
		}
	}
	apply := func(id string) {
		bd.Spec.DeploymentID, bd.Status.AppliedDeploymentID, bd.Status.Conditions = id, id, nil
	}
	expect := func(when, commit string, behind bool) {
		t.Helper()
		if got := RunningOf(bd, wantedID, wantedCommit); got.Commit != commit || got.Behind != behind {
			t.Errorf("%s: %+v, want commit %s and behind %t", when, got, commit, behind)
		}
		if again := EarlierCommits(bd, wantedID, wantedCommit); again != bd.Annotations[AnnotationEarlierCommits] {
			t.Errorf("%s: the annotation changes by itself, to %q", when, again)
		}
	}
	push("c1", "a")
	apply("a")
	push("c2", "a")
	expect("after a commit that changes nothing", "c2", false)
	push("c3", "b")
	bd.Spec.DeploymentID = "b"
	push("c4", "c")
	expect("while the cluster is away", "c2", true)
	apply("b")
	expect("once it has what was released", "c3", true)

	bd.Annotations[fleet.AnnotationLastReady] = "b"
	apply("c")
	bd.Status.LastInstalledID = "b"
	bd.Status.Conditions = []fleet.Condition{{Type: fleet.ConditionInstalled, Status: corev1.ConditionFalse}}
	expect("after a failed upgrade", "c3", true)
	apply("c")
	push("c5", "d")
	apply("b")
	expect("after a wave rollback", "c3", true)
	apply("d")
	push("c6", "")
	expect("after a broken commit", "c5", false)
}

func TestRunningIsBounded(t *testing.T) {
	var clusters []RunningOn
	for i := range 5000 {
		on := RunningOn{Cluster: fmt.Sprint(strings.Repeat("c", 200), i), State: fleet.Ready}
		if i%10 == 0 {
			on.Version, on.Behind = fmt.Sprint(i), true
		}
		clusters = append(clusters, on)
	}
	groups := GroupRunning(clusters)
	if data, _ := json.Marshal(groups); len(groups) != maxRunningGroups || len(data) > 300<<10 {
		t.Errorf("%d groups take %d bytes", len(groups), len(data))
	}
	if largest, last := groups[0], groups[len(groups)-1]; largest.Count != 4500 || len(last.Clusters) != 1 {
		t.Errorf("the largest group counts %d, and the last names %v", largest.Count, last.Clusters)
	}
}
