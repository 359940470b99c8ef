package cluster

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer"
)

func TestWhenABundleLeavesKnownBundles(t *testing.T) {
	bd := &fleet.BundleDeployment{ObjectMeta: metav1.ObjectMeta{
		Namespace: "cluster-edge", Name: "app", UID: "first",
		Labels: map[string]string{fleet.LabelBundleNamespace: "team", fleet.LabelBundleName: "app"},
	}}
	one := []*fleet.BundleDeployment{bd}
	for name, c := range map[string]struct {
		stored, uninstalled bool
		deployments         []*fleet.BundleDeployment
		known, remembered   bool
	}{
		"deployed":    {deployments: one, known: true},
		"forced away": {stored: true, known: true},
		"uninstalled, and the write may yet fail": {stored: true, uninstalled: true, remembered: true},
		"uninstalled, and the write is done":      {uninstalled: true},
		"uninstalled, and deployed again":         {stored: true, uninstalled: true, deployments: one, known: true},
	} {
		cluster, removed := &fleet.Cluster{}, newUninstalled()
		if c.stored {
			cluster.Status.KnownBundles = map[string]string{deployer.BundleKey(bd): bd.Name}
		}
		if c.uninstalled {
			removed.add(bd)
		}
		seen := observed{deployments: c.deployments, uninstalled: removed.in(bd.Namespace)}
		known := knownBundles(cluster, seen)
		removed.forgetHandled(seen.uninstalled, cluster.Status.KnownBundles, known)
		if remembered := len(removed.in(bd.Namespace)) > 0; len(known) > 0 != c.known || remembered != c.remembered {
			t.Errorf("%s: knownBundles is %v, and remembered is %t", name, known, remembered)
		}
	}
}
