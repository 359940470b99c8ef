package deployer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/staging"
	"github.com/drover-io/drover/pkg/internal/release"
)

// nobody holds the copies that were found at the start with no deployment, until the sweep has dealt with their releases.
const nobody = ""

// copyID names a copy within its namespace.
type copyID struct{ kind, name string }

// claim is what one deployment needs in one namespace: what it lists, and what its running release was deployed with.
type claim struct {
	sourceNamespace string
	keep            bool
	// takes holds the copies that takeOwnership is about: those that are listed beside it.
	takes []copyID
	// copies holds each copy's UID, which is empty until it is delivered.
	copies map[copyID]types.UID
}

// holder is a deployment in a namespace.
type holder struct{ namespace, deployment string }

// copies keeps the delivered copies of one cluster: in each namespace, the union of the claims there.
type copies struct {
	deployer  *Deployer
	delivered *connection.Copies

	mu     sync.Mutex
	unions map[string]*union
	// homes holds the namespaces in which each deployment has a claim.
	homes   map[string][]string
	notices map[string][]release.Notice
	removed map[string]bool
}

// union is one namespace. Its claims are under the lock of copies, and the rest under turn.
type union struct {
	turn   sync.Mutex
	claims map[string]*claim
	// outcomes holds how each copy stood after the last sync.
	outcomes map[copyID]outcome
}

func newCopies(d *Deployer, delivered *connection.Copies) *copies {
	return &copies{
		deployer: d, delivered: delivered,
		unions: map[string]*union{}, homes: map[string][]string{}, notices: map[string][]release.Notice{}, removed: map[string]bool{},
	}
}

func idsOf(entries []fleet.DownstreamResource) (ids []copyID) {
	for _, entry := range entries {
		if kind, known := staging.Kind(entry.Kind); known {
			ids = append(ids, copyID{kind, entry.Name})
		}
	}
	return ids
}

func (c *copies) unionLocked(namespace string) *union {
	if c.unions[namespace] == nil {
		c.unions[namespace] = &union{claims: map[string]*claim{}}
	}
	return c.unions[namespace]
}

// claimLocked returns a deployment's claim in a namespace, with the deployment's present options. bd is nil for nobody.
func (c *copies) claimLocked(namespace string, bd *fleet.BundleDeployment) *claim {
	name, u := nobody, c.unionLocked(namespace)
	if bd != nil {
		name = bd.Name
	}
	if u.claims[name] == nil {
		u.claims[name] = &claim{copies: map[copyID]types.UID{}}
		c.homes[name] = append(c.homes[name], namespace)
	}
	if held := u.claims[name]; bd != nil {
		options := bd.Spec.Options
		held.sourceNamespace, held.keep = bundleOf(bd).Namespace, options.KeepResources
		held.takes = nil
		if options.Helm != nil && options.Helm.TakeOwnership && namespace == options.ReleaseNamespace() {
			held.takes = idsOf(options.DownstreamResources)
		}
	}
	return u.claims[name]
}

func (c *copies) dropClaimLocked(h holder) {
	delete(c.unionLocked(h.namespace).claims, h.deployment)
	c.homes[h.deployment] = slices.DeleteFunc(slices.Clone(c.homes[h.deployment]), func(namespace string) bool { return namespace == h.namespace })
	if len(c.homes[h.deployment]) == 0 {
		delete(c.homes, h.deployment)
	}
}

// unclaim takes copies out of a claim, if there is one.
func (c *copies) unclaim(h holder, ids []copyID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if u := c.unions[h.namespace]; u != nil && u.claims[h.deployment] != nil {
		held := u.claims[h.deployment]
		held.copies = maps.Clone(held.copies)
		maps.DeleteFunc(held.copies, func(id copyID, _ types.UID) bool { return slices.Contains(ids, id) })
	}
}

