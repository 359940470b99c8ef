package framework

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// A Cluster is a downstream cluster of a workspace. Its methods act on the downstream
// cluster directly, whatever happens to its proxies, in namespace $NS by default.
type Cluster struct {
	Client
	// Name is the Cluster object's.
	Name string
	// ClusterNS is the namespace on the management cluster that holds its BundleDeployments.
	ClusterNS string
	// Proxy is the deployer's way to the downstream API server: count or spoil its requests here.
	Proxy *sandbox.Proxy
	// Link is what connects the cluster with the management side: cut it to make the cluster unreachable.
	// For a pushed cluster it is Proxy.
	Link *sandbox.Proxy
	// Agent is nil for a pushed cluster.
	Agent *Agent
}

// A Placement is a way to run a cluster's deployer.
type Placement struct {
	Name string
	// Join brings about a Cluster called s.Name with these labels, whose
	// deployer reaches the downstream cluster through s.Proxy, and sets s.Link.
	Join func(w *Workspace, s *Cluster, labels map[string]string)
}

var (
	Pushed = Placement{"pushed", JoinPushed}
	Pulled = Placement{"pulled", joinPulled}

	Placements    = []Placement{Pushed, Pulled}
	onlyPlacement = flag.String("placement", "", "run the tests that take any placement in this one alone")
)

// InEachPlacement runs a parallel test once for each placement of the deployer.
func InEachPlacement(t *testing.T, test func(t *testing.T, w *Workspace)) {
	t.Parallel()
	for _, p := range Placements {
		if *onlyPlacement == "" || *onlyPlacement == p.Name {
			t.Run(p.Name, func(t *testing.T) {
				w := NewWorkspace(t)
				w.Placement = p
				test(t, w)
			})
		}
	}
}

func JoinPushed(w *Workspace, s *Cluster, labels map[string]string) {
	w.T.Helper()
	s.Link = s.Proxy
	w.Secret(s.Name+"-kubeconfig", "value", string(s.Proxy.Kubeconfig()))
	w.Apply(fmt.Sprintf(`
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata: {name: %q, labels: %s}
spec: {kubeConfigSecret: %q}`, s.Name, ToJSON(labels), s.Name+"-kubeconfig"))
}

// Cluster adds a Cluster with labels such as "env=dev". The first is on one
// shared downstream cluster and the second on the other. Further ones alternate
// between the two, and so need a release namespace or name of their own.
func (w *Workspace) Cluster(name string, labels ...string) *Cluster {
	w.T.Helper()
	return w.ClusterOn(SharedCluster(w.T, len(w.Clusters)%len(sharedDownstreams)), name, labels...)
}

// ClusterOn adds a Cluster that stands for the given cluster. If the server is
// up, it waits until the server knows the Cluster, since a HelmOp that matches nothing is Ready too.
func (w *Workspace) ClusterOn(cluster *sandbox.Cluster, name string, pairs ...string) *Cluster {
	w.T.Helper()
	set, err := labels.ConvertSelectorToLabelsMap(strings.Join(pairs, ","))
	NoError(w.T, err)
	s := &Cluster{Client: w.On(cluster), Name: name, Proxy: w.NewProxy(cluster, "")}
	w.Clusters = append(w.Clusters, s)
	w.Placement.Join(w, s, set)
	if !w.Server.IsDown() {
		w.Eventually(func() error {
			c, err := TryGet[fleet.Cluster](w, name)
			if err != nil {
				return err
			}
			s.ClusterNS = c.Status.Namespace
			return Expect(c.Identity() != "", "Cluster %s has no identity yet", name)
		})
	}
	return s
}

// On returns the workspace's view of any cluster, without making a Cluster for it.
func (w *Workspace) On(cluster *sandbox.Cluster) Client {
	return Client{T: w.T, API: cluster, NS: w.NS, vars: w.vars}
}

// NewProxy starts a proxy to a cluster, below a path prefix if one is given, that ends with the test.
func (w *Workspace) NewProxy(cluster *sandbox.Cluster, prefix string) *sandbox.Proxy {
	w.T.Helper()
	proxy, err := cluster.NewProxy(prefix)
	NoError(w.T, err)
	w.T.Cleanup(proxy.Close)
	return proxy
}

// Label sets labels on a Cluster, as in "env=prod", or removes them, as in "env-".
func (w *Workspace) Label(s *Cluster, changes ...string) {
	w.T.Helper()
	patch := map[string]*string{}
	for _, change := range changes {
		if key, value, set := strings.Cut(change, "="); set {
			patch[key] = &value
		} else {
			patch[strings.TrimSuffix(key, "-")] = nil
		}
	}
	w.Patch("Cluster.fleet.cattle.io", s.Name, "metadata: {labels: "+ToJSON(patch)+"}")
}

const FleetCluster = "Cluster.fleet.cattle.io"
