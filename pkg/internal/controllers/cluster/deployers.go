package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// fleetLocalSecret is the kubeconfig that Fleet made for the local Cluster. Its token ends with Fleet.
const fleetLocalSecret = "local-cluster"

// pushed is a running deployer, and what it was started with.
type pushed struct {
	deployer  *deployer.Deployer
	settings  deployer.Settings
	siteKey   string
	leaveSite func()
}

func isLocal(cluster *fleet.Cluster) bool {
	secret := cluster.Spec.KubeConfigSecret
	return cluster.Namespace == localNamespace && cluster.Name == localName && (secret == "" || secret == fleetLocalSecret)
}

// IsPushed reports whether the server deploys to a Cluster itself. Any other is left to an agent.
func IsPushed(cluster *fleet.Cluster) bool {
	return cluster.Spec.KubeConfigSecret != "" || isLocal(cluster)
}

func kubeconfigOf(cluster *fleet.Cluster) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(cluster.Spec.KubeConfigSecretNamespace, cluster.Namespace), Name: cluster.Spec.KubeConfigSecret}
}

// kubeconfig returns a Cluster's kubeconfig, or nil for the local Cluster.
func (h *handler) kubeconfig(cluster *fleet.Cluster) ([]byte, error) {
	if isLocal(cluster) {
		return nil, nil
	}
	name := kubeconfigOf(cluster)
	shared := []string{cluster.Namespace, h.SystemNamespace, deployer.DefaultAgentNamespace, "cattle-fleet-local-system", "cattle-fleet-clusters-system", localNamespace, "fleet-default"}
	if !slices.Contains(shared, name.Namespace) && !strings.HasPrefix(name.Namespace, "cluster-") {
		return nil, fmt.Errorf("kubeConfigSecretNamespace %q is not allowed: use the Cluster's own namespace, a Fleet system namespace, fleet-local, fleet-default or a cluster-* namespace", name.Namespace)
	}
	secret := h.Secrets.Cached(name.Namespace, name.Name)
	if secret == nil {
		return nil, fmt.Errorf("the kubeconfig Secret %q was not found in namespace %q: create it there", name.Name, name.Namespace)
	}
	if len(secret.Data["value"]) == 0 {
		return nil, fmt.Errorf("the kubeconfig Secret %s has no key \"value\": put the kubeconfig under that key", name)
	}
	return secret.Data["value"], nil
}

// push keeps a deployer running for a Cluster, which is nil while it has no identity.
func (h *handler) push(clusterNamespace, installation string, cluster *fleet.Cluster) deployer.Contact {
	if cluster == nil || cluster.Identity() == "" {
		h.stopPushing(clusterNamespace)
		return deployer.Contact{}
	}
	kubeconfig, err := h.kubeconfig(cluster)
	// Clusters with the same kubeconfig share their connection and watches.
	siteKey := connection.Local
	if kubeconfig != nil {
		siteKey = naming.Hash(string(kubeconfig), strconv.FormatInt(cluster.Spec.RedeployAgentGeneration, 10))
	}
	h.mu.Lock()
	running := h.pushed[clusterNamespace]
	h.mu.Unlock()
	if err == nil && running != nil && running.siteKey == siteKey && running.settings == deployer.SettingsOf(cluster) && !running.deployer.Connection.Replaced() {
		running.deployer.Suspend(cluster.Status.Scheduled)
		return running.deployer.Contact()
	}

	h.stopPushing(clusterNamespace)
	if err == nil {
		err = h.startPushing(clusterNamespace, installation, cluster, siteKey, kubeconfig)
	}
	if err != nil {
		return deployer.Contact{Probed: true, Unreachable: err.Error()}
	}
	return deployer.Contact{}
}

func (h *handler) startPushing(clusterNamespace, installation string, cluster *fleet.Cluster, siteKey string, kubeconfig []byte) (err error) {
	config := h.Config
	if kubeconfig != nil {
		if config, err = downstream.ParseKubeconfig(kubeconfig); err != nil {
			return fmt.Errorf("the kubeconfig in Secret %s is refused: %w", kubeconfigOf(cluster), err)
		}
	}
	shared, leaveSite, err := h.Sites.Acquire(siteKey, config)
	if err != nil {
		return err
	}
	settings := deployer.SettingsOf(cluster)
	// No event may fall between the deployer's start and its being found.
	h.mu.Lock()
	defer h.mu.Unlock()
	d, err := deployer.Start(h.ctx, deployer.Options{
		Settings:     settings,
		Inbox:        inbox{Management: h.Management, cluster: settings.Cluster, namespace: clusterNamespace},
		Connection:   shared,
		Charts:       h.Charts,
		Log:          h.Log.WithField("cluster", settings.Cluster.String()),
		Metrics:      h.Metrics,
		Running:      h.Running,
		Gate:         h.Gate,
		Installation: installation,
		Local:        kubeconfig == nil,
		Suspended:    cluster.Status.Scheduled,
		OnContact:    func() { h.clusters.Add(settings.Cluster) },
	})
	if err != nil {
		leaveSite()
		return err
	}
	h.pushed[clusterNamespace] = &pushed{deployer: d, settings: settings, siteKey: siteKey, leaveSite: leaveSite}
	return nil
}

func (h *handler) stopPushing(clusterNamespace string) {
	h.mu.Lock()
	running := h.pushed[clusterNamespace]
	delete(h.pushed, clusterNamespace)
	h.mu.Unlock()
	if running != nil {
		running.deployer.Stop()
		running.leaveSite()
	}
}
