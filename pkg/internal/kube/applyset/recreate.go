package applyset

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// quotaLag is how long a quota gets to count a deletion before the refused create is reported.
const quotaLag = 3 * time.Second

// Quotas is implemented by an API whose objects may be recreated in a namespace with a full quota.
type Quotas interface {
	// Quotas returns the API's resource, and the quotas of a namespace.
	Quotas(ctx context.Context, namespace string) (schema.GroupResource, []corev1.ResourceQuota, error)
}

// The API server gives a quota's refusal no reason or cause of its own.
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

// recreate replaces live, but only once the API server has shown that it would take the replacement.
func (p *pass) recreate(key Key, member Member, live Object) error {
	v := p.views[key.Kind]
	if err := p.tryCreate(key, p.merged(v.heritageOf(live), member)); err != nil {
		return fmt.Errorf("%s has to be recreated, and stays as it is because its replacement would be refused: %w", key, err)
	}
	if err := p.remove(key, live); err != nil {
		return err
	}
	v.noteReplaced(key, live)
	if len(live.GetFinalizers()) > 0 {
		return stillDeleting(key, live)
	}
	err := p.create(key, member)
	if exceedsQuota(err) {
		// The poll's own error only says that the time is up, and err says why.
		_ = wait.PollUntilContextTimeout(p.ctx, quotaLag/10, quotaLag, false, func(context.Context) (bool, error) {
			err = p.create(key, member)
			return !exceedsQuota(err), nil
		})
	}
	return err
}

func (p *pass) tryCreate(key Key, obj Object) error {
	v := p.views[key.Kind]
	// Validation and admission come before the check for the name, so "already exists" means "valid".
	err := v.API.Create(p.ctx, key.Namespace, obj, v.blank(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	if api, counted := v.API.(Quotas); counted && exceedsQuota(err) {
		resource, quotas, listErr := api.Quotas(p.ctx, key.Namespace)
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
	return fault.Waiting("%s is being deleted, and is created again once it is gone (finalizers: %s)", key, strings.Join(live.GetFinalizers(), ", "))
}

// heritageOf returns what a replacement keeps of live. Finalizers are not among that: their work ends with the old object.
func (v *view) heritageOf(live Object) Object {
	obj := v.blank()
	obj.SetNamespace(live.GetNamespace())
	obj.SetName(live.GetName())
	obj.SetLabels(live.GetLabels())
	obj.SetAnnotations(live.GetAnnotations())
	obj.SetOwnerReferences(live.GetOwnerReferences())
	return obj
}

// noteReplaced remembers a member that was deleted to be recreated, since a finalizer or a quota may put the creation off.
func (v *view) noteReplaced(key Key, live Object) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.replaced[key] = v.heritageOf(live)
}

func (v *view) replacedAt(key Key) Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.replaced[key]
}

func (v *view) forgetReplaced(done func(Key, Object) bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.replaced, done)
}
