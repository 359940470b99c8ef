package notifier

import (
	"context"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/notification"
)

// stateName has the UID in it, since the garbage collector may still be about to delete an earlier Notifier's Secret.
func stateName(n *drover.Notifier) string { return "notifier-state-" + naming.Hash(string(n.UID))[:16] }

// load reads the state from the API server, unless the Secret is known. If that has been deleted or damaged,
// the state in memory stays and is stored again. Without either, the Notifier begins with how things are now.
func (r *reconciler) load(ctx context.Context, n *drover.Notifier, mem *memory) error {
	if mem.secret != nil && r.Secrets.Cached(n.Namespace, stateName(n)) != nil {
		return nil
	}
	secret, err := r.K8s.CoreV1().Secrets(n.Namespace).Get(ctx, stateName(n), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		mem.secret = nil
	case err != nil:
		return fmt.Errorf("reading the state of Notifier %s: %w", n.Name, err)
	case secret.Type != drover.SecretTypeNotifierState:
		return fault.Permanent("Secret %s has the name that this Notifier needs for its state: delete it", secret.Name)
	default:
		stored, err := notification.Decode("Secret "+secret.Name, secret.Data)
		if err != nil {
			return err
		}
		if mem.secret = secret; stored != nil {
			mem.state = stored
		} else {
			secret.Data = nil
		}
	}
	if mem.state == nil {
		since := n.CreationTimestamp
		if n.Status.ObservedGeneration != 0 {
			// What it has reported is lost, and must not be reported again.
			since = metav1.Now().Rfc3339Copy()
		}
		mem.state = notification.NewState(since.UTC(), n.ResourceVersion)
	}
	return nil
}

// store writes next unless it is stored already, and then makes it the state in memory.
func (r *reconciler) store(ctx context.Context, n *drover.Notifier, mem *memory, next *notification.State) (err error) {
	if mem.secret != nil && mem.secret.Data != nil && reflect.DeepEqual(mem.state, next) {
		return nil
	}
	secret := &corev1.Secret{Type: drover.SecretTypeNotifierState, Data: next.Encode(), ObjectMeta: metav1.ObjectMeta{
		Namespace: n.Namespace, Name: stateName(n),
		OwnerReferences: []metav1.OwnerReference{
			{APIVersion: drover.GroupVersion.String(), Kind: "Notifier", Name: n.Name, UID: n.UID},
		},
	}}
	secrets := r.K8s.CoreV1().Secrets(n.Namespace)
	if mem.secret == nil {
		secret, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		secret.ObjectMeta = mem.secret.ObjectMeta
		secret, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		// The write may have gone through, or someone else's has, so the next reconcile reads the Secret.
		mem.secret = nil
		return fmt.Errorf("storing its state in Secret %s: %w", stateName(n), err)
	}
	mem.state, mem.secret = next, secret
	return nil
}
