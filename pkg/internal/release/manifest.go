package release

import (
	"bufio"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	goyaml "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// maxManifest bounds what a chart may render to.
const maxManifest = 32 << 20

// The marks by which Helm knows a release's objects.
const (
	LabelManagedBy             = "app.kubernetes.io/managed-by"
	annotationReleaseName      = "meta.helm.sh/release-name"
	annotationReleaseNamespace = "meta.helm.sh/release-namespace"
	annotationPolicy           = "helm.sh/resource-policy"
	annotationHook             = "helm.sh/hook"
)

// annotationAddedPolicy marks a CRD whose keep policy is Drover's, and not the chart's.
const annotationAddedPolicy = "drover.io/added-policy"

var (
	kindCRD         = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	kindNamespace   = schema.GroupKind{Kind: "Namespace"}
	kindSecret      = schema.GroupKind{Kind: "Secret"}
	kindService     = schema.GroupKind{Kind: "Service"}
	kindJob         = schema.GroupKind{Group: "batch", Kind: "Job"}
	kindStatefulSet = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	kindAPIService  = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
)

// Object is one object of a running release.
type Object struct {
	// Resource is nil if the cluster no longer serves the kind.
	Resource        *downstream.Resource
	GVK             schema.GroupVersionKind
	Namespace, Name string
	// JSON is the object as it is declared. It is far smaller than the decoded form.
	JSON []byte
}

// Decode returns the object as it is declared.
func (o Object) Decode() (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	return obj, kjson.Unmarshal(o.JSON, &obj.Object)
}

// HolderOf returns the release that a live object belongs to, by Helm's marks. Its driver is unknown.
func HolderOf(annotations map[string]string) (Ref, bool) {
	ref := Ref{Namespace: annotations[annotationReleaseNamespace], Name: annotations[annotationReleaseName]}
	return ref, ref.Name != ""
}

func (r Ref) owns(live *unstructured.Unstructured) bool {
	holder, _ := HolderOf(live.GetAnnotations())
	return holder.Namespace == r.Namespace && holder.Name == r.Name
}

// objectID identifies an object whatever its API version.
type objectID struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (id objectID) String() string {
	return id.Kind + " " + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/")
}

// namespaceID identifies the namespace that holds a release's records.
func (r Ref) namespaceID() objectID { return objectID{Kind: kindNamespace.Kind, Name: r.Namespace} }

// item is one object of a manifest. Its resource is set once it is resolved on a cluster that serves its kind.
type item struct {
	*unstructured.Unstructured
	// source is the comment that names the template.
	source   string
	resource *downstream.Resource
}

func newItem(content map[string]any, source string) item {
	return item{Unstructured: &unstructured.Unstructured{Object: content}, source: source}
}

// namedItem returns an item that has nothing but a name.
func namedItem(apiVersion, kind, namespace, name string) item {
	i := newItem(nil, "")
	i.SetAPIVersion(apiVersion)
	i.SetKind(kind)
	i.SetNamespace(namespace)
	i.SetName(name)
	return i
}

func (i item) kind() schema.GroupKind {
	if i.resource != nil {
		return i.resource.GroupVersionKind.GroupKind()
	}
	return i.GroupVersionKind().GroupKind()
}

func (i item) id() objectID {
	kind := i.kind()
	return objectID{Group: kind.Group, Kind: kind.Kind, Namespace: i.GetNamespace(), Name: i.GetName()}
}

// object returns the item as an Object, without its JSON.
func (i item) object() Object {
	return Object{Resource: i.resource, GVK: i.GroupVersionKind(), Namespace: i.GetNamespace(), Name: i.GetName()}
}

func (i item) clone() item {
	i.Unstructured = i.DeepCopy()
	return i
}

func (i item) mark(labels, annotations map[string]string) {
	for field, entries := range map[string]map[string]string{"labels": labels, "annotations": annotations} {
		metadata, _ := i.Object["metadata"].(map[string]any)
		existing, isMap := metadata[field].(map[string]any)
		if len(entries) == 0 || metadata == nil || !isMap && metadata[field] != nil {
			continue
		}
		// Entries that are not strings stay, to be refused. The accessors would drop them all.
		merged := map[string]any{}
		maps.Copy(merged, existing)
		for key, value := range entries {
			merged[key] = value
		}
		metadata[field] = merged
	}
}

// markFor adds Helm's marks of ownership.
func (i item) markFor(ref Ref) {
	i.mark(map[string]string{LabelManagedBy: "Helm"},
		map[string]string{annotationReleaseName: ref.Name, annotationReleaseNamespace: ref.Namespace})
}

func (i item) annotation(key string) string {
	value, _, _ := unstructured.NestedString(i.Object, "metadata", "annotations", key)
	return value
}

// AsksToBeKept disregards the policy that Drover gave a CRD, which yields to the option that deletes them.
func AsksToBeKept(obj *unstructured.Unstructured) bool {
	i := item{Unstructured: obj}
	return strings.EqualFold(strings.TrimSpace(i.annotation(annotationPolicy)), "keep") &&
		i.annotation(annotationAddedPolicy) == ""
}

// checkMetadata refuses what Helm's accessors would drop in silence: one label that is no string takes all the others
// with it.
func (i item) checkMetadata() error {
	metadata, _ := i.Object["metadata"].(map[string]any)
	if name, _ := metadata["name"].(string); name == "" && !i.isGeneratedHook() {
		return fault.Permanent("%s has no name, or one that is not a string", describeSource(i.source))
	}
	fields := map[string]any{"namespace": metadata["namespace"]}
	for _, field := range []string{"labels", "annotations"} {
		entries, isMap := metadata[field].(map[string]any)
		if !isMap && metadata[field] != nil {
			return fault.Permanent("metadata.%s of %s %s is not a map", field, i.GetKind(), i.GetName())
		}
		for key, value := range entries {
			fields[field+"."+key] = value
		}
	}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if _, isText := fields[field].(string); !isText && fields[field] != nil {
			return fault.Permanent("metadata.%s of %s %s is not a string: quote it", field, i.GetKind(), i.GetName())
		}
	}
	return nil
}

