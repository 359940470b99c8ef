package target

import (
	"fmt"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// Role is the part that an entry plays in choosing a cluster.
type Role string

// The roles of entries.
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

// Matched reports whether the cluster met the entry.
func (s Step) Matched() bool { return s.result == matched }

// Why says what the cluster lacks, and is empty if it matched. It takes the
// arguments that Resolve took, so that the server never pays for the wording.
func (s Step) Why(c *fleet.Cluster, groups []*fleet.ClusterGroup) string {
	return describeMismatch(s.result, s.Matcher, c, groups)
}

// String names the entry for a message.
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
	if err != nil {
		return nil, err
	}
	for _, step := range customizations {
		if step.DoNotDeploy {
			return nil, nil
		}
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
