// Package manifest shows and compares rendered objects without revealing what came
// from a Secret.
package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/deployer/restart"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/release"
)

type Object struct {
	// Hook says that Helm runs the object around an operation instead of keeping it.
	Hook bool
	// FromCRDs says that it is in a crds directory. CreateOnly says that it is then not changed once it exists.
	FromCRDs, CreateOnly bool

	// real is as rendered, and never leaves the package. In shown, each hidden part
	// is a mark that tells equal content from different content and nothing more.
	real, shown values.Tree
	// namespace is the release's.
	namespace string
}

// New takes an object of a release in namespace. A Secret's data is hidden at once.
func New(tree values.Tree, namespace string) Object {
	hook := textAt(tree, "metadata", "annotations", "helm.sh/hook") != ""
	return Object{Hook: hook, real: tree, shown: hideSecretData(tree, tree), namespace: namespace}
}

func textAt(tree values.Tree, path ...string) string {
	switch value := values.At(tree, path...).(type) {
	case nil, values.Tree, []any:
		return ""
	default:
		return fmt.Sprint(value)
	}
}

// clusterScoped are the built-in kinds without a namespace. Only a cluster knows
// the scope of a custom kind; by convention its name starts with Cluster.
var clusterScoped = []string{
	"APIService", "CSIDriver", "CSINode", "CertificateSigningRequest", "CustomResourceDefinition", "DeviceClass",
	"FlowSchema", "GatewayClass", "IngressClass", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding",
	"MutatingWebhookConfiguration", "Namespace", "Node", "PersistentVolume", "PodSecurityPolicy", "PriorityClass",
	"PriorityLevelConfiguration", "RuntimeClass", "StorageClass", "ValidatingAdmissionPolicy",
	"ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration", "VolumeAttachment", "VolumeAttributesClass",
	"VolumeSnapshotClass",
}

// ClusterScoped guesses whether objects of a kind have no namespace.
func ClusterScoped(kind string) bool {
	return slices.Contains(clusterScoped, kind) ||
		strings.HasPrefix(kind, "Cluster") && kind != "Cluster" && kind != "ClusterGroup"
}

func refOf(tree values.Tree, namespace string) live.Ref {
	ref := live.Ref{Kind: textAt(tree, "kind")}
	ref.Name = cmp.Or(textAt(tree, "metadata", "name"), textAt(tree, "metadata", "generateName"))
	if !ClusterScoped(ref.Kind) {
		ref.Namespace = cmp.Or(textAt(tree, "metadata", "namespace"), namespace)
	}
	return ref
}

// Ref names the object, as far as its name may be shown.
func (o Object) Ref() live.Ref {
	ref := refOf(o.shown, o.namespace)
	return live.Ref{Kind: unmark(ref.Kind), Namespace: unmark(ref.Namespace), Name: unmark(ref.Name)}
}

type identity struct {
	group string
	live.Ref
}

func (o Object) identity() identity {
	return identity{group: groupOf(o.real), Ref: refOf(o.real, o.namespace)}
}

func groupOf(tree values.Tree) string {
	if group, _, versioned := strings.Cut(textAt(tree, "apiVersion"), "/"); versioned {
		return group
	}
	return ""
}

// YAML is the object as it may be shown.
func (o Object) YAML() string { return unmark(encode(o.shown)) }

// Tree is YAML, decoded.
func (o Object) Tree() values.Tree {
	return values.MapScalars(o.shown, func(scalar any) any {
		if text, isText := scalar.(string); isText {
			return unmark(text)
		}
		return scalar
	}).(values.Tree)
}

func encode(tree values.Tree) string {
	if tree == nil {
		return ""
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if errors.Join(encoder.Encode(tree), encoder.Close()) != nil {
		return "# this object cannot be written as YAML\n"
	}
	return text.String()
}

// Fingerprint is equal for equal objects within one process, and reveals nothing.
func (o Object) Fingerprint() string { return mark(o.real) }

// BuiltIn reports whether the object's kind is one of Kubernetes' own.
func (o Object) BuiltIn() bool {
	group := groupOf(o.real)
	return !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
}

// IsWorkload reports whether the object is a workload that the release keeps.
func (o Object) IsWorkload() bool {
	return !o.Hook && release.IsWorkload((&unstructured.Unstructured{Object: o.real}).GroupVersionKind())
}

// Uses reports whether the object is a workload whose pods get a copy through env, envFrom or a volume.
func (o Object) Uses(copy live.Ref) bool {
	objects := []*unstructured.Unstructured{{Object: o.real}}
	return o.IsWorkload() && len(restart.Users(objects, copy.Namespace, copies.ID{Kind: copy.Kind, Name: copy.Name})) > 0
}

// Disclose returns objects with the names shown that are among listed, and so no secret.
func Disclose(objects, listed []Object) []Object {
	open := map[identity]bool{}
	for _, object := range listed {
		open[object.identity()] = true
	}
	objects = slices.Clone(objects)
	for i, object := range objects {
		id := object.identity()
		if !open[id] || object.Ref() == id.Ref {
			continue
		}
		metadata := values.Tree{"name": id.Name}
		if values.At(object.real, "metadata", "namespace") != nil && id.Namespace != "" {
			metadata["namespace"] = id.Namespace
		}
		objects[i].shown = values.Merge(object.shown, values.Tree{"metadata": metadata})
	}
	return objects
}

// Reported returns the objects in the status of a deployment, which may be nil. They have only their names.
func Reported(bd *fleet.BundleDeployment) (objects []Object) {
	if bd == nil {
		return nil
	}
	for _, r := range bd.Status.Resources {
		tree := values.Tree{"apiVersion": r.APIVersion, "kind": r.Kind, "metadata": values.Tree{"name": r.Name}}
		objects = append(objects, New(tree, r.Namespace))
	}
	return objects
}

// SecretHas reports whether match holds for a value of any Secret among objects, as it is written or decoded.
func SecretHas(objects []Object, match func(data string) bool) bool {
	return slices.ContainsFunc(objects, func(o Object) bool {
		return textAt(o.real, "kind") == "Secret" && slices.ContainsFunc(redact.FromSecret(o.real), match)
	})
}
