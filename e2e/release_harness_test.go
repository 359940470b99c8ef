package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/sandbox"
)

// A releaser declares releases through one of the two APIs, so that one test serves both.
type releaser struct {
	w *workspace
	// Kind is HelmOp or HelmChart.
	Kind string
	// At is where the releases go, and Proxy is Drover's way there. Other tests may share it.
	At    place
	Proxy *sandbox.Proxy
}

// declared is what both APIs can say of a release of chart "app".
type declared struct {
	Version, Namespace string
	// Values are YAML, and Objects are added to them under "objects".
	Values  string
	Objects []string
	// TakeOwnership adopts what exists. Atomic is for a HelmOp only.
	TakeOwnership, Atomic bool
}

func viaHelmOp(w *workspace) *releaser {
	one := w.Cluster("one")
	return &releaser{w: w, Kind: "HelmOp", At: one.place, Proxy: one.Proxy}
}

func viaHelmChart(w *workspace) *releaser {
	return &releaser{w: w, Kind: "HelmChart", At: w.place, Proxy: w.Server.API}
}

// throughBothAPIs runs a parallel test once with HelmOps and once with HelmCharts.
func throughBothAPIs(t *testing.T, test func(w *workspace, r *releaser)) {
	t.Parallel()
	t.Run("HelmOp", func(t *testing.T) {
		w := newWorkspace(t)
		test(w, viaHelmOp(w))
	})
	t.Run("HelmChart", func(t *testing.T) {
		w := newWorkspace(t)
		test(w, viaHelmChart(w))
	})
}

// everywhere is throughBothAPIs with the HelmOps in each placement.
func everywhere(t *testing.T, test func(w *workspace, r *releaser)) {
	t.Parallel()
	t.Run("HelmOp", func(t *testing.T) {
		inEachPlacement(t, func(_ *testing.T, w *workspace) { test(w, viaHelmOp(w)) })
	})
	t.Run("HelmChart", func(t *testing.T) {
		w := newWorkspace(t)
		test(w, viaHelmChart(w))
	})
}

// Declare applies the HelmOp or HelmChart of a release.
func (r *releaser) Declare(name string, d declared) {
	r.w.t.Helper()
	values := valuesWith(r.w, d.Values, d.Objects...)
	version, namespace := cmp.Or(d.Version, "1.0.0"), cmp.Or(d.Namespace, "$NS")
	if r.Kind == "HelmOp" {
		r.w.HelmOp(name, fmt.Sprintf("{defaultNamespace: %s, helm: {version: %s, takeOwnership: %t, atomic: %t, values: %s}}",
			namespace, version, d.TakeOwnership, d.Atomic, values))
	} else {
		r.w.HelmChart(name, fmt.Sprintf("{targetNamespace: %s, createNamespace: true, version: %s, takeOwnership: %t, valuesContent: %s}",
			namespace, version, d.TakeOwnership, toJSON(values)))
	}
}

// valuesWith returns, as JSON, the values with which chart "app" also makes the given manifests.
func valuesWith(w *workspace, values string, objects ...string) string {
	w.t.Helper()
	tree := map[string]any{}
	noError(w.t, yaml.Unmarshal([]byte(cmp.Or(values, "{}")), &tree))
	if len(objects) > 0 {
		tree["objects"] = objects
	}
	return toJSON(tree)
}

// Running checks that a release is Ready, and deployed at this revision.
func (r *releaser) Running(name string, revision int) check {
	return allOf(r.w.Ready(r.Kind, name), r.At.Deployed(name, revision))
}

// Fails checks that a release is not Ready, and that a condition has all the texts.
func (r *releaser) Fails(name string, texts ...string) check {
	return allOf(r.w.NotReady(r.Kind, name), r.w.Reports(r.Kind, name, texts...))
}

// Gone checks that a release and its declaration no longer exist.
func (r *releaser) Gone(name string) check {
	return allOf(r.w.Absent(r.Kind, name), r.At.NoRelease(name), r.At.Absent("ConfigMap", name))
}

func allOf(checks ...check) check {
	return func() error {
		for _, c := range checks {
			if err := c(); err != nil {
				return err
			}
		}
		return nil
	}
}

// Survives checks that an object keeps the UID that it has at the moment of this call.
func (p place) Survives(kind, name string) check {
	p.t.Helper()
	return p.SameUID(kind, name, p.UID(kind, name))
}

// Replaced checks that an object exists with another UID than at the moment of this call.
func (p place) Replaced(kind, name string) check {
	p.t.Helper()
	same := p.Survives(kind, name)
	return allOf(func() error { return expect(same() != nil, "%s was not recreated", p.title(kind, name)) }, p.Exists(kind, name))
}

// Revisions checks a release's whole history, as in "1:superseded 2:deployed".
func (p place) Revisions(name, want string) check {
	return func() error {
		history, err := p.API.History(p.split(name))
		var got []string
		for _, revision := range history {
			got = append(got, fmt.Sprintf("%d:%s", revision.Version, revision.Info.Status))
		}
		return cmp.Or(err, expect(strings.Join(got, " ") == want, "%s has the history %q, want %q", p.title("release", name), got, want))
	}
}

// helmStorage writes records as another Helm would.
func (p place) helmStorage() *storage.Storage {
	return storage.Init(driver.NewSecrets(p.API.Client.CoreV1().Secrets(p.NS)))
}

func (p place) lastRevision(name string) *release.Release {
	p.t.Helper()
	last, err := p.helmStorage().Last(name)
	noError(p.t, err)
	return last
}

func configMapYAML(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}", name, value)
}

func clusterRoleYAML(name, verb string) string {
	return fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [{apiGroups: [''], resources: [pods], verbs: [%s]}]}", name, verb)
}

func jobYAML(name, image, annotations string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {%s}},
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: %s}]}}}}`, name, annotations, image)
}

// hookYAML is a Job that runs on the events and ends in the given state.
func hookYAML(name, events string, state sandbox.State) string {
	return jobYAML(name, "hook", fmt.Sprintf("helm.sh/hook: %q, %s: %s", events, sandbox.StateAnnotation, state))
}

// workloadYAML is a Deployment or StatefulSet that selects app=selector, with more fields in its spec.
func workloadYAML(kind, name, selector, more string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %s}},
template: {metadata: {labels: {app: %[3]s}}, spec: {containers: [{name: app, image: app}]}}, %s}}`, kind, name, selector, more)
}

// widgetCRD defines Widget in group $NS.example.com, with the given properties in its spec.
func widgetCRD(w *workspace, scope, properties string) string {
	return w.Expand(fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.$NS.example.com}
spec:
  group: $NS.example.com
  scope: %s
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {%s}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
`, scope, properties))
}

func widgetYAML(name, spec string) string {
	return fmt.Sprintf("{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: %s}, spec: {%s}}", name, spec)
}

// invalidService passes Helm, and the API server refuses it.
const invalidService = "{apiVersion: v1, kind: Service, metadata: {name: broken}, spec: {ports: [{port: 99999}]}}"
