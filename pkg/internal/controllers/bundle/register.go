// Package bundle turns each Bundle into one BundleDeployment per targeted
// cluster, with its Secrets, and reports how far they have come.
package bundle

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	workers = 8
	// statusLead gets a Bundle's status written before its owner's, which is computed from it.
	statusLead = 250 * time.Millisecond
)

// Options are the installation's settings.
type Options struct {
	// MaxRemovals is the removal brake for Bundles without the annotation: a count, a percentage, or empty.
	MaxRemovals string
}

type handler struct {
	*clients.Management
	options Options
	queue   *work.Queue[cache.ObjectName]
	// fanOut is keyed by a namespace whose Clusters may have to be targeted anew.
	fanOut *work.Queue[string]
	pacer  status.Pacer
	// topology counts the changes to everything but Bundles that targeting reads.
	topology atomic.Uint64

	mu       sync.Mutex
	memories map[cache.ObjectName]*memory
}

// memory saves work between the passes over one Bundle. Losing it loses nothing else.
type memory struct {
	// touched says that something other than a status has changed, and size counts the clusters.
	// Watches use these two; the rest belongs to the Bundle's task.
	touched atomic.Bool
	size    atomic.Int64
	bundleMemory
}

type bundleMemory struct {
	uid       types.UID
	targeting *targeting
	// written is the Bundle as the last write returned it, which the cache may not show yet.
	written      *fleet.Bundle
	sawOwner     bool
	waitingSince time.Time
	removals     removals
	// erringSince is when each updated cluster was first seen with a failed workload. A restart only renews their grace.
	erringSince map[string]time.Time
	// notReadySince is when each cluster was first seen with objects that are not ready.
	notReadySince map[string]time.Time
}

// Register adds the Bundle and Content controllers.
func Register(ctx context.Context, m *clients.Management, options Options) error {
	h := &handler{Management: m, options: options, memories: map[cache.ObjectName]*memory{}}
	h.pacer.Lead = statusLead
	h.queue = work.New(ctx, m.QueueOptions("bundles", workers), h.reconcile)
	h.fanOut = work.New(ctx, m.QueueOptions("retargeting", 1), h.touchCandidates)
	m.Bundles.Cache().AddIndexer(indexByInput, inputsOf)
	m.Bundles.OnChange(ctx, "drover-bundle", func(key string, b *fleet.Bundle) (*fleet.Bundle, error) {
		name, err := cache.ParseObjectName(key)
		if err == nil {
			h.queue.Add(name)
		}
		return b, err
	})
	return errors.Join(h.watch(ctx), registerContents(ctx, m))
}

func (h *handler) memory(key cache.ObjectName) *memory {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.memories[key] == nil {
		h.memories[key] = &memory{}
	}
	return h.memories[key]
}

func (h *handler) forget(key cache.ObjectName) {
	h.pacer.Forget(key.String())
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.memories, key)
}
