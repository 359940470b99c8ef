package copies

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
)

// Inbox is the cluster namespace on the management cluster. Its reads come from caches that have synced,
// return nil for what is absent, and return shared objects.
type Inbox interface {
	Deployment(name string) *fleet.BundleDeployment
	Deployments() []*fleet.BundleDeployment
	Secret(name string) *corev1.Secret
	ConfigMap(name string) *corev1.ConfigMap
}

type Options struct {
	Cluster  types.NamespacedName
	Identity string
	Inbox    Inbox
	Watch    *Watch
	Queue    work.Options
	// Working reports whether anything may be written. Call SyncAll when that becomes true.
	Working func() bool
	// Changed, which must not block, is called with each deployment whose copies have changed.
	Changed func(deployment string)
	// HasDeployment reports whether the Cluster has a deployment that has, or may have had, this name.
	HasDeployment func(name string) bool
	// MayTake decides whether a copy that another Cluster delivered is adopted.
	MayTake func(ForeignCopy) bool
	// HoldOf returns a deployment's hold, or the cluster's if there is no deployment of that name.
	HoldOf func(deployment string) Hold
}

// Manager keeps the copies of one Cluster: in each namespace, the union of the claims there.
type Manager struct {
	options Options
	// queue holds the namespaces to sync.
	queue  *work.Queue[string]
	ledger ledger
}

// Start returns a Manager that works until ctx ends.
func Start(ctx context.Context, options Options) *Manager {
	m := &Manager{options: options}
	m.ledger.namespaces, m.ledger.notices = map[string]*namespaceState{}, map[string][]release.Notice{}
	m.queue = work.New(ctx, options.Queue, func(ctx context.Context, namespace string) error {
		if !options.Working() {
			return nil
		}
		return m.refresh(ctx, namespace)
	})
	options.Watch.managers.Store(options.Identity, m)
	return m
}

// Close waits for the syncs under way. Call it after the Manager's context has ended.
func (m *Manager) Close() {
	m.queue.Wait()
	m.options.Watch.managers.CompareAndDelete(m.options.Identity, m)
}

// Load rebuilds the claims from the deployments' statuses and the live copies. Call it once, before any work.
func (m *Manager) Load(ctx context.Context) error {
	deployments, sets := m.options.Inbox.Deployments(), m.options.Watch.sets
	live := map[applyset.Key]desired.CopySource{}
	for _, set := range sets.Sets(purpose) {
		if identityOf(set) != m.options.Identity {
			continue
		}
		members, err := sets.Members(ctx, set)
		if err != nil {
			return err
		}
		for key, obj := range members {
			live[key] = desired.SourceOfCopy(obj)
		}
	}
	unaccounted := maps.Clone(live)
	for _, bd := range deployments {
		if bd.Annotations[fleet.AnnotationClusterIdentity] != m.options.Identity || bd.Status.Removed {
			continue
		}
		bd = desired.WithEffectiveOptions(bd)
		listed := listedSources(bd)
		for _, held := range bd.Status.Copies {
			id, source := ID{held.Kind, held.Name}, desired.SourceOfHeld(sourceNamespaceOf(bd), held)
			if has, exists := live[id.in(held.Namespace)]; exists && has.Name != "" && has == listed[id] {
				// The copy may have followed an edit after the status was last written, and must not go back.
				source = has
			}
			m.ledger.add(held.Namespace, bd, map[ID]claimedCopy{id: {wanted: source, delivered: source, uid: held.UID}})
			delete(unaccounted, id.in(held.Namespace))
		}
	}
	for key, source := range unaccounted {
		id := ID{key.Kind, key.Name}
		m.ledger.add(key.Namespace, nil, map[ID]claimedCopy{id: {}})
		source.Kind, source.Name = id.Kind, cmp.Or(source.Name, id.Name)
		// A deployment that was cut off before it wrote its status may be running on the copy.
		for _, bd := range deployments {
			if bd.Spec.Options.ReleaseNamespace() == key.Namespace && status.State(bd) == fleet.WaitApplied {
				source.Namespace = sourceNamespaceOf(bd)
				m.ledger.add(key.Namespace, bd, map[ID]claimedCopy{id: {wanted: source}})
			}
		}
	}
	return nil
}

// SyncAll queues every namespace that has copies.
func (m *Manager) SyncAll() {
	for _, namespace := range m.ledger.known() {
		m.queue.Add(namespace)
	}
}

// StagedCopyChanged queues the namespaces to which the staged copy of that name is delivered.
func (m *Manager) StagedCopyChanged(name string) {
	uses := func(_ string, c *claim) bool {
		for _, claimed := range c.copies {
			if claimed.wanted.StagedName() == name ||
				claimed.delivered != claimed.wanted && claimed.delivered.StagedName() == name {
				return true
			}
		}
		return false
	}
	for _, c := range m.ledger.find(uses) {
		m.queue.Add(c.Namespace)
	}
}

// SpecChanged queues the namespace that a change of a deployment's spec affects.
// For an addition old is nil, and for a deletion now is.
func (m *Manager) SpecChanged(old, now *fleet.BundleDeployment) {
	switch {
	case old != nil && len(old.Spec.Options.DownstreamResources) > 0:
		// A copy may have stayed only because this deployment was about to claim it.
		m.queue.Add(old.Spec.Options.ReleaseNamespace())
	case old == nil && slices.Contains(m.ledger.known(), now.Spec.Options.ReleaseNamespace()):
		// A copy that others wait for may be labelled with this deployment's name, and can be adopted now.
		m.queue.Add(now.Spec.Options.ReleaseNamespace())
	}
}

// setFor returns the apply set of the Cluster's copies in a namespace.
func (m *Manager) setFor(namespace string) applyset.Set {
	return applyset.Set{
		Purpose: purpose, Owner: fleet.GroupVersion.WithKind("Cluster"),
		Namespace: m.options.Cluster.Namespace, Name: m.options.Cluster.Name, Scope: m.options.Identity + "/" + namespace,
	}
}

// Orphans returns the claims of deployments that are neither in present nor in the inbox.
// The claim on copies that no status accounted for at the start is among them, with an empty name.
func (m *Manager) Orphans(present map[string]bool) []Claim {
	return m.ledger.find(func(deployment string, _ *claim) bool {
		return !present[deployment] && (deployment == nobody || m.options.Inbox.Deployment(deployment) == nil)
	})
}

// Abandon ends an orphaned claim on each copy whose deployment mayPrune approves, and returns the other copies.
// What the deployment had marked as kept is not pruned in any case.
func (m *Manager) Abandon(
	ctx context.Context, c Claim, mayPrune func(deployment string) bool,
) (left []applyset.Key, err error) {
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
