package registration

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

const (
	indexByAnswer = "drover.io/by-answer"
	indexByClient = "drover.io/by-client"
)

// answerOf is the owner of a request's answer. Requests that repeat each other share it.
// It appears in logs, so it is not the answer's name.
func answerOf(request *fleet.ClusterRegistration) types.NamespacedName {
	return types.NamespacedName{Namespace: request.Namespace, Name: naming.Hash(AnswerName(request.Spec))}
}

func (h *handler) watch(ctx context.Context, kinds []applyset.Kind) error {
	h.requests.Cache().AddIndexer(indexByAnswer, func(request *fleet.ClusterRegistration) ([]string, error) {
		return []string{answerOf(request).String()}, nil
	})
	h.requests.Cache().AddIndexer(indexByClient, func(request *fleet.ClusterRegistration) ([]string, error) {
		return []string{request.Namespace + "/" + request.Spec.ClientID}, nil
	})
	h.Namespaces.OnChange(ctx, "drover-registration", func(name string, namespace *corev1.Namespace) (*corev1.Namespace, error) {
		h.start()
		if c := h.ClusterOf(name); c != nil {
			h.add(purposeAccess, nameOf(c))
		}
		return namespace, nil
	})
	errs := []error{
		h.tokens.Observe(ctx, func(old, now *fleet.ClusterRegistrationToken) {
			token := clients.Either(old, now)
			h.add(purposeToken, nameOf(token))
			h.answerAgain(h.requests.In(token.Namespace))
		}),
		h.requests.Observe(ctx, func(old, now *fleet.ClusterRegistration) { h.answerAgain([]*fleet.ClusterRegistration{old, now}) }),
		h.Clusters.Observe(ctx, h.onCluster),
		h.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) {
			if c := h.ClusterOf(clients.Either(old, now).Namespace); c != nil && !cluster.IsPushed(c) && !slices.Equal(contentsOf(old), contentsOf(now)) {
				h.add(purposeAccess, nameOf(c))
			}
		}),
	}
	for _, kind := range kinds {
		errs = append(errs, clients.Observe(ctx, kind.Informer, func(old, now applyset.Object) {
			h.onMember(old)
			h.onMember(now)
		}))
	}
	return errors.Join(errs...)
}

// start queues every owner, also those that went while the server was down and left a set.
func (h *handler) start() {
	if h.live.Swap(true) {
		return
	}
	for purpose := range h.queues {
		for _, set := range h.sets.Sets(purpose) {
			h.add(purpose, types.NamespacedName{Namespace: set.Namespace, Name: set.Name})
		}
	}
	for _, token := range h.tokens.In("") {
		h.add(purposeToken, nameOf(token))
	}
	for _, c := range h.Clusters.In("") {
		h.add(purposeAccess, nameOf(c))
	}
	h.answerAgain(h.requests.In(""))
}

func (h *handler) add(purpose string, owner types.NamespacedName) {
	if h.live.Load() {
		h.queues[purpose].Add(owner)
	}
}

func (h *handler) answerAgain(requests []*fleet.ClusterRegistration) {
	for _, request := range requests {
		if request != nil {
			h.add(purposeAnswer, answerOf(request))
		}
	}
}

func (h *handler) answerFor(c *fleet.Cluster) {
	if c != nil && c.Spec.ClientID != "" {
		h.answerAgain(h.requests.Indexed(indexByClient, c.Namespace+"/"+c.Spec.ClientID))
	}
}

func (h *handler) onCluster(old, now *fleet.Cluster) {
	// Nearly every change of a Cluster is a heartbeat.
	if old != nil && now != nil && old.UID == now.UID && old.Generation == now.Generation && claimOf(old) == claimOf(now) &&
		old.Annotations[fleet.AnnotationAllowRejoin] == now.Annotations[fleet.AnnotationAllowRejoin] && collected(old) == collected(now) {
		return
	}
	h.add(purposeAccess, nameOf(clients.Either(old, now)))
	h.answerFor(old)
	h.answerFor(now)
}

func (h *handler) onMember(obj applyset.Object) {
	if obj == nil {
		return
	}
	if set, ok := applyset.SetOf(obj); ok && h.queues[set.Purpose] != nil {
		h.add(set.Purpose, types.NamespacedName{Namespace: set.Namespace, Name: set.Name})
		if set.Purpose == purposeAccess {
			h.answerFor(h.Clusters.Cached(set.Namespace, set.Name))
		}
	} else if _, isSecret := obj.(*corev1.Secret); isSecret && h.tokens.Cached(obj.GetNamespace(), obj.GetName()) != nil {
		// It may have been in the way of a token's values.
		h.add(purposeToken, nameOf(obj))
	}
}
