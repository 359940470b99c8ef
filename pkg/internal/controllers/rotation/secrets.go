package rotation

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rotation"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// annotationNamespaceUID is on a Rotation's Secrets. Where their namespace has another UID,
// they were restored from a backup, and their Rotation may be yet to come.
const annotationNamespaceUID = "drover.io/namespace-uid"

// setOf is the apply set of a Rotation's state and contents.
func setOf(key cache.ObjectName) applyset.Set {
	owner := drover.GroupVersion.WithKind("Rotation")
	return applyset.Set{Purpose: rotation.SetPurpose, Owner: owner, Namespace: key.Namespace, Name: key.Name}
}

// ownerOf returns the Rotation whose set a Secret is in, or the zero value.
func ownerOf(secret *corev1.Secret) cache.ObjectName {
	if set, ok := applyset.SetOf(secret); ok && set.Purpose == rotation.SetPurpose && !applyset.IsClone(secret) {
		return cache.NewObjectName(set.Namespace, set.Name)
	}
	return cache.ObjectName{}
}

// stateSecretOf returns the Secret with the state of a source's Rotation, or nil.
func stateSecretOf(m *clients.Management, source desired.CopySource) *corev1.Secret {
	secret := m.Secrets.Cached(source.Namespace, naming.RotationState(source.Kind, source.Name))
	if secret == nil || secret.Type != drover.SecretTypeRotationState || ownerOf(secret).Namespace != source.Namespace {
		return nil
	}
	return secret
}

func namespaceUID(m *clients.Management, name string) string {
	if namespace := m.Namespaces.Cached("", name); namespace != nil {
		return string(namespace.UID)
	}
	return ""
}

func fromBackup(m *clients.Management, obj metav1.Object) bool {
	uid := obj.GetAnnotations()[annotationNamespaceUID]
	return uid != "" && uid != namespaceUID(m, obj.GetNamespace())
}

// load returns a Rotation's state, or nil if it has none, and its Secrets by name.
// It prunes those of an earlier spec.source, which releases that source.
func (r *reconciler) load(ctx context.Context, rot *drover.Rotation, mem *memory) (
	state *rotation.State, stored map[string]*corev1.Secret, err error,
) {
	key := cache.MetaObjectToName(rot)
	members, err := r.Sets.Members(ctx, setOf(key))
	if err != nil {
		return nil, nil, err
	}
	state, stored = mem.state, map[string]*corev1.Secret{}
	for _, obj := range members {
		secret, isSecret := obj.(*corev1.Secret)
		if !isSecret {
			continue
		}
		if stored[secret.Name] = secret; secret.Type != drover.SecretTypeRotationState {
			continue
		}
		if read, err := rotation.ReadState(secret); err == nil {
			state = read
		} else if state == nil {
			return nil, nil, err
		}
	}
	if state == nil || state.Source == rot.Spec.Source {
		return state, stored, nil
	}
	mem.state, mem.contents = nil, nil
	return nil, nil, r.prune(ctx, key)
}

// awaitsRestore reports whether a state has come from a backup ahead of some of its clusters.
// Going on would find their waves empty, and so done.
func (r *reconciler) awaitsRestore(
	state *rotation.State, stored map[string]*corev1.Secret, members []rotation.Member,
) bool {
	if state == nil {
		return false
	}
	missing := maps.Clone(state.Clusters)
	for _, m := range members {
		delete(missing, m.Namespace)
	}
	secret := stored[naming.RotationState(state.Source.Kind, state.Source.Name)]
	return len(missing) > 0 && secret != nil && fromBackup(r.Management, secret)
}

// collectContents returns the contents that a state needs. One whose Secret is lost may still be staged somewhere.
func collectContents(state *rotation.State, known rotation.Contents, stored map[string]*corev1.Secret,
	staged func() []rotation.Staged,
) rotation.Contents {
	contents := rotation.Contents{}
	for _, version := range state.Versions() {
		content, found := known[version]
		if !found {
			content, found = rotation.ReadContent(stored[naming.RotationContent(state.Source.Name, version)], state.Key, version)
		}
		if !found {
			content, found = rotation.FindContent(staged(), state.Key, version)
		}
		if found {
			contents[version] = content
		}
	}
	return contents
}

// store writes the contents that a state needs, and then the state. Only after that are the other contents pruned.
func (r *reconciler) store(
	ctx context.Context, key cache.ObjectName, state *rotation.State, contents rotation.Contents,
) error {
	var members []applyset.Member
	var written []applyset.Key
	for _, version := range state.Versions() {
		content, found := contents[version]
		secret := rotation.ContentSecret(key.Namespace, state.Source, version, content)
		members = append(members, applyset.Member{Object: secret, Exact: true, Hold: !found})
		written = append(written, applyset.KeyOf(secret))
	}
	stateSecret := rotation.StateSecret(key.Namespace, state)
	members = append(members, applyset.Member{Object: stateSecret, Exact: true, After: written})
	for _, member := range members {
		metav1.SetMetaDataAnnotation(&member.Object.(*corev1.Secret).ObjectMeta,
			annotationNamespaceUID, namespaceUID(r.Management, key.Namespace))
	}
	if err := applyset.Err(r.Sets.Write(ctx, setOf(key), members)); err != nil {
		return err
	}
	return applyset.Err(r.Sets.Apply(ctx, setOf(key), members))
}

func (r *reconciler) prune(ctx context.Context, key cache.ObjectName) error {
	return applyset.Err(r.Sets.Apply(ctx, setOf(key), nil))
}

// finalize is for a Rotation that someone else's finalizer holds. It has none of its own, since gone does the same.
func (r *reconciler) finalize(ctx context.Context, rot *drover.Rotation, _ *memory) (
	_ *drover.RotationStatus, done bool, _ error,
) {
	return nil, true, r.prune(ctx, cache.MetaObjectToName(rot))
}

// gone prunes the Secrets of a deleted Rotation, which releases the source's present content everywhere.
func (r *reconciler) gone(ctx context.Context, key cache.ObjectName, _ *memory) error {
	members, err := r.Sets.Members(ctx, setOf(key))
	if err != nil || len(members) == 0 {
		return err
	}
	for _, obj := range members {
		if fromBackup(r.Management, obj) {
			return nil
		}
	}
	if _, err := r.rotations.Get(key.Namespace, key.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return r.prune(ctx, key)
}
