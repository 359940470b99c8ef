package bundle

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// waitingGrace is how long an input that is written just before the Bundle may be missing without being an error.
const waitingGrace = 10 * time.Second

// pass is one look at one Bundle.
type pass struct {
	*handler
	ctx    context.Context
	key    cache.ObjectName
	now    time.Time
	memory *memory
	// bundle is nil if only its set is left.
	bundle *fleet.Bundle

	// sites are in the order of their clusters' names; targeted are those among them that should run the Bundle.
	sites, targeted []*site
	access          map[string][]byte
	accessErr       error
	waves           rollout.Waves
	decision        rollout.Decision
	notes           status.Notes
	groups          []fleet.KnownClusterGroup
	// braking says that removals wait at the brake.
	braking bool
	// thorough compares the whole set. Without it, nothing but status can have changed.
	thorough bool
}

func (h *handler) reconcile(ctx context.Context, key cache.ObjectName) error {
	p := &pass{handler: h, ctx: ctx, key: key, now: time.Now(), memory: h.memory(key), notes: status.Notes{}}
	p.thorough = p.memory.touched.Swap(false)
	p.bundle = p.newest()
	err := p.run()
	if err != nil {
		p.memory.touched.Store(true)
	}
	return err
}

func (p *pass) newest() *fleet.Bundle {
	b := p.Bundles.Cached(p.key.Namespace, p.key.Name)
	if b == nil {
		return nil
	}
	if p.memory.uid != b.UID {
		p.memory.bundleMemory = bundleMemory{uid: b.UID}
	}
	if written := p.memory.written; written != nil && applyset.Newer(written, b) {
		return written
	}
	p.memory.written = nil
	return b
}

func (p *pass) run() error {
	switch {
	case p.bundle == nil:
		return p.collectOrphans()
	case status.IsFleetAgent(p.bundle.Name, p.bundle.Labels):
		return p.ignoreFleetAgent()
	case p.bundle.DeletionTimestamp != nil:
		return p.tearDown()
	}
	if abandoned, err := p.deleteIfAbandoned(); abandoned || err != nil {
		return err
	}
	b, err := p.Bundles.AddFinalizer(p.bundle, fleet.Finalizer, fleet.FleetFinalizerBundle)
	if err != nil {
		return err
	}
	if b != p.bundle {
		p.bundle, p.memory.written = b, b
	}
	if err := p.findSites(); err != nil {
		return err
	}
	if err := p.takeBack(); err != nil {
		return err
	}
	if err := p.plan(); err != nil {
		return errors.Join(p.reportStopped(err), retryable(err))
	}
	p.memory.waitingSince = time.Time{}
	applyErr := p.apply()
	return errors.Join(applyErr, p.dropFleetLeftovers(), p.report())
}

// plan decides each site's fate. After an error nothing may be written or removed.
func (p *pass) plan() (err error) {
	if length := len(p.key.Name); length > validation.LabelValueMaxLength {
		return fault.Permanent("the name has %d characters, and labels that hold it allow %d: give the Bundle a shorter one", length, validation.LabelValueMaxLength)
	}
	if err := p.awaitHelmOp(); err != nil {
		return err
	}
	if p.waves, err = rollout.ParseWaves(p.bundle.Annotations); err != nil {
		return fault.Permanent("%w", err)
	}
	if err := p.target(); err != nil {
		return err
	}
	if err := p.ensureContent(); err != nil {
		return err
	}
	p.checkInputs()
	p.groups = p.checkGroups()
	if err := p.advance(); err != nil {
		return err
	}
	p.planRemovals()
	return nil
}

// retryable drops the errors that a watched change will mend.
func retryable(err error) error {
	if fault.IsPermanent(err) || fault.IsWaiting(err) {
		return nil
	}
	return err
}

func (p *pass) again(delay time.Duration) { p.queue.AddAfter(p.key, delay) }
