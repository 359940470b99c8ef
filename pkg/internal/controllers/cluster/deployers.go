package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// deployers runs one deployer for each pushed Cluster.
type deployers struct {
	*clients.Management
	options Options
	// ctx ends every deployer. They outlive the reconcile that starts them.
	ctx context.Context
	// enqueue asks for a reconcile of a Cluster.
	enqueue          func(cluster cache.ObjectName)
	installationName atomic.Pointer[string]
	// follows says that another replica leads.
	follows bool

	mu sync.Mutex
	// running is keyed by cluster namespace.
	running map[string]*running
}

// running is a deployer, and what it was started with.
type running struct {
	*deployer.Deployer
	settings      deployer.Settings
	connectionKey string
	// end stops it, and returns when it has stopped. It may be called again.
	end func()
}

// indexByScope finds a Cluster by what stands for its identity downstream.
const indexByScope = "drover.io/by-scope"

func newDeployers(ctx context.Context, m *clients.Management, options Options) *deployers {
	m.Clusters.Cache().AddIndexer(indexByScope, func(cluster *fleet.Cluster) ([]string, error) {
		if cluster.Identity() == "" {
			return nil, nil
		}
		return []string{deployer.ScopeOf(cluster.Identity())}, nil
	})
	return &deployers{Management: m, options: options, ctx: ctx, running: map[string]*running{}}
}

// IsPushed reports whether the server deploys to a Cluster itself. Any other is left to an agent.
func IsPushed(cluster *fleet.Cluster) bool {
	return cluster.Spec.KubeConfigSecret != "" || IsLocal(cluster)
}

// DeployerFormat returns the newest format that a cluster's deployer reads, as in status.agent.format.
// It is not known until a pulled cluster's agent has reported.
func DeployerFormat(c *fleet.Cluster) (format int, known bool) {
	if IsPushed(c) {
		return fleet.AgentFormat, true
	}
	return c.Status.Agent.Format, c.Status.Agent.Version != ""
}

// kubeconfig returns a Cluster's kubeconfig, or nil for the local Cluster.
func (d *deployers) kubeconfig(cluster *fleet.Cluster) ([]byte, error) {
	if IsLocal(cluster) {
		return nil, nil
	}
	name := clients.KubeconfigOf(cluster)
	shared := []string{
		cluster.Namespace, d.SystemNamespace, deployer.DefaultAgentNamespace,
		"cattle-fleet-local-system", "cattle-fleet-clusters-system", localNamespace, "fleet-default",
	}
	if !slices.Contains(shared, name.Namespace) && !strings.HasPrefix(name.Namespace, "cluster-") {
		return nil, fmt.Errorf("kubeConfigSecretNamespace %q is not allowed: use the Cluster's own namespace, "+
			"a Fleet system namespace, fleet-local, fleet-default or a cluster-* namespace", name.Namespace)
	}
	secret := d.Secrets.Cached(name.Namespace, name.Name)
	if secret == nil {
		return nil, fmt.Errorf("the kubeconfig Secret %q was not found in namespace %q: create it there",
			name.Name, name.Namespace)
	}
	if len(secret.Data["value"]) == 0 {
		return nil, fmt.Errorf("the kubeconfig Secret %s has no key \"value\": put the kubeconfig under that key", name)
	}
	return secret.Data["value"], nil
}

// get returns the deployer of a cluster namespace, or nil.
func (d *deployers) get(clusterNamespace string) *running {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.running[clusterNamespace]
}

// run keeps a deployer running for a Cluster that has its identity, and replaces one whose settings or connection are outdated.
func (d *deployers) run(cluster *fleet.Cluster, installation string) deployer.Contact {
	clusterNamespace := naming.ClusterNamespace(cluster.Namespace, cluster.Name)
	kubeconfig, err := d.kubeconfig(cluster)
	current := d.get(clusterNamespace)
	if err == nil && current != nil && current.connectionKey == connectionKey(cluster, kubeconfig) &&
		current.settings == deployer.SettingsOf(cluster) && !current.Connection.Replaced() {
		return current.Contact()
	}

	d.stop(clusterNamespace)
	if err == nil {
		err = d.start(cluster, kubeconfig, installation)
	}
	if err != nil {
		return unreachable(err.Error())
	}
	return deployer.Contact{}
}

// connectionKey lets Clusters with the same kubeconfig share their connection and watches.
func connectionKey(cluster *fleet.Cluster, kubeconfig []byte) string {
	if kubeconfig == nil {
		return connection.Local
	}
	return naming.Hash(string(kubeconfig), strconv.FormatInt(cluster.Spec.RedeployAgentGeneration, 10),
		cluster.Annotations[fleet.AnnotationCredentialProvider])
}

// restConfig returns the way to a Cluster that has a kubeconfig.
func restConfig(cluster *fleet.Cluster, kubeconfig []byte, providers *credential.Providers) (*rest.Config, error) {
	config, err := downstream.ParseKubeconfig(kubeconfig)
	if name := cluster.Annotations[fleet.AnnotationCredentialProvider]; err == nil && name != "" {
		var provider *credential.Provider
		if provider, err = providers.For(name, cluster.Namespace, credential.ExecCredential); err != nil {
			return nil, fmt.Errorf("%s: %w", fleet.AnnotationCredentialProvider, err)
		}
		config, err = downstream.WithProvider(config, provider)
	}
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig in Secret %s is refused: %w", clients.KubeconfigOf(cluster), err)
	}
	return config, nil
}

