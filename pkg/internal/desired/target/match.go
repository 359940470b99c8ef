package target

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// mismatch is the first part of a matcher that a cluster fails.
type mismatch int

const (
	matched mismatch = iota
	noMatcher
	wrongName
	wrongLabels
	wrongGroup
	drained
)

// Matches reports whether a cluster meets every part of m. groups are the
// ClusterGroups of the cluster's namespace. An error means that it is not known.
func Matches(m fleet.ClusterMatcher, c *fleet.Cluster, groups []*fleet.ClusterGroup) (bool, error) {
	result, err := match(m, c, groups)
	return err == nil && result == matched, err
}

func match(m fleet.ClusterMatcher, c *fleet.Cluster, groups []*fleet.ClusterGroup) (mismatch, error) {
	if m == (fleet.ClusterMatcher{}) {
		return noMatcher, nil
	}
	if m.ClusterName != "" && m.ClusterName != c.Name && m.ClusterName != c.Labels[fleet.LabelDisplayName] {
		return wrongName, nil
	}
	if m.ClusterSelector != nil {
		if ok, err := selects("clusterSelector", m.ClusterSelector, c.Labels); !ok {
			return wrongLabels, err
		}
	}
	if m.ClusterGroup != "" || m.ClusterGroupSelector != nil {
		if ok, err := matchGroup(m, c, groups); !ok {
			return wrongGroup, err
		}
	}
	return matched, nil
}

func matchGroup(m fleet.ClusterMatcher, c *fleet.Cluster, groups []*fleet.ClusterGroup) (bool, error) {
	wanted, err := compile("clusterGroupSelector", cmp.Or(m.ClusterGroupSelector, &metav1.LabelSelector{}))
	if err != nil {
		return false, err
	}
	found, err := inAny(c, groups, func(g *fleet.ClusterGroup) bool {
		return (m.ClusterGroup == "" || m.ClusterGroup == g.Name) && wanted.Matches(labels.Set(g.Labels))
	})
	if found || m.ClusterGroup != "" || !wanted.Matches(labels.Set{}) {
		return found, err
	}
	if wanted.Empty() {
		return true, nil
	}
	// A cluster in no group is tested as if its group had no labels.
	grouped, err := inAny(c, groups, func(*fleet.ClusterGroup) bool { return true })
	return !grouped && err == nil, err
}

// inAny reports a broken group only if the answer depends on it.
func inAny(c *fleet.Cluster, groups []*fleet.ClusterGroup, consider func(*fleet.ClusterGroup) bool) (bool, error) {
	var broken error
	for _, group := range groups {
		if !consider(group) {
			continue
		}
		member, err := InGroup(c, group)
		if member {
			return true, nil
		}
		// Caches list in no fixed order, and the message must not flap.
		if err != nil && (broken == nil || err.Error() < broken.Error()) {
			broken = err
		}
	}
	return false, broken
}

func InGroup(c *fleet.Cluster, group *fleet.ClusterGroup) (bool, error) {
	if group.Namespace != c.Namespace {
		return false, nil
	}
	return selects("the selector of ClusterGroup "+group.Name, group.Spec.Selector, c.Labels)
}

// selects treats a nil selector as matching nothing.
func selects(what string, selector *metav1.LabelSelector, set map[string]string) (bool, error) {
	compiled, err := compile(what, selector)
	return err == nil && compiled.Matches(labels.Set(set)), err
}

func compile(what string, selector *metav1.LabelSelector) (labels.Selector, error) {
	compiled, err := Selector(selector)
	if err != nil {
		return nil, fault.Permanent("%s is invalid: %w", what, err)
	}
	return compiled, nil
}

// Selector is metav1.LabelSelectorAsSelector with an error that is fit for a status. The library names whichever
// bad label its walk of a map meets first, and a message that changes by itself would be written again for ever.
func Selector(selector *metav1.LabelSelector) (labels.Selector, error) {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	if err == nil {
		return compiled, nil
	}
	_, sortedErr := metav1.LabelSelectorAsSelector(BothSelectors(&metav1.LabelSelector{}, selector))
	return nil, cmp.Or(sortedErr, err)
}

// Namespaces returns, sorted, the namespaces whose Clusters a Bundle may target:
// its own, and those that a BundleNamespaceMapping beside it adds.
func Namespaces(b *fleet.Bundle, mappings []*fleet.BundleNamespaceMapping, namespaces []*corev1.Namespace) (
	[]string, error,
) {
	out := []string{b.Namespace}
	for _, mapping := range SortedByName(mappings) {
		if mapping.Namespace != b.Namespace {
			continue
		}
		applies, err := selects("bundleSelector of BundleNamespaceMapping "+mapping.Name, mapping.BundleSelector, b.Labels)
		if err != nil {
			return nil, err
		}
		if !applies {
			continue
		}
		wanted, err := compile("namespaceSelector of BundleNamespaceMapping "+mapping.Name, mapping.NamespaceSelector)
		if err != nil {
			return nil, err
		}
		for _, namespace := range namespaces {
			if wanted.Matches(labels.Set(namespace.Labels)) {
				out = append(out, namespace.Name)
			}
		}
	}
	slices.Sort(out)
	return slices.Compact(out), nil
}

// SortedByName returns a sorted copy, so that no result depends on the order in which a cache lists the objects.
func SortedByName[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
}

