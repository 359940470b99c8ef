package target

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// Dependency is one entry of a deployment's dependsOn.
type Dependency struct {
	fleet.BundleRef
	selector  labels.Selector
	dependent *fleet.BundleDeployment
}

// Dependencies returns a deployment's entries. As in Fleet, one with neither name nor selector means nothing.
func Dependencies(bd *fleet.BundleDeployment) (dependencies []Dependency, err error) {
	for _, ref := range bd.Spec.DependsOn {
		if ref.Name == "" && ref.Selector == nil {
			continue
		}
		selector, err := compile("a selector in dependsOn", cmp.Or(ref.Selector, &metav1.LabelSelector{}))
		if err != nil {
			return nil, err
		}
		dependencies = append(dependencies, Dependency{BundleRef: ref, selector: selector, dependent: bd})
	}
	return dependencies, nil
}

// DependsOn reports whether any entry of dependent means bd.
func DependsOn(dependent, bd *fleet.BundleDeployment) bool {
	// A deployment with an invalid selector reports that, and depends on nothing that can be known.
	dependencies, _ := Dependencies(dependent)
	return slices.ContainsFunc(dependencies, func(d Dependency) bool { return d.Matches(bd) })
}

// Matches reports whether the entry means another deployment of the same cluster.
func (d Dependency) Matches(other *fleet.BundleDeployment) bool {
	if !d.selector.Matches(labels.Set(other.Labels)) {
		return false
	}
	if d.Name == "" {
		return other.Name != d.dependent.Name
	}
	return cmp.Or(other.Labels[fleet.LabelBundleName], other.Name) == d.Name &&
		other.Labels[fleet.LabelBundleNamespace] == d.dependent.Labels[fleet.LabelBundleNamespace]
}

func (d Dependency) String() string {
	if d.Name == "" {
		return fmt.Sprintf("a Bundle that matches %q", d.selector)
	}
	return "Bundle " + d.Name
}
