package deployer

import (
	"context"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
)

// reconciler is the controller of one cluster's BundleDeployments.
type reconciler struct {
	*Options
	controller *controller.Controller[fleet.BundleDeployment, fleet.BundleDeploymentStatus, deploymentState]
	tasks      *work.Queue[task]
	contact    *contactState
	owners     *otherOwners
	copies     *copies.Manager
	accounts   *accounts
	// dependents is the set of the names of the deployments that wait for others.
	dependents sync.Map
}

func (r *reconciler) start(ctx context.Context) {
	r.accounts = &accounts{Options: r.Options, ctx: ctx, enqueue: r.enqueue}
	r.controller = controller.New(ctx, controller.Config[fleet.BundleDeployment, fleet.BundleDeploymentStatus, deploymentState]{
		Client: inboxClient{ctx, r.Inbox},
		Queue:  r.queueOptions("releases", r.Connection.Slots),
		Status: controller.StatusConfig[fleet.BundleDeployment, fleet.BundleDeploymentStatus]{
			Of:    func(bd *fleet.BundleDeployment) *fleet.BundleDeploymentStatus { return &bd.Status },
			Delay: statusDelay,
			Written: func(_, written *fleet.BundleDeployment) {
				state := r.controller.State(cache.MetaObjectToName(written))
				state.notices, state.deployErrors = nil, written.Status.DeployErrors
				state.writtenVersion.Store(new(written.ResourceVersion))
			},
		},
		NewState: func(bd *fleet.BundleDeployment, _ *deploymentState) *deploymentState {
			return &deploymentState{
				key: cache.MetaObjectToName(bd), queue: r.controller.Queue, connection: r.Connection, log: r.Log,
				watches: map[downstream.ObjectRef]func(){},
			}
		},
		CloseState: func(state *deploymentState) {
			r.dependents.Delete(state.key.Name)
			state.close()
		},
		Skip: func(_ context.Context, bd *fleet.BundleDeployment, _ *deploymentState) (bool, error) {
			// The server has yet to say what becomes of a deployment that is being deleted, or that is another identity's.
			undecided := bd.DeletionTimestamp != nil || bd.Annotations[fleet.AnnotationClusterIdentity] != r.Identity
			return !r.contact.working.Load() || undecided && !bd.Spec.Remove, nil
		},
		Reconcile: r.reconcile,
		Gone: func(_ context.Context, key cache.ObjectName, state *deploymentState) error {
			r.copies.TakeNotices(key.Name)
			if !state.uninstalled {
				r.tasks.AddAfter(sweepTask, sweepGrace)
			}
			return nil
		},
	})
}

// enqueue queues the deployment of that name, if there is one.
func (r *reconciler) enqueue(name string) {
	if bd := r.Inbox.Deployment(name); bd != nil {
		r.controller.Add(cache.MetaObjectToName(bd))
	}
}

// open starts following a deployment's release. It is not part of making the state, since a release that is open
// counts as managed, which that of a skipped deployment is not.
func (r *reconciler) open(bd *fleet.BundleDeployment, state *deploymentState) {
	state.release = r.Connection.Releases.Open(r.ownerOf(bd), state.enqueue)
	state.release.MayTake = func(theirs release.Marks, ownerName string) (bool, error) {
		return r.owners.mayTakeRelease(state.key.Name, theirs, ownerName)
	}
	state.monitor = r.Connection.Monitor.Open(state.enqueue)
	if r.contact.get().Leftovers != "" {
		r.copies.For(bd, state.watch).TakeLeftovers()
	}
}

// inboxClient is an Inbox as a controller.Client.
type inboxClient struct {
	ctx   context.Context
	inbox Inbox
}

func (c inboxClient) Cached(_, name string) *fleet.BundleDeployment { return c.inbox.Deployment(name) }

func (c inboxClient) UpdateStatus(bd *fleet.BundleDeployment) (*fleet.BundleDeployment, error) {
	written, err := c.inbox.UpdateStatus(c.ctx, bd)
	if err == nil {
		// A CRD that does not have deployErrors yet drops it.
		written.ManagedFields, written.Status.DeployErrors = nil, bd.Status.DeployErrors
	}
	return written, err
}

// DeploymentChanged tells the deployer of a change in its inbox. For an addition old is nil, and for a deletion now is.
func (d *Deployer) DeploymentChanged(old, now *fleet.BundleDeployment) {
	r, key := d.deployments, cache.MetaObjectToName(clients.Either(old, now))
	specChanged := old == nil || now == nil || old.Generation != now.Generation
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
