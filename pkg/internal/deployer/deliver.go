package deployer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/staging"
	"github.com/drover-io/drover/pkg/internal/release"
)

// deliverCopies claims what the deployment lists, and returns once that is in its namespace.
func (p *pass) deliverCopies() error {
	entries, namespace := p.bd.Spec.Options.DownstreamResources, p.desired.Namespace
	for _, entry := range entries {
		if _, known := staging.Kind(entry.Kind); !known {
			return fault.Permanent("downstreamResources lists %q of kind %q: only Secrets and ConfigMaps can be copied", entry.Name, entry.Kind)
		}
	}
	ids := idsOf(entries)
	if len(ids) == 0 {
		return nil
	}
	held := p.copies.heldBy(p.bd.Name)
	for _, id := range ids {
		if slices.ContainsFunc(held, func(h fleet.HeldCopy) bool { return h.Namespace == namespace && h.Kind == id.kind && h.Name == id.name }) &&
			p.bd.Status.AppliedDeploymentID == p.bd.Spec.DeploymentID {
			continue
		}
		if err := p.mayWrite(id); err != nil {
			return err
		}
	}
	if ref, _ := deployedRef(p.bd); ref.Namespace != namespace && len(held) == 0 {
		if err := p.provideNamespace(); err != nil {
			return err
		}
	}

	outcomes, err := p.copies.join(p.ctx, p.bd, ids)
	if err == nil && slices.ContainsFunc(ids, func(id copyID) bool { return apierrors.IsNotFound(outcomes[id].err) }) {
		if err := p.provideNamespace(); err != nil {
			return err
		}
		outcomes, err = p.copies.join(p.ctx, p.bd, ids)
	}
	if err != nil {
		return copiesFailure(err)
	}
	p.desired.Lookups = map[string]string{}
	var errs, unwritten, altered []error
	for _, id := range ids {
		o := outcomes[id]
		switch err := p.failureOf(namespace, id, o); {
		case err == nil:
			errs = append(errs, p.accept(id, o))
		case p.handover.await(id, o):
		case o.uid != "" && errors.As(o.err, new(*applyset.AlteredError)):
			errs, altered = append(errs, p.accept(id, o)), append(altered, err)
		default:
			unwritten = append(unwritten, err)
		}
	}
	p.altered = copiesFailure(errors.Join(altered...))
	errs = append(errs, copiesFailure(errors.Join(unwritten...)))
	slices.Sort(p.desired.Secrets)
	if err = errors.Join(errs...); err == nil {
		p.state.unstagedSince = time.Time{}
	}
	return err
}

// accept takes a delivered copy into the release's inputs, or says why the deployment has to wait for it.
func (p *pass) accept(id copyID, o outcome) error {
	namespace, sources := p.desired.Namespace, bundleOf(p.bd).Namespace
	what := fmt.Sprintf("%s %s/%s", id.kind, namespace, id.name)
	switch {
	case o.sourceNamespace != sources:
		return fault.Waiting("%s is already a copy of %s/%s, which clashes with %s/%s: rename one source, or use another namespace", what, o.sourceNamespace, id.name, sources, id.name)
	case o.uid == "":
		if p.stillEarly(&p.state.unstagedSince, stagingLag) {
			return errNotYet
		}
		return fault.Waiting("waiting for %s %q of namespace %q, which is missing there or may not be copied", id.kind, id.name, sources)
	}
	p.desired.Lookups[release.LookupKey(resourceOf(id.kind), namespace, id.name)] = o.digest
	p.desired.Secrets = append(p.desired.Secrets, o.secrets...)
	return nil
}