func describeGroupMismatch(m fleet.ClusterMatcher, c *fleet.Cluster, groups []*fleet.ClusterGroup) string {
	var memberOf []string
	for _, group := range groups {
		member, _ := InGroup(c, group)
		switch {
		case group.Name == m.ClusterGroup && member:
			return "clusterGroupSelector " + unmet(m.ClusterGroupSelector, group.Labels, "ClusterGroup "+group.Name)
		case group.Name == m.ClusterGroup && group.Spec.Selector == nil:
			return fmt.Sprintf("ClusterGroup %s has no selector, so it has no members", group.Name)
		case group.Name == m.ClusterGroup:
			return fmt.Sprintf("ClusterGroup %s %s", group.Name, unmet(group.Spec.Selector, c.Labels, "the cluster"))
		case member:
			memberOf = append(memberOf, group.Name)
		}
	}
	if m.ClusterGroup != "" {
		return fmt.Sprintf("there is no ClusterGroup %s in namespace %s", m.ClusterGroup, c.Namespace)
	}
	wanted := metav1.FormatLabelSelector(m.ClusterGroupSelector)
	if len(memberOf) == 0 {
		return fmt.Sprintf("clusterGroupSelector needs %s, and the cluster is in no group", wanted)
	}
	slices.Sort(memberOf)
	return fmt.Sprintf("clusterGroupSelector needs %s, which none of the cluster's groups (%s) has",
		wanted, strings.Join(memberOf, ", "))
}

func unmet(selector *metav1.LabelSelector, set map[string]string, holder string) string {
	if compiled, err := metav1.LabelSelectorAsSelector(selector); err == nil {
		requirements, _ := compiled.Requirements()
		for _, requirement := range requirements {
			if requirement.Matches(labels.Set(set)) {
				continue
			}
			if value, found := set[requirement.Key()]; found {
				return fmt.Sprintf("needs %s, and %s has %s=%s", requirement.String(), holder, requirement.Key(), value)
			}
			return fmt.Sprintf("needs %s, and %s has no label %s", requirement.String(), holder, requirement.Key())
		}
	}
	return "is invalid"
}

// Role is the part that an entry plays in choosing a cluster.
type Role string

const (
	// RoleRestriction entries admit a cluster.
	RoleRestriction Role = "restriction"
	// RoleTarget entries select a cluster.
	RoleTarget Role = "target"
	// RoleCustomization entries change or exclude a cluster that is selected already.
	RoleCustomization Role = "customization"
)

// Step is one entry that was tried for a cluster.
type Step struct {
	Role Role
	// Index is the entry's place in targets, or in targetRestrictions.
	Index       int
	Name        string
	Matcher     fleet.ClusterMatcher
	DoNotDeploy bool

	result mismatch
}

func (s Step) Matched() bool { return s.result == matched }

// Why says what the cluster lacks, and is empty if it matched. It takes the
// arguments that Resolve took, so that the server never pays for the wording.
func (s Step) Why(c *fleet.Cluster, groups []*fleet.ClusterGroup) string {
	switch s.result {
	case noMatcher:
		return "it has no clusterName, clusterSelector, clusterGroup or clusterGroupSelector, so it matches nothing"
	case drained:
		return `the Cluster is drained, and gets nothing until "drover resume"`
	case wrongName:
		return fmt.Sprintf("clusterName is %s", s.Matcher.ClusterName)
	case wrongLabels:
		return "clusterSelector " + unmet(s.Matcher.ClusterSelector, c.Labels, "the cluster")
	case wrongGroup:
		return describeGroupMismatch(s.Matcher, c, groups)
	}
	return ""
}

func (s Step) String() string {
	if s.Name == "" {
		return fmt.Sprintf("%s %d", s.Role, s.Index)
	}
	return fmt.Sprintf("%s %s", s.Role, s.Name)
}

// Customizations returns how many leading targets only customize.
func Customizations(spec *fleet.BundleSpec) int {
	if len(spec.TargetRestrictions) == 0 {
		return 0
	}
	return max(0, len(spec.Targets)-len(spec.TargetRestrictions))
}

// chooser walks a Bundle's entries for one cluster.
type chooser struct {
	spec    *fleet.BundleSpec
	cluster *fleet.Cluster
	groups  []*fleet.ClusterGroup
	steps   []Step
}

// applied returns the targets whose options apply, lowest first. It returns none
// for a cluster that is not selected, or is excluded.
func (c *chooser) applied() ([]Step, error) {
	admitted, err := c.try(RoleRestriction, 0, len(c.spec.TargetRestrictions), false)
	if err != nil || len(admitted) == 0 && len(c.spec.TargetRestrictions) > 0 {
		return nil, err
	}
	split := Customizations(c.spec)
	selected, err := c.try(RoleTarget, split, len(c.spec.Targets), false)
	if err != nil || len(selected) == 0 || selected[0].DoNotDeploy {
		return nil, err
	}
	all := c.spec.TargetCustomizationMode == fleet.AllMatches
	customizations, err := c.try(RoleCustomization, 0, split, all)
	if err != nil || slices.ContainsFunc(customizations, func(step Step) bool { return step.DoNotDeploy }) {
		return nil, err
	}
	if !all && len(customizations) > 0 {
		return customizations, nil
	}
	return append(selected, customizations...), nil
}

func (c *chooser) try(role Role, from, to int, all bool) (matches []Step, err error) {
	for i := from; i < to && (all || len(matches) == 0); i++ {
		step := Step{Role: role, Index: i}
		if role == RoleRestriction {
			step.Name, step.Matcher = c.spec.TargetRestrictions[i].Name, c.spec.TargetRestrictions[i].ClusterMatcher
		} else {
			entry := &c.spec.Targets[i]
			step.Name, step.Matcher, step.DoNotDeploy = entry.Name, entry.ClusterMatcher, entry.DoNotDeploy
		}
		if step.result, err = match(step.Matcher, c.cluster, c.groups); err != nil {
			return nil, fmt.Errorf("%s: %w", step, err)
		}
		c.steps = append(c.steps, step)
		if step.Matched() {
			matches = append(matches, step)
		}
	}
	return matches, nil
}
