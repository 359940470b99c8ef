package bundledir

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v3/pkg/chart"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source"
)

const maxDependencyDepth = 10

// metadataOf returns what can be read. A broken Chart.yaml is reported when the chart is loaded.
func metadataOf(f files) chart.Metadata {
	var metadata chart.Metadata
	for _, name := range []string{chartFile, "requirements.yaml"} {
		// Documents bounds what aliases expand to.
		if _, err := values.Documents(name, f[name]); err == nil {
			_ = yaml.Unmarshal(f[name], &metadata)
		}
	}
	metadata.Dependencies = slices.DeleteFunc(metadata.Dependencies, func(d *chart.Dependency) bool { return d == nil })
	return metadata
}

// addDependencies puts under charts/ what the chart, and its unpacked subcharts, declare and lack.
func (d *downloader) addDependencies(ctx context.Context, c chartFiles, login Login, depth int) error {
	if depth > maxDependencyDepth {
		return fmt.Errorf("dependencies form a loop, or nest deeper than the limit of %d", maxDependencyDepth)
	}
	if err := ctx.Err(); err != nil {
		return downloadError{err}
	}
	present, err := d.vendored(ctx, c, login, depth)
	if err != nil {
		return err
	}
	metadata := metadataOf(c.files)
	missing, err := d.missing(c.files, metadata, present)
	if err != nil {
		return fmt.Errorf("chart %s: %w", metadata.Name, err)
	}
	for _, dependency := range missing {
		if err := d.addDependency(ctx, c, dependency, login, depth); err != nil {
			return fmt.Errorf("dependency %s of chart %s: %w", dependency.Name, metadata.Name, err)
		}
	}
	if values.DataSize(c.files) > maxUnpacked || len(c.files) > maxFiles {
		return fmt.Errorf("chart %s with its dependencies exceeds the limit of %d MiB or of %d files",
			metadata.Name, maxUnpacked>>20, maxFiles)
	}
	return nil
}

type subchart struct {
	path, name, version string
	packed              bool
}

// vendored lists the charts under charts/, and completes those that are not packed.
func (d *downloader) vendored(ctx context.Context, c chartFiles, login Login, depth int) (present []subchart, err error) {
	for _, name := range c.files.below("charts").names() {
		entry, rest, _ := strings.Cut(name, "/")
		dir := path.Join("charts", entry)
		switch {
		case !d.firstFormat && strings.IndexAny(entry, "._") == 0:
			// Helm does not load it.
		case rest == chartFile:
			sub := chartFiles{files: c.files.below(dir), tree: c.tree, dir: path.Join(c.dir, dir)}
			if err := d.addDependencies(ctx, sub, login, depth+1); err != nil {
				return nil, err
			}
			maps.DeleteFunc(c.files, func(name string, _ []byte) bool { return contains(dir, name) })
			c.files.put(dir, sub.files)
			metadata := metadataOf(sub.files)
			present = append(present, subchart{path: dir, name: metadata.Name, version: metadata.Version})
		case rest == "" && path.Ext(entry) == ".tgz":
			// A broken archive is reported when the chart is loaded.
			if packed, err := source.LoadArchive(c.files[dir]); isolate.IsStopped(err) {
				return nil, fmt.Errorf("%s: %w", dir, err)
			} else if err == nil {
				present = append(present, subchart{path: dir, name: packed.Name(), version: packed.Metadata.Version, packed: true})
			}
		}
	}
	return present, nil
}

// missing returns the dependencies to fetch. A chart that has them all is deployed as it is, as by Helm. For any other
// the result is that of "helm dependency build": the lock file picks the versions, and archives of other versions leave f.
func (d *downloader) missing(f files, metadata chart.Metadata, present []subchart) ([]*chart.Dependency, error) {
	named := func(dependency *chart.Dependency) bool {
		return slices.ContainsFunc(present, func(s subchart) bool { return s.name == dependency.Name })
	}
	lacking := slices.DeleteFunc(slices.Clone(metadata.Dependencies), named)
	if d.firstFormat || len(lacking) == 0 {
		return lacking, nil
	}
	wanted, err := lockedDependencies(f, metadata)
	if err != nil {
		return nil, err
	}
	serves := func(s subchart, dependency *chart.Dependency) bool {
		return s.name == dependency.Name && (!s.packed || dependency.Repository == "" || satisfies(s.version, dependency.Version))
	}
	for _, s := range present {
		declared := slices.ContainsFunc(wanted, func(d *chart.Dependency) bool { return d.Name == s.name })
		if declared && !slices.ContainsFunc(wanted, func(d *chart.Dependency) bool { return serves(s, d) }) {
			delete(f, s.path)
		}
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(dependency *chart.Dependency) bool {
		return slices.ContainsFunc(present, func(s subchart) bool { return serves(s, dependency) })
	}), nil
}

func (d *downloader) addDependency(ctx context.Context, c chartFiles, dependency *chart.Dependency, login Login, depth int) error {
	repo := dependency.Repository
	if relative, ok := strings.CutPrefix(repo, "file://"); ok {
		if path.IsAbs(relative) || c.tree.fsys == nil {
			return fmt.Errorf("%s: %w", repo, errOutside)
		}
		sub := chartFiles{tree: c.tree, dir: path.Join(c.dir, relative)}
		var err error
		if sub.files, err = c.tree.collectChart(sub.dir); err != nil {
			return err
		}
		if !sub.files.has(chartFile) {
			return fmt.Errorf("%s holds no %s", c.tree.show(sub.dir), chartFile)
		}
		if err := d.addDependencies(ctx, sub, login, depth+1); err != nil {
			return err
		}
		metadata := metadataOf(sub.files)
		c.files.put(subchartPath(metadata.Name, metadata.Version), sub.files)
		return nil
	}

	ref := source.Ref{Repo: repo, Chart: dependency.Name, Version: dependency.Version}
	switch {
	case repo == "":
		return errors.New("it is not in charts/, and names no repository")
	case isAlias(repo):
		return fmt.Errorf("the repository alias %q is known only to the Helm CLI that added it: write the URL", repo)
	case chartref.IsOCI(repo) && path.Base(repo) == dependency.Name:
		// Helm always adds the name, which a fleet.yaml may have written into its repo already.
		ref.Repo, ref.Chart = strings.TrimRight(repo, "/")+"/"+dependency.Name, ""
	}
	archive, err := d.archive(ctx, ref, login)
	if err != nil {
		return err
	}
	packed, err := source.LoadArchive(archive)
	if err != nil {
		return err
	}
	c.files[subchartPath(packed.Name(), packed.Metadata.Version)+".tgz"] = archive
	return nil
}

func subchartPath(name, version string) string {
	return "charts/" + strings.ReplaceAll(name+"-"+version, "/", "-")
}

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
