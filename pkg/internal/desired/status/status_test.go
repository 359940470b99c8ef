package status

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
)

type edit = func(*fleet.BundleDeployment)

var web = fleet.ResourceKey{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "ns", Name: "web"}

// deployed is a Ready deployment of Bundle app, with edits.
func deployed(cluster string, edits ...edit) *fleet.BundleDeployment {
	bd := &fleet.BundleDeployment{
		ObjectMeta: metav1.ObjectMeta{Name: "app", Generation: 2, Labels: map[string]string{
			fleet.LabelCluster: cluster, fleet.LabelClusterNamespace: "ws", fleet.LabelBundleName: "app", fleet.LabelHelmOp: "app",
		}},
		Spec: fleet.BundleDeploymentSpec{DeploymentID: "a", StagedDeploymentID: "a"},
		Status: fleet.BundleDeploymentStatus{
			ObservedGeneration: 2, AppliedDeploymentID: "a", Ready: true, NonModified: true,
			Resources:      []fleet.BundleDeploymentResource{{ResourceKey: web}},
			ResourceCounts: fleet.ResourceCounts{Ready: 1, DesiredReady: 1},
		},
	}
	for _, e := range edits {
		e(bd)
	}
	return bd
}

func unapplied(bd *fleet.BundleDeployment) { bd.Status.AppliedDeploymentID = "old" }
func notReady(bd *fleet.BundleDeployment)  { bd.Status.Ready = false }
func staged(bd *fleet.BundleDeployment)    { bd.Spec.StagedDeploymentID = "new" }
func edited(bd *fleet.BundleDeployment)    { bd.Generation++ }
func paused(bd *fleet.BundleDeployment)    { bd.Spec.Paused, bd.Generation = true, bd.Generation+1 }
func drifted(bd *fleet.BundleDeployment) {
	bd.Status.NonModified, bd.Status.ModifiedStatus = false, []fleet.ModifiedStatus{{ResourceKey: web, Patch: "{}"}}
}

func refused(message string) edit {
	return func(bd *fleet.BundleDeployment) {
		SetError(&bd.Status.Conditions, fleet.ConditionDeployed, bd.Generation, errors.New(message))
	}
}

// report computes the status of a Bundle and of its owner.
func report(n Notes, bds ...*fleet.BundleDeployment) (*fleet.Bundle, fleet.StatusBase) {
	b := &fleet.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "app", Generation: 1}}
	var deployments []Deployment
	for _, bd := range bds {
		deployments = append(deployments, Of(bd, nil))
	}
	Bundle(&b.Status, 1, deployments, n)
	var s fleet.StatusBase
	Owner(&s, Owned{Generation: 7, Bundles: []*fleet.Bundle{b}, Sums: NewSums(bds, nil)})
	return b, s
}

func readyMessage(conditions []fleet.Condition) string {
	return Find(conditions, fleet.ConditionReady).Message
}

func TestState(t *testing.T) {
	for i, c := range []struct {
		bd   *fleet.BundleDeployment
		want fleet.BundleState
	}{
		{nil, fleet.Pending},
		{deployed("a"), fleet.Ready},
		{deployed("a", unapplied, notReady), fleet.WaitApplied},
		{deployed("a", unapplied, refused("x")), fleet.ErrApplied},
		{deployed("a", unapplied, refused("x"), edited), fleet.WaitApplied},
		{deployed("a", refused("x")), fleet.ErrApplied},
		{deployed("a", notReady, staged, drifted), fleet.NotReady},
		{deployed("a", staged, drifted), fleet.OutOfSync},
		{deployed("a", drifted), fleet.Modified},
		{deployed("a", edited), fleet.WaitApplied},
		{deployed("a", paused), fleet.Ready},
		{deployed("a", refused("x"), paused), fleet.ErrApplied},
		{deployed("a", unapplied, refused("x"), paused), fleet.ErrApplied},
	} {
		if got := State(c.bd); got != c.want {
			t.Errorf("case %d: got %s, want %s", i, got, c.want)
		}
	}
}

