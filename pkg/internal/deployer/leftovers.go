package deployer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/release"
)

// maxLeftovers is how many a condition names.
const maxLeftovers = 10

// leftover is a release or a copy that no deployment looks after, and that is not this Cluster's to remove.
type leftover struct {
	// text names it, with the command that removes it.
	text string
	// near marks one of this Cluster's workspace, or in a namespace that it deploys to.
	// That is likelier an earlier Cluster's than another installation's, and is named first.
	near bool
}

// releaseLeftover advises against hooks, since nobody has verified the record and the user is likely an administrator.
func releaseLeftover(r release.Found, near bool) leftover {
	return leftover{fmt.Sprintf("release %s (helm uninstall -n %s %s --no-hooks)", r.Ref, r.Namespace, r.Name), near}
}

func copyLeftover(key applyset.Key, near bool) leftover {
	return leftover{fmt.Sprintf("%s (kubectl delete -n %s %s %s)", key, key.Namespace, strings.ToLower(key.Kind), key.Name), near}
}

// isNeighbour reports whether a scope is that of a Cluster of this installation that stands for the same cluster.
func (d *Deployer) isNeighbour(scope string) bool {
	cluster := d.Inbox.ClusterWith(scope)
	return cluster != nil && (cluster.Status.ClusterUID == "" || cluster.Status.ClusterUID == d.Connection.ClusterUID())
}

// strangeCopies names the copies that some other Cluster delivered, and that no deployer here looks after.
// used holds the namespaces that this Cluster deploys to.
func (d *Deployer) strangeCopies(ctx context.Context, used map[string]bool) (found []leftover) {
	sets := d.copies.delivered.Sets
	for _, set := range sets.Sets(connection.PurposeDelivered) {
		if identity := connection.IdentityOf(set); d.copies.delivered.Serves(identity) || d.isNeighbour(ScopeOf(identity)) {
			continue
		}
		members, _ := sets.Members(ctx, set)
		for key, live := range members {
			// One that a deployment lists is that deployment's to adopt or to report.
			if len(keepersOf(live)) == 0 && !slices.Contains(d.copies.declaredIn(key.Namespace), copyID{key.Kind, key.Name}) {
				found = append(found, copyLeftover(key, used[key.Namespace] || set.Namespace == d.Cluster.Namespace))
			}
		}
	}
	return found
}

func (d *Deployer) reportLeftovers(found []leftover, sweepErr error) {
	var near, far, parts []string
	for _, l := range found {
		if l.near {
			near = append(near, l.text)
		} else {
			far = append(far, l.text)
		}
	}
	slices.Sort(near)
	slices.Sort(far)
	if names := slices.Compact(append(near, far...)); len(names) > 0 {
		if extra := len(names) - maxLeftovers; extra > 0 {
			names = append(names[:maxLeftovers], fmt.Sprintf("and %d more", extra))
		}
		parts = append(parts, "Left untouched, since another Drover installation or an earlier Cluster deployed them, or they are newer than "+
			"a restored backup. Declare them under the same names to adopt them, or review and remove them on that cluster: "+strings.Join(names, ", "))
	}
	if sweepErr != nil {
		parts = append(parts, "Removing what no deployment declares failed: "+sweepErr.Error())
	}
	d.editContact(func(c *Contact) { c.Leftovers, c.Swept = strings.Join(parts, ". "), true })
}
