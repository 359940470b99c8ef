package release

import (
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// quotaLag is how long a quota gets to count a deletion.
const quotaLag = 10 * time.Second

// Recreation says what happens to an object whose immutable field changes.
type Recreation int

const (
	// RecreateOnRequest is for objects whose replacement interrupts a service, and for unknown kinds.
	RecreateOnRequest Recreation = iota
	// RecreateAlways is for objects that hold nothing but what the chart declares.
	RecreateAlways
	// RecreateNever is for objects whose deletion destroys data.
	RecreateNever
)

func RecreationOf(kind schema.GroupKind) Recreation {
	switch kind.String() {
	case "Secret", "ConfigMap", "Job.batch",
		"RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io":
		return RecreateAlways
	case "PersistentVolumeClaim", "PersistentVolume", "Namespace", kindCRD.String(),
		"VolumeSnapshot.snapshot.storage.k8s.io", "VolumeSnapshotContent.snapshot.storage.k8s.io":
		return RecreateNever
	}
	return RecreateOnRequest
}

// recreate handles an update that the API server called invalid. If the object would be
// valid as a new one, an immutable field is the cause, and the kind's rule applies.
func (w writer) recreate(want item, live *unstructured.Unstructured, refused error) (*unstructured.Unstructured, error) {
	fields := refusedFields(refused)
	isService := want.kind() == kindService
	if len(fields) == 0 || isService && !slices.ContainsFunc(fields, isImmutableInService) {
		return nil, w.objects.explain("updating", want, refused)
	}
	changed := strings.Join(fields, ", ")

	err := w.objects.dryRunCreate(withoutAllocations(want, live), metav1.FieldValidationIgnore)
	fitsInPlace := w.fitsInPlace(want, err)
	if fitsInPlace {
		err = nil
	}
	if err == nil && isService {
		err = w.checkAllocations(want, live)
	}
	if err != nil {
		return nil, w.objects.explain("leaving the old object in place, since the API server refuses the new",
			want, err)
	}
	switch rule := RecreationOf(want.kind()); {
	case rule == RecreateNever:
		return nil, fault.Permanent("%s has an immutable change (%s), and is never recreated, "+
			"since that would destroy data: revert the change, or migrate the object yourself", want.id(), changed)
	case w.desired.Recreate:
	case !builtIn.Recognizes(want.GroupVersionKind()) && want.kind() != kindAPIService, isFromWebhook(refused):
		// A custom resource may stand for a database, and a webhook may forbid the change so as to protect the object.
		return nil, fmt.Errorf("%w; the field is immutable or may not change that way: revert the change, "+
			"or, if the object may be deleted with all that it holds, set the annotation drover.io/recreate: \"true\"",
			w.objects.explain("updating", want, refused))
	case rule == RecreateOnRequest && !w.desired.Force:
		return nil, fault.Permanent("%s has an immutable change (%s): revert it, or allow recreating the object "+
			"with the annotation drover.io/recreate: \"true\" or with helm.force", want.id(), changed)
	}

	propagation := metav1.DeletePropagationBackground
	if want.kind() == kindStatefulSet {
		propagation = metav1.DeletePropagationOrphan
	}
	w.objects.cache.disable()
	if err := w.objects.delete(want, live.GetUID(), propagation); err != nil {
		return nil, err
	}
	if err := w.wait.untilGone(want); err != nil {
		return nil, err
	}
	created, err := w.objects.create(want)
	if fitsInPlace && apierrors.IsForbidden(err) {
		// The poll's own error only says that the time is up, and err says why.
		_ = poll(w.ctx, quotaLag, func() (bool, error) {
			created, err = w.objects.create(want)
			return !apierrors.IsForbidden(err), nil
		})
	}
	if err != nil {
		old := item{Unstructured: live, resource: want.resource}
		return nil, w.restore(old, w.objects.explain("recreating", want, err), err)
	}
	w.engine.metrics.Recreated(want.GetKind())
	w.journal.notice(ReasonRecreated, "Recreated %s, because an immutable field changed (%s)", want.id(), changed)
	return created, nil
}

// fitsInPlace reports whether a dry run was refused only because a full quota counts the old object too.
func (w writer) fitsInPlace(want item, refused error) bool {
	if !apierrors.IsForbidden(refused) || !want.resource.Namespaced() {
		return false
	}
	client := w.objects.connection.Own.Core.ResourceQuotas(want.GetNamespace())
	quotas, err := client.List(w.ctx, metav1.ListOptions{})
	return err == nil && applyset.FitsInPlace(refused, quotas.Items, want.resource.Resource.GroupResource())
}

// restore puts a deleted object back if its replacement was refused for what no dry run shows, and returns the failure.
// A Job or Pod would run again, and stays away.
func (w writer) restore(old item, failure, cause error) error {
	if !isRejection(cause) || old.kind() == kindJob || old.kind().String() == "Pod" {
		return failure
	}
	old.Unstructured = &unstructured.Unstructured{Object: declaration(old, old)}
	if _, err := w.objects.create(old); err != nil {
		return fmt.Errorf("%w; %s", failure, w.objects.explain("putting back the old", old, err).Error())
	}
	// Each further attempt would delete it again.
	return fault.Permanent("%w; the old object was put back", failure)
}

func refusedFields(refused error) (fields []string) {
	for _, cause := range causesOf(refused) {
		if cause.Field != "" && cause.Field != "patch" {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}
