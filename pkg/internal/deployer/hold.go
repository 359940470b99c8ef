package deployer

import (
	"cmp"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
)

// holdRecheck is how soon a hold is looked at again if no deployment's spec shows it, since no event says when it ends.
const holdRecheck = 2 * time.Second

// holdOf returns why nothing may be written for a deployment, or nil. Without a deployment, it is the cluster's hold.
//
// The spec may be behind: the server may have just started, or be out of reach when a window closes.
func (o *Options) holdOf(bd *fleet.BundleDeployment) (h *fleet.Hold) {
	if bd != nil && bd.Spec.Hold != nil {
		return bd.Spec.Hold
	}
	if bd != nil && o.HoldOf != nil {
		h = o.HoldOf(bd)
	}
	if cluster := o.Inbox.Cluster(); cluster != nil {
		h = cmp.Or(h, hold.Reported(cluster, time.Now()))
	}
	return h
}

// withHold returns the deployment with its present hold in its spec.
func (o *Options) withHold(bd *fleet.BundleDeployment, state *deploymentState) *fleet.BundleDeployment {
	h := o.holdOf(bd)
	if h == bd.Spec.Hold {
		return bd
	}
	state.enqueueAfter(holdRecheck)
	held := *bd
	held.Spec.Hold = h
	return &held
}

func (o *Options) holdOnCopies(deployment string) copies.Hold {
	bd := o.Inbox.Deployment(deployment)
	return copies.Hold{Hold: o.holdOf(bd), RollingBack: bd != nil && bd.IsRollingBack()}
}
