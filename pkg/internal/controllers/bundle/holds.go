package bundle

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

// readHolds finds what keeps each cluster from being written to. freeze is that of the Bundle or its owner, or nil.
func readHolds(m *clients.Management, freeze *fleet.Hold, placements []*placement, now time.Time) {
	for _, p := range placements {
		if !p.clusterGone() {
			p.hold = m.HoldOfCluster(p.cluster, now).With(freeze)
		}
	}
}

// waitsForHold reports whether a hold keeps the desired revision from a cluster. rollback names the one in force, if
// any. That passes once, and only where there is a release to take back, or one that a later change has removed.
func (p *placement) waitsForHold(rollback string) bool {
	hadRelease := p.bd != nil && p.bd.Spec.DeploymentID != "" || p.want != nil && p.want.Dropped
	passes := rollback != "" && hadRelease && (p.bd == nil || p.bd.Annotations[hold.AnnotationRolledBack] != rollback)
	return p.hold != nil && !passes
}

// declareHold adds the hold to a deployment that is about to be written, and the rollback that may pass it.
func declareHold(bd *fleet.BundleDeployment, p *placement, rollback string) {
	stored := cmp.Or(p.bd, bd)
	reached := p.bd != nil && p.bd.Annotations[hold.AnnotationRolledBack] == rollback
	if p.action == release || p.action == restore {
		if bd.Spec.Rollback = ""; rollback != "" && !reached {
			// The same request may be made again later, and must not pass for done then.
			bd.Spec.Rollback = fmt.Sprintf("%s,generation=%d", rollback, stored.Generation)
		}
	}
	if rollback != "" && (reached || p.action == release || p.current()) {
		bd.Annotations[hold.AnnotationRolledBack] = rollback
	}
	format, _ := cluster.DeployerFormat(p.cluster)
	hold.Mark(&bd.Spec, p.hold, format, stored.Status.AppliedDeploymentID)
}

// holdRemovals takes back the removals from clusters that may not be written to.
func holdRemovals(placements []*placement) {
	for _, p := range placements {
		if p.hold != nil && p.bd != nil && (p.action == remove || p.action == claim) {
			p.action, p.removalWaits = leave, p.hold
		}
	}
}

// heldRemovalNote says from which clusters a hold keeps the release from being removed.
func heldRemovalNote(placements []*placement) status.Note {
	var clusters []string
	var first *fleet.Hold
	for _, p := range placements {
		if p.hold != nil && p.removalWaits == p.hold {
			clusters, first = append(clusters, p.id()), cmp.Or(first, p.hold)
		}
	}
	if first == nil {
		return status.Note{}
	}
	return status.Note{Reason: string(first.Reason), Message: fmt.Sprintf("the release stays on %s, because %s",
		status.List(clusters, listedClusters), hold.WithRemedy(*first))}
}

// parallelPatches bounds the requests of markHolds.
const parallelPatches = 8

// markHolds brings the hold up to date on the deployments that no apply has written it to. Whatever else is wrong
// with a Bundle or a cluster, the deployer has to learn that it must correct no drift and deliver no content.
func markHolds(m *clients.Management, placements []*placement) error {
	var group errgroup.Group
	group.SetLimit(parallelPatches)
	errs := make([]error, len(placements))
	for i, p := range placements {
		if patch := holdPatch(p); patch != nil {
			group.Go(func() error {
				written, err := m.Deployments.Patch(p.namespace, p.bd.Name, types.MergePatchType, patch)
				if errs[i] = controller.IgnoreStale(err); err == nil {
					p.bd = written
				}
				p.retry = p.retry || errs[i] != nil
				return nil
			})
		}
	}
	return errors.Join(append(errs, group.Wait())...)
}

// holdPatch returns the merge patch that gives a deployment its hold, or nil if it has that.
func holdPatch(p *placement) []byte {
	if p.bd == nil || p.identity == "" || p.clusterGone() || p.fromFleet() || p.fromBackup() && !p.deleting() {
		return nil
	}
	spec, removalWaits := p.bd.Spec, p.hold != nil && p.removalWaits == p.hold
	format, _ := cluster.DeployerFormat(p.cluster)
	hold.Mark(&spec, p.hold, format, p.bd.Status.AppliedDeploymentID)
	if spec.OffSchedule == p.bd.Spec.OffSchedule && equality.Semantic.DeepEqual(spec.Hold, p.bd.Spec.Hold) &&
		removalWaits == (p.bd.Annotations[hold.AnnotationRemovalWaits] != "") {
		return nil
	}
	var before, after fleet.BundleDeployment
	before.Spec.Hold, before.Spec.OffSchedule = p.bd.Spec.Hold, p.bd.Spec.OffSchedule
	after.Spec.Hold, after.Spec.OffSchedule = spec.Hold, spec.OffSchedule
	before.Annotations, after.Annotations = p.bd.Annotations, maps.Clone(p.bd.Annotations)
	if delete(after.Annotations, hold.AnnotationRemovalWaits); removalWaits {
		after.Annotations[hold.AnnotationRemovalWaits] = "true"
	}
	after.ResourceVersion = p.bd.ResourceVersion
	// Typed objects always encode.
	from, _ := json.Marshal(&before)
	to, _ := json.Marshal(&after)
	patch, _ := jsonpatch.CreateMergePatch(from, to)
	return patch
}

// waitsOf counts the holds of some placements, and what waits there other than for a decision of the rollout.
func waitsOf(bundle string, freeze *fleet.Hold, placements []*placement) (waits status.Waits) {
	waits.Freeze = freeze
	for _, p := range placements {
		if p.bd == nil || p.clusterGone() {
			continue
		}
		if waits.AddHold(p.hold, 1); p.removalWaits == nil {
			waits.AddWrites(status.WaitingOf(p.bd)...)
		} else {
			waits.AddWrites(fleet.WaitingWrite{
				Cluster: p.id(), Bundle: bundle, Write: fleet.WriteRemoval, Hold: *p.removalWaits,
			})
		}
	}
	return waits
}
