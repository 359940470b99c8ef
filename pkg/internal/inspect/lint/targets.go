package lint

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

func named(name string) string {
	if name == "" {
		return ""
	}
	return "(" + name + ") "
}

// checkTargets finds the entries that no cluster, whatever its labels, can reach.
func checkTargets(targetAt func(i int) field, spec *fleet.BundleSpec) {
	split := target.Customizations(spec)
	var reachable []int
	for i, entry := range spec.Targets {
		if i == split {
			reachable = nil
		}
		if !checkMatcher(targetAt(i), entry.Name, entry.ClusterMatcher) {
			continue
		}
		shadow := slices.IndexFunc(reachable, func(earlier int) bool {
			return covers(spec.Targets[earlier].ClusterMatcher, entry.ClusterMatcher)
		})
		admitted := len(spec.TargetRestrictions) == 0 ||
			slices.ContainsFunc(spec.TargetRestrictions, func(r fleet.Selection) bool {
				return impossible(target.BothSelectors(r.ClusterSelector, entry.ClusterSelector)) == ""
			})
		switch {
		case shadow >= 0 && (i >= split || spec.TargetCustomizationMode != fleet.AllMatches):
			earlier := reachable[shadow]
			targetAt(i).fail("%scan never match: %s %scomes first and takes every cluster that it would; move it up",
				named(entry.Name), strings.TrimPrefix(targetAt(earlier).path, "spec."), named(spec.Targets[earlier].Name))
		case !admitted:
			targetAt(i).fail("%scan never match: no cluster with those labels is among the selected ones", named(entry.Name))
		default:
			reachable = append(reachable, i)
		}
	}
}

func checkSelector(f field, selector *metav1.LabelSelector) {
	if why := impossible(selector); why != "" {
		f.fail("can never match: it %s", why)
	}
}

// checkMatcher reports whether some cluster could match m.
func checkMatcher(f field, name string, m fleet.ClusterMatcher) bool {
	var why string
	switch {
	case m == fleet.ClusterMatcher{}:
		why = "it has no clusterName, clusterSelector, clusterGroup or clusterGroupSelector; clusterSelector: " +
			"{} takes every cluster"
	case len(validation.IsDNS1123Subdomain(m.ClusterName)) > 0 && len(validation.IsValidLabelValue(m.ClusterName)) > 0:
		why = fmt.Sprintf("no Cluster can be named %q; clusterName takes one name, and no pattern", m.ClusterName)
	case m.ClusterGroup != "" && len(validation.IsDNS1123Subdomain(m.ClusterGroup)) > 0:
		why = fmt.Sprintf("no ClusterGroup can be named %q; clusterGroup takes one name, and no pattern", m.ClusterGroup)
	case impossible(m.ClusterSelector) != "":
		why = "its clusterSelector " + impossible(m.ClusterSelector)
	case impossible(m.ClusterGroupSelector) != "":
		why = "its clusterGroupSelector " + impossible(m.ClusterGroupSelector)
	default:
		return true
	}
	f.fail("%scan never match: %s", named(name), why)
	return false
}

// covers reports whether every cluster that matches narrow matches wide.
func covers(wide, narrow fleet.ClusterMatcher) bool {
	return (wide.ClusterName == "" || wide.ClusterName == narrow.ClusterName) &&
		(wide.ClusterGroup == "" || wide.ClusterGroup == narrow.ClusterGroup) &&
		implies(narrow.ClusterSelector, wide.ClusterSelector) &&
		implies(narrow.ClusterGroupSelector, wide.ClusterGroupSelector)
}

func requirementsOf(selector *metav1.LabelSelector) labels.Requirements {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil
	}
	requirements, _ := compiled.Requirements()
	return requirements
}

// possible returns the states of one label that meet have. Only the values that
// some requirement names can differ from each other, so those, any other value and
// no value stand for all.
func possible(key string, have labels.Requirements, also ...string) []labels.Set {
	states := []labels.Set{{}, {key: "any other value"}}
	for _, requirement := range have {
		also = append(also, requirement.ValuesUnsorted()...)
	}
	for _, value := range also {
		states = append(states, labels.Set{key: value})
	}
	return slices.DeleteFunc(states, func(state labels.Set) bool {
		return slices.ContainsFunc(have, func(r labels.Requirement) bool { return r.Key() == key && !r.Matches(state) })
	})
}

// impossible says why no labels can meet a selector, and is empty if some can.
func impossible(selector *metav1.LabelSelector) string {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return "is invalid: " + err.Error()
	}
	have := requirementsOf(selector)
	for _, requirement := range have {
		if len(possible(requirement.Key(), have)) == 0 {
			return fmt.Sprintf("contradicts itself on the label %q", requirement.Key())
		}
	}
	return ""
}

func implies(narrow, wide *metav1.LabelSelector) bool {
	have := requirementsOf(narrow)
	for _, wanted := range requirementsOf(wide) {
		if slices.ContainsFunc(possible(wanted.Key(), have, wanted.ValuesUnsorted()...), func(state labels.Set) bool {
			return !wanted.Matches(state)
		}) {
			return false
		}
	}
	return true
}