// parseManifest splits a manifest into objects, and lists into their items.
func parseManifest(manifest string) ([]item, error) {
	var items []item
	reader := kyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifest)))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return items, nil
		}
		if err != nil {
			return nil, fault.Permanent("the rendered manifest has text after a --- separator")
		}
		source := sourceOf(string(document))
		var content map[string]any
		data, err := yaml.YAMLToJSON(document)
		if err == nil {
			err = kjson.Unmarshal(data, &content)
		}
		if err != nil {
			return nil, fault.Permanent("%s is not a YAML object", describeSource(source))
		}
		if items, err = appendItems(items, content, source); err != nil {
			return nil, err
		}
	}
}

func appendItems(items []item, content map[string]any, source string) ([]item, error) {
	if len(content) == 0 {
		return items, nil
	}
	obj := &unstructured.Unstructured{Object: content}
	if obj.GetKind() == "" || obj.GetAPIVersion() == "" {
		return nil, fault.Permanent("%s has no kind or apiVersion", describeSource(source))
	}
	members, hasItems := content["items"]
	if !hasItems || !strings.HasSuffix(obj.GetKind(), "List") {
		return append(items, item{Unstructured: obj, source: source}), nil
	}
	list, _ := members.([]any)
	for _, member := range list {
		var err error
		content, _ := member.(map[string]any)
		if items, err = appendItems(items, content, source); err != nil {
			return nil, err
		}
	}
	return items, nil
}

const sourceComment = "# Source: "

func sourceOf(document string) string {
	line, _, _ := strings.Cut(strings.TrimPrefix(document, "---\n"), "\n")
	if source, found := strings.CutPrefix(line, sourceComment); found {
		return source
	}
	return ""
}

func describeSource(source string) string {
	if source == "" {
		return "a rendered document"
	}
	return "a document of " + source
}

func formatManifest(items []item) (string, error) {
	var out strings.Builder
	for _, i := range items {
		// Going through JSON would lose the control characters that YAML allows only when escaped.
		data, err := goyaml.Marshal(i.Object)
		if err != nil {
			return "", err
		}
		out.WriteString("---\n")
		if i.source != "" {
			out.WriteString(sourceComment + i.source + "\n")
		}
		out.Write(data)
	}
	return out.String(), nil
}
