package bundle

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// action is what a reconcile does in one cluster namespace.
type action int

const (
	// leave touches nothing.
	leave action = iota
	// keep updates a deployment, apart from the revision that it runs.
	keep
	// release gives a deployment the desired revision.
	release
	// restore gives it its last Ready revision.
	restore
	// claim takes a deployment that Fleet wrote into the set, unchanged, so that it can be removed.
	claim
	// remove deletes the deployment, and once that is gone its Secrets.
	remove
)

// placement is what a Bundle has, and should have, in one cluster namespace.
type placement struct {
	namespace string
	// cluster is nil if there is none, and identity is empty unless the namespace may be written to.
	cluster  *fleet.Cluster
	identity string

	// bd is the deployment, which is in the apply set if owned. members are the set's objects in this namespace.
	bd      *fleet.BundleDeployment
	owned   bool
	members []applyset.Object

	// want is nil unless the cluster is targeted.
	want   *cachedDeployment
	action action
	// held says that no revision may be released to the cluster.
	held bool
	// hold says why nothing may be written to it now.
	hold *fleet.Hold
	// removalWaits says why a removal that is due is not made.
	removalWaits *fleet.Hold
	// failure is an error that only this cluster has, and waiting says what it waits for.
	failure error
	waiting string
	// aboutToGo says that it is to be removed, after a wait that ends by itself.
	aboutToGo bool
	// retry says that a write has failed.
	retry bool
}

func newPlacement(namespace string, cluster *fleet.Cluster) *placement {
	p := &placement{namespace: namespace, cluster: cluster}
	if cluster != nil {
		p.identity = cluster.Identity()
	}
	return p
}

// readPlacements returns a placement for each of the namespaces, or if that is nil, for each in which the Bundle has
// something.
func readPlacements(ctx context.Context, m *clients.Management, key cache.ObjectName, namespaces sets.Set[string]) (
	[]*placement, error,
) {
	members, err := m.Sets.MembersIn(ctx, setOf(key), namespaces)
	if err != nil {
		return nil, err
	}
	byNamespace := map[string]*placement{}
	at := func(namespace string) *placement {
		if byNamespace[namespace] == nil {
			byNamespace[namespace] = newPlacement(namespace, m.ClusterOf(namespace))
		}
		return byNamespace[namespace]
	}
	for member, obj := range members {
		p := at(member.Namespace)
		p.members = append(p.members, obj)
		if bd, ok := obj.(*fleet.BundleDeployment); ok && (p.bd == nil || bd.Name < p.bd.Name) {
			p.bd, p.owned = bd, true
		}
	}
	var labelled []*fleet.BundleDeployment
	if namespaces == nil {
		labelled = m.DeploymentsOf(key.Namespace, key.Name)
	}
	for namespace := range namespaces {
		if at(namespace).bd != nil {
			continue
		}
		for _, bd := range m.Deployments.In(namespace) {
			if bd.Labels[fleet.LabelBundleName] == key.Name && bd.Labels[fleet.LabelBundleNamespace] == key.Namespace &&
				clients.IsInItsClusterNamespace(bd) {
				labelled = append(labelled, bd)
			}
		}
	}
	for _, bd := range labelled {
		if _, inSet := bd.Labels[applyset.LabelSet]; !inSet && at(bd.Namespace).bd == nil {
			at(bd.Namespace).bd = bd
		}
	}
	return slices.SortedFunc(maps.Values(byNamespace), byClusterName), nil
}

func byClusterName(a, b *placement) int {
	name := func(p *placement) string {
		if p.cluster == nil {
			return ""
		}
		return p.cluster.Name
	}
	return cmp.Or(strings.Compare(name(a), name(b)), strings.Compare(a.namespace, b.namespace))
}

// id names the cluster in a status.
func (p *placement) id() string {
	switch {
	case p.cluster != nil:
		return p.cluster.Namespace + "/" + p.cluster.Name
	case p.bd != nil:
		return status.ClusterID(p.bd)
	}
	return p.namespace
}

// isEmpty says that the cluster neither has nor is to get anything.
func (p *placement) isEmpty() bool { return p.want == nil && p.bd == nil && len(p.members) == 0 }

// clusterGone says that the Cluster is deleted, which takes its namespace along and leaves its workloads.
func (p *placement) clusterGone() bool { return p.cluster == nil || p.cluster.DeletionTimestamp != nil }

func (p *placement) deleting() bool { return p.bd != nil && p.bd.DeletionTimestamp != nil }

// fromFleet says that Fleet wrote the deployment, and Drover has released nothing to it.
func (p *placement) fromFleet() bool {
	return p.bd != nil && p.bd.Annotations[fleet.AnnotationClusterIdentity] == ""
}

// fromBackup says that something here was written for an earlier Cluster of this name, as after a restore.
func (p *placement) fromBackup() bool {
	other := func(obj applyset.Object) bool {
		identity := obj.GetAnnotations()[fleet.AnnotationClusterIdentity]
		return identity != "" && identity != p.identity
	}
	if p.bd != nil {
		return other(p.bd)
	}
	return slices.ContainsFunc(p.members, other)
}

// wantedID is the revision that the cluster is to have, and is empty if there is none.
func (p *placement) wantedID() string {
	if p.want == nil || p.want.Err != nil {
		return ""
	}
	return p.want.Revision.ID
}

// current says that the desired revision has been released.
// A deployment that "drover detach" handed to Fleet has its ID too, and still has to be adopted.
func (p *placement) current() bool {
	return p.bd != nil && !p.deleting() && !p.fromFleet() &&
		p.want != nil && p.want.Err == nil && p.bd.Spec.DeploymentID == p.want.Revision.ID
}

// ready is about the released revision, whatever is staged.
func (p *placement) ready() bool {
	return status.Available(p.bd) && p.bd.Status.NonModified && status.Failing(p.bd, fleet.ConditionDeployed) == nil
}

// updating says that a rollout with wave rollback has updated the deployment, and has not finished.
func (p *placement) updating() bool {
	return p.bd != nil && !p.deleting() && p.bd.Annotations[fleet.AnnotationReleasedAt] != ""
}

func (p *placement) paused(b *fleet.Bundle) bool { return b.Spec.Paused || p.cluster.Spec.Paused }

// suspended says that the deployer is not to act, because of a pause, a hold or a move of objects to another Bundle.
func (p *placement) suspended(b *fleet.Bundle) bool {
	return p.paused(b) || p.hold != nil || b.Annotations[fleet.AnnotationRetiring] != ""
}

// needsWrite says that the action writes something even if no input has changed.
func (p *placement) needsWrite() bool { return p.action > keep || p.action == keep && p.bd == nil }

// secretData returns the data of a Secret of the set, or nil.
func (p *placement) secretData(name string) map[string][]byte {
	for _, obj := range p.members {
		if secret, ok := obj.(*corev1.Secret); ok && secret.Name == name {
			return secret.Data
		}
	}
	return nil
}
