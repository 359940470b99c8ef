package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// knownBundles returns what status.knownBundles becomes. An entry outlasts a deployment that was forced away, until
// the deployer has removed its release. That tells such a deployment from one that an etcd snapshot has never known.
func knownBundles(cluster *fleet.Cluster, seen observed) map[string]string {
	known := map[string]string{}
	if cluster.Status.Identity == seen.identity {
		maps.Copy(known, cluster.Status.KnownBundles)
	}
	for _, bd := range seen.uninstalled {
		delete(known, deployer.BundleKey(bd))
	}
	for _, bd := range seen.deployments {
		if !seen.unconfirmed.Has(bd.UID) {
			known[deployer.BundleKey(bd)] = bd.Name
		}
	}
	return known
}

// namesPerRequest keeps a label selector within what proxies accept in an address.
const namesPerRequest = 50

// findUnconfirmed returns the deployments that status.knownBundles lacks, and that the API server has not shown to exist.
//
// After a restore of etcd, the cache can still hold a deployment that is newer than the snapshot. With an entry,
// it would pass for one that was removed, and its release would be uninstalled.
func findUnconfirmed(ctx context.Context, client metadata.Interface, cluster *fleet.Cluster, seen observed) (
	sets.Set[types.UID], error,
) {
	unconfirmed := sets.New[types.UID]()
	var names []string
	for _, bd := range seen.deployments {
		if name := bd.Labels[fleet.LabelBundleName]; name != "" && cluster.Status.KnownBundles[deployer.BundleKey(bd)] == "" {
			unconfirmed.Insert(bd.UID)
			names = append(names, name)
		}
	}
	deployments := client.Resource(fleet.GroupVersion.WithResource("bundledeployments")).Namespace(seen.namespace)
	for names := range slices.Chunk(names, namesPerRequest) {
		selector := fmt.Sprintf("%s in (%s)", fleet.LabelBundleName, strings.Join(names, ","))
		list, err := deployments.List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return unconfirmed, fmt.Errorf("confirming the Cluster's new deployments: %w", err)
		}
		for _, live := range list.Items {
			unconfirmed.Delete(live.UID)
		}
	}
	return unconfirmed, nil
}

// uninstalled holds the deployments that have gone after their uninstall, until status.knownBundles has dropped them.
// Its store fails only for what is not an object, or for an index that it lacks.
type uninstalled struct{ store cache.Indexer }

func newUninstalled() uninstalled {
	byUID := func(obj any) (string, error) { return string(obj.(*fleet.BundleDeployment).UID), nil }
	return uninstalled{cache.NewIndexer(byUID, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})}
}

func (u uninstalled) add(bd *fleet.BundleDeployment) { _ = u.store.Add(bd) }

func (u uninstalled) in(namespace string) (deployments []*fleet.BundleDeployment) {
	objects, _ := u.store.ByIndex(cache.NamespaceIndex, namespace)
	for _, obj := range objects {
		deployments = append(deployments, obj.(*fleet.BundleDeployment))
	}
	return deployments
}

// forgetHandled forgets the deployments that the stored knownBundles has dropped, or whose entry a new deployment needs.
func (u uninstalled) forgetHandled(deployments []*fleet.BundleDeployment, stored, next map[string]string) {
	for _, bd := range deployments {
		if key := deployer.BundleKey(bd); stored[key] == "" || next[key] != "" {
			_ = u.store.Delete(bd)
		}
	}
}

// endsBurst reports whether a deployment's change alters status.knownBundles, and no other
// deployment is about to change. There is then nothing to gain from putting the write off.
func endsBurst(m *clients.Management, cluster *fleet.Cluster, old, now *fleet.BundleDeployment) bool {
	if now == nil && !old.Status.Removed || now != nil && cluster.Status.KnownBundles[deployer.BundleKey(now)] != "" {
		return false
	}
	return !slices.ContainsFunc(m.Deployments.In(cluster.Status.Namespace), func(bd *fleet.BundleDeployment) bool {
		return status.State(bd) == fleet.WaitApplied
	})
}
