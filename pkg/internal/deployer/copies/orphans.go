package copies

import (
	"cmp"
	"context"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// Orphans returns the claims of deployments that are neither in present nor in the inbox.
// The claim on copies that no status accounted for at the start is among them, with an empty name.
func (m *Manager) Orphans(present map[string]bool) []Claim {
	return m.ledger.find(func(deployment string, _ *claim) bool {
		return !present[deployment] && (deployment == nobody || m.options.Inbox.Deployment(deployment) == nil)
	})
}

// Abandon ends an orphaned claim on each copy whose deployment mayPrune approves, and returns the other copies.
// What the deployment had marked as kept is not pruned in any case.
func (m *Manager) Abandon(ctx context.Context, c Claim, mayPrune func(deployment string) bool) (left []applyset.Key, err error) {
	members, err := m.options.Watch.sets.Members(ctx, m.setFor(c.Namespace))
	if err != nil {
		return nil, err
	}
	var dropped []ID
	for _, id := range m.ledger.claimedBy(c.Deployment)[c.Namespace] {
		live := members[id.in(c.Namespace)]
		if live == nil || len(keepersOf(live)) > 0 || mayPrune(cmp.Or(c.Deployment, live.GetLabels()[fleet.LabelFleetCopy])) {
			dropped = append(dropped, id)
		} else {
			left = append(left, id.in(c.Namespace))
		}
	}
	if len(left) > 0 {
		if m.ledger.remove(c, dropped); len(dropped) > 0 {
			m.queue.Add(c.Namespace)
		}
		return left, nil
	}
	m.ledger.end(c)
	if err = m.refresh(ctx, c.Namespace); err != nil {
		m.queue.Add(c.Namespace)
	}
	return nil, err
}

// TakeLeftovers makes the listed copies that no status accounted for at the start the deployment's to keep or to prune.
func (h Holder) TakeLeftovers() { h.manager.ledger.remove(Claim{h.namespace, nobody}, Listed(h.bd)) }

// Leftovers returns the copies that another Cluster delivered and that nobody looks after, each with the namespace of
// that Cluster. inUse reports whether an identity is still that of a Cluster that stands for this cluster.
func (m *Manager) Leftovers(ctx context.Context, inUse func(identity string) bool) map[applyset.Key]string {
	found, sets := map[applyset.Key]string{}, m.options.Watch.sets
	for _, set := range sets.Sets(purpose) {
		if identity := identityOf(set); m.options.Watch.isServed(identity) || inUse(identity) {
			continue
		}
		members, _ := sets.Members(ctx, set)
		for key, live := range members {
			// A copy that a deployment lists is that deployment's to adopt or to report.
			if len(keepersOf(live)) == 0 && !IsListed(m.options.Inbox, key.Namespace, ID{key.Kind, key.Name}) {
				found[key] = set.Namespace
			}
		}
	}
	return found
}

// AnyKept reports whether a namespace holds a copy that is never to be pruned, or may hold one.
func (m *Manager) AnyKept(ctx context.Context, namespace string) bool {
	members, err := m.options.Watch.sets.Members(ctx, m.setFor(namespace))
	for _, live := range members {
		if len(keepersOf(live)) > 0 {
			return true
		}
	}
	return err != nil
}
