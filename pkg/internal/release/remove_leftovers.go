package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// RemoveRemains deletes the objects of a release whose records are gone, as they are when its namespace is deleted.
// It finds them by Helm's marks, which takes one list for each kind. It does nothing while the release has a record,
// or if Remove has just uninstalled it.
func (h *Handle) RemoveRemains(ctx context.Context, d Desired) error {
	if validRef(d.Ref) != nil || h.uninstalled == d.Ref {
		return nil
	}
	d.Options = Options{User: d.Removal.User, Timeout: d.Removal.Timeout}
	return h.subscription.withLock(ctx, d.Ref, func(*summary) (*summary, bool, error) {
		op, err := h.engine.newOperation(ctx, h.owner, &d)
		if err != nil {
			return nil, false, err
		}
		return nil, false, op.removeRemains()
	})
}

func (op *operation) removeRemains() (err error) {
	for _, ref := range []Ref{op.ref.otherDriver(), op.ref} {
		if op.history, err = op.engine.records.read(op.ctx, ref); err != nil || op.history.latest() != nil {
			return err
		}
	}
	client, err := metadata.NewForConfigAndClient(op.caller.Config, op.caller.HTTP)
	if err != nil {
		return err
	}
	op.earlier = map[objectID][]item{}
	for _, resource := range listableKinds(op.apis) {
		list, err := client.Resource(resource.Resource).List(op.ctx, metav1.ListOptions{LabelSelector: LabelManagedBy + "=Helm"})
		switch {
		case apierrors.IsForbidden(err), apierrors.IsNotFound(err), apierrors.IsMethodNotSupported(err):
			continue
		case err != nil && op.ctx.Err() == nil && !scheme.Scheme.Recognizes(resource.GroupVersionKind):
			// A conversion webhook or an API server of its own may have gone with the namespace, and would never answer.
			op.engine.connection.Log.Warnf("Objects of kind %s that release %s had may stay: %v", resource.GroupVersionKind.Kind, op.ref, err)
			continue
		case err != nil:
			return fmt.Errorf("looking for the objects of release %s, whose records are gone: %w", op.ref, err)
		}
		for _, found := range list.Items {
			if !op.ref.wrote(&found) {
				continue
			}
			i := item{Unstructured: &unstructured.Unstructured{}, resource: resource}
			i.SetGroupVersionKind(resource.GroupVersionKind)
			i.SetNamespace(found.Namespace)
			i.SetName(found.Name)
			op.earlier[i.id()] = []item{i}
		}
	}
	return op.prune(nil, op.desired.Removal)
}

// wrote reports whether Helm itself put the release's marks on an object. They also get copied: by a Deployment
// to its ReplicaSets, by tools that mirror Secrets, and by a restore into another namespace.
func (r Ref) wrote(obj metav1.Object) bool {
	holder, _ := HolderOf(obj.GetAnnotations())
	switch {
	case holder.String() != r.String() || metav1.GetControllerOf(obj) != nil:
		return false
	case obj.GetNamespace() == "" || obj.GetNamespace() == r.Namespace:
		return true
	}
	// Velero restores the managed fields too.
	return obj.GetLabels()["velero.io/restore-name"] == "" && slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == fieldManager
	})
}

// listableKinds returns one version of each kind that the cluster stores, but for those whose deletion loses data.
func listableKinds(apis *downstream.APIs) (resources []*downstream.Resource) {
	seen := map[schema.GroupKind]bool{}
	for _, name := range apis.Names {
		last := strings.LastIndex(name, "/")
		resource := apis.Exact(schema.FromAPIVersionAndKind(name[:max(last, 0)], name[last+1:]))
		if resource == nil || !resource.Watchable {
			continue
		}
		if kind := resource.GroupVersionKind.GroupKind(); !seen[kind] && RecreationOf(kind) != RecreateNever {
			seen[kind], resources = true, append(resources, resource)
		}
	}
	return resources
}
