package action

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

func named(name string, labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: labels}
}

func TestWhatANameStandsFor(t *testing.T) {
	view := live.NewView(t.Context(), nil)
	view.Put(&fleet.HelmOp{ObjectMeta: named("web", nil)})
	view.Put(&fleet.Bundle{ObjectMeta: named("web", map[string]string{fleet.LabelHelmOp: "web"})})
	view.Put(&fleet.GitRepo{ObjectMeta: named("edge", nil)})
	view.Put(&fleet.Cluster{ObjectMeta: named("edge", nil)})
	view.Put(&fleet.Cluster{ObjectMeta: named("c-m-1", map[string]string{fleet.LabelDisplayName: "store"})})
	for name, want := range map[string]string{
		"web":           "HelmOp shop/web",
		"bundle/web":    "Bundle shop/web",
		"edge":          "ambiguous: say gitrepo/edge or cluster/edge",
		"clusters/edge": "Cluster shop/edge",
		"store":         "Cluster shop/c-m-1",
		"edgee":         `did you mean "edge"?`,
		"secret/web":    "the kind is helmop, gitrepo, bundle or cluster",
		"helmop/":       "is not KIND/NAME",
	} {
		object, err := Resolve(view, "shop", name, Pausable()...)
		got := fmt.Sprint(err)
		if err == nil {
			got = live.RefOf(object).String()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", name, got, want)
		}
	}
}

func TestConfirmingNamesEveryHeldRemovalOnTheOwner(t *testing.T) {
	view, repo := live.NewView(t.Context(), nil), &fleet.GitRepo{ObjectMeta: named("apps", nil)}
	view.Put(repo)
	if _, err := ConfirmRemoval(view, repo); err == nil {
		t.Error("nothing is held, and there is a plan")
	}
	for _, name := range []string{"a", "b"} {
		b := &fleet.Bundle{ObjectMeta: named(name, map[string]string{fleet.LabelRepo: "apps"})}
		b.Status.HeldRemoval = &fleet.HeldRemoval{Token: "v1-" + name, Count: 3, Clusters: []string{"shop/one"}}
		view.Put(b)
	}
	a, err := ConfirmRemoval(view, repo)
	const want = "kubectl annotate --overwrite -n shop gitrepos.fleet.cattle.io apps drover.io/confirm-removal=v1-a,v1-b"
	if err != nil || a.Command != want || a.Details[1] != "Bundle b is uninstalled from one and 2 more" {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestAPlanHoldsOnlyForWhatWasRead(t *testing.T) {
	op := &fleet.HelmOp{ObjectMeta: named("web", nil)}
	a := newAction("approve", "", op)
	a.annotate("key", "ours")
	for _, c := range []struct {
		now  metav1.ObjectMeta
		want bool
	}{
		{metav1.ObjectMeta{ResourceVersion: "9", Annotations: map[string]string{"other": "x"}}, true},
		{metav1.ObjectMeta{Annotations: map[string]string{"key": "theirs"}}, false},
		{metav1.ObjectMeta{Generation: 2}, false},
		{metav1.ObjectMeta{UID: "another"}, false},
	} {
		if got := a.stillApplies(&c.now); got != c.want {
			t.Errorf("with %+v it applies: %t", c.now, got)
		}
	}
}

func TestAFreezeWithoutAReasonIsMentioned(t *testing.T) {
	view, b := live.NewView(t.Context(), nil), &fleet.Bundle{ObjectMeta: named("web", nil)}
	b.Annotations = map[string]string{fleet.AnnotationFreeze: ""}
	b.Status.Running = []fleet.RunningGroup{{Clusters: []string{"edge"}}}
	view.Put(b)
	for verb, plan := range map[string]func() (*Action, error){
		"resume": func() (*Action, error) { return Resume(view, b) },
		"sync":   func() (*Action, error) { return Sync(view, b) },
		"drain":  func() (*Action, error) { return Drain(view, &fleet.Cluster{ObjectMeta: named("edge", nil)}) },
	} {
		if a, err := plan(); err != nil || !strings.Contains(fmt.Sprint(a.Warnings, a.Details), "frozen") {
			t.Errorf("%s: got %+v, %v", verb, a, err)
		}
	}
}