func (d *deployers) start(cluster *fleet.Cluster, kubeconfig []byte, installation string) (err error) {
	clusterNamespace, key := naming.ClusterNamespace(cluster.Namespace, cluster.Name), connectionKey(cluster, kubeconfig)
	config := d.Config
	if kubeconfig != nil {
		if config, err = restConfig(cluster, kubeconfig, d.options.Providers); err != nil {
			return err
		}
	}
	hold, held := d.hold(cluster)
	if !held {
		return nil
	}
	shared, releaseConnection, err := d.options.Connections.Acquire(key, config)
	if err != nil {
		hold.Release()
		return err
	}
	settings := deployer.SettingsOf(cluster)
	// No event may fall between the deployer's start and the moment when get can find it.
	d.mu.Lock()
	defer d.mu.Unlock()
	started, err := deployer.Start(d.ctx, deployer.Options{
		Settings:     settings,
		Inbox:        inbox{Management: d.Management, cluster: settings.Cluster, namespace: clusterNamespace},
		Connection:   shared,
		Charts:       d.options.Charts,
		Log:          d.Log.WithField("cluster", settings.Cluster.String()),
		Metrics:      d.Metrics,
		Running:      d.Running,
		Gate:         d.gateFor(hold),
		IsSibling:    d.isSibling,
		Installation: installation,
		Local:        kubeconfig == nil,
		HoldOf:       d.HoldOf,
		OnContact:    func() { d.enqueue(cache.ObjectName(settings.Cluster)) },
	})
	if err != nil {
		releaseConnection()
		hold.Release()
		return err
	}
	r := &running{Deployer: started, settings: settings, connectionKey: key}
	// Ending this context takes the callbacks below off contexts that live much longer.
	watching, stopWatching := context.WithCancel(d.ctx)
	r.end = sync.OnceFunc(func() {
		stopWatching()
		started.Stop()
		releaseConnection()
		d.mu.Lock()
		delete(d.running, clusterNamespace)
		d.mu.Unlock()
		hold.Release()
	})
	ignoreLoss := context.AfterFunc(hold.Lease, r.end)
	ignoreStop := context.AfterFunc(hold.Stop, func() {
		started.AwaitIdle()
		r.end()
	})
	context.AfterFunc(watching, func() {
		ignoreLoss()
		ignoreStop()
		r.end()
	})
	d.running[clusterNamespace] = r
	return nil
}

func (d *deployers) stop(clusterNamespace string) {
	if current := d.get(clusterNamespace); current != nil {
		current.end()
	}
}

// installation returns the name under which the server holds its Clusters' Leases downstream.
//
// It cannot come from the management cluster's objects, which a copy made from an etcd snapshot shares. So it
// stands for where the server runs: the address that its API server advertises, and the machine since its boot.
// A server that restarts in the same place knows its Leases at once. Any other first asks whether their holder still runs.
func (d *deployers) installation(ctx context.Context) (string, error) {
	if name := d.installationName.Load(); name != nil {
		return *name, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var api metav1.APIVersions
	body, err := d.K8s.CoreV1().RESTClient().Get().AbsPath("/api").SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &api)
	}
	if err != nil {
		return "", fmt.Errorf("asking the management cluster for its address: %w", err)
	}
	// Only Linux has this file.
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	parts := []string{string(boot)}
	for _, address := range api.ServerAddressByClientCIDRs {
		parts = append(parts, address.ServerAddress)
	}
	d.installationName.CompareAndSwap(nil, new("server-"+naming.Hash(parts...)[:16]))
	return *d.installationName.Load(), nil
}

// watch tells the deployers what changes in their inboxes, and queues a Cluster whose kubeconfig does.
func (d *deployers) watch(ctx context.Context) error {
	d.takeSlices(ctx)
	inputChanged := func(obj applyset.Object) {
		if running := d.get(obj.GetNamespace()); running != nil {
			running.InputChanged(obj)
		}
	}
	return errors.Join(
		d.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) {
			if running := d.get(clients.Either(old, now).Namespace); running != nil {
				running.DeploymentChanged(old, now)
			}
		}),
		d.Secrets.Observe(ctx, func(old, now *corev1.Secret) {
			secret := clients.Either(old, now)
			for _, cluster := range d.ClustersUsing(secret.Namespace, secret.Name) {
				d.enqueue(keyOf(cluster))
			}
			inputChanged(secret)
		}),
		d.ConfigMaps.Observe(ctx, func(old, now *corev1.ConfigMap) { inputChanged(clients.Either(old, now)) }),
		d.Clusters.Observe(ctx, func(old, now *fleet.Cluster) {
			const key = fleet.AnnotationConfirmCluster
			if old == nil || now == nil || old.Annotations[key] == now.Annotations[key] {
				return
			}
			if running := d.get(now.Status.Namespace); running != nil {
				running.CheckContact()
			}
		}),
	)
}
