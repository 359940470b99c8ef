package deployer

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/staging"
)

// DeploymentChanged tells the deployer of a change in its inbox. For an addition old is nil, and for a deletion now is.
func (d *Deployer) DeploymentChanged(old, now *fleet.BundleDeployment) {
	name := clients.Either(old, now).Name
	redeclared := old == nil || now == nil || old.UID != now.UID || old.Generation != now.Generation
	if redeclared || !maps.Equal(old.Annotations, now.Annotations) || !d.wrote(now) {
		d.releases.Add(name)
	}
	if redeclared && old != nil && len(old.Spec.Options.DownstreamResources) > 0 {
		// A copy may have stayed only because this deployment was about to claim it.
		d.syncCopiesIn(old.Spec.Options.ReleaseNamespace())
	}
	if old == nil && d.copies.claimedIn(now.Spec.Options.ReleaseNamespace()) {
		// A copy that others wait for may bear this deployment's name, and can be adopted now.
		d.syncCopiesIn(now.Spec.Options.ReleaseNamespace())
	}
	offered := offerChanged(old, now)
	if offered {
		// A successor that came first has reported a clash, and nothing downstream will wake it.
		for _, other := range d.Inbox.Deployments() {
			if other.Name != name && sameRepository(now, other) {
				d.releases.Add(other.Name)
			}
		}
	}
	if redeclared || offered || status.State(old) != status.State(now) || old.Status.Ready != now.Status.Ready || !maps.Equal(old.Labels, now.Labels) {
		d.mu.Lock()
		dependents := slices.Collect(maps.Keys(d.dependents))
		d.mu.Unlock()
		for _, dependent := range dependents {
			d.releases.Add(dependent)
		}
	}
}

// offerChanged reports whether others may now take from a deployment what they could not before.
func offerChanged(old, now *fleet.BundleDeployment) bool {
	if now == nil || !isRetiring(now) {
		return false
	}
	return old == nil || old.Generation != now.Generation ||
		old.Annotations[fleet.AnnotationRetiring] != now.Annotations[fleet.AnnotationRetiring] ||
		old.Annotations[fleet.AnnotationSuccessors] != now.Annotations[fleet.AnnotationSuccessors]
}

// wrote reports whether bd is the outcome of the deployer's own last write.
func (d *Deployer) wrote(bd *fleet.BundleDeployment) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	state := d.deployments[bd.Name]
	return state != nil && state.written != nil && state.written.ResourceVersion == bd.ResourceVersion
}

// InputChanged tells the deployer that a Secret or ConfigMap of its inbox has changed, come or gone.
func (d *Deployer) InputChanged(obj applyset.Object) {
	if _, isStaged := staging.SourceOf(obj); isStaged {
		for _, namespace := range d.copies.namespacesUsing(obj.GetName()) {
			d.syncCopiesIn(namespace)
		}
		return
	}
	if _, isSecret := obj.(*corev1.Secret); !isSecret {
		return
	}
	// A values or access Secret is in its Bundle's set, and the deployment nearly always has the Bundle's name.
	set, _ := applyset.SetOf(obj)
	if bd := d.Inbox.Deployment(set.Name); bd != nil && bundleOf(bd).Namespace == set.Namespace {
		d.releases.Add(bd.Name)
		return
	}
	for _, bd := range d.Inbox.Deployments() {
		if bundle := bundleOf(bd); bundle.Namespace == set.Namespace && bundle.Name == set.Name {
			d.releases.Add(bd.Name)
		}
	}
}

// Suspend stops or resumes all work on the cluster. An operation that is under way still ends.
func (d *Deployer) Suspend(suspended bool) {
	d.mu.Lock()
	changed := d.suspended != suspended
	d.suspended, d.working = suspended, d.working && !suspended
	d.mu.Unlock()
	if changed {
		d.chores.Add(chore{do: checkContact})
	}
}