// failureOf says why the deployment's copy could not be written. It watches an object that is someone else's.
func (p *pass) failureOf(namespace string, id copyID, o outcome) error {
	foreign, isForeign := errors.AsType[*applyset.ForeignError](o.err)
	if isForeign || o.borrowed {
		p.watch(coreRef(id.kind, namespace, id.name))
	}
	if isForeign {
		if from := foreign.Live.GetAnnotations()[staging.AnnotationSource]; from != "" && !applyset.IsClone(foreign.Live) {
			return fault.Waiting("%s is a copy of %s, delivered for another Cluster or by another Drover installation: rename the source, use another namespace, or remove the copy if nothing needs it", foreign.Key, from)
		}
		return fault.Waiting("%s exists and was not created by Drover, so it is left untouched: remove it, rename the source, or set helm.takeOwnership to adopt it", foreign.Key)
	}
	if o.err == nil || o.sourceNamespace != bundleOf(p.bd).Namespace {
		return nil
	}
	return fmt.Errorf("%s", o.err.Error())
}

// join adds to a deployment's claim in its release namespace, and syncs that.
func (c *copies) join(ctx context.Context, bd *fleet.BundleDeployment, ids []copyID) (map[copyID]outcome, error) {
	c.enlist(bd, ids)
	outcomes, _, err := c.sync(ctx, bd.Spec.Options.ReleaseNamespace(), change{by: bd.Name})
	return outcomes, err
}

func (c *copies) enlist(bd *fleet.BundleDeployment, ids []copyID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := c.claimLocked(bd.Spec.Options.ReleaseNamespace(), bd)
	for _, id := range ids {
		if _, claimed := held.copies[id]; !claimed {
			held.copies[id] = ""
		}
	}
}

// settle narrows a deployment's claims to the entries that it lists, now that no release of its own needs more.
func (c *copies) settle(ctx context.Context, bd *fleet.BundleDeployment, entries []fleet.DownstreamResource) error {
	return c.narrow(ctx, bd, idsOf(entries), false)
}

// leave ends a deployment's claims. With keepResources, its copies are marked as kept first.
func (c *copies) leave(ctx context.Context, bd *fleet.BundleDeployment) error {
	if err := c.narrow(ctx, bd, nil, bd.Spec.Options.KeepResources); err != nil {
		return err
	}
	// It may have listed copies that it never came to claim.
	_, pruneErr, err := c.sync(ctx, bd.Spec.Options.ReleaseNamespace(), change{by: bd.Name})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removed[bd.Name] = true
	return errors.Join(err, pruneErr)
}

func (c *copies) narrow(ctx context.Context, bd *fleet.BundleDeployment, keep []copyID, markKept bool) error {
	c.mu.Lock()
	homes := c.homes[bd.Name]
	c.mu.Unlock()
	for _, namespace := range homes {
		// With keepResources, the objects that a move leaves in the old namespace still use their copies.
		moved := namespace != bd.Spec.Options.ReleaseNamespace()
		dropped := change{by: bd.Name, markKept: markKept || moved && bd.Spec.Options.KeepResources}
		c.mu.Lock()
		for id := range c.claimLocked(namespace, bd).copies {
			if moved || !slices.Contains(keep, id) {
				dropped.drop = append(dropped.drop, id)
			}
		}
		c.mu.Unlock()
		if len(dropped.drop) == 0 {
			continue
		}
		if _, pruneErr, err := c.sync(ctx, namespace, dropped); err != nil || pruneErr != nil {
			return fmt.Errorf("%s", errors.Join(err, pruneErr).Error())
		}
	}
	return nil
}

// abandon ends the claim of a deployment that is gone. What it had marked as kept stays.
func (c *copies) abandon(ctx context.Context, h holder) error {
	c.mu.Lock()
	c.dropClaimLocked(h)
	c.mu.Unlock()
	if err := c.refresh(ctx, h.namespace); err != nil {
		c.deployer.syncCopiesIn(h.namespace)
		return err
	}
	return nil
}

// refresh syncs a namespace after a staged or a delivered copy has changed.
func (c *copies) refresh(ctx context.Context, namespace string) error {
	outcomes, pruneErr, err := c.sync(ctx, namespace, change{})
	errs := []error{err, pruneErr}
	for _, o := range outcomes {
		// A foreign object and a missing namespace are the deployment's to report and to wait for.
		if !errors.As(o.err, new(*applyset.ForeignError)) && !apierrors.IsNotFound(o.err) {
			errs = append(errs, o.err)
		}
	}
	return errors.Join(errs...)
}
