package bundle

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// clusterReader reads clusters for one reconcile, and brings their summaries up to date.
type clusterReader struct {
	m      *clients.Management
	bundle *fleet.Bundle
	state  *state
	freeze *fleet.Hold
	now    time.Time
	// access is nil if accessErr says why it cannot be read.
	access    *desired.ChartAccess
	accessErr error

	// placements are those read so far, without the clusters that neither have nor are to get anything.
	placements []*placement
	// namespaces are those read so far, and is nil if that is all of them.
	namespaces sets.Set[string]
}

// read reads some cluster namespaces, or all if namespaces is nil. For each it finds what the cluster has, what it
// should have, and what keeps that from it.
func (r *clusterReader) read(ctx context.Context, namespaces sets.Set[string]) error {
	m, b, t := r.m, r.bundle, r.state.targeting
	placements, err := readPlacements(ctx, m, cache.MetaObjectToName(b), namespaces)
	if err != nil {
		return err
	}
	if namespaces == nil {
		r.namespaces, r.state.summaries = nil, summaries{changed: true}
		if placements, err = t.addCandidates(m, b, placements); err != nil {
			return err
		}
	} else {
		r.namespaces = r.namespaces.Union(namespaces)
	}
	m.Metrics.DeploymentSteps(metrics.StepRead, len(placements))
	err = t.place(m, b, placements)
	r.placements = append(r.placements, placements...)
	r.placements = slices.DeleteFunc(r.placements, (*placement).isEmpty)
	slices.SortFunc(r.placements, byClusterName)
	if err != nil {
		return err
	}
	targeted := targetedOf(placements)
	if err := ensureContents(m, b, t.files, targeted); err != nil {
		return err
	}
	readHolds(m, r.freeze, placements, r.now)
	checkInputs(m, b, r.access, r.accessErr, targeted)
	checkGroups(m, b, t.namespaces, targeted)
	r.state.summaries.update(b, placements)
	return nil
}

func (r *clusterReader) hasRead(namespace string) bool {
	return r.namespaces == nil || r.namespaces.Has(namespace)
}

func targetedOf(placements []*placement) []*placement {
	return slices.DeleteFunc(slices.Clone(placements), func(p *placement) bool { return p.want == nil })
}

// needsRevisit reports whether a cluster has to be read in every reconcile, although no watch reports a change:
// a summary does not hold what decides its removal or its rollback, and nothing says when a failed request would work.
func (p *placement) needsRevisit(back rollback) bool {
	if p.want == nil || p.retry || p.lacksKey() {
		return true
	}
	return back.On && p.bd != nil && (p.updating() && !p.ready() || p.want.Err != nil && !hasStandingError(p.bd))
}
