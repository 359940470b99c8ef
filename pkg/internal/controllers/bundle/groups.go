package bundle

import (
	"fmt"
	"slices"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// maxKnownGroups bounds the status of a Bundle that is mapped to many namespaces.
const maxKnownGroups = 500

const missingGroupRemedy = "create the group, or take it out of the targets"

// checkGroups holds the clusters whose ClusterGroup has gone, and returns the groups for the status.
func checkGroups(m *clients.Management, b *fleet.Bundle, namespaces []string, targeted []*placement) (
	known []fleet.KnownClusterGroup,
) {
	if len(target.NamedGroups(&b.Spec)) == 0 {
		return nil
	}
	for _, namespace := range namespaces {
		groups := m.Groups.In(namespace)
		known = append(known, target.KnownGroups(b, namespace, groups)...)
		version := desired.VersionOf(groups)
		for _, p := range targeted {
			if p.cluster.Namespace != namespace || p.current() {
				continue
			}
			if lost := target.LostGroups(b, p.cluster, groups); len(lost) > 0 {
				p.held = true
				p.failure = fmt.Errorf("it stays as it is, since its ClusterGroup %s no longer exists: %s",
					rollout.List(lost, 10), missingGroupRemedy)
			} else if p.want.groupsVersion != version {
				// The groups have changed since the cluster was targeted, perhaps while one was being made again.
				// Another reconcile follows.
				p.held = true
			}
		}
	}
	return known[:min(len(known), maxKnownGroups)]
}

// certainlyUntargeted leaves out, and reports, the placements that a missing ClusterGroup might still target.
func certainlyUntargeted(m *clients.Management, b *fleet.Bundle, namespaces []string, untargeted []*placement,
	out *report,
) []*placement {
	var clusters, groups []string
	certain := slices.DeleteFunc(untargeted, func(p *placement) bool {
		if p.clusterGone() || !slices.Contains(namespaces, p.cluster.Namespace) {
			return false
		}
		// If no group is missing, it is targeted by a change that has just reached the cache.
		// Another reconcile follows.
		missing, mayBeTargeted := target.RemovalAwaits(b, p.cluster, m.Groups.In(p.cluster.Namespace))
		if len(missing) > 0 {
			clusters, groups = append(clusters, p.id()), append(groups, missing...)
		}
		return mayBeTargeted
	})
	if len(clusters) > 0 {
		slices.Sort(groups)
		out.notes[fleet.ConditionRemovalHeld] = status.Note{Reason: "ClusterGroupMissing", Message: fmt.Sprintf(
			"the targets name ClusterGroup %s, which does not exist, so the release stays on %s: %s",
			rollout.List(slices.Compact(groups), 10), rollout.List(clusters, listedClusters), missingGroupRemedy)}
	}
	return certain
}

// missingGroups lists the ClusterGroups that the targets name and the namespace lacks.
func missingGroups(m *clients.Management, b *fleet.Bundle, namespace string) (names []string) {
	for i := range b.Spec.Targets {
		name := b.Spec.Targets[i].ClusterGroup
		if name != "" && m.Groups.Cached(namespace, name) == nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