func TestMessages(t *testing.T) {
	b, s := report(nil, deployed("d", drifted), deployed("ok"),
		deployed("b", unapplied, refused("dial 10.0.0.2: refused")), deployed("a", unapplied, refused("dial 10.0.0.1: refused")),
		deployed("c", unapplied, refused("no such key")))
	want := "ErrApplied(3) [Cluster ws/a, ws/b: dial 10.0.0.1: refused] [Cluster ws/c: no such key]; Modified(1) [Cluster ws/d]; deployment.apps ns/web modified {}"
	if got := readyMessage(b.Status.Conditions); got != want {
		t.Errorf("Bundle:\n got %s\nwant %s", got, want)
	}
	if got, want := readyMessage(s.Conditions), strings.ReplaceAll(want, "[Cluster", "[Bundle app: cluster"); got != want {
		t.Errorf("owner:\n got %s\nwant %s", got, want)
	}
	if want := (fleet.StatusDisplay{ReadyBundleDeployments: "1/5", State: "ErrApplied", Message: "cluster ws/a: dial 10.0.0.1: refused", Error: true}); s.Display != want {
		t.Errorf("display: %+v", s.Display)
	}
	states := fleet.PerClusterState{Ready: []string{"ws/ok"}, WaitApplied: []string{"ws/a", "ws/b", "ws/c"}, Modified: []string{"ws/d"}}
	if r := s.Resources[0]; r.Type != "apps.deployment" || r.ID != "ns/web" || r.State != "WaitApplied" || !reflect.DeepEqual(r.PerClusterState, states) {
		t.Errorf("resource: %+v", r)
	}
	if s.ReadyClusters != 1 || s.DesiredReadyClusters != 5 || s.ResourceCounts.WaitApplied != 3 || s.PerClusterResourceCounts["ws/ok"].Ready != 1 {
		t.Errorf("counts: %+v", s)
	}
}

func TestNotesReachTheOwnerAndGo(t *testing.T) {
	b, s := report(Notes{fleet.ConditionTargetsMatched: {"NoMatch", "nothing matched"}})
	if !IsTrue(s.Conditions, fleet.ConditionReady) || Find(s.Conditions, fleet.ConditionTargetsMatched) == nil {
		t.Fatalf("no match: %+v", s.Conditions)
	}
	before := s.Conditions
	Bundle(&b.Status, 1, nil, Notes{fleet.ConditionRemovalHeld: {"TooManyRemovals", "confirm it"}})
	Owner(&s, Owned{Generation: 7, Bundles: []*fleet.Bundle{b}})
	if readyMessage(s.Conditions) != "confirm it" || Find(s.Conditions, fleet.ConditionTargetsMatched) != nil {
		t.Errorf("held: %+v", s.Conditions)
	}
	if w := Warnings(before, s.Conditions); len(w) != 1 || EventReason(w[0]) != fleet.ConditionRemovalHeld || len(Warnings(s.Conditions, s.Conditions)) > 0 {
		t.Errorf("warnings: %+v", w)
	}
}

func TestABundlesOwnFreezeIsNotItsOwners(t *testing.T) {
	b, s := report(nil)
	b.Annotations = map[string]string{fleet.AnnotationFreeze: "incident 42"}
	for kind, want := range map[string]bool{"HelmOp": true, "Bundle": false} {
		b.Status.Waits.Freeze = hold.Freeze(kind, b)
		Owner(&s, Owned{Generation: 7, Bundles: []*fleet.Bundle{b}})
		if frozen := s.Waits.Freeze != nil; frozen != want {
			t.Errorf("with the %s's freeze, the owner has %+v", kind, s.Waits.Freeze)
		}
	}
}

