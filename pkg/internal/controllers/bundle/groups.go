package bundle

import (
	"fmt"
	"slices"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// maxKnownGroups bounds the status of a Bundle that is mapped to many namespaces.
const maxKnownGroups = 500

const missingGroupRemedy = "create the group, or take it out of the targets"

// checkGroups keeps changes from the clusters whose ClusterGroup has gone, and returns the groups for the status.
func (p *pass) checkGroups() (known []fleet.KnownClusterGroup) {
	if len(target.NamedGroups(&p.bundle.Spec)) == 0 {
		return nil
	}
	for _, namespace := range p.memory.targeting.namespaces {
		groups := p.Groups.In(namespace)
		known = append(known, target.KnownGroups(p.bundle, namespace, groups)...)
		current := stamp(groups)
		for _, s := range p.targeted {
			if s.cluster.Namespace != namespace || s.current() {
				continue
			}
			if lost := target.LostGroups(p.bundle, s.cluster, groups); len(lost) > 0 {
				s.held, s.failure = true, fmt.Errorf("it stays as it is, since its ClusterGroup %s no longer exists: %s", rollout.List(lost, 10), missingGroupRemedy)
			} else if s.want.groups != current {
				// The groups have changed since the cluster was targeted, perhaps while one was being made again. Another pass follows.
				s.held = true
			}
		}
	}
	return known[:min(len(known), maxKnownGroups)]
}

// withoutMissingGroups returns those of the sites that are known not to be targeted, and reports the others.
func (p *pass) withoutMissingGroups(untargeted []*site) []*site {
	var clusters, names []string
	certain := slices.DeleteFunc(untargeted, func(s *site) bool {
		if s.departed() || !slices.Contains(p.memory.targeting.namespaces, s.cluster.Namespace) {
			return false
		}
		// Without a missing group it is targeted by a change that has just reached the cache, and another pass follows.
		missing, mayBeTargeted := target.RemovalAwaits(p.bundle, s.cluster, p.Groups.In(s.cluster.Namespace))
		if len(missing) > 0 {
			clusters, names = append(clusters, s.id()), append(names, missing...)
		}
		return mayBeTargeted
	})
	if len(clusters) > 0 {
		slices.Sort(names)
		p.notes[fleet.ConditionRemovalHeld] = status.Note{Reason: "ClusterGroupMissing", Message: fmt.Sprintf(
			"the targets name ClusterGroup %s, which does not exist, so the release stays on %s: %s",
			rollout.List(slices.Compact(names), 10), rollout.List(clusters, listedClusters), missingGroupRemedy)}
	}
	return certain
}
