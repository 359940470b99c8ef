package helmop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// memory saves work between the passes over one HelmOp. Only its task uses it, but for lookup.
type memory struct {
	uid types.UID
	// written is the HelmOp as the last write returned it, which the cache may not show yet.
	written *fleet.HelmOp
	// created is the Bundle that this process made for it, until that has been removed.
	created  types.UID
	lookup   atomic.Pointer[lookup]
	nextPoll time.Time
}

// pass is one look at one HelmOp.
type pass struct {
	*handler
	ctx    context.Context
	key    cache.ObjectName
	now    time.Time
	memory *memory
	op     *fleet.HelmOp

	// bundle is the HelmOp's Bundle, if it has one.
	bundle *fleet.Bundle
	// waiting says why the Bundle does not reflect the spec yet.
	waiting  string
	versions versions
}

func (h *handler) reconcile(ctx context.Context, key cache.ObjectName) error {
	cached := h.HelmOps.Cached(key.Namespace, key.Name)
	if cached == nil {
		if err := h.collectCreated(key); err != nil {
			return err
		}
	}
	p := &pass{handler: h, ctx: ctx, key: key, now: time.Now()}
	if p.op, p.memory = h.newest(key, cached); p.op == nil {
		// The Bundle controller collects any other Bundle that is left behind.
		return nil
	}
	if err := p.findBundle(); err != nil {
		return err
	}
	if p.op.DeletionTimestamp != nil {
		return p.tearDown()
	}
	op, err := p.HelmOps.AddFinalizer(p.op, fleet.Finalizer, fleet.FleetFinalizerHelmOp)
	if err != nil {
		return err
	}
	if op != p.op {
		p.op, p.memory.written = op, op
	}
	refusal := p.writeBundle()
	if err := p.carryPause(); err != nil {
		return errors.Join(err, p.report(errors.Join(refusal, err)))
	}
	if fault.IsPermanent(refusal) || fault.IsWaiting(refusal) {
		return p.report(refusal)
	}
	return errors.Join(refusal, p.report(refusal))
}

// carryPause stops an earlier change's rollout while the rest of the spec cannot reach the Bundle.
// Resuming waits for the rest, which may be what mends the staged change.
func (p *pass) carryPause() error {
	if !p.op.Spec.Paused || p.bundle == nil || p.bundle.Spec.Paused {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"paused":true}}`, p.bundle.UID)
	paused, err := p.Bundles.Patch(p.key.Namespace, p.key.Name, types.MergePatchType, patch)
	if err != nil {
		return fmt.Errorf("pausing Bundle %s: %w", p.key, err)
	}
	p.bundle = paused
	return nil
}

func (h *handler) newest(key cache.ObjectName, op *fleet.HelmOp) (*fleet.HelmOp, *memory) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.memories[key]
	if m != nil && (op == nil || m.uid != op.UID) {
		m.replace(nil)
		delete(h.memories, key)
		h.pacer.Forget(key.String())
	}
	if op == nil {
		return nil, nil
	}
	if h.memories[key] == nil {
		m = &memory{uid: op.UID}
		h.memories[key] = m
	}
	if m.written != nil && applyset.Newer(m.written, op) {
		return m.written, m
	}
	m.written = nil
	return op, m
}

func (p *pass) set() applyset.Set {
	return applyset.Set{Purpose: "bundles", Owner: fleet.GroupVersion.WithKind("HelmOp"), Namespace: p.key.Namespace, Name: p.key.Name}
}

func (p *pass) bundleKey() applyset.Key {
	return applyset.Key{Kind: "Bundle", Namespace: p.key.Namespace, Name: p.key.Name}
}

func (p *pass) findBundle() error {
	members, err := p.Sets.Members(p.ctx, p.set())
	if b, ok := members[p.bundleKey()].(*fleet.Bundle); ok {
		p.bundle = b
	} else if b := p.Bundles.Cached(p.key.Namespace, p.key.Name); b != nil && p.adoptable(b) {
		p.bundle = b
	}
	return err
}

// adoptable reports whether a Bundle outside the set is one that Fleet wrote for this HelmOp.
func (p *pass) adoptable(live applyset.Object) bool {
	b, ok := live.(*fleet.Bundle)
	return ok && b.Spec.HelmOpOptions != nil && b.Labels[applyset.LabelSet] == "" && b.Labels[fleet.LabelRepo] == "" &&
		slices.Contains([]string{"", p.key.Name}, b.Labels[fleet.LabelHelmOp])
}

// writeBundle returns why the HelmOp is not accepted. The Bundle then stays as it is.
func (p *pass) writeBundle() error {
	op, err := policy.Combine(p.Policies.In(p.key.Namespace), nil).HelmOp(p.op)
	if err != nil {
		return err
	}
	if err := validate(op); err != nil {
		return err
	}
	desired := target.BundleOf(op)
	if err := p.pin(op, desired); err != nil || p.waiting != "" {
		return err
	}
	desired.Finalizers, desired.ManagedFields = []string{fleet.Finalizer}, clients.CascadeEntry(fleet.GroupVersion.String())
	// With it, a cached Bundle of an earlier generation never passes for this one's, whatever its spec.
	metav1.SetMetaDataAnnotation(&desired.ObjectMeta, fleet.AnnotationOwnerGeneration, strconv.FormatInt(op.Generation, 10))
	result, err := p.Sets.Apply(p.ctx, p.set(), []applyset.Member{{Object: desired, Adopt: p.adoptable, DropFinalizers: []string{fleet.FleetFinalizerBundle}}})
	err = errors.Join(err, result.Err())
	switch {
	case errors.As(err, new(*applyset.ForeignError)):
		return fault.Permanent("a Bundle named %s exists and is not this HelmOp's: delete it, or give the HelmOp another name", p.key)
	case fault.IsWaiting(err):
		p.waiting = err.Error()
	case err != nil:
		return err
	default:
		p.bundle, _ = result.Live[p.bundleKey()].(*fleet.Bundle)
		if len(result.Created) > 0 {
			p.memory.created = p.bundle.UID
		}
	}
	return nil
}

func validate(op *fleet.HelmOp) error {
	if refusals := target.Refusals(op); len(refusals) > 0 {
		return refusals[0].Err
	}
	use := target.ChartOf(&op.Spec.BundleDeploymentOptions)
	_, err := chartref.FleetRef(use.Repo, use.Chart, use.Version)
	return err
}
