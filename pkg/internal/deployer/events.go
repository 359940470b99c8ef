package deployer

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// DeploymentChanged tells the deployer of a change in its inbox. For an addition old is nil, and for a deletion now is.
func (d *Deployer) DeploymentChanged(old, now *fleet.BundleDeployment) {
	r, key := d.deployments, cache.MetaObjectToName(clients.Either(old, now))
	specChanged := old == nil || now == nil || old.UID != now.UID || old.Generation != now.Generation
	if specChanged || !maps.Equal(old.Annotations, now.Annotations) || !isOwnWrite(now, r.controller.State(key)) {
		r.controller.Add(key)
	}
	if specChanged {
		d.copies.SpecChanged(old, now)
	}
	offered := offerChanged(old, now)
	if offered {
		// A successor that came first has reported a clash, and nothing downstream will queue it again.
		for _, other := range d.Inbox.Deployments() {
			if other.Name != key.Name && sameRepository(now, other) {
				r.enqueue(other.Name)
			}
		}
	}
	if specChanged || offered || status.State(old) != status.State(now) || old.Status.Ready != now.Status.Ready ||
		!maps.Equal(old.Labels, now.Labels) {
		for name := range r.dependents.Range {
			r.enqueue(name.(string))
		}
	}
}

// isOwnWrite reports whether bd is the result of the status write that ended its last reconcile.
func isOwnWrite(bd *fleet.BundleDeployment, state *deploymentState) bool {
	return state != nil && ptr.Deref(state.writtenVersion.Load(), "") == bd.ResourceVersion
}

// InputChanged tells the deployer that a Secret or ConfigMap of its inbox has changed, come or gone.
func (d *Deployer) InputChanged(obj applyset.Object) {
	if desired.IsStagedCopy(obj) {
		d.copies.StagedCopyChanged(obj.GetName())
		return
	}
	if _, isSecret := obj.(*corev1.Secret); !isSecret {
		return
	}
	// A values or access Secret is in its Bundle's set, and the deployment nearly always has the Bundle's name.
	set, _ := applyset.SetOf(obj)
	if bd := d.Inbox.Deployment(set.Name); bd != nil && bundleOf(bd).Namespace == set.Namespace {
		d.deployments.enqueue(bd.Name)
		return
	}
	for _, bd := range d.Inbox.Deployments() {
		if bundle := bundleOf(bd); bundle.Namespace == set.Namespace && bundle.Name == set.Name {
			d.deployments.enqueue(bd.Name)
		}
	}
}
