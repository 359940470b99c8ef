package copies

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/release"
)

// Holder acts on the copies of one deployment. It is good for one reconcile.
type Holder struct {
	manager *Manager
	bd      *fleet.BundleDeployment
	// namespace is the release's, to which the listed copies go.
	namespace string
	watch     func(downstream.ObjectRef)
}

// For returns a deployment's Holder. It calls watch for each object of someone else's that the deployment depends on.
func (m *Manager) For(bd *fleet.BundleDeployment, watch func(downstream.ObjectRef)) Holder {
	return Holder{manager: m, bd: bd, namespace: bd.Spec.Options.ReleaseNamespace(), watch: watch}
}

// Copy is a copy that is in place.
type Copy struct {
	ID
	Namespace string
	// Digest stands for the content, and Secrets holds the values that must not be shown.
	Digest  string
	Secrets redact.Values
	// FirstDigest is of the content that this deployer first found there, and is empty if the copy was absent then.
	FirstDigest string
	// Version and Restart are what a Rotation has noted on the staged copy.
	Version string
	Restart bool
	// Stale says that the last write failed, so the copy may lack the staged content.
	Stale bool
}

type Delivery struct {
	Copies []Copy
	// Altered names the copies that do not stay as they are written. They are there, so the release can go ahead.
	Altered error
	// Handover goes to the release engine.
	Handover *Handover
}

// WriteError is a failure to write copies.
type WriteError struct{ Err error }

func (e WriteError) Error() string { return "delivering copies: " + e.Err.Error() }
func (e WriteError) Unwrap() error { return e.Err }

// WriteFailure joins errors into a WriteError. It returns nil if they are all nil.
func WriteFailure(errs ...error) error {
	if err := errors.Join(errs...); err != nil {
		return WriteError{err}
	}
	return nil
}

// NotStagedError is the wait for a copy that the server has not staged.
type NotStagedError struct{ error }

func (e NotStagedError) Unwrap() error { return e.error }

// Deliver claims the listed copies and writes them, ahead of an upgrade of the release ref. It calls createNamespace
// if their namespace turns out to be missing. After an error, the Delivery still has the copies that are in place.
func (h Holder) Deliver(ctx context.Context, ref release.Ref, createNamespace func() error) (Delivery, error) {
	delivery, ids := Delivery{Handover: &Handover{ctx: ctx, holder: h}}, Listed(h.bd)
	if len(ids) == 0 {
		return delivery, nil
	}
	h.Claim(ids)
	outcomes, _, err := h.manager.sync(ctx, h.namespace, request{deployment: h.bd.Name})
	if err == nil && slices.ContainsFunc(ids, func(id ID) bool { return apierrors.IsNotFound(outcomes[id].err) }) {
		if err := createNamespace(); err != nil {
			return delivery, err
		}
		outcomes, _, err = h.manager.sync(ctx, h.namespace, request{deployment: h.bd.Name})
	}
	if err != nil {
		return delivery, WriteFailure(err)
	}

	var waits, unwritten, altered []error
	sources := listedSources(h.bd)
	for _, id := range ids {
		o := outcomes[id]
		switch err := h.failureOf(id.in(h.namespace), o); {
		case err == nil:
		case belongsToRelease(o, ref):
			delivery.Handover.fromChart = append(delivery.Handover.fromChart, id)
			continue
		case o.uid != "" && errors.As(o.err, new(*applyset.AlteredError)):
			altered = append(altered, err)
		default:
			unwritten = append(unwritten, err)
			continue
		}
		if err := h.waitFor(id, sources[id], o); err != nil {
			waits = append(waits, err)
		} else {
			delivery.Copies = append(delivery.Copies, o.asCopy(h.namespace, id))
		}
	}
	delivery.Altered = WriteFailure(altered...)
	return delivery, errors.Join(append(waits, WriteFailure(unwritten...))...)
}

// waitFor says why the deployment has to wait for a copy although no write has failed.
func (h Holder) waitFor(id ID, wanted desired.CopySource, o outcome) error {
	switch {
	case o.withheld != nil && (o.uid == "" || o.delivered != wanted):
		return fault.Waiting("%s is shared with another release and stays as it is, because %s",
			id.in(h.namespace), hold.Describe(*o.withheld))
	case o.source == wanted && o.uid != "":
		return nil
	case slices.Contains(o.clashing, h.bd.Name):
		return fault.Waiting("%s %s/%s is already a copy of %s, which clashes with %s: "+
			"rename one source, give one copy another name with as, or use another namespace",
			id.Kind, h.namespace, id.Name, o.source, wanted)
	case wanted.Keys != "":
		return NotStagedError{fault.Waiting("waiting for %s %q of namespace %q, which is missing there, "+
			"may not be copied, or lacks one of the keys %s", id.Kind, wanted.Name, wanted.Namespace, wanted.Keys)}
	}
	return NotStagedError{fault.Waiting("waiting for %s %q of namespace %q, which is missing there or may not be copied",
		id.Kind, wanted.Name, wanted.Namespace)}
}

// failureOf says why a copy could not be written. It watches an object in the copy's place that is someone else's.
func (h Holder) failureOf(key applyset.Key, o outcome) error {
	foreign, isForeign := errors.AsType[*applyset.ForeignError](o.err)
	if isForeign || o.borrowed {
		h.watch(downstream.ObjectRef{Resource: ID{Kind: key.Kind}.Resource(), Namespace: key.Namespace, Name: key.Name})
	}
	switch {
	case isForeign && sourceOf(foreign.Live) != "" && !applyset.IsClone(foreign.Live):
		return fault.Waiting("%s is a copy of %s, delivered for another Cluster or by another Drover installation: "+
			"rename the source, use another namespace, or remove the copy if nothing needs it", key, sourceOf(foreign.Live))
	case isForeign:
		return fault.Waiting("%s exists and was not created by Drover, so it is left untouched: "+
			"remove it, rename the source, or set helm.takeOwnership to adopt it", key)
	case o.err == nil || !slices.Contains(o.holders, h.bd.Name):
		return nil
	}
	// Only the text is kept, so that the deployment is retried whatever kind of error this is.
	return errors.New(o.err.Error())
}

