package copies

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/release"
)

// nobody is the deployment name under which copies are claimed that no status accounted for at the start.
// That keeps them until the deployer has found out whether a release still uses them.
const nobody = ""

// Claim names what one deployment claims in one namespace.
type Claim struct{ Namespace, Deployment string }

// claim is what a deployment needs in a namespace: what it lists, and what its running release was deployed with.
type claim struct {
	keepResources bool
	// takeOwnership holds the copies that the option of that name applies to: those that are listed beside it.
	takeOwnership []ID
	// yielded holds the copies that the deployment's chart is taking over.
	yielded []ID
	copies  map[ID]claimedCopy
}

type claimedCopy struct {
	// wanted is the source that the deployment asks for.
	wanted desired.CopySource
	// delivered is the source that it has got, and uid is the copy's. Both are zero until the copy is delivered.
	// The two sources differ from the edit of an entry until the copy can follow it.
	delivered desired.CopySource
	uid       types.UID
	// inPlace is nil unless the last sync found the copy there.
	inPlace *Copy
	// withheld is as in the last sync's outcome.
	withheld *fleet.Hold
}

// uses reports whether the deployment asks for a source, or still runs on it.
func (c claimedCopy) uses(source desired.CopySource) bool {
	return c.wanted == source || c.uid != "" && c.delivered == source
}

// claimant is one deployment's claim on one copy, as a sync sees it.
type claimant struct {
	claimedCopy
	deployment                            string
	keepResources, takeOwnership, yielded bool
}

// ledger holds all the claims on one cluster. Its methods make no request.
type ledger struct {
	mu         sync.Mutex
	namespaces map[string]*namespaceState
	// notices wait for each deployment's next status.
	notices map[string][]release.Notice
}

type namespaceState struct {
	// claims, by deployment, are guarded by the ledger's lock.
	claims map[string]*claim

	// syncing is held for a whole sync, and guards outcomes, which are those of the last one.
	syncing  sync.Mutex
	outcomes map[ID]outcome
}

// lockNamespace waits until no sync works on a namespace. The caller must unlock syncing.
func (l *ledger) lockNamespace(namespace string) *namespaceState {
	for {
		l.mu.Lock()
		state := l.namespaceLocked(namespace)
		l.mu.Unlock()
		state.syncing.Lock()
		// The sync before this one drops the state if it leaves no claim.
		l.mu.Lock()
		current := l.namespaces[namespace] == state
		l.mu.Unlock()
		if current {
			return state
		}
		state.syncing.Unlock()
	}
}

func (l *ledger) namespaceLocked(namespace string) *namespaceState {
	if l.namespaces[namespace] == nil {
		l.namespaces[namespace] = &namespaceState{claims: map[string]*claim{}}
	}
	return l.namespaces[namespace]
}

// add adds copies to a deployment's claim, and brings the claim's options up to date. bd is nil for nobody.
// What is known of a copy's delivery stays, unless more is given.
func (l *ledger) add(namespace string, bd *fleet.BundleDeployment, copies map[ID]claimedCopy) {
	l.mu.Lock()
	defer l.mu.Unlock()
	name, claims := nobody, l.namespaceLocked(namespace).claims
	if bd != nil {
		name = bd.Name
	}
	if claims[name] == nil {
		claims[name] = &claim{copies: map[ID]claimedCopy{}}
	}
	c := claims[name]
	for id, added := range copies {
		if added.uid == "" {
			known := c.copies[id]
			added.delivered, added.uid, added.inPlace = known.delivered, known.uid, known.inPlace
			added.withheld = known.withheld
		}
		c.copies[id] = added
	}
	if bd != nil {
		options := bd.Spec.Options
		c.keepResources, c.takeOwnership = options.KeepResources, nil
		if options.Helm != nil && options.Helm.TakeOwnership && namespace == options.ReleaseNamespace() {
			c.takeOwnership = Listed(bd)
		}
	}
}

// remove takes copies out of a claim, if there is one.
func (l *ledger) remove(from Claim, ids []ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if state := l.namespaces[from.Namespace]; state != nil && state.claims[from.Deployment] != nil {
		for _, id := range ids {
			delete(state.claims[from.Deployment].copies, id)
		}
	}
}

