package bundle

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

func declared(b *fleet.Bundle, access desired.ChartAccess) (*fleet.BundleDeployment, []*corev1.Secret) {
	p := readyPlacement("a")
	p.cluster.Namespace, p.cluster.Name = "edge", "one"
	p.bd.Spec.DeploymentID, p.want.Revision.ID = ":v1:digest", ":v1:digest"
	return declarer{bundle: b, inputs: &desired.BundleInputs{}, access: &access}.declare(p)
}

func TestADeploymentHasFleetsLabels(t *testing.T) {
	b := &fleet.Bundle{}
	b.Namespace, b.Name = "shop", "web"
	b.Labels = map[string]string{
		"team": "a", "fleet.cattle.io/fleet-helm-name": "web", applyset.LabelSet: "y",
		"management.cattle.io/x": "y", "objectset.rio.cattle.io/hash": "y", "kubectl.kubernetes.io/x": "y",
	}
	want := map[string]string{
		"team": "a", "fleet.cattle.io/fleet-helm-name": "web", "fleet.cattle.io/managed": "true",
		"fleet.cattle.io/bundle-name": "web", "fleet.cattle.io/bundle-namespace": "shop",
		"fleet.cattle.io/cluster": "one", "fleet.cattle.io/cluster-namespace": "edge",
	}
	if bd, _ := declared(b, desired.ChartAccess{}); !maps.Equal(bd.Labels, want) {
		t.Errorf("got %v", bd.Labels)
	}
}

func TestAChartLoginHasFleetsLabel(t *testing.T) {
	access := desired.ChartAccess{Download: &fleet.BundleHelmOptions{}, Login: map[string][]byte{"username": []byte("u")}}
	_, secrets := declared(&fleet.Bundle{}, access)
	if got := secrets[0].Labels; got["fleet.cattle.io/bundle-internal-secret"] != "true" {
		t.Errorf("got %v", got)
	}
}