// Claim adds listed copies to the deployment's claim in its release's namespace. The next sync writes them.
func (h Holder) Claim(ids []ID) {
	sources, claimed := listedSources(h.bd), map[ID]claimedCopy{}
	for _, id := range ids {
		claimed[id] = claimedCopy{wanted: sources[id]}
	}
	h.manager.ledger.add(h.namespace, h.bd, claimed)
}

// Held returns the delivered copies that the deployment claims, for its status.
func (h Holder) Held() (held []fleet.HeldCopy) {
	h.manager.ledger.each(h.bd.Name, func(namespace string, c *claim) {
		for id, claimed := range c.copies {
			if claimed.uid == "" {
				continue
			}
			entry := fleet.HeldCopy{Kind: id.Kind, Namespace: namespace, Name: id.Name, UID: claimed.uid}
			if entry.Keys = claimed.delivered.KeyList(); claimed.delivered.Name != id.Name {
				entry.Source = claimed.delivered.Name
			}
			held = append(held, entry)
		}
	})
	slices.SortFunc(held, func(a, b fleet.HeldCopy) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), ID{a.Kind, a.Name}.compare(ID{b.Kind, b.Name}))
	})
	return held
}

// InPlace returns the copies that the deployment has been given, as the last sync left them. It waits for none.
func (h Holder) InPlace() (copies []Copy) {
	h.manager.ledger.each(h.bd.Name, func(_ string, c *claim) {
		for _, claimed := range c.copies {
			if claimed.inPlace != nil {
				copies = append(copies, *claimed.inPlace)
			}
		}
	})
	slices.SortFunc(copies, func(a, b Copy) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), a.compare(b.ID))
	})
	return copies
}

// Unclaimed returns the listed copies that the deployment does not claim, although they have been delivered
// under this identity or another.
func (h Holder) Unclaimed(ctx context.Context) (ids []ID, err error) {
	claimed := h.manager.ledger.claimedBy(h.bd.Name)[h.namespace]
	unclaimed := slices.DeleteFunc(Listed(h.bd), func(id ID) bool { return slices.Contains(claimed, id) })
	if len(unclaimed) == 0 {
		return nil, nil
	}
	sets, sources := h.manager.options.Watch.sets, listedSources(h.bd)
	for _, set := range sets.Sets(purpose) {
		if set.Scope != identityOf(set)+"/"+h.namespace {
			continue
		}
		members, err := sets.Members(ctx, set)
		if err != nil {
			return nil, err
		}
		for _, id := range unclaimed {
			if live := members[id.in(h.namespace)]; live != nil && desired.SourceOfCopy(live) == sources[id] {
				ids = append(ids, id)
			}
		}
	}
	return ids, nil
}

// Refresh syncs what the deployment claims, and returns what keeps that from being current.
func (h Holder) Refresh(ctx context.Context) error {
	var errs []error
	claims := h.manager.ledger.claimedBy(h.bd.Name)
	for _, namespace := range slices.Sorted(maps.Keys(claims)) {
		outcomes, _, err := h.manager.sync(ctx, namespace, request{deployment: h.bd.Name})
		errs = append(errs, err)
		for _, id := range claims[namespace] {
			// A namespace that is gone has taken the release with it, and the status reports that instead.
			if !apierrors.IsNotFound(outcomes[id].err) {
				errs = append(errs, h.failureOf(id.in(namespace), outcomes[id]))
			}
		}
	}
	return errors.Join(errs...)
}

// Narrow gives up the copies that the deployment does not list. Call it once no release of its own needs them.
func (h Holder) Narrow(ctx context.Context) error { return h.dropAllBut(ctx, Listed(h.bd), false) }

// Leave gives up all the deployment's copies. With keepResources, they are marked as kept first.
func (h Holder) Leave(ctx context.Context) error {
	if err := h.dropAllBut(ctx, nil, h.bd.Spec.Options.KeepResources); err != nil {
		return err
	}
	// It may have listed copies that it never came to claim.
	_, pruneErr, err := h.manager.sync(ctx, h.namespace, request{deployment: h.bd.Name})
	return errors.Join(err, pruneErr)
}

func (h Holder) dropAllBut(ctx context.Context, listed []ID, markKept bool) error {
	claims := h.manager.ledger.claimedBy(h.bd.Name)
	for _, namespace := range slices.Sorted(maps.Keys(claims)) {
		// The claim takes on the deployment's present options.
		h.manager.ledger.add(namespace, h.bd, nil)
		moved := namespace != h.namespace
		req := request{
			deployment: h.bd.Name,
			drop:       slices.DeleteFunc(claims[namespace], func(id ID) bool { return !moved && slices.Contains(listed, id) }),
			// With keepResources, the objects that a move leaves in the old namespace still use their copies.
			markKept: markKept || moved && h.bd.Spec.Options.KeepResources,
		}
		if len(req.drop) == 0 {
			continue
		}
		if _, pruneErr, err := h.manager.sync(ctx, namespace, req); err != nil || pruneErr != nil {
			// Only the text is kept, so that the deployment is retried whatever kind of error this is.
			return errors.New(errors.Join(err, pruneErr).Error())
		}
	}
	return nil
}
