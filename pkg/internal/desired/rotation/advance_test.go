package rotation

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// world runs a Rotation against deployers that answer at once. Its versions are plain words, and a workload
// is not Ready with one that begins with "bad". A cluster's first letter is its label "ring".
type world struct {
	*testing.T
	rotation    *drover.Rotation
	state       *State
	source      string
	now, since  time.Time
	clusters    map[string]*fleet.Cluster
	deployments map[string]*fleet.BundleDeployment
	// broken workloads are never Ready, and silent deployers report nothing new.
	broken, silent map[string]bool
}

const canaryThenProd = `waves:
- {name: canary, clusterSelector: {matchLabels: {ring: c}}, soak: 1m}
- {name: prod, clusterSelector: {matchLabels: {ring: p}}, approval: true, maxUnavailable: 1}
`

func newWorld(t *testing.T, spec string, clusters ...string) *world {
	w := &world{
		T: t, rotation: &drover.Rotation{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "db", Generation: 1}},
		source: "v1", now: time.Unix(1e9, 0), clusters: map[string]*fleet.Cluster{},
		deployments: map[string]*fleet.BundleDeployment{}, broken: map[string]bool{}, silent: map[string]bool{},
	}
	if err := yaml.UnmarshalStrict([]byte("source: {kind: Secret, name: db}\n"+spec), &w.rotation.Spec); err != nil {
		t.Fatal(err)
	}
	w.state = &State{Source: w.rotation.Spec.Source, Target: "v1", Complete: "v1"}
	for _, name := range clusters {
		w.add(name)
	}
	w.run()
	return w
}

func (w *world) add(name string) {
	w.clusters[name] = &fleet.Cluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: map[string]string{"ring": name[:1]}},
	}
	bd := &fleet.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "web"}}
	bd.Spec.DeploymentID = "id"
	w.deployments[name] = bd
}

func (w *world) report(name string) {
	version, bd := w.state.VersionFor(name), w.deployments[name]
	if version == "" || w.silent[name] {
		return
	}
	progress := fleet.CopyProgress{Version: version, AppliedVersion: version, ReadyVersion: version}
	if w.broken[name] || strings.HasPrefix(version, "bad") {
		progress.ReadyVersion, progress.Waiting = "", "Deployment app is not Ready"
	}
	if strings.HasSuffix(version, "!") {
		progress.Failure = "Deployment app has failed"
	}
	bd.Status = fleet.BundleDeploymentStatus{
		AppliedDeploymentID: "id", Ready: progress.ReadyVersion != "",
		Conditions: []fleet.Condition{{Type: fleet.ConditionReady}},
		Copies:     []fleet.HeldCopy{{Kind: "Secret", Name: "db", CopyProgress: progress}},
	}
}

// run takes steps until nothing changes. Each starts from the stored state, as after a kill.
func (w *world) run() {
	w.Helper()
	for range 20 {
		for name := range w.deployments {
			w.report(name)
		}
		in := Inputs{
			Rotation: w.rotation, Version: w.source, Refusal: Validate(&w.rotation.Spec), Now: w.now, Since: w.since,
			Contents: Contents{w.source: {}},
		}
		for _, version := range w.state.Versions() {
			in.Contents[version] = Content{}
		}
		in.Members, in.Holds = Fleet{
			Deployments: slices.Collect(maps.Values(w.deployments)),
			ClusterOf:   func(name string) *fleet.Cluster { return w.clusters[name] },
			Groups:      func(string) []*fleet.ClusterGroup { return nil },
		}.Members(w.rotation, nil)
		next, _ := Advance(w.state, in)
		w.rotation.Status = *StatusFor(next, in, nil)
		var err error
		if w.state, err = ReadState(StateSecret("ns", next)); err != nil {
			w.Fatal(err)
		}
	}
}

func (w *world) change(version string) { w.source = version; w.run() }

func (w *world) wait(d time.Duration) { w.now = w.now.Add(d); w.run() }

func (w *world) annotate(key, value string) {
	metav1.SetMetaDataAnnotation(&w.rotation.ObjectMeta, key, value)
	w.run()
}

func (w *world) approve() { w.annotate(drover.AnnotationApprove, w.rotation.Status.NextApproval.Token) }

