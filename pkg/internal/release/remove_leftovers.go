package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// RemoveRemains deletes the objects of a release whose records are gone, as they are when its namespace is deleted.
// It finds them by Helm's marks, which takes one list for each kind. It does nothing while the release has a record,
// or if Remove has just uninstalled it.
func (h *Handle) RemoveRemains(ctx context.Context, d Desired) error {
	if d.validate() != nil || h.uninstalled == d.Ref {
		return nil
	}
	d.Options = d.Removal.options()
	return h.subscription.withLock(ctx, d.Ref, func(*summary) (*summary, bool, error) {
		op, err := h.engine.newOperation(ctx, h.owner, &d)
		if err != nil {
			return nil, false, err
		}
		return nil, false, pruneByMarks(op)
	})
}

func pruneByMarks(op *operation) error {
	d := op.desired
	for _, ref := range []Ref{d.otherDriver(), d.Ref} {
		if h, err := op.engine.records.read(op.ctx, ref); err != nil || h.latest() != nil {
			return err
		}
	}
	client, err := metadata.NewForConfigAndClient(op.objects.caller.Config, op.objects.caller.HTTP)
	if err != nil {
		return err
	}
	inv, options := emptyInventory(op), metav1.ListOptions{LabelSelector: LabelManagedBy + "=Helm"}
	for _, resource := range listableKinds(op.resolver.apis) {
		kind := resource.GroupVersionKind
		list, err := client.Resource(resource.Resource).List(op.ctx, options)
		switch {
		case apierrors.IsForbidden(err), apierrors.IsNotFound(err), apierrors.IsMethodNotSupported(err):
			continue
		case err != nil && op.ctx.Err() == nil && !scheme.Scheme.Recognizes(kind):
			// A conversion webhook or an API server of its own may have gone with the namespace, and would never
			// answer.
			op.engine.connection.Log.Warnf("Objects of kind %s that release %s had may stay: %v", kind.Kind, d.Ref, err)
			continue
		case err != nil:
			return fmt.Errorf("looking for the objects of release %s, whose records are gone: %w", d.Ref, err)
		}
		for _, found := range list.Items {
			if !d.wrote(&found) {
				continue
			}
			i := namedItem(kind.GroupVersion().String(), kind.Kind, found.Namespace, found.Name)
			i.resource = resource
			inv.declared[i.id()] = []item{i}
		}
	}
	return pruner{writer: writer{op, inv}}.prune(nil, d.Removal)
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
	byHelm := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == fieldManager }
	return obj.GetLabels()["velero.io/restore-name"] == "" && slices.ContainsFunc(obj.GetManagedFields(), byHelm)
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
