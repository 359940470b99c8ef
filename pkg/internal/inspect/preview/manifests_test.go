package preview

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

func TestNotesOfARendering(t *testing.T) {
	bundle := &fleet.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: "web"}}
	bundle.Spec.Helm = &fleet.HelmOptions{Test: true}
	bundle.Spec.DownstreamResources = []fleet.DownstreamResource{{Kind: "Secret", Name: "db"}}
	bundle.Spec.Targets = []fleet.BundleTarget{{ClusterMatcher: fleet.ClusterMatcher{ClusterName: "one"}}}
	bundle.Spec.Resources = []fleet.BundleResource{
		{Name: "Chart.yaml", Content: "{apiVersion: v2, name: web, version: 1.0.0}"},
		// Helm reads a hook's events in any case.
		{Name: "templates/a.yaml", Content: "{apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {helm.sh/hook: Test}}}"},
	}
	view := live.NewView(t.Context(), nil)
	p := New(view, view)
	b, err := p.Bundle(bundle)
	if err != nil {
		t.Fatal(err)
	}
	d := b.Decide(&fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: "one"}})
	if d.Release == nil {
		t.Fatalf("there is no release: %v", d.Err)
	}
	d.Release.Copies[0].Err, d.Release.Copies[0].Unread = nil, errors.New("it is forbidden")

	var m Manifests
	if err := m.add(p, b.Ref, "one", d.Release, ""); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"the copy of Secret db is left out: it is forbidden", "test hooks have passed (1)"} {
		if notes := strings.Join(m.Notes, "\n"); !strings.Contains(notes, want) {
			t.Errorf("the notes lack %q:\n%s", want, notes)
		}
	}
}