func TestOwnerIsNotReadyEarly(t *testing.T) {
	bds := []*fleet.BundleDeployment{deployed("a")}
	b, _ := report(nil, bds...)
	newer := *b
	newer.Generation++
	for name, o := range map[string]Owned{
		"the Bundle is not written yet":   {Bundles: []*fleet.Bundle{b}, Sums: NewSums(bds, nil), Waiting: "resolving"},
		"the Bundle is not processed yet": {Bundles: []*fleet.Bundle{&newer}, Sums: NewSums(bds, nil)},
		"the Bundle is new":               {Bundles: []*fleet.Bundle{{}}},
		"there is no Bundle yet":          {Declared: "app", Waiting: "resolving"},
	} {
		var s fleet.StatusBase
		if Owner(&s, o); IsTrue(s.Conditions, fleet.ConditionReady) || s.Summary.Ready == s.Summary.DesiredReady || s.ReadyClusters > 0 {
			t.Errorf("%s: %+v", name, s)
		}
	}
}

func TestRefusedSpecIsAnErrorToRancher(t *testing.T) {
	bds := []*fleet.BundleDeployment{deployed("a"), deployed("b")}
	b, _ := report(nil, bds...)
	for want, o := range map[int]Owned{1: {}, 2: {Bundles: []*fleet.Bundle{b}, Sums: NewSums(bds, nil)}} {
		o.Declared, o.Failure = "app", "refused"
		var s fleet.StatusBase
		Owner(&s, o)
		entries := []fleet.NonReadyResource{{Name: "app", State: fleet.ErrApplied, Message: "refused"}}
		if !reflect.DeepEqual(s.Summary, fleet.BundleSummary{DesiredReady: want, ErrApplied: want, NonReadyResources: entries}) {
			t.Errorf("got %+v", s.Summary)
		}
	}
}

func TestClusterHasFleetsConditions(t *testing.T) {
	c := &fleet.Cluster{}
	SetError(&c.Status.Conditions, fleet.ConditionReconciled, 0, errors.New("left by Fleet"))
	SetError(&c.Status.Conditions, fleet.ConditionReachable, 0, errors.New("timeout"))
	Cluster(c, nil)
	if got := c.Status.Conditions; !IsTrue(got, fleet.ConditionReconciled) || Find(got, fleet.ConditionImported).Message != "timeout" || len(Warnings(nil, got)) != 1 {
		t.Errorf("never reached: %+v", got)
	}
	c.Status.Agent.LastSeen = &metav1.Time{}
	if Cluster(c, nil); !IsTrue(c.Status.Conditions, fleet.ConditionImported) {
		t.Errorf("reached once: %+v", c.Status.Conditions)
	}
}

func TestUnreachableClusterIsReadyNowhere(t *testing.T) {
	c := &fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	c.Status.Agent.LastSeen = &metav1.Time{}
	bds := []*fleet.BundleDeployment{deployed("a")}
	if Cluster(c, bds); !IsTrue(c.Status.Conditions, fleet.ConditionReady) || c.Status.ReadyHelmOps != 1 || c.Status.Display.ReadyBundles != "1/1" {
		t.Fatalf("reachable: %+v", c.Status)
	}
	healthy := &fleet.Cluster{Status: c.Status}
	SetError(&c.Status.Conditions, fleet.ConditionReachable, 0, errors.New("timeout"))
	if Cluster(c, bds); IsTrue(c.Status.Conditions, fleet.ConditionReady) || c.Status.ReadyHelmOps != 0 || c.Status.ResourceCounts.Unknown != 1 {
		t.Errorf("cluster: %+v", c.Status)
	}
	g := Group(&fleet.ClusterGroup{}, []*fleet.Cluster{c, healthy}, nil)
	if g.Display.ReadyClusters != "1/2 (a)" || !strings.Contains(readyMessage(g.Conditions), "timeout") {
		t.Errorf("group: %+v", g)
	}
}

func TestAThousandFailuresStaySmall(t *testing.T) {
	var bds []*fleet.BundleDeployment
	for i := range 1000 {
		name := fmt.Sprint("production-cluster-", i)
		bd := deployed(name, unapplied, refused(fmt.Sprintf("cluster %s: %s", name, strings.Repeat("überlang ", 5000))))
		for j := range 200 {
			bd.Status.Resources = append(bd.Status.Resources, fleet.BundleDeploymentResource{ResourceKey: fleet.ResourceKey{APIVersion: "v1", Kind: "ConfigMap", Name: fmt.Sprint("map-", j)}})
		}
		bds = append(bds, bd)
	}
	bds = append(bds, deployed("z", unapplied, refused("something else")))
	_, s := report(nil, bds...)
	data, err := json.Marshal(s)
	if err != nil || len(data) > 350<<10 || !s.Resources[0].IncompleteState {
		t.Errorf("%d bytes, %v", len(data), err)
	}
	if m := readyMessage(s.Conditions); !strings.Contains(m, "and 997 more") || !strings.Contains(m, "ws/z: something else") || !utf8.ValidString(m) {
		t.Errorf("message: %s", m)
	}
}

