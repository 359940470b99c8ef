package bundledir

import (
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v3/pkg/chart"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// lockedDependencies returns the declared dependencies at the versions of the chart's lock file, if it has one.
func lockedDependencies(f files, metadata chart.Metadata) ([]*chart.Dependency, error) {
	name := "Chart.lock"
	if !f.has(name) {
		name = "requirements.lock"
	}
	if !f.has(name) {
		return metadata.Dependencies, nil
	}
	var lock struct {
		Dependencies []*chart.Dependency `json:"dependencies"`
	}
	if _, err := values.Documents(name, f[name]); err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(f[name], &lock); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var locked []*chart.Dependency
	for position, declared := range metadata.Dependencies {
		pins := func(entry *chart.Dependency) bool {
			// Helm writes the URL that a repository's alias stands for.
			sameSource := entry != nil && (isAlias(declared.Repository) ||
				strings.TrimSuffix(entry.Repository, "/") == strings.TrimSuffix(declared.Repository, "/"))
			return sameSource && entry.Name == declared.Name && satisfies(entry.Version, declared.Version)
		}
		// Helm keeps the order, which tells two aliases of one chart apart.
		at := position
		if at >= len(lock.Dependencies) || !pins(lock.Dependencies[at]) {
			at = slices.IndexFunc(lock.Dependencies, pins)
		}
		switch {
		case declared.Repository == "":
			locked = append(locked, declared)
		case at < 0:
			return nil, fmt.Errorf("%s is out of sync with the dependency %s %s: run \"helm dependency update\", and commit the result",
				name, declared.Name, declared.Version)
		default:
			locked = append(locked, lock.Dependencies[at])
		}
	}
	return locked, nil
}

func isAlias(repository string) bool {
	return strings.HasPrefix(repository, "@") || strings.HasPrefix(repository, "alias:")
}

func satisfies(version, constraint string) bool {
	if constraint == "" || version == constraint {
		return true
	}
	parsed, versionErr := semver.NewVersion(version)
	wanted, err := semver.NewConstraint(constraint)
	return versionErr == nil && err == nil && wanted.Check(parsed)
}
