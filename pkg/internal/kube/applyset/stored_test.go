package applyset

import (
	"maps"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// These marks are on objects in clusters. If they change, here or in Wrangler, those objects are never pruned.
func TestStoredMarks(t *testing.T) {
	set := Set{Purpose: "deployments", Owner: schema.FromAPIVersionAndKind("fleet.cattle.io/v1alpha1", "Bundle"), Namespace: "fleet-default", Name: "web", Scope: "scope"}
	stored := metav1.ObjectMeta{
		Labels: map[string]string{"objectset.rio.cattle.io/hash": "e7aa993449d842af3bb85f02cea6ad09c36e7c4f", LabelSet: "deployments"},
		Annotations: map[string]string{
			"objectset.rio.cattle.io/id":              "drover.v1/deployments/fleet-default/web/scope",
			"objectset.rio.cattle.io/owner-gvk":       "fleet.cattle.io/v1alpha1, Kind=Bundle",
			"objectset.rio.cattle.io/owner-name":      "web",
			"objectset.rio.cattle.io/owner-namespace": "fleet-default",
		},
	}
	if got := set.marks(); !maps.Equal(got.labels, stored.Labels) || !maps.Equal(got.annotations, stored.Annotations) {
		t.Errorf("got %v", got)
	}
	if got, ok := SetOf(&stored); !ok || got != set {
		t.Errorf("the marks read as %+v", got)
	}
	if got := LabelSet + " " + annotationDeclared; got != "drover.io/set drover.io/declared-keys" {
		t.Errorf("got %s", got)
	}
}

func TestStoredMemberMarkHoldsUnderOneNameOnly(t *testing.T) {
	stored := map[string]string{"drover.io/member": "514605feadc46a41"}
	for _, c := range []struct {
		namespace, name string
		clone           bool
	}{{"apps", "login", false}, {"other", "login", true}, {"apps", "other", true}} {
		if got := IsClone(&metav1.ObjectMeta{Namespace: c.namespace, Name: c.name, Labels: stored}); got != c.clone {
			t.Errorf("%s/%s: IsClone is %t", c.namespace, c.name, got)
		}
	}
}
