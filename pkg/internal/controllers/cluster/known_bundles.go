package cluster

import (
	"maps"
	"slices"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// knownBundles returns what status.knownBundles becomes. An entry outlasts a deployment that was forced away, until
// the deployer has swept up after it. That tells such a deployment from one that an etcd snapshot has never known.
func knownBundles(cluster *fleet.Cluster, identity string, deployments []*fleet.BundleDeployment, uninstalled []string) map[string]string {
	known := map[string]string{}
	if cluster.Status.Identity == identity {
		maps.Copy(known, cluster.Status.KnownBundles)
	}
	for _, key := range uninstalled {
		delete(known, key)
	}
	for _, bd := range deployments {
		known[deployer.BundleKey(bd)] = bd.Name
	}
	return known
}

// noteUninstalled remembers a deployment that has gone after its uninstall, until the Cluster's status has dropped it.
func (h *handler) noteUninstalled(bd *fleet.BundleDeployment) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.uninstalled[bd.Namespace] = append(h.uninstalled[bd.Namespace], deployer.BundleKey(bd))
}

// uninstalledIn returns what noteUninstalled has noted for a cluster namespace, and a function that forgets just that.
func (h *handler) uninstalledIn(namespace string) (keys []string, forget func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	keys = h.uninstalled[namespace]
	return keys, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.uninstalled[namespace] = h.uninstalled[namespace][len(keys):]; len(h.uninstalled[namespace]) == 0 {
			delete(h.uninstalled, namespace)
		}
	}
}

// endsBurst reports whether a deployment's change alters status.knownBundles, and no other
// deployment is about to change. There is then nothing to gain from putting the write off.
func (h *handler) endsBurst(cluster *fleet.Cluster, old, now *fleet.BundleDeployment) bool {
	if now == nil && !old.Status.Removed || now != nil && cluster.Status.KnownBundles[deployer.BundleKey(now)] != "" {
		return false
	}
	return !slices.ContainsFunc(h.Deployments.In(cluster.Status.Namespace), func(bd *fleet.BundleDeployment) bool {
		return status.State(bd) == fleet.WaitApplied
	})
}
