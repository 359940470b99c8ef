package helmchart

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
)

// helm-controller passes each entry of set to Helm as a container's argument. In those, Kubernetes
// reads $$ as $, and $(NAME) as the value of an environment variable if the container has it.
var containerSyntax = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// asContainerArgument returns what a container is given for an argument, if it has none of the variables that are named.
func asContainerArgument(argument string) string {
	return containerSyntax.ReplaceAllStringFunc(argument, func(match string) string {
		if match == "$$" {
			return "$"
		}
		return match
	})
}

// SetVariables returns the keys of set whose entries refer to an environment variable, each with its first reference.
func SetVariables(chart *helmv1.HelmChart) (found []SetVariable) {
	for _, key := range slices.Sorted(maps.Keys(chart.Spec.Set)) {
		for _, match := range containerSyntax.FindAllString(key+"="+chart.Spec.Set[key].Text, -1) {
			if match != "$$" && match != "$()" {
				found = append(found, SetVariable{Key: key, Reference: match})
				break
			}
		}
	}
	return found
}

// SetVariable is a reference such as $(NAME) in an entry of set.
type SetVariable struct{ Key, Reference string }

// SetHasEscapes reports whether Inputs.LiteralSet can make a difference to a chart.
func SetHasEscapes(chart *helmv1.HelmChart) bool {
	for key, value := range chart.Spec.Set {
		if strings.Contains(key+"="+value.Text, "$$") {
			return true
		}
	}
	return false
}
