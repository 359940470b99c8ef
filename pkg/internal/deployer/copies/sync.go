package copies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// request is what a deployment wants of a sync, besides its claim. The zero value asks for nothing more.
type request struct {
	deployment string
	// drop leaves the claim, once the sync has succeeded. With markKept those copies stay for good.
	drop     []ID
	markKept bool
	// fromChart are objects that the deployment's chart has given up, and that become copies.
	fromChart []ID
}

// outcome is the state of one claimed copy after a sync.
type outcome struct {
	// source is the one that the copy is to have, of those that are asked for under its name.
	// delivered is the one that it has, which is another only after a write has failed.
	source, delivered desired.CopySource
	// holders are the deployments that use source, and clashing are those that ask for another, which is staged.
	holders, clashing []string
	// sourceUID is that of the source as it was staged.
	sourceUID types.UID
	// uid is empty if the copy is not there.
	uid types.UID
	// digest is of the content. It stays in memory, and in the data of release records.
	digest  string
	secrets redact.Values
	// firstDigest is that of the live copy at its first sync, which synced says there has been.
	firstDigest string
	synced      bool
	// version and restart are those of the staged copy whose content is declared.
	version string
	restart bool
	// borrowed marks an equal copy that is in another Cluster's set.
	borrowed bool
	// isSource marks a destination that is the source itself, on the management cluster. Nothing is ever written there.
	isSource bool
	// everHeld marks a copy that has been in the set since the deployer started.
	everHeld bool
	// withheld is the hold because of which the copy lacks the staged content, or nil.
	withheld *fleet.Hold
	err      error
}

// sync applies the union of a namespace's claims. pruneErr is about copies that nobody claims any more.
func (m *Manager) sync(ctx context.Context, namespace string, req request) (outcomes map[ID]outcome, pruneErr, err error) {
	state := m.ledger.lockNamespace(namespace)
	defer state.syncing.Unlock()
	set, sets := m.setFor(namespace), m.options.Watch.sets
	live, err := sets.Members(ctx, set)
	if err != nil {
		return nil, nil, err
	}
	claimants := m.ledger.claimants(state, req)
	for key := range live {
		// A copy without a claim needs a decision too, since some of those must stay.
		if id := (ID{key.Kind, key.Name}); claimants[id] == nil {
			claimants[id] = nil
		}
	}

	outcomes = map[ID]outcome{}
	var members []applyset.Member
	for id, all := range claimants {
		d := destination{
			ID: id, namespace: namespace, claimants: all, live: live[id.in(namespace)], last: state.outcomes[id],
		}
		member, o := declare(&m.options, req, d)
		member, o = withhold(&m.options, d, member, o)
		if member != nil {
			members = append(members, *member)
		}
		if len(all) > 0 {
			outcomes[id] = o
		}
	}
	result, err := sets.Apply(ctx, set, members)
	if err != nil {
		return nil, nil, err
	}

	for _, member := range members {
		key := applyset.KeyOf(member.Object)
		id := ID{key.Kind, key.Name}
		if o, claimed := outcomes[id]; claimed && !member.Hold {
			outcomes[id] = o.afterApply(member.Object, live[key], result.Live[key], result.Failed[key])
			delete(result.Failed, key)
		}
	}
	if pruneErr = result.Err(); pruneErr != nil {
		// The claim stays, so that the deployment tries again.
		req.drop = nil
	}
	for _, deployment := range m.ledger.record(namespace, req, outcomes, result.Recreated) {
		m.options.Changed(deployment)
	}
	return outcomes, pruneErr, nil
}

// refresh syncs a namespace on no deployment's behalf, and returns the failures that are worth a retry.
func (m *Manager) refresh(ctx context.Context, namespace string) error {
	outcomes, pruneErr, err := m.sync(ctx, namespace, request{})
	errs := []error{err, pruneErr}
	for _, o := range outcomes {
		// A foreign object and a missing namespace are the deployment's to report and to wait for.
		if !errors.As(o.err, new(*applyset.ForeignError)) && !apierrors.IsNotFound(o.err) {
			errs = append(errs, o.err)
		}
	}
	return errors.Join(errs...)
}

// sameAs reports whether a deployment would see no difference between two outcomes.
func (o outcome) sameAs(other outcome) bool {
	return o.source == other.source && o.delivered == other.delivered && o.uid == other.uid &&
		o.digest == other.digest && o.version == other.version && o.restart == other.restart &&
		equality.Semantic.DeepEqual(o.withheld, other.withheld) &&
		slices.Equal(o.clashing, other.clashing) && fmt.Sprint(o.err) == fmt.Sprint(other.err)
}

// asCopy describes a copy that is there.
func (o outcome) asCopy(namespace string, id ID) Copy {
	return Copy{
		ID: id, Namespace: namespace, Digest: o.digest, Secrets: o.secrets, FirstDigest: o.firstDigest,
		Version: o.version, Restart: o.restart, Stale: o.err != nil && !errors.As(o.err, new(*applyset.AlteredError)),
	}
}

// afterApply fills in what the apply made of a declared copy. before and written are nil if it was not in the set then.
func (o outcome) afterApply(declared, before, written applyset.Object, err error) outcome {
	o.err, o.everHeld = err, o.everHeld || written != nil
	if foreign, ok := errors.AsType[*applyset.ForeignError](err); ok {
		switch {
		case foreign.Live.GetUID() == o.sourceUID:
			written, o.isSource, o.err = foreign.Live, true, nil
		case sourceOf(foreign.Live) == sourceOf(declared) && digestOf(foreign.Live) == digestOf(declared):
			written, o.borrowed, o.err = foreign.Live, true, nil
		}
	}
	if written == nil && before == nil {
		return o
	}
	if written == nil {
		written, o.delivered = before, cmp.Or(desired.SourceOfCopy(before), o.source)
	}
	if errors.As(err, new(*applyset.AlteredError)) {
		// Its content changes with each write, and a chart that looks it up must not be upgraded each time.
		return o.withContent(declared, written.GetUID())
	}
	return o.withContent(written, written.GetUID())
}

// withContent returns the outcome of a copy that is there with obj's content.
func (o outcome) withContent(obj applyset.Object, uid types.UID) outcome {
	o.uid, o.digest, o.delivered = uid, digestOf(obj), cmp.Or(o.delivered, o.source)
	if secret, ok := obj.(*corev1.Secret); ok {
		o.secrets = redact.FromData(secret.Data)
	}
	return o
}
