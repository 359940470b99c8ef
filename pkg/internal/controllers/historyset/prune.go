package historyset

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	indexByContent = "drover.io/history-by-content"
	// restoreGrace is how long a history without an object is kept. In a restore, Secrets arrive first.
	restoreGrace = time.Hour
)

// Prune deletes the history of an object that is being deleted.
func Prune(ctx context.Context, m *clients.Management, owner desired.Object) error {
	return applyset.Err(m.Sets.Apply(ctx, setOf(owner), nil))
}

// OwnerOf returns the name of the object whose history a Secret is part of, if that is of the given kind.
func OwnerOf(secret *corev1.Secret, kind string) string {
	if set, ok := applyset.SetOf(secret); ok && set.Purpose == Purpose && set.Owner.Kind == kind {
		return set.Name
	}
	return ""
}

// ContentOf returns the Content that a Secret keeps, if it is part of a history.
func ContentOf(secret *corev1.Secret) string {
	if secret == nil || secret.Type != fleet.SecretTypeHistory {
		return ""
	}
	return secret.Annotations[annotationContent]
}

// NeedsContent reports whether an entry of any history has its files in the Content.
func NeedsContent(m *clients.Management, name string) bool {
	return len(m.Secrets.Indexed(indexByContent, name)) > 0
}

// abandoned is a history whose object may be gone. deleted says that this process has seen it go.
type abandoned struct {
	set     applyset.Set
	deleted bool
}

// Register prunes the histories of objects that went without their finalizer, also while the server was down.
func Register(ctx context.Context, m *clients.Management) error {
	m.Secrets.Cache().AddIndexer(indexByContent, func(secret *corev1.Secret) ([]string, error) {
		if name := ContentOf(secret); name != "" {
			return []string{name}, nil
		}
		return nil, nil
	})
	var queue *work.Queue[abandoned]
	queue = work.New(ctx, m.QueueOptions("histories", 1), func(ctx context.Context, key abandoned) error {
		wait, err := pruneIfAbandoned(ctx, m, key)
		if wait > 0 {
			queue.AddAfter(key, wait)
		}
		return err
	})
	ownerChanged := func(old, now desired.Object) {
		if now == nil {
			queue.Add(abandoned{set: setOf(old), deleted: true})
		}
	}
	return errors.Join(
		m.Secrets.Observe(ctx, func(old, now *corev1.Secret) {
			if old != nil || now.Type != fleet.SecretTypeHistory {
				return
			}
			if set, ok := applyset.SetOf(now); ok && set.Purpose == Purpose && set.Namespace == now.Namespace {
				queue.Add(abandoned{set: set})
			}
		}),
		clients.Observe(ctx, m.HelmOps.Informer(), ownerChanged),
		clients.Observe(ctx, m.GitRepos.Informer(), ownerChanged),
		clients.Observe(ctx, m.Bundles.Informer(), ownerChanged),
	)
}

// pruneIfAbandoned returns how long to wait before the next look, if the history is too young to judge.
func pruneIfAbandoned(ctx context.Context, m *clients.Management, key abandoned) (wait time.Duration, _ error) {
	set := key.set
	var cached bool
	switch set.Owner.Kind {
	case "HelmOp":
		cached = m.HelmOps.Cached(set.Namespace, set.Name) != nil
	case "GitRepo":
		cached = m.GitRepos.Cached(set.Namespace, set.Name) != nil
	default:
		cached = m.Bundles.Cached(set.Namespace, set.Name) != nil
	}
	if cached {
		return 0, nil
	}
	members, err := m.Sets.Members(ctx, set)
	if len(members) == 0 {
		return 0, err
	}
	for _, member := range members {
		wait = max(wait, restoreGrace-time.Since(member.GetCreationTimestamp().Time))
	}
	if wait > 0 && !key.deleted {
		return wait, nil
	}
	if _, err := m.GetOwner(set); !apierrors.IsNotFound(err) {
		return 0, err
	}
	return 0, applyset.Err(m.Sets.Apply(ctx, set, nil))
}
