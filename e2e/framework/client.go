package framework

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/sandbox"
)

// A Client is a cluster and a default namespace, seen by one test. Its methods
// fail the test on any error. A name is "name" or "namespace/name".
type Client struct {
	// API has the clients, and what else a test may do to the cluster.
	API *sandbox.Cluster
	NS  string

	T    *testing.T
	vars map[string]string
}

// HasClient is a Client, a Workspace or a Cluster.
type HasClient interface{ client() Client }

func (p Client) client() Client { return p }

// In returns the same cluster with another default namespace.
func (p Client) In(namespace string) Client {
	p.NS = p.Expand(namespace)
	return p
}

var variablePattern = regexp.MustCompile(`\$[A-Z][A-Z0-9_]*`)

// Expand replaces $NS, $REPO and what Set defined. It leaves all else, so Helm's and Fleet's templates pass.
func (p Client) Expand(text string) string {
	return variablePattern.ReplaceAllStringFunc(text, func(variable string) string {
		if value, ok := p.vars[variable[1:]]; ok {
			return value
		}
		return variable
	})
}

func (p Client) Split(name string) (namespace, _ string) {
	name = p.Expand(name)
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		return namespace, name
	}
	return p.NS, name
}

// Apply applies YAML documents. What an earlier Apply set and this one omits is removed.
func (p Client) Apply(manifests string) {
	p.T.Helper()
	NoError(p.T, p.TryApply(manifests))
}

// TryApply is Apply for YAML that the API server may refuse.
func (p Client) TryApply(manifests string) error {
	return p.API.Apply(context.Background(), p.NS, p.Expand(manifests))
}

// applyMerged applies an object whose spec is one YAML text merged over another; null removes a key.
func (p Client) applyMerged(apiVersion, kind, name, defaults, spec string) {
	p.T.Helper()
	base, err := yaml.YAMLToJSON([]byte(p.Expand(defaults)))
	NoError(p.T, err)
	over, err := yaml.YAMLToJSON([]byte(p.Expand(cmp.Or(spec, "{}"))))
	NoError(p.T, err)
	merged, err := jsonpatch.MergePatch(base, over)
	NoError(p.T, err)
	p.applyNamed(apiVersion, kind, name, "spec", json.RawMessage(merged))
}

func (p Client) applyNamed(apiVersion, kind, name, field string, content any) {
	p.T.Helper()
	namespace, name := p.Split(name)
	NoError(p.T, p.API.Apply(context.Background(), namespace,
		fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %q}, %s: %s}", apiVersion, kind, name, field, ToJSON(content))))
}

// Namespace creates a namespace, unless it exists.
func (p Client) Namespace(name string) {
	p.T.Helper()
	p.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}")
}

// Secret applies an Opaque Secret with exactly these keys and values.
func (p Client) Secret(name string, keysAndValues ...string) {
	p.T.Helper()
	p.applyNamed("v1", "Secret", name, "stringData", p.pairs(keysAndValues))
}

// ConfigMap applies a ConfigMap with exactly these keys and values.
func (p Client) ConfigMap(name string, keysAndValues ...string) {
	p.T.Helper()
	p.applyNamed("v1", "ConfigMap", name, "data", p.pairs(keysAndValues))
}

func (p Client) pairs(keysAndValues []string) map[string]string {
	data := map[string]string{}
	for i := 0; i < len(keysAndValues); i += 2 {
		data[keysAndValues[i]] = p.Expand(keysAndValues[i+1])
	}
	return data
}

// Patch sends a merge patch written in YAML, to a subresource if one is named.
func (p Client) Patch(kind, name, patch string, subresource ...string) {
	p.T.Helper()
	namespace, name := p.Split(name)
	NoError(p.T, p.API.Patch(context.Background(), kind, namespace, name, p.Expand(patch), subresource...))
}

// Delete asks for an object's deletion. Wait for it with Absent.
func (p Client) Delete(kind, name string) {
	p.T.Helper()
	namespace, name := p.Split(name)
	NoError(p.T, p.API.Delete(context.Background(), kind, namespace, name))
}

func (p Client) Read(kind, name string, into any) error {
	namespace, name := p.Split(name)
	if err := p.API.Get(context.Background(), kind, namespace, name, into); err != nil {
		return fmt.Errorf("%s, namespace %s: %w", p.API.Name, namespace, err)
	}
	return nil
}

// Meta returns an object's metadata.
func (p Client) Meta(kind, name string) metav1.ObjectMeta {
	p.T.Helper()
	var object metav1.PartialObjectMetadata
	NoError(p.T, p.Read(kind, name, &object))
	return object.ObjectMeta
}

// UID returns an object's UID, for SameUID.
func (p Client) UID(kind, name string) types.UID {
	p.T.Helper()
	return p.Meta(kind, name).UID
}

// History returns a Helm release's stored revisions, oldest first.
func (p Client) History(name string) []*release.Release {
	p.T.Helper()
	history, err := p.API.History(p.Split(name))
	NoError(p.T, err)
	return history
}

// Revision returns the number of a release's last revision, or 0.
func (p Client) Revision(name string) int {
	p.T.Helper()
	if history := p.History(name); len(history) > 0 {
		return history[len(history)-1].Version
	}
	return 0
}

// Events returns the Events about an object.
func (p Client) Events(kind, name string) []corev1.Event {
	p.T.Helper()
	namespace, name := p.Split(name)
	kind, _, _ = strings.Cut(kind, ".")
	events, err := p.API.Client.CoreV1().Events(namespace).List(context.Background(),
		metav1.ListOptions{FieldSelector: "involvedObject.kind=" + kind + ",involvedObject.name=" + name})
	NoError(p.T, err)
	return events.Items
}

// Get reads an object as its Go type, whose name must be its kind: Get[corev1.Secret](w, "login").
func Get[T any](at HasClient, name string) *T {
	p := at.client()
	p.T.Helper()
	object, err := TryGet[T](at, name)
	NoError(p.T, err)
	return object
}

// TryGet is Get for use inside a check.
func TryGet[T any](at HasClient, name string) (*T, error) {
	object := new(T)
	return object, at.client().Read(reflect.TypeFor[T]().Name(), name, object)
}

// List reads the objects in the client's namespace that match all the label selectors. In("") lists everywhere.
func List[T any](at HasClient, selectors ...string) []T {
	p := at.client()
	p.T.Helper()
	var objects []T
	NoError(p.T, p.API.List(context.Background(), reflect.TypeFor[T]().Name(), p.NS, p.Expand(strings.Join(selectors, ",")), &objects))
	return objects
}

// ToJSON writes a value so that it can stand inside YAML.
func ToJSON(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// HelmStorage writes records as another Helm would.
func (p Client) HelmStorage() *storage.Storage {
	return storage.Init(driver.NewSecrets(p.API.Client.CoreV1().Secrets(p.NS)))
}

func (p Client) LastRevision(name string) *release.Release {
	p.T.Helper()
	last, err := p.HelmStorage().Last(name)
	NoError(p.T, err)
	return last
}

func (w *Workspace) Annotate(kind, name, key, value string) {
	w.T.Helper()
	w.Patch(kind, name, "metadata: {annotations: "+ToJSON(map[string]string{key: value})+"}")
}

// DeleteOrphaning is kubectl delete --cascade=orphan --wait=false.
func (w *Workspace) DeleteOrphaning(kind, name string) {
	w.T.Helper()
	client, err := w.API.Resource(kind, w.NS)
	NoError(w.T, err)
	NoError(w.T, client.Delete(w.T.Context(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
}
