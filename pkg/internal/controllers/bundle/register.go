// Package bundle turns each Bundle into one BundleDeployment per targeted
// cluster, with its Secrets, and reports how far they have come.
//
// reconcile.go has the main path, and delete.go the deletion. What a cluster gets is decided by desired.DeploymentFor.
//
// The watches note which clusters have changed (changes.go), and a reconcile reads, builds and compares only those
// (read.go). The rollout and the status are worked out from a summary that is kept of every cluster (summary.go).
package bundle

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/source"
)

const (
	workers = 8
	// statusLead gets a Bundle's status written before its owner's, which is computed from it.
	statusLead = 250 * time.Millisecond
)

type Options struct {
	// MaxRemovals is the removal limit for Bundles without the annotation: a count, a percentage, or empty.
	MaxRemovals string
	// Charts is the process's cache of what registries hold.
	Charts *source.Charts
}

type reconciler struct {
	*clients.Management
	options Options
	queue   *controller.Controller[fleet.Bundle, fleet.BundleStatus, state]
}

// state is kept between the reconciles of one Bundle. Losing it costs some work and restarts some timers.
type state struct {
	// size counts the clusters. The watches use it and changes, and all other fields belong to the reconcile.
	changes changes
	size    atomic.Int64

	// metadata is the Bundle's, as the last reconcile saw it.
	metadata  metav1.ObjectMeta
	history   historyState
	targeting *targeting
	summaries summaries
	last      *lastStep
	removals  removalState
	// gates is nil until the first rollout step has taken it from the status, which is written with a delay.
	gates    *rollout.Gates
	sawOwner bool
	// waitingSince is when an input of the whole Bundle was first found missing.
	waitingSince time.Time
	// failingSince is when each updated cluster was first seen with a failed workload.
	failingSince map[string]time.Time
	// notReadySince is when each cluster was first seen with objects that are not ready.
	notReadySince map[string]time.Time
}

// take returns the cluster namespaces to read, or nil for all, and the last step, which may be nil.
//
// Only a reconcile that has dealt with the changes puts a step back. After any other end, even a panic,
// the next one finds none and reads every cluster.
func (s *state) take(b *fleet.Bundle) (namespaces sets.Set[string], last *lastStep) {
	namespaces, last = s.changes.take(), s.last
	edited := clients.Edited(&s.metadata, &b.ObjectMeta)
	s.metadata, s.last = b.ObjectMeta, nil
	if namespaces == nil || last == nil || edited {
		return nil, last
	}
	return namespaces.Union(last.revisit), last
}

// Register adds the Bundle and Content controllers.
func Register(ctx context.Context, m *clients.Management, options Options) error {
	r := &reconciler{Management: m, options: options}
	r.queue = controller.New(ctx, controller.Config[fleet.Bundle, fleet.BundleStatus, state]{
		Client: m.Bundles,
		Queue:  m.QueueOptions("bundles", workers),
		SetFinalizers: func(b *fleet.Bundle, add string, remove ...string) (*fleet.Bundle, error) {
			if add != "" && isFleetAgent(b) {
				return b, nil
			}
			return m.Bundles.AddFinalizer(b, add, remove...)
		},
		FleetFinalizer: fleet.FleetFinalizerBundle,
		Skip:           r.deleteIfAbandoned,
		Reconcile:      r.reconcile,
		Finalize:       r.finalize,
		Gone:           r.pruneLeftBehind,
		Status: controller.StatusConfig[fleet.Bundle, fleet.BundleStatus]{
			Of:            func(b *fleet.Bundle) *fleet.BundleStatus { return &b.Status },
			Conditions:    func(s *fleet.BundleStatus) []fleet.Condition { return s.Conditions },
			SetConditions: func(s *fleet.BundleStatus, conditions []fleet.Condition) { s.Conditions = conditions },
			Delay:         func(_, _ *fleet.Bundle, usual time.Duration) time.Duration { return usual - statusLead },
			Written:       r.recordEvents,
		},
	})
	m.Bundles.OnChange(ctx, "drover-bundle", r.queue.OnChange)
	return errors.Join(watch(ctx, m, r.queue.State), historyset.Register(ctx, m),
		registerContents(ctx, m, r.queue.State))
}