func TestStatusIsConsistentAndIndependentOfOrder(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		var bds []*fleet.BundleDeployment
		for i := range r.IntN(40) {
			edits := []edit{unapplied, notReady, staged, drifted, refused(fmt.Sprintf("error %c", 'a'+r.IntN(15)))}
			bds = append(bds, deployed(fmt.Sprint("c", i), slices.DeleteFunc(edits, func(edit) bool { return r.IntN(4) > 0 })...))
		}
		_, s := report(nil, bds...)
		r.Shuffle(len(bds), func(i, j int) { bds[i], bds[j] = bds[j], bds[i] })
		_, again := report(nil, bds...)
		sameMessage := readyMessage(s.Conditions) == readyMessage(again.Conditions)
		again.Conditions = s.Conditions
		sum := s.Summary
		switch {
		case !sameMessage || !reflect.DeepEqual(s, again):
			t.Fatalf("seed %d: the order of deployments matters", seed)
		case sum.Ready+sum.NotReady+sum.OutOfSync+sum.Modified+sum.WaitApplied+sum.ErrApplied != len(bds) || len(sum.NonReadyResources) > maxEntries:
			t.Fatalf("seed %d: %+v", seed, sum)
		case IsTrue(s.Conditions, fleet.ConditionReady) != (sum.Ready == len(bds)):
			t.Fatalf("seed %d: %+v", seed, s.Conditions)
		case sum.ErrApplied > 0 && sum.NonReadyResources[0].State != fleet.ErrApplied:
			t.Fatalf("seed %d: the first entry is not the error", seed)
		}
	}
}

func TestSetCondition(t *testing.T) {
	cached := []fleet.Condition{{Type: "A", Status: "True", ObservedGeneration: 1, LastUpdateTime: "then", LastTransitionTime: "then"}}
	got := cached
	if SetError(&got, "A", 1, nil); got[0] != cached[0] {
		t.Errorf("unchanged: %+v", got)
	}
	if SetError(&got, "A", 2, nil); got[0].LastUpdateTime == "then" || got[0].LastTransitionTime != "then" {
		t.Errorf("new generation: %+v", got)
	}
	if SetError(&got, "A", 2, errors.New("x")); got[0].LastTransitionTime == "then" || cached[0].ObservedGeneration != 1 {
		t.Errorf("transition: %+v, cached %+v", got, cached)
	}
}

func TestWriteDelay(t *testing.T) {
	ready := func(generation int64, reason, message string) (c []fleet.Condition) {
		setReady(&c, generation, reason, reason == fleet.ReasonError, message)
		return c
	}
	for i, c := range []struct {
		stored, computed []fleet.Condition
		delayed          int
		want             time.Duration
	}{
		{ready(1, "", ""), ready(2, "WaitApplied", "3"), 0, time.Second},
		{ready(1, "", ""), ready(2, "NotReady", "2"), delayedPerStep, 2 * time.Second},
		{ready(2, "NotReady", "2"), ready(2, "NotReady", "1"), 0, 3 * time.Second},
		{ready(2, "NotReady", "2"), ready(2, "NotReady", "1"), 1000, maxDelay},
		{ready(2, "NotReady", "2"), ready(2, "", ""), 1000, 0},
		{ready(2, "", ""), ready(3, "Error", "bad"), 1000, 0},
	} {
		if got := WriteDelay(c.stored, c.computed, c.delayed); got != c.want {
			t.Errorf("case %d: got %s, want %s", i, got, c.want)
		}
	}
}
