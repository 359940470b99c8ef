package e2e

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

// A workspace is one test's namespace on the management cluster, with the Clusters and charts that go with it.
type workspace struct {
	place
	Server *installation
	// Repo is anonymous, is $REPO in YAML, and starts with sandbox.App as "app" 1.0.0.
	Repo *sandbox.Repository

	parallel  bool
	placement placement
	sites     []*site
}

// newWorkspace makes the test parallel, and gives it a workspace on the shared server.
func newWorkspace(t *testing.T) *workspace {
	t.Helper()
	t.Parallel()
	w := serialWorkspace(t)
	w.parallel = true
	return w
}

// serialWorkspace is for a test that stops the shared server, or that must be
// alone on it. Such tests run one by one, before the parallel ones.
func serialWorkspace(t *testing.T) *workspace {
	t.Helper()
	in, err := sharedInstallation()
	noError(t, err)
	return in.Workspace(t)
}

// Another returns a second workspace for the same test, on the same server.
func (w *workspace) Another() *workspace {
	w.t.Helper()
	other := w.Server.Workspace(w.t)
	other.parallel, other.placement = w.parallel, w.placement
	return other
}

var (
	workspaceCount atomic.Int64
	notNameChars   = regexp.MustCompile(`[^a-z0-9]+`)
)

// Workspace gives a test a new namespace on this installation.
func (in *installation) Workspace(t *testing.T) *workspace {
	t.Helper()
	// The fixed-width number keeps one name from being the start of another.
	hint := notNameChars.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "")
	return in.WorkspaceNamed(t, fmt.Sprintf("w%04d-%.12s", workspaceCount.Add(1), hint))
}

// WorkspaceNamed is Workspace for a namespace of a given name, which may exist already.
func (in *installation) WorkspaceNamed(t *testing.T, namespace string) *workspace {
	t.Helper()
	w := &workspace{Server: in, placement: placements[0]}
	w.place = place{t: t, API: in.Management, NS: namespace, vars: map[string]string{"NS": namespace}}
	w.Repo = w.NewRepository(sandbox.Access{}, sandbox.App("app", "1.0.0"))
	w.Set("REPO", w.Repo.URL)
	w.Namespace(namespace)
	t.Cleanup(w.finish)
	return w
}

// Set defines $NAME for the YAML, names and expected text of this workspace and its sites.
func (w *workspace) Set(name, value string) { w.vars[name] = value }

// NewRepository starts a chart repository that ends with the test.
func (w *workspace) NewRepository(access sandbox.Access, charts ...sandbox.Chart) *sandbox.Repository {
	w.t.Helper()
	repository, err := sandbox.NewRepository(access, charts...)
	noError(w.t, err)
	w.t.Cleanup(repository.Close)
	return repository
}

// NewRegistry starts an OCI registry that ends with the test.
func (w *workspace) NewRegistry(access sandbox.Access, charts ...sandbox.Chart) *sandbox.Registry {
	w.t.Helper()
	registry, err := sandbox.NewRegistry(access, charts...)
	noError(w.t, err)
	w.t.Cleanup(registry.Close)
	return registry
}

// HelmOp applies a HelmOp that puts chart "app" from $REPO into namespace $NS of
// every Cluster, as a release of its own name. Spec is YAML that merges over that.
// Calling it again replaces the spec, as editing the file would.
func (w *workspace) HelmOp(name, spec string) {
	w.t.Helper()
	w.applyMerged("fleet.cattle.io/v1alpha1", "HelmOp", name,
		"{defaultNamespace: $NS, helm: {repo: $REPO, chart: app, version: 1.0.0}, targets: [{clusterSelector: {}}]}", spec)
}

// HelmChart applies a HelmChart for chart "app" from $REPO. Spec is YAML that merges over that.
func (w *workspace) HelmChart(name, spec string) {
	w.t.Helper()
	w.applyMerged("helm.cattle.io/v1", "HelmChart", name, "{repo: $REPO, chart: app, version: 1.0.0}", spec)
}

// finish takes the workspace's load off the server. It waits for nothing, and
// leaves namespaces and downstream objects, whose removal would cost more than the test did.
func (w *workspace) finish() {
	if w.t.Failed() {
		w.t.Log(w.describe())
	}
	if w.Server != startedServer.Load() {
		return
	}
	for _, s := range w.sites {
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
			w.t.Errorf("cleaning up: %v", err)
		}
	}
	if !w.parallel {
		w.StartServer()
	}
}
