package target

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// NamedGroups returns, sorted, the ClusterGroups that targets and restrictions name.
func NamedGroups(spec *fleet.BundleSpec) (names []string) {
	for i := range spec.Targets {
		names = append(names, spec.Targets[i].ClusterGroup)
	}
	for i := range spec.TargetRestrictions {
		names = append(names, spec.TargetRestrictions[i].ClusterGroup)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

func findGroup(groups []*fleet.ClusterGroup, name string) *fleet.ClusterGroup {
	if i := slices.IndexFunc(groups, func(g *fleet.ClusterGroup) bool { return g.Name == name }); i >= 0 {
		return groups[i]
	}
	return nil
}

// KnownGroups returns what a Bundle remembers of the named groups of one namespace: each
// one's selector as it is now, or as it was known before if the group is missing.
func KnownGroups(b *fleet.Bundle, namespace string, groups []*fleet.ClusterGroup) (known []fleet.KnownClusterGroup) {
	for _, name := range NamedGroups(&b.Spec) {
		group := findGroup(groups, name)
		if group == nil {
			if last, found := lastKnown(b, namespace, name); found {
				known = append(known, last)
			}
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(group.Spec.Selector)
		if err == nil && group.Spec.Selector != nil {
			known = append(known, fleet.KnownClusterGroup{Namespace: namespace, Name: name, Selector: selector.String()})
		}
	}
	return known
}

func lastKnown(b *fleet.Bundle, namespace, name string) (fleet.KnownClusterGroup, bool) {
	for _, group := range b.Status.ClusterGroups {
		if group.Namespace == namespace && group.Name == name {
			return group, true
		}
	}
	return fleet.KnownClusterGroup{}, false
}

// LostGroups returns the named groups that are missing, and that held the cluster when they were last seen.
// Without them the cluster would fall to another target, or lose its exclusion.
func LostGroups(b *fleet.Bundle, c *fleet.Cluster, groups []*fleet.ClusterGroup) (lost []string) {
	for _, name := range NamedGroups(&b.Spec) {
		last, known := lastKnown(b, c.Namespace, name)
		if !known || findGroup(groups, name) != nil {
			continue
		}
		if selector, err := labels.Parse(last.Selector); err != nil || selector.Matches(labels.Set(c.Labels)) {
			lost = append(lost, name)
		}
	}
	return lost
}

// RemovalAwaits is about a cluster that a Bundle was deployed to. It returns the missing groups
// without which nobody can tell that the cluster is no longer targeted, and whether it may still be.
func RemovalAwaits(b *fleet.Bundle, c *fleet.Cluster, groups []*fleet.ClusterGroup) (
	missing []string, mayBeTargeted bool,
) {
	if c.IsDrained() {
		return nil, false
	}
	if lost := LostGroups(b, c, groups); len(lost) > 0 {
		return lost, true
	}
	// This is the spec as it would work if every missing group held the cluster.
	spec := b.Spec
	spec.Targets, spec.TargetRestrictions = slices.Clone(spec.Targets), slices.Clone(spec.TargetRestrictions)
	assume := func(m *fleet.ClusterMatcher) {
		if m.ClusterGroup != "" && findGroup(groups, m.ClusterGroup) == nil {
			missing = append(missing, m.ClusterGroup)
			selector := cmp.Or(m.ClusterSelector, &metav1.LabelSelector{})
			*m = fleet.ClusterMatcher{ClusterName: m.ClusterName, ClusterSelector: selector}
		}
	}
	for i := range spec.TargetRestrictions {
		assume(&spec.TargetRestrictions[i].ClusterMatcher)
	}
	for i := Customizations(&spec); i < len(spec.Targets); i++ {
		if !spec.Targets[i].DoNotDeploy {
			assume(&spec.Targets[i].ClusterMatcher)
		}
	}
	walk := chooser{spec: &spec, cluster: c, groups: groups}
	if applied, err := walk.applied(); err == nil && len(applied) == 0 {
		return nil, false
	}
	slices.Sort(missing)
	return slices.Compact(missing), true
}
