package downstream

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestNearestFindsWhereAKindWent(t *testing.T) {
	apis := &APIs{exact: map[schema.GroupVersionKind]*Resource{}, preferred: map[schema.GroupKind]*Resource{}, unanswered: map[string]bool{"metrics.k8s.io": true}}
	apis.add("apps/v1", metav1.APIResource{Name: "deployments", Kind: "Deployment"}, true)
	apis.add("apps/v1", metav1.APIResource{Name: "deployments/status", Kind: "Deployment"}, true)
	for _, apiVersion := range []string{"apps/v1", "apps/v1beta2", "extensions/v1beta1"} {
		resource, err := apis.Nearest(schema.FromAPIVersionAndKind(apiVersion, "Deployment"))
		if err != nil || resource == nil || resource.Resource != (schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}) {
			t.Errorf("%s: got %v, %v", apiVersion, resource, err)
		}
	}
	if resource, err := apis.Nearest(schema.FromAPIVersionAndKind("policy/v1beta1", "PodSecurityPolicy")); resource != nil || err != nil {
		t.Errorf("a kind that is gone: got %v, %v", resource, err)
	}
	if _, err := apis.Nearest(schema.FromAPIVersionAndKind("metrics.k8s.io/v1", "PodMetrics")); err == nil {
		t.Error("a kind whose server is down counts as gone")
	}
}

func TestChangesAreAnnouncedUnlessTheFirstListShowsThem(t *testing.T) {
	for failedLists := range 2 {
		var changes int
		sink := &changeSink{skipFirst: true, changed: func() { changes++ }}
		for range failedLists + 1 {
			sink.BeginList()
		}
		sink.Put(nil)
		sink.EndList(1)
		if sink.Put(nil); changes != failedLists+1 {
			t.Errorf("%d changes after %d failed lists", changes, failedLists)
		}
	}
}
