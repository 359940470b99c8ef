package deployer

import (
	"context"
	"fmt"
	"slices"
	"strings"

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
	// That is more likely an earlier Cluster's than another installation's, and is named first.
	near bool
}

// releaseLeftover advises against hooks, since nobody has verified the record and the user is likely an administrator.
func releaseLeftover(r release.Found, near bool) leftover {
	return leftover{fmt.Sprintf("release %s (helm uninstall -n %s %s --no-hooks)", r.Ref, r.Namespace, r.Name), near}
}

func copyLeftover(key applyset.Key, near bool) leftover {
	text := fmt.Sprintf("%s (kubectl delete -n %s %s %s)", key, key.Namespace, strings.ToLower(key.Kind), key.Name)
	return leftover{text, near}
}

// sharesCluster reports whether a scope is that of a Cluster of this installation that stands for the same cluster.
func (s *sweeper) sharesCluster(scope string) bool {
	cluster := s.Inbox.ClusterWith(scope)
	return cluster != nil && (cluster.Status.ClusterUID == "" || cluster.Status.ClusterUID == s.Connection.ClusterUID())
}

// copyLeftovers names the copies that some other Cluster delivered, and that no deployer here looks after.
// used holds the namespaces that this Cluster deploys to.
func (s *sweeper) copyLeftovers(ctx context.Context, used map[string]bool) (found []leftover) {
	inUse := func(identity string) bool { return s.sharesCluster(ScopeOf(identity)) }
	for key, workspace := range s.copies.Leftovers(ctx, inUse) {
		found = append(found, copyLeftover(key, used[key.Namespace] || workspace == s.Cluster.Namespace))
	}
	return found
}

func (s *sweeper) reportLeftovers(found []leftover, sweepErr error) {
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
		parts = append(parts, "Left untouched, since another Drover installation or an earlier Cluster deployed them, "+
			"or they are newer than a restored backup. Declare them under the same names to adopt them, "+
			"or review and remove them on that cluster: "+strings.Join(names, ", "))
	}
	if sweepErr != nil {
		parts = append(parts, "Removing what no deployment declares failed: "+sweepErr.Error())
	}
	s.contact.update(func(c *contactState) { c.contact.Leftovers, c.contact.Swept = strings.Join(parts, ". "), true })
}
