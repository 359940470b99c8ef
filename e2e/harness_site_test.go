package e2e

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// A site is a Cluster of a workspace. Its methods act on the downstream
// cluster directly, whatever happens to its proxies, in namespace $NS by default.
type site struct {
	place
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
	Agent *agentProcess
}

// A placement is a way to run a cluster's deployer.
type placement struct {
	name string
	// join brings about a Cluster called s.Name with these labels, whose
	// deployer reaches the downstream cluster through s.Proxy, and sets s.Link.
	join func(w *workspace, s *site, labels map[string]string)
}

var (
	pushed = placement{"pushed", joinPushed}
	pulled = placement{"pulled", joinPulled}

	placements    = []placement{pushed, pulled}
	onlyPlacement = flag.String("placement", "", "run the tests that take any placement in this one alone")
)

// inEachPlacement runs a parallel test once for each placement of the deployer.
func inEachPlacement(t *testing.T, test func(t *testing.T, w *workspace)) {
	t.Parallel()
	for _, p := range placements {
		if *onlyPlacement == "" || *onlyPlacement == p.name {
			t.Run(p.name, func(t *testing.T) {
				w := newWorkspace(t)
				w.placement = p
				test(t, w)
			})
		}
	}
}

func joinPushed(w *workspace, s *site, labels map[string]string) {
	w.t.Helper()
	s.Link = s.Proxy
	w.Secret(s.Name+"-kubeconfig", "value", string(s.Proxy.Kubeconfig()))
	w.Apply(fmt.Sprintf(`
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata: {name: %q, labels: %s}
spec: {kubeConfigSecret: %q}`, s.Name, toJSON(labels), s.Name+"-kubeconfig"))
}

// Cluster adds a Cluster with labels such as "env=dev". The first is on one
// shared downstream cluster and the second on the other. Further ones alternate
// between the two, and so need a release namespace or name of their own.
func (w *workspace) Cluster(name string, labels ...string) *site {
	w.t.Helper()
	return w.ClusterOn(downstream(w.t, len(w.sites)%len(sharedDownstreams)), name, labels...)
}

// ClusterOn adds a Cluster that stands for the given cluster. If the server is
// up, it waits until the server knows the Cluster, since a HelmOp that matches nothing is Ready too.
func (w *workspace) ClusterOn(cluster *sandbox.Cluster, name string, pairs ...string) *site {
	w.t.Helper()
	set, err := labels.ConvertSelectorToLabelsMap(strings.Join(pairs, ","))
	noError(w.t, err)
	s := &site{place: w.On(cluster), Name: name, Proxy: w.NewProxy(cluster, "")}
	w.sites = append(w.sites, s)
	w.placement.join(w, s, set)
	if !w.Server.isDown() {
		w.Eventually(func() error {
			c, err := tryGet[fleet.Cluster](w, name)
			if err != nil {
				return err
			}
			s.ClusterNS = c.Status.Namespace
			return expect(c.Identity() != "", "Cluster %s has no identity yet", name)
		})
	}
	return s
}

// On returns the workspace's view of any cluster, without making a Cluster for it.
func (w *workspace) On(cluster *sandbox.Cluster) place {
	return place{t: w.t, API: cluster, NS: w.NS, vars: w.vars}
}

// NewProxy starts a proxy to a cluster, below a path prefix if one is given, that ends with the test.
func (w *workspace) NewProxy(cluster *sandbox.Cluster, prefix string) *sandbox.Proxy {
	w.t.Helper()
	proxy, err := cluster.NewProxy(prefix)
	noError(w.t, err)
	w.t.Cleanup(proxy.Close)
	return proxy
}

// Label sets labels on a Cluster, as in "env=prod", or removes them, as in "env-".
func (w *workspace) Label(s *site, changes ...string) {
	w.t.Helper()
	patch := map[string]*string{}
	for _, change := range changes {
		if key, value, set := strings.Cut(change, "="); set {
			patch[key] = &value
		} else {
			patch[strings.TrimSuffix(key, "-")] = nil
		}
	}
	w.Patch("Cluster.fleet.cattle.io", s.Name, "metadata: {labels: "+toJSON(patch)+"}")
}
