package registration

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	indexByAnswer = "drover.io/by-answer"
	indexByClient = "drover.io/by-client"
)

// answerOf is the owner of a request's answer. Requests that repeat each other share it.
// It appears in logs, so it is not the answer's name.
func answerOf(request *fleet.ClusterRegistration) cache.ObjectName {
	return cache.ObjectName{Namespace: request.Namespace, Name: naming.Hash(AnswerName(request.Spec))}
}

// watcher feeds the three queues, whose gate holds them back until the caches are filled. An observer first gets all
// that is cached, so a start queues every owner, also one that went while the server was down and left a set.
type watcher struct {
	management
	// queues are keyed by the purpose of their sets.
	queues map[string]*work.Queue[cache.ObjectName]
}

func (w *watcher) watch(ctx context.Context, kinds []applyset.Kind) error {
	w.requests.Cache().AddIndexer(indexByAnswer, func(request *fleet.ClusterRegistration) ([]string, error) {
		return []string{answerOf(request).String()}, nil
	})
	w.requests.Cache().AddIndexer(indexByClient, func(request *fleet.ClusterRegistration) ([]string, error) {
		return []string{request.Namespace + "/" + request.Spec.ClientID}, nil
	})
	w.Clusters.Cache().AddIndexer(indexByClient, func(c *fleet.Cluster) ([]string, error) {
		return []string{c.Namespace + "/" + c.Spec.ClientID}, nil
	})
	errs := []error{
		w.Namespaces.Observe(ctx, func(old, now *corev1.Namespace) {
			if c := w.ClusterOf(clients.Either(old, now).Name); c != nil {
				w.queues[purposeAccess].Add(cache.MetaObjectToName(c))
			}
		}),
		w.tokens.Observe(ctx, func(old, now *fleet.ClusterRegistrationToken) {
			token := clients.Either(old, now)
			w.queues[PurposeToken].Add(cache.MetaObjectToName(token))
			w.enqueueRequests(w.requests.In(token.Namespace))
		}),
		w.requests.Observe(ctx, func(old, now *fleet.ClusterRegistration) {
			w.enqueueRequests([]*fleet.ClusterRegistration{old, now})
		}),
		w.Clusters.Observe(ctx, w.onCluster),
		w.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) {
			c := w.ClusterOf(clients.Either(old, now).Namespace)
			if c != nil && !cluster.IsPushed(c) && !slices.Equal(contentsOf(old), contentsOf(now)) {
				w.queues[purposeAccess].Add(cache.MetaObjectToName(c))
			}
		}),
	}
	for _, kind := range kinds {
		errs = append(errs, clients.Observe(ctx, kind.Informer, func(old, now applyset.Object) {
			w.onMember(old)
			w.onMember(now)
		}))
	}
	return errors.Join(errs...)
}

func (w *watcher) enqueueRequests(requests []*fleet.ClusterRegistration) {
	for _, request := range requests {
		if request != nil {
			w.queues[purposeAnswer].Add(answerOf(request))
		}
	}
}

func (w *watcher) enqueueRequestsFor(c *fleet.Cluster) {
	if c != nil && c.Spec.ClientID != "" {
		w.enqueueRequests(w.requests.Indexed(indexByClient, c.Namespace+"/"+c.Spec.ClientID))
	}
}

func (w *watcher) onCluster(old, now *fleet.Cluster) {
	// Nearly every change of a Cluster is one of its status.
	if old != nil && now != nil && old.Generation == now.Generation &&
		claimOf(old) == claimOf(now) && collected(old) == collected(now) &&
		old.Annotations[fleet.AnnotationAllowRejoin] == now.Annotations[fleet.AnnotationAllowRejoin] {
		return
	}
	w.queues[purposeAccess].Add(cache.MetaObjectToName(clients.Either(old, now)))
	w.enqueueRequestsFor(old)
	w.enqueueRequestsFor(now)
}

func (w *watcher) onMember(obj applyset.Object) {
	if obj == nil {
		return
	}
	if set, ok := applyset.SetOf(obj); ok && w.queues[set.Purpose] != nil {
		w.queues[set.Purpose].Add(cache.NewObjectName(set.Namespace, set.Name))
		if set.Purpose == purposeAccess {
			w.enqueueRequestsFor(w.Clusters.Cached(set.Namespace, set.Name))
		}
	} else if _, isSecret := obj.(*corev1.Secret); isSecret && w.tokens.Cached(obj.GetNamespace(), obj.GetName()) != nil {
		// It may have been in the way of a token's values.
		w.queues[PurposeToken].Add(cache.MetaObjectToName(obj))
	}
}
