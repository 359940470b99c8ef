package bundle

import (
	"maps"
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestADeploymentHasFleetsLabels(t *testing.T) {
	s := readySite("a")
	s.cluster.Namespace, s.cluster.Name = "edge", "one"
	p := passOver(s)
	p.key.Namespace, p.key.Name = "shop", "web"
	p.bundle.Labels = map[string]string{
		"team": "a", "fleet.cattle.io/fleet-helm-name": "web",
		"management.cattle.io/x": "y", "objectset.rio.cattle.io/hash": "y", "kubectl.kubernetes.io/x": "y",
	}
	want := map[string]string{
		"team": "a", "fleet.cattle.io/fleet-helm-name": "web", "fleet.cattle.io/managed": "true",
		"fleet.cattle.io/bundle-name": "web", "fleet.cattle.io/bundle-namespace": "shop",
		"fleet.cattle.io/cluster": "one", "fleet.cattle.io/cluster-namespace": "edge",
	}
	if got := p.labels(s, ":v1:digest"); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAChartLoginHasFleetsLabel(t *testing.T) {
	s := readySite("a")
	members := appendAccess(nil, s, s.bd, &fleet.BundleHelmOptions{}, map[string][]byte{"username": []byte("u")})
	if got := members[0].Object.GetLabels(); got["fleet.cattle.io/bundle-internal-secret"] != "true" {
		t.Errorf("got %v", got)
	}
}
