package bundle

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
)

// lastStep is what the last reconcile that decided anything came to.
type lastStep struct {
	// version is the Bundle's resource version, and recheckAt is as in report.
	version   string
	recheckAt time.Time
	// stopped and finished are as in rollback.
	stopped, finished bool
	// revisit holds the cluster namespaces whose placements have needsRevisit.
	revisit sets.Set[string]
	status  fleet.BundleStatus
	// stored says that the status has been found equal to the stored one, and need not be compared again.
	stored bool
}

// stands reports whether nothing has changed that the decisions or the status depend on. l may be nil.
func (l *lastStep) stands(clusters *clusterReader, back rollback) bool {
	return l != nil && l.version == clusters.bundle.ResourceVersion && len(l.revisit) == 0 &&
		(l.recheckAt.IsZero() || clusters.now.Before(l.recheckAt)) && !clusters.state.summaries.changed &&
		!slices.ContainsFunc(clusters.placements, func(p *placement) bool { return p.needsRevisit(back) })
}

// repeat keeps the changed clusters as they were decided, and looks at no other.
func (l *lastStep) repeat(ctx context.Context, clusters *clusterReader, back rollback, out *report) (
	_ *fleet.BundleStatus, err error,
) {
	back.stopped, back.finished, out.recheckAt = l.stopped, l.finished, l.recheckAt
	for _, p := range clusters.placements {
		p.action = actionFor(p, rollout.Keep, false)
	}
	// A write brings an event and a failure a retry, either of which finds the summaries changed.
	l.revisit, err = write(ctx, clusters, back, false)
	if l.stored {
		return nil, err
	}
	return &l.status, err
}