// expect checks the phase, each cluster's version in the order of their names, and texts in the message of Ready.
func (w *world) expect(phase drover.Phase, versions string, texts ...string) {
	w.Helper()
	var got []string
	for _, name := range slices.Sorted(maps.Keys(w.deployments)) {
		got = append(got, w.state.VersionFor(name))
	}
	s := w.rotation.Status
	ready := status.Find(s.Conditions, fleet.ConditionReady)
	lacks := func(text string) bool { return !strings.Contains(ready.Message, text) }
	if s.Phase != phase || strings.Join(got, " ") != versions || slices.ContainsFunc(texts, lacks) ||
		ready.Status == corev1.ConditionTrue && phase != drover.Complete {
		w.Fatalf("got %s with %v and %+v, want %s with [%s] and %q", s.Phase, got, *ready, phase, versions, texts)
	}
}

func TestWavesSoakAndWaitForApproval(t *testing.T) {
	w := newWorld(t, canaryThenProd, "c1", "p1", "p2", "z1")
	w.expect(drover.Complete, "v1 v1 v1 v1")
	w.change("v2")
	w.wait(59 * time.Second)
	w.expect(drover.Progressing, "v2 v1 v1 v1", "stay Ready until")

	w.broken["c1"] = true
	w.run()
	w.broken["c1"] = false
	w.wait(time.Second)
	w.wait(59 * time.Second)
	w.expect(drover.Progressing, "v2 v1 v1 v1")
	w.wait(time.Second)
	w.expect(drover.AwaitingApproval, "v2 v1 v1 v1", "drover approve -n ns rotation/db")

	// Neither the wait for approval nor later trouble in a wave that is done is a failure.
	w.broken["c1"], w.silent["p1"] = true, true
	w.wait(time.Hour)
	w.approve()
	w.expect(drover.Progressing, "v2 v2 v1 v1", "ns/p1", "1 of 4")
	w.silent["p1"] = false
	w.run()
	w.expect(drover.Complete, "v2 v2 v2 v2")
	if got := w.state.Versions(); !slices.Equal(got, []string{"v2"}) || len(w.state.Clusters) > 0 {
		t.Errorf("at rest it keeps %v and %v", got, w.state.Clusters)
	}
}

func TestApprovalHoldsForOneContent(t *testing.T) {
	w := newWorld(t, canaryThenProd, "c1", "p1")
	w.change("v2")
	w.approve()
	for _, version := range []string{"v3", "v2"} {
		w.change(version)
		w.wait(time.Minute)
		w.expect(drover.AwaitingApproval, version+" v1")
	}
	w.change("v1")
	w.expect(drover.Complete, "v1 v1")
}

func TestSecondChangeStartsAgainAndGoesBackToTheCompleteContent(t *testing.T) {
	w := newWorld(t, canaryThenProd+"onFailure: Rollback", "c1", "p1", "p2")
	w.silent["p1"] = true
	w.change("v2")
	w.wait(time.Minute)
	w.approve()
	w.change("bad")
	w.expect(drover.Progressing, "bad v2 v1")
	// The canary is not Ready before this change, but only because of the last one.
	w.change("bad!")
	w.expect(drover.RolledBack, "v1 v1 v1", `wave "canary"`, "ns/c1", "Deployment app has failed")
	w.rotation.Generation++
	w.wait(time.Hour)
	w.expect(drover.RolledBack, "v1 v1 v1")
	w.silent["c1"] = true
	w.annotate(drover.AnnotationRetry, "1")
	w.expect(drover.Progressing, "bad! v1 v1")
}

func TestDeadlineHalts(t *testing.T) {
	w := newWorld(t, canaryThenProd, "c1", "p1")
	w.change("bad")
	w.since = w.now.Add(10 * time.Minute)
	w.wait(10 * time.Minute)
	w.expect(drover.Progressing, "bad v1")
	w.wait(15 * time.Second)
	w.expect(drover.Halted, "bad v1", "progress deadline of 10m", "Deployment app is not Ready")

	w.rotation.Generation++
	w.run()
	w.expect(drover.Progressing, "bad v1")
	w.wait(10 * time.Minute)
	w.rotation.Spec.OnFailure = drover.Rollback
	w.rotation.Generation++
	w.run()
	w.expect(drover.RolledBack, "v1 v1")
}