// survey rebuilds the claims from the deployments' statuses and the live copies.
func (c *copies) survey(ctx context.Context) error {
	d := c.deployer
	deployments := d.Inbox.Deployments()
	live := map[string][]copyID{}
	for _, set := range c.delivered.Sets.Sets(connection.PurposeDelivered) {
		if connection.IdentityOf(set) != d.Identity {
			continue
		}
		members, err := c.delivered.Sets.Members(ctx, set)
		if err != nil {
			return err
		}
		for key := range members {
			live[key.Namespace] = append(live[key.Namespace], copyID{key.Kind, key.Name})
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, bd := range deployments {
		for _, held := range bd.Status.Copies {
			if bd.Annotations[fleet.AnnotationClusterIdentity] == d.Identity && !bd.Status.Removed {
				c.claimLocked(held.Namespace, desired.WithEffectiveOptions(bd)).copies[copyID{held.Kind, held.Name}] = held.UID
				live[held.Namespace] = slices.DeleteFunc(live[held.Namespace], func(id copyID) bool { return id == copyID{held.Kind, held.Name} })
			}
		}
	}
	// No status accounts for the rest. A deployment that was cut off before it wrote one may run on them.
	for namespace, ids := range live {
		heirs := []*fleet.BundleDeployment{nil}
		for _, bd := range deployments {
			if bd.Spec.Options.ReleaseNamespace() == namespace && status.State(bd) == fleet.WaitApplied {
				heirs = append(heirs, bd)
			}
		}
		for _, id := range ids {
			for _, heir := range heirs {
				c.claimLocked(namespace, heir).copies[id] = ""
			}
		}
	}
	return nil
}

// declaredIn returns the copies that some deployment lists for a namespace, whether or not it has claimed them yet.
func (c *copies) declaredIn(namespace string) (ids []copyID) {
	for _, bd := range c.deployer.Inbox.Deployments() {
		if !bd.Spec.Remove && bd.Spec.Options.ReleaseNamespace() == namespace {
			ids = append(ids, idsOf(bd.Spec.Options.DownstreamResources)...)
		}
	}
	return ids
}

func (c *copies) namespaces() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.unions))
}

func (c *copies) claimedIn(namespace string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unions[namespace] != nil
}

// claimsOf returns what a deployment claims, delivered or not, by namespace.
func (c *copies) claimsOf(name string) map[string][]copyID {
	c.mu.Lock()
	defer c.mu.Unlock()
	claims := map[string][]copyID{}
	for _, namespace := range c.homes[name] {
		claims[namespace] = slices.SortedFunc(maps.Keys(c.unions[namespace].claims[name].copies), func(a, b copyID) int {
			return cmp.Or(strings.Compare(a.kind, b.kind), strings.Compare(a.name, b.name))
		})
	}
	return claims
}

// namespacesUsing returns the namespaces in which a staged copy is claimed.
func (c *copies) namespacesUsing(staged string) (namespaces []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for namespace, u := range c.unions {
		for _, held := range u.claims {
			for id := range held.copies {
				if naming.StagedCopy(id.kind, held.sourceNamespace, id.name) == staged {
					namespaces = append(namespaces, namespace)
				}
			}
		}
	}
	return namespaces
}

// holdersBeyond returns the claims of deployments that are not present.
func (c *copies) holdersBeyond(present map[string]bool) (holders []holder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, namespaces := range c.homes {
		for _, namespace := range namespaces {
			if !present[name] && (name == nobody || c.deployer.Inbox.Deployment(name) == nil) {
				holders = append(holders, holder{namespace, name})
			}
		}
	}
	return holders
}

// heldBy returns the delivered copies that a deployment claims, for its status.
func (c *copies) heldBy(name string) (held []fleet.HeldCopy) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, namespace := range c.homes[name] {
		for id, uid := range c.unions[namespace].claims[name].copies {
			if uid != "" {
				held = append(held, fleet.HeldCopy{Kind: id.kind, Namespace: namespace, Name: id.name, UID: uid})
			}
		}
	}
	slices.SortFunc(held, func(a, b fleet.HeldCopy) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name))
	})
	return held
}

func (c *copies) takeNotices(name string) []release.Notice {
	c.mu.Lock()
	defer c.mu.Unlock()
	notices := c.notices[name]
	delete(c.notices, name)
	return notices
}

// wasRemoved reports, once, that a deployment has left by the handshake, so that its going needs no sweep.
func (c *copies) wasRemoved(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	removed := c.removed[name]
	delete(c.removed, name)
	delete(c.notices, name)
	return removed
}
