package e2e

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
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/sandbox"
)

// A place is a cluster and a default namespace, seen by one test. Its methods
// fail the test on any error. A name is "name" or "namespace/name".
type place struct {
	// API has the clients, and what else a test may do to the cluster.
	API *sandbox.Cluster
	NS  string

	t    *testing.T
	vars map[string]string
}

// located is a place, a workspace or a site.
type located interface{ here() place }

func (p place) here() place { return p }

// In returns the same cluster with another default namespace.
func (p place) In(namespace string) place {
	p.NS = p.Expand(namespace)
	return p
}

var variablePattern = regexp.MustCompile(`\$[A-Z][A-Z0-9_]*`)

// Expand replaces $NS, $REPO and what Set defined. It leaves all else, so Helm's and Fleet's templates pass.
func (p place) Expand(text string) string {
	return variablePattern.ReplaceAllStringFunc(text, func(variable string) string {
		if value, ok := p.vars[variable[1:]]; ok {
			return value
		}
		return variable
	})
}

func (p place) split(name string) (namespace, _ string) {
	name = p.Expand(name)
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		return namespace, name
	}
	return p.NS, name
}

// Apply applies YAML documents. What an earlier Apply set and this one omits is removed.
func (p place) Apply(manifests string) {
	p.t.Helper()
	noError(p.t, p.TryApply(manifests))
}

// TryApply is Apply for YAML that the API server may refuse.
func (p place) TryApply(manifests string) error {
	return p.API.Apply(context.Background(), p.NS, p.Expand(manifests))
}

// applyMerged applies an object whose spec is one YAML text merged over another; null removes a key.
func (p place) applyMerged(apiVersion, kind, name, defaults, spec string) {
	p.t.Helper()
	base, err := yaml.YAMLToJSON([]byte(p.Expand(defaults)))
	noError(p.t, err)
	over, err := yaml.YAMLToJSON([]byte(p.Expand(cmp.Or(spec, "{}"))))
	noError(p.t, err)
	merged, err := jsonpatch.MergePatch(base, over)
	noError(p.t, err)
	p.applyNamed(apiVersion, kind, name, "spec", json.RawMessage(merged))
}

func (p place) applyNamed(apiVersion, kind, name, field string, content any) {
	p.t.Helper()
	namespace, name := p.split(name)
	noError(p.t, p.API.Apply(context.Background(), namespace,
		fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %q}, %s: %s}", apiVersion, kind, name, field, toJSON(content))))
}

// Namespace creates a namespace, unless it exists.
func (p place) Namespace(name string) {
	p.t.Helper()
	p.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}")
}

// Secret applies an Opaque Secret with exactly these keys and values.
func (p place) Secret(name string, keysAndValues ...string) {
	p.t.Helper()
	p.applyNamed("v1", "Secret", name, "stringData", p.pairs(keysAndValues))
}

// ConfigMap applies a ConfigMap with exactly these keys and values.
func (p place) ConfigMap(name string, keysAndValues ...string) {
	p.t.Helper()
	p.applyNamed("v1", "ConfigMap", name, "data", p.pairs(keysAndValues))
}

func (p place) pairs(keysAndValues []string) map[string]string {
	data := map[string]string{}
	for i := 0; i < len(keysAndValues); i += 2 {
		data[keysAndValues[i]] = p.Expand(keysAndValues[i+1])
	}
	return data
}

// Patch sends a merge patch written in YAML, to a subresource if one is named.
func (p place) Patch(kind, name, patch string, subresource ...string) {
	p.t.Helper()
	namespace, name := p.split(name)
	noError(p.t, p.API.Patch(context.Background(), kind, namespace, name, p.Expand(patch), subresource...))
}

// Delete asks for an object's deletion. Wait for it with Absent.
func (p place) Delete(kind, name string) {
	p.t.Helper()
	namespace, name := p.split(name)
	noError(p.t, p.API.Delete(context.Background(), kind, namespace, name))
}

func (p place) read(kind, name string, into any) error {
	namespace, name := p.split(name)
	if err := p.API.Get(context.Background(), kind, namespace, name, into); err != nil {
		return fmt.Errorf("%s, namespace %s: %w", p.API.Name, namespace, err)
	}
	return nil
}

// Meta returns an object's metadata.
func (p place) Meta(kind, name string) metav1.ObjectMeta {
	p.t.Helper()
	var object metav1.PartialObjectMetadata
	noError(p.t, p.read(kind, name, &object))
	return object.ObjectMeta
}

// UID returns an object's UID, for SameUID.
func (p place) UID(kind, name string) types.UID {
	p.t.Helper()
	return p.Meta(kind, name).UID
}

// History returns a Helm release's stored revisions, oldest first.
func (p place) History(name string) []*release.Release {
	p.t.Helper()
	history, err := p.API.History(p.split(name))
	noError(p.t, err)
	return history
}

// Revision returns the number of a release's last revision, or 0.
func (p place) Revision(name string) int {
	p.t.Helper()
	if history := p.History(name); len(history) > 0 {
		return history[len(history)-1].Version
	}
	return 0
}

// Events returns the Events about an object.
func (p place) Events(kind, name string) []corev1.Event {
	p.t.Helper()
	namespace, name := p.split(name)
	kind, _, _ = strings.Cut(kind, ".")
	events, err := p.API.Client.CoreV1().Events(namespace).List(context.Background(),
		metav1.ListOptions{FieldSelector: "involvedObject.kind=" + kind + ",involvedObject.name=" + name})
	noError(p.t, err)
	return events.Items
}

// get reads an object as its Go type, whose name must be its kind: get[corev1.Secret](w, "login").
func get[T any](at located, name string) *T {
	p := at.here()
	p.t.Helper()
	object, err := tryGet[T](at, name)
	noError(p.t, err)
	return object
}

// tryGet is get for use inside a check.
func tryGet[T any](at located, name string) (*T, error) {
	object := new(T)
	return object, at.here().read(reflect.TypeFor[T]().Name(), name, object)
}

// list reads the objects in the place's namespace that match all the label selectors. In("") lists everywhere.
func list[T any](at located, selectors ...string) []T {
	p := at.here()
	p.t.Helper()
	var objects []T
	noError(p.t, p.API.List(context.Background(), reflect.TypeFor[T]().Name(), p.NS, p.Expand(strings.Join(selectors, ",")), &objects))
	return objects
}

// toJSON writes a value so that it can stand inside YAML.
func toJSON(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}
