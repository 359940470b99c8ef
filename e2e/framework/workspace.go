package framework

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/sandbox"
)

// A Workspace is one test's namespace on the management cluster, with the Clusters and charts that go with it.
type Workspace struct {
	Client
	Server *Installation
	// Repo is anonymous, is $REPO in YAML, and starts with sandbox.App as "app" 1.0.0.
	Repo *sandbox.Repository

	Parallel  bool
	Placement Placement
	Clusters  []*Cluster
}

// NewWorkspace makes the test parallel, and gives it a workspace on the shared server.
func NewWorkspace(t *testing.T) *Workspace {
	t.Helper()
	t.Parallel()
	w := SerialWorkspace(t)
	w.Parallel = true
	return w
}

// SerialWorkspace is for a test that stops the shared server, or that must be
// alone on it. Such tests run one by one, before the parallel ones.
func SerialWorkspace(t *testing.T) *Workspace {
	t.Helper()
	in, err := sharedInstallation()
	NoError(t, err)
	return in.Workspace(t)
}

// Another returns a second workspace for the same test, on the same server.
func (w *Workspace) Another() *Workspace {
	w.T.Helper()
	other := w.Server.Workspace(w.T)
	other.Parallel, other.Placement = w.Parallel, w.Placement
	return other
}

var (
	counter      atomic.Int64
	notNameChars = regexp.MustCompile(`[^a-z0-9]+`)
)

// NextNumber returns a number that no other caller gets, for use in names.
func NextNumber() int64 { return counter.Add(1) }

// Workspace gives a test a new namespace on this installation.
func (in *Installation) Workspace(t *testing.T) *Workspace {
	t.Helper()
	// The fixed-width number keeps one name from being the start of another.
	hint := notNameChars.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "")
	return in.WorkspaceNamed(t, fmt.Sprintf("w%04d-%.12s", NextNumber(), hint))
}

// WorkspaceNamed is Workspace for a namespace of a given name, which may exist already.
func (in *Installation) WorkspaceNamed(t *testing.T, namespace string) *Workspace {
	t.Helper()
	w := &Workspace{Server: in, Placement: Placements[0]}
	w.Client = Client{T: t, API: in.Management, NS: namespace, vars: map[string]string{"NS": namespace}}
	w.Repo = w.NewRepository(sandbox.Access{}, sandbox.App("app", "1.0.0"))
	w.Set("REPO", w.Repo.URL)
	w.Namespace(namespace)
	t.Cleanup(w.finish)
	return w
}

// Set defines $NAME for the YAML, names and expected text of this workspace and its clusters.
func (w *Workspace) Set(name, value string) { w.vars[name] = value }

// NewRepository starts a chart repository that ends with the test.
func (w *Workspace) NewRepository(access sandbox.Access, charts ...sandbox.Chart) *sandbox.Repository {
	w.T.Helper()
	repository, err := sandbox.NewRepository(access, charts...)
	NoError(w.T, err)
	w.T.Cleanup(repository.Close)
	return repository
}

// NewRegistry starts an OCI registry that ends with the test.
func (w *Workspace) NewRegistry(access sandbox.Access, charts ...sandbox.Chart) *sandbox.Registry {
	w.T.Helper()
	registry, err := sandbox.NewRegistry(access, charts...)
	NoError(w.T, err)
	w.T.Cleanup(registry.Close)
	return registry
}

// HelmOp applies a HelmOp that puts chart "app" from $REPO into namespace $NS of
// every Cluster, as a release of its own name. Spec is YAML that merges over that.
// Calling it again replaces the spec, as editing the file would.
func (w *Workspace) HelmOp(name, spec string) {
	w.T.Helper()
	w.applyMerged("fleet.cattle.io/v1alpha1", "HelmOp", name,
		"{defaultNamespace: $NS, helm: {repo: $REPO, chart: app, version: 1.0.0}, targets: [{clusterSelector: {}}]}", spec)
}

// HelmChart applies a HelmChart for chart "app" from $REPO. Spec is YAML that merges over that.
func (w *Workspace) HelmChart(name, spec string) {
	w.T.Helper()
	w.applyMerged("helm.cattle.io/v1", "HelmChart", name, "{repo: $REPO, chart: app, version: 1.0.0}", spec)
}

// finish takes the workspace's load off the server. It waits for nothing, and
// leaves namespaces and downstream objects, whose removal would cost more than the test did.
func (w *Workspace) finish() {
	if w.T.Failed() {
		w.T.Log(w.describe())
	}
	if w.Server != startedServer.Load() {
		return
	}
	for _, s := range w.Clusters {
		// Without its owner's name the server leaves a cluster namespace alone. Emptying one takes over a hundred requests.
		// It may be gone already, or never have been made.
		_ = w.API.Patch(context.Background(), "Namespace", "", s.ClusterNS, "metadata: {annotations: {fleet.cattle.io/cluster: null}}")
	}
	for _, kind := range []string{"Cluster.fleet.cattle.io", "HelmOp", "GitRepo", "Bundle", "HelmChart"} {
		client, err := w.API.Resource(kind, w.NS)
		if err == nil {
			err = client.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{})
		}
		if err != nil {
			w.T.Errorf("cleaning up: %v", err)
		}
	}
	if !w.Parallel {
		w.StartServer()
	}
}

// ChartConfig applies a HelmChartConfig with this spec, in YAML.
func (w *Workspace) ChartConfig(name, spec string) {
	w.T.Helper()
	w.applyMerged("helm.cattle.io/v1", "HelmChartConfig", name, "{}", spec)
}

func (w *Workspace) ClusterGroup(name, selector string) {
	w.T.Helper()
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: " + name + "}, spec: {selector: " + selector + "}}")
}
