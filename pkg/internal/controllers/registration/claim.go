package registration

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

const maxClientID = 253

// A refusal is a final answer, until something changes. A token's holder reads it, so it names no Cluster.
type refusal struct {
	reason string
	// about is the Cluster that was asked for, if there is one.
	about *fleet.Cluster
}

func (r *refusal) Error() string { return r.reason }

func refuse(about *fleet.Cluster, format string, args ...any) error {
	return &refusal{reason: fmt.Sprintf(format, args...), about: about}
}

// claimOf returns the digest of the request that a Cluster's agent joined by, or "".
func claimOf(c *fleet.Cluster) string { return c.Annotations[fleet.AnnotationRegistration] }

// collected reports whether the agent that joined has checked in. Its credential is never handed out again.
func collected(c *fleet.Cluster) bool {
	return claimOf(c) != "" && c.Status.Agent.Registration == claimOf(c)
}

// claim returns the Cluster that a request joins as, which it creates or marks as taken.
// A client ID is no secret, so it opens only a Cluster that has never had an agent.
func (r *answerReconciler) claim(ctx context.Context, request *fleet.ClusterRegistration) (*fleet.Cluster, error) {
	spec := request.Spec
	switch {
	case spec.ClientID == "" || spec.ClientRandom == "":
		return nil, refuse(nil, "spec.clientID and spec.clientRandom are both required")
	case len(spec.ClientID) > maxClientID:
		return nil, refuse(nil, "spec.clientID is longer than %d bytes", maxClientID)
	}
	name, named := request.Labels[fleet.LabelRegistrationToken]
	if named && !isLive(r.tokens.Cached(request.Namespace, name)) {
		return nil, refuse(nil, "the ClusterRegistrationToken %q has expired or is deleted: "+
			"join with the values of a new one", name)
	}
	found, err := r.withClientID(request)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(found, func(c *fleet.Cluster) bool { return claimOf(c) == Digest(spec) }); i >= 0 {
		found = found[i : i+1]
	}
	if len(found) == 0 {
		return r.createCluster(request)
	}

	switch c := found[0]; {
	case len(found) > 1:
		return nil, refuse(nil, "several Clusters have this client ID: give each its own spec.clientID")
	case c.DeletionTimestamp != nil:
		return nil, refuse(c, "the Cluster with this client ID is being deleted: it can join again once that is done")
	case cluster.IsPushed(c):
		return nil, refuse(c, "the server deploys to the Cluster with this client ID itself: "+
			"to give it an agent, remove its spec.kubeConfigSecret")
	case claimOf(c) != Digest(spec):
		return r.take(ctx, c, request)
	case collected(c):
		return nil, refuse(c, "the credential for this request was collected already")
	default:
		return c, nil
	}
}

// withClientID asks the API server before it reports none,
// since a Cluster that was prepared a moment ago must not get a duplicate.
func (r *answerReconciler) withClientID(request *fleet.ClusterRegistration) ([]*fleet.Cluster, error) {
	found := r.Clusters.Indexed(indexByClient, request.Namespace+"/"+request.Spec.ClientID)
	if len(found) > 0 {
		return found, nil
	}
	selector := fields.OneTermEqualSelector("spec.clientID", request.Spec.ClientID).String()
	list, err := r.Clusters.List(request.Namespace, metav1.ListOptions{FieldSelector: selector})
	if apierrors.IsBadRequest(err) {
		// Kubernetes before 1.31 selects by no field of a custom resource, and neither does an older CRD.
		list, err = r.Clusters.List(request.Namespace, metav1.ListOptions{})
	}
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		found = append(found, &list.Items[i])
	}
	return slices.DeleteFunc(found, func(c *fleet.Cluster) bool { return c.Spec.ClientID != request.Spec.ClientID }), nil
}

func (r *answerReconciler) createCluster(request *fleet.ClusterRegistration) (*fleet.Cluster, error) {
	name := "cluster-" + naming.KeyHash(request.Spec.ClientID)
	if taken := r.Clusters.Cached(request.Namespace, name); taken != nil && taken.Spec.ClientID != request.Spec.ClientID {
		return nil, refuse(taken, "the name for this client ID is that of a Cluster with another: "+
			"choose another clientID, or set that Cluster's spec.clientID")
	}
	labels := maps.Clone(request.Spec.ClusterLabels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return IsReservedLabel(key) })
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if err := CheckLabel(key, labels[key]); err != nil {
			return nil, refuse(nil, "spec.clusterLabels: %v", err)
		}
	}
	c, err := r.Clusters.Create(&fleet.Cluster{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: request.Namespace, Name: name, Labels: labels,
			Annotations: map[string]string{fleet.AnnotationRegistration: Digest(request.Spec)},
		},
		Spec: fleet.ClusterSpec{ClientID: request.Spec.ClientID},
	})
	if err != nil {
		return nil, fmt.Errorf("creating Cluster %s: %w", name, err)
	}
	r.Recorder.Eventf(c, corev1.EventTypeNormal, "Joined", "Created for ClusterRegistration %s", request.Name)
	return c, nil
}

// take marks an existing Cluster as a request's. Of two that try at once, one meets a conflict and is then refused.
func (r *answerReconciler) take(
	ctx context.Context, c *fleet.Cluster, request *fleet.ClusterRegistration,
) (*fleet.Cluster, error) {
	allowed := c.Annotations[fleet.AnnotationAllowRejoin] == request.Name
	alreadyJoined := refuse(c, "the Cluster with this client ID has joined before: "+
		"if this agent is to replace the earlier one, annotate that Cluster with %s=%s",
		fleet.AnnotationAllowRejoin, request.Name)
	if !allowed && (claimOf(c) != "" || c.Status.Agent.LastSeen != nil) {
		return nil, alreadyJoined
	}
	accounts := r.K8s.CoreV1().ServiceAccounts(naming.ClusterNamespace(c.Namespace, c.Name))
	existing, err := accounts.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name!=default"})
	if err != nil {
		return nil, fmt.Errorf("looking for the account of a Fleet agent: %w", err)
	}
	if !allowed && len(existing.Items) > 0 {
		return nil, alreadyJoined
	}
	for _, earlier := range existing.Items {
		// Fleet's own bindings would keep it in.
		if earlier.Labels[fleet.LabelManaged] == "true" {
			err := accounts.Delete(ctx, earlier.Name, *applyset.IfUnchanged(&earlier))
			if err != nil && !apierrors.IsNotFound(err) {
				return nil, fmt.Errorf("deleting the earlier agent's account: %w", err)
			}
		}
	}

	next := c.DeepCopy()
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, fleet.AnnotationRegistration, Digest(request.Spec))
	delete(next.Annotations, fleet.AnnotationAllowRejoin)
	taken, err := r.Clusters.Update(next)
	if err != nil {
		return nil, err
	}
	r.Recorder.Eventf(taken, corev1.EventTypeNormal, "Joined", "Joined by ClusterRegistration %s", request.Name)
	return taken, nil
}