func TestWorkloadThatKeepsCrashingMissesTheDeadline(t *testing.T) {
	w := newWorld(t, canaryThenProd, "c1", "p1")
	w.change("v2")
	for range 23 {
		w.broken["c1"] = !w.broken["c1"]
		w.wait(30 * time.Second)
	}
	w.expect(drover.Halted, "v2 v1")
}

func TestReleaseThatWasNotReadyFailsNothing(t *testing.T) {
	w := newWorld(t, "", "c1")
	w.broken["c1"] = true
	w.run()
	w.change("v2!")
	w.expect(drover.Complete, "v2!")
}

func TestClustersThatJoinMoveAndLeave(t *testing.T) {
	w := newWorld(t, canaryThenProd, "c1", "p1", "p2")
	w.change("v2")
	w.wait(time.Minute)
	for _, name := range []string{"c2", "p3", "z1"} {
		w.add(name)
	}
	w.run()
	w.expect(drover.AwaitingApproval, "v2 v2 v1 v1 v1 v1")

	w.clusters["p1"].Labels["ring"], w.clusters["c1"].Labels["ring"] = "c", "p"
	w.run()
	w.expect(drover.Progressing, "v2 v2 v2 v1 v1 v1", `"canary" has to stay Ready`)
	w.silent["p2"] = true
	w.wait(time.Minute)
	w.approve()
	w.expect(drover.Progressing, "v2 v2 v2 v2 v1 v1", "ns/p2")
	w.deployments["p2"].DeletionTimestamp, w.deployments["p2"].Spec.Options.KeepResources = &metav1.Time{}, true
	w.run()
	w.expect(drover.Complete, "v2 v2 v2 v2 v2 v2")
}

func TestWhatHoldsARotationIsNamed(t *testing.T) {
	w := newWorld(t, "waves: [{clusterGroup: missing}]", "c1")
	w.change("v2")
	w.expect(drover.Progressing, "v1", "ClusterGroup missing does not exist")

	w = newWorld(t, "waves: [{name: a, maxUnavailable: 0}, {name: a, soak: 1d}]", "c1")
	w.change("v2")
	w.expect(drover.Halted, "v1", "waves[0].name", "waves[0].maxUnavailable", "waves[1].soak")

	w = newWorld(t, "", "c1")
	w.silent["c1"], w.clusters["c1"].Status.Agent.Version = true, "old"
	w.deployments["c1"].Status.Copies[0].CopyProgress = fleet.CopyProgress{}
	w.run()
	w.expect(drover.Progressing, "v1", "ns/c1", "upgrade the agent")

	newWorld(t, "").expect(drover.Complete, "", "nothing lists")
}

func TestClusterThatWasOfflineHoldsItsWaveWithoutFailingIt(t *testing.T) {
	w := newWorld(t, "onFailure: Rollback", "c1", "c2")
	unreachable := []fleet.Condition{{Type: fleet.ConditionReachable, Status: corev1.ConditionFalse, Message: "down"}}
	w.silent["c1"], w.clusters["c1"].Status.Conditions = true, unreachable
	w.change("v2")
	w.wait(time.Hour)
	w.expect(drover.Progressing, "v2 v2", "ns/c1 (the cluster is unreachable)", "1 of 2")
	if ready := status.Find(w.rotation.Status.Conditions, fleet.ConditionReady); ready.Reason != fleet.ReasonError {
		t.Errorf("after the deadline, Ready has the reason %s", ready.Reason)
	}

	// Its deadline begins when it is back.
	w.clusters["c1"].Status.Conditions = nil
	w.run()
	w.expect(drover.Progressing, "v2 v2")
	w.clusters["c1"].Status.Conditions = unreachable
	w.wait(10 * time.Minute)
	w.expect(drover.RolledBack, "v1 v1", "unreachable")
}

func TestAnInvalidSelectorAlwaysGetsTheSameMessage(t *testing.T) {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"a": "not valid", "b": "nor this", "c": "nor that"}}
	spec := &drover.RotationSpec{Waves: []drover.Wave{{ClusterMatcher: fleet.ClusterMatcher{ClusterSelector: selector}}}}
	for range 100 {
		if err := Validate(spec); err == nil || !strings.Contains(err.Error(), "not valid") {
			t.Fatalf("the first label is not the one that is named: %v", err)
		}
	}
}
