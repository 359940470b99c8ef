package framework

import (
	"cmp"
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/sandbox"
)

// A Releaser declares releases through one of the two APIs, so that one test serves both.
type Releaser struct {
	Workspace *Workspace
	// Kind is HelmOp or HelmChart.
	Kind string
	// At is where the releases go, and Proxy is Drover's way there. Other tests may share it.
	At    Client
	Proxy *sandbox.Proxy
}

// ReleaseSpec is what both APIs can say of a release of chart "app".
type ReleaseSpec struct {
	Version, Namespace string
	// Values are YAML, and Objects are added to them under "objects".
	Values  string
	Objects []string
	// TakeOwnership adopts what exists. Atomic is for a HelmOp only.
	TakeOwnership, Atomic bool
}

func ViaHelmOp(w *Workspace) *Releaser {
	one := w.Cluster("one")
	return &Releaser{Workspace: w, Kind: "HelmOp", At: one.Client, Proxy: one.Proxy}
}

func ViaHelmChart(w *Workspace) *Releaser {
	return &Releaser{Workspace: w, Kind: "HelmChart", At: w.Client, Proxy: w.Server.API}
}

// ThroughBothAPIs runs a parallel test once with HelmOps and once with HelmCharts.
func ThroughBothAPIs(t *testing.T, test func(w *Workspace, r *Releaser)) {
	t.Parallel()
	t.Run("HelmOp", func(t *testing.T) {
		w := NewWorkspace(t)
		test(w, ViaHelmOp(w))
	})
	t.Run("HelmChart", func(t *testing.T) {
		w := NewWorkspace(t)
		test(w, ViaHelmChart(w))
	})
}

// Everywhere is ThroughBothAPIs with the HelmOps in each placement.
func Everywhere(t *testing.T, test func(w *Workspace, r *Releaser)) {
	t.Parallel()
	t.Run("HelmOp", func(t *testing.T) {
		InEachPlacement(t, func(_ *testing.T, w *Workspace) { test(w, ViaHelmOp(w)) })
	})
	t.Run("HelmChart", func(t *testing.T) {
		w := NewWorkspace(t)
		test(w, ViaHelmChart(w))
	})
}

// Declare applies the HelmOp or HelmChart of a release.
func (r *Releaser) Declare(name string, d ReleaseSpec) {
	r.Workspace.T.Helper()
	values := ValuesWith(r.Workspace, d.Values, d.Objects...)
	version, namespace := cmp.Or(d.Version, "1.0.0"), cmp.Or(d.Namespace, "$NS")
	if r.Kind == "HelmOp" {
		r.Workspace.HelmOp(name, fmt.Sprintf("{defaultNamespace: %s, helm: {version: %s, takeOwnership: %t, atomic: %t, values: %s}}",
			namespace, version, d.TakeOwnership, d.Atomic, values))
	} else {
		r.Workspace.HelmChart(name, fmt.Sprintf("{targetNamespace: %s, createNamespace: true, version: %s, takeOwnership: %t, valuesContent: %s}",
			namespace, version, d.TakeOwnership, ToJSON(values)))
	}
}

// ValuesWith returns, as JSON, the values with which chart "app" also makes the given manifests.
func ValuesWith(w *Workspace, values string, objects ...string) string {
	w.T.Helper()
	tree := map[string]any{}
	NoError(w.T, yaml.Unmarshal([]byte(cmp.Or(values, "{}")), &tree))
	if len(objects) > 0 {
		tree["objects"] = objects
	}
	return ToJSON(tree)
}

// Running checks that a release is Ready, and deployed at this revision.
func (r *Releaser) Running(name string, revision int) Check {
	return AllOf(r.Workspace.Ready(r.Kind, name), r.At.Deployed(name, revision))
}

// Fails checks that a release is not Ready, and that a condition has all the texts.
func (r *Releaser) Fails(name string, texts ...string) Check {
	return AllOf(r.Workspace.NotReady(r.Kind, name), r.Workspace.Reports(r.Kind, name, texts...))
}

// Gone checks that a release and its declaration no longer exist.
func (r *Releaser) Gone(name string) Check {
	return AllOf(r.Workspace.Absent(r.Kind, name), r.At.NoRelease(name), r.At.Absent("ConfigMap", name))
}
