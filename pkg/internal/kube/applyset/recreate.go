package applyset

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// quotaLag is how long a quota gets to count a deletion before the refused create is reported.
const quotaLag = 3 * time.Second

// Quotas is implemented by an API whose objects may be recreated in a namespace with a full quota.
type Quotas interface {
	// Quotas returns the API's resource, and the quotas of a namespace.
	Quotas(ctx context.Context, namespace string) (schema.GroupResource, []corev1.ResourceQuota, error)
}

// exceedsQuota has to read the message, because the API server gives a quota's refusal no reason or cause of its own.
func exceedsQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota: ")
}

// FitsInPlace reports whether a dry run was refused only because the quotas still count the object that is
// to be replaced. Quotas are the last step of admission, so every other step has passed by then.
func FitsInPlace(refusal error, quotas []corev1.ResourceQuota, resource schema.GroupResource) bool {
	full := false
	for _, quota := range quotas {
		for _, name := range []string{resource.String(), "count/" + resource.String()} {
			hard, limited := quota.Status.Hard[corev1.ResourceName(name)]
			used := quota.Status.Used[corev1.ResourceName(name)]
			if limited && used.Cmp(hard) > 0 {
				return false
			}
			full = full || limited && used.Cmp(hard) == 0 && !hard.IsZero()
		}
	}
	return full && exceedsQuota(refusal)
}

// cannotUpdate reports whether the API server would refuse to turn live into want.
func cannotUpdate(live, want Object) bool {
	if isImmutable(live) && (!isImmutable(want) || !sameData(live, want)) {
		return true
	}
	switch live := live.(type) {
	case *corev1.Secret:
		want := want.(*corev1.Secret)
		return live.Type != want.Type && (want.Type != "" || live.Type != corev1.SecretTypeOpaque)
	case *rbacv1.RoleBinding:
		return live.RoleRef != want.(*rbacv1.RoleBinding).RoleRef
	case *rbacv1.ClusterRoleBinding:
		return live.RoleRef != want.(*rbacv1.ClusterRoleBinding).RoleRef
	}
	return false
}

func isImmutable(obj Object) bool {
	switch obj := obj.(type) {
	case *corev1.Secret:
		return ptr.Deref(obj.Immutable, false)
	case *corev1.ConfigMap:
		return ptr.Deref(obj.Immutable, false)
	}
	return false
}

// sameData compares the data of two Secrets or two ConfigMaps. Other kinds have none.
func sameData(a, b Object) bool {
	same := equality.Semantic.DeepEqual
	switch a := a.(type) {
	case *corev1.Secret:
		return same(a.Data, b.(*corev1.Secret).Data)
	case *corev1.ConfigMap:
		b := b.(*corev1.ConfigMap)
		return same(a.Data, b.Data) && same(a.BinaryData, b.BinaryData)
	}
	return true
}

// recreate replaces live, but only once the API server has shown that it would take the replacement.
func (w writer) recreate(ctx context.Context, member Member, live Object) outcome {
	inherited := w.inheritedFrom(live)
	if err := w.dryRunCreate(ctx, w.marks.merged(inherited, member)); err != nil {
		const format = "%s has to be recreated, and stays as it is because its replacement would be refused: %w"
		return outcome{err: fmt.Errorf(format, w.key, err)}
	}
	if err := w.delete(ctx, live); err != nil {
		return outcome{err: err}
	}
	w.history.recordReplaced(w.key, inherited)
	if len(live.GetFinalizers()) > 0 {
		return outcome{err: stillDeleting(w.key, live)}
	}
	result := w.create(ctx, member)
	if exceedsQuota(result.err) {
		// The poll's own error only says that the time is up, and the result says why.
		_ = wait.PollUntilContextTimeout(ctx, quotaLag/10, quotaLag, false, func(context.Context) (bool, error) {
			result = w.create(ctx, member)
			return !exceedsQuota(result.err), nil
		})
	}
	return result
}

func (w writer) dryRunCreate(ctx context.Context, obj Object) error {
	// Validation and admission come before the check for the name, so "already exists" means "valid".
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	err := w.kind.API.Create(ctx, w.key.Namespace, obj, w.kind.blank(), options)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	if api, counted := w.kind.API.(Quotas); counted && exceedsQuota(err) {
		resource, quotas, listErr := api.Quotas(ctx, w.key.Namespace)
		if listErr != nil {
			return fmt.Errorf("%w, and the quotas cannot be read: %v", err, listErr)
		}
		if FitsInPlace(err, quotas, resource) {
			return nil
		}
	}
	return err
}

func stillDeleting(key Key, live Object) error {
	finalizers := strings.Join(live.GetFinalizers(), ", ")
	return fault.Waiting("%s is being deleted, and is created again once it is gone (finalizers: %s)", key, finalizers)
}

// inheritedFrom returns what a replacement keeps of live. It keeps no finalizers: their work ends with the old object.
func (w writer) inheritedFrom(live Object) Object {
	obj := w.kind.blank()
	obj.SetNamespace(live.GetNamespace())
	obj.SetName(live.GetName())
	obj.SetLabels(live.GetLabels())
	obj.SetAnnotations(live.GetAnnotations())
	obj.SetOwnerReferences(live.GetOwnerReferences())
	return obj
}
