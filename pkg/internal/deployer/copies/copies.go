// Package copies keeps the Secrets and ConfigMaps that deployments list in downstreamResources on one cluster.
//
// A copy is declared by an entry of a BundleDeployment's downstreamResources. The server puts the source's content
// beside the deployment, in the cluster namespace. That is the staged copy, and all that this package sees of the source.
// Staging goes by the source and its keys. Claims, sharing and pruning go by the copy's name, which may be another.
//
// A copy is claimed by each deployment that needs it (claims.go). A claim covers what the deployment lists, and also
// what its running release was deployed with, so a failed upgrade loses nothing. Claims are held in memory.
// They are written to status.copies, from which Manager.Load rebuilds them after a restart.
//
// A copy is written by a sync of its namespace (sync.go). The claims there make up one apply set, in which each claimed
// copy has the content of its staged copy (declare.go). A sync runs before each of a deployment's upgrades, and whenever
// a staged or a delivered copy changes. An object that is in a copy's way is left alone unless takeover.go allows more.
//
// A copy is pruned by the first sync that finds it without a claim. A deployment gives up claims once an upgrade has
// succeeded without them (Holder.Narrow), and when it is removed (Holder.Leave). The claims of a deployment that vanished
// end only when the deployer has confirmed that it was removed (Manager.Abandon). A copy that a deployment with
// keepResources has held is never pruned.
//
// A Watch is shared by all who use a connection, a Manager serves one Cluster, and a Holder acts for one deployment.
package copies

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// ID names a copy within its namespace.
type ID struct{ Kind, Name string }

func (id ID) Resource() schema.GroupVersionResource {
	return corev1.SchemeGroupVersion.WithResource(strings.ToLower(id.Kind) + "s")
}

func (id ID) in(namespace string) applyset.Key {
	return applyset.Key{Kind: id.Kind, Namespace: namespace, Name: id.Name}
}

func (id ID) compare(other ID) int {
	return cmp.Or(strings.Compare(id.Kind, other.Kind), strings.Compare(id.Name, other.Name))
}

// Validate refuses entries of a kind that cannot be copied.
func Validate(entries []fleet.DownstreamResource) error {
	for _, entry := range entries {
		if _, known := desired.CopyKind(entry.Kind); !known {
			return fault.Permanent("downstreamResources lists %q of kind %q: only Secrets and ConfigMaps can be copied",
				entry.Name, entry.Kind)
		}
	}
	return nil
}

// Listed returns the copies that a deployment lists, without the entries that Validate refuses.
func Listed(bd *fleet.BundleDeployment) (ids []ID) {
	for _, entry := range bd.Spec.Options.DownstreamResources {
		if kind, known := desired.CopyKind(entry.Kind); known {
			ids = append(ids, ID{kind, entry.CopyName()})
		}
	}
	return ids
}

// listedSources returns the source of each copy that a deployment lists.
func listedSources(bd *fleet.BundleDeployment) map[ID]desired.CopySource {
	sources := map[ID]desired.CopySource{}
	for _, entry := range bd.Spec.Options.DownstreamResources {
		source := desired.SourceOfEntry(sourceNamespaceOf(bd), entry)
		sources[ID{source.Kind, entry.CopyName()}] = source
	}
	return sources
}

// IsListed reports whether any deployment lists a copy for a namespace, whether or not it has claimed it yet.
func IsListed(inbox Inbox, namespace string, id ID) bool {
	return slices.ContainsFunc(inbox.Deployments(), func(bd *fleet.BundleDeployment) bool {
		return !bd.Spec.Remove && bd.Spec.Options.ReleaseNamespace() == namespace && slices.Contains(Listed(bd), id)
	})
}

// sourceNamespaceOf returns the namespace that holds the sources of a deployment's copies, which is its Bundle's.
func sourceNamespaceOf(bd *fleet.BundleDeployment) string {
	return bd.Labels[fleet.LabelBundleNamespace]
}

// sourceOf returns the source of a delivered copy as namespace/name.
func sourceOf(obj metav1.Object) string { return obj.GetAnnotations()[desired.AnnotationCopySource] }

func inAnySet(obj metav1.Object) bool { return obj.GetLabels()[applyset.LabelSet] != "" }

// Data returns the content of a Secret or ConfigMap.
func Data(obj metav1.Object) map[string][]byte {
	configMap, ok := obj.(*corev1.ConfigMap)
	if !ok {
		return obj.(*corev1.Secret).Data
	}
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return data
}

func digestOf(obj applyset.Object) string {
	if secret, ok := obj.(*corev1.Secret); ok {
		return naming.HashData(secret.Data, string(secret.Type))
	}
	return naming.HashData(Data(obj))
}