// end drops a whole claim.
func (l *ledger) end(c Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.namespaceLocked(c.Namespace).claims, c.Deployment)
}

// claimants returns who claims each copy of a namespace once req is carried out, ordered by name.
func (l *ledger) claimants(state *namespaceState, req request) map[ID][]claimant {
	l.mu.Lock()
	defer l.mu.Unlock()
	claimants := map[ID][]claimant{}
	for _, name := range slices.Sorted(maps.Keys(state.claims)) {
		c := state.claims[name]
		for id, claimed := range c.copies {
			if name != req.deployment || !slices.Contains(req.drop, id) {
				claimants[id] = append(claimants[id], claimant{
					claimedCopy: claimed, deployment: name, keepResources: c.keepResources,
					takeOwnership: slices.Contains(c.takeOwnership, id), yielded: slices.Contains(c.yielded, id),
				})
			}
		}
	}
	return claimants
}

// record takes a sync's outcomes into the claims. It returns the other deployments whose copies have changed.
func (l *ledger) record(namespace string, req request, outcomes map[ID]outcome, recreated []applyset.Key) (changed []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := l.namespaces[namespace]
	if c := state.claims[req.deployment]; c != nil && len(req.drop) > 0 {
		for _, id := range req.drop {
			delete(c.copies, id)
		}
		if len(c.copies) == 0 {
			delete(state.claims, req.deployment)
		}
	}
	for name, c := range state.claims {
		for id, claimed := range c.copies {
			o, synced := outcomes[id]
			if !synced || name == nobody {
				continue
			}
			if claimed.inPlace = nil; o.uid != "" && claimed.uses(o.delivered) {
				claimed.delivered, claimed.uid, claimed.inPlace = o.delivered, o.uid, new(o.asCopy(namespace, id))
			}
			claimed.withheld = o.withheld
			c.copies[id] = claimed
			if key := id.in(namespace); slices.Contains(recreated, key) {
				message := fmt.Sprintf("Recreated the copy %s, because its type or its immutable content changed", key)
				l.notices[name] = append(l.notices[name], release.Notice{Reason: release.ReasonRecreated, Message: message})
			}
			if name != req.deployment && !o.sameAs(state.outcomes[id]) {
				changed = append(changed, name)
			}
		}
	}
	state.outcomes = outcomes
	if len(state.claims) == 0 {
		delete(l.namespaces, namespace)
	}
	return changed
}

// yield marks a copy as one that a chart takes over. It reports false unless that deployment alone claims the copy.
func (l *ledger) yield(by Claim, id ID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := l.namespaces[by.Namespace]
	if state == nil || state.claims[by.Deployment] == nil {
		return false
	}
	for name, c := range state.claims {
		if _, claimed := c.copies[id]; name != nobody && claimed != (name == by.Deployment) {
			return false
		}
	}
	c := state.claims[by.Deployment]
	c.yielded = append(c.yielded, id)
	return true
}

// each calls visit, under the lock, for the claims of one deployment.
func (l *ledger) each(deployment string, visit func(namespace string, c *claim)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for namespace, state := range l.namespaces {
		if c := state.claims[deployment]; c != nil {
			visit(namespace, c)
		}
	}
}

// claimedBy returns what a deployment claims, delivered or not, by namespace.
func (l *ledger) claimedBy(deployment string) map[string][]ID {
	ids := map[string][]ID{}
	l.each(deployment, func(namespace string, c *claim) {
		ids[namespace] = slices.SortedFunc(maps.Keys(c.copies), ID.compare)
	})
	return ids
}

// find returns the claims that match, which is called under the lock.
func (l *ledger) find(match func(deployment string, c *claim) bool) (claims []Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for namespace, state := range l.namespaces {
		for deployment, c := range state.claims {
			if match(deployment, c) {
				claims = append(claims, Claim{namespace, deployment})
			}
		}
	}
	return claims
}

// known returns the namespaces that have a claim, or have had one since their last sync.
func (l *ledger) known() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.namespaces))
}

// TakeNotices returns, once, what was done to a deployment's copies that deserves an Event.
func (m *Manager) TakeNotices(deployment string) []release.Notice {
	m.ledger.mu.Lock()
	defer m.ledger.mu.Unlock()
	notices := m.ledger.notices[deployment]
	delete(m.ledger.notices, deployment)
	return notices
}
