package bundledir

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/pkg/internal/source"
)

const maxDependencyDepth = 10

// metadataOf returns what can be read. A broken Chart.yaml is reported when the chart is loaded.
func metadataOf(f files) chart.Metadata {
	var metadata chart.Metadata
	_ = yaml.Unmarshal(f[chartFile], &metadata)
	_ = yaml.Unmarshal(f["requirements.yaml"], &metadata)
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
	present := map[string]bool{}
	for _, name := range c.files.below("charts").names() {
		entry, rest, _ := strings.Cut(name, "/")
		dir := path.Join("charts", entry)
		if rest == chartFile {
			sub := chartFiles{files: c.files.below(dir), tree: c.tree, dir: path.Join(c.dir, dir)}
			if err := d.addDependencies(ctx, sub, login, depth+1); err != nil {
				return err
			}
			c.files.put(dir, sub.files)
			present[metadataOf(sub.files).Name] = true
		} else if rest == "" && path.Ext(entry) == ".tgz" {
			if packed, err := source.LoadArchive(c.files[dir]); err == nil {
				present[packed.Name()] = true
			}
		}
	}
	metadata := metadataOf(c.files)
	for _, dependency := range metadata.Dependencies {
		if dependency == nil || present[dependency.Name] {
			continue
		}
		if err := d.addDependency(ctx, c, dependency, login, depth); err != nil {
			return fmt.Errorf("dependency %s of chart %s: %w", dependency.Name, metadata.Name, err)
		}
	}
	size := 0
	for _, data := range c.files {
		size += len(data)
	}
	if size > maxUnpacked || len(c.files) > maxFiles {
		return fmt.Errorf("chart %s with its dependencies exceeds the limit of %d MiB or of %d files", metadata.Name, maxUnpacked>>20, maxFiles)
	}
	return nil
}

func (d *downloader) addDependency(ctx context.Context, c chartFiles, dependency *chart.Dependency, login Login, depth int) error {
	repo := dependency.Repository
	if relative, ok := strings.CutPrefix(repo, "file://"); ok {
		if path.IsAbs(relative) || c.tree.fsys == nil {
			return fmt.Errorf("%s: %w", repo, errOutside)
		}
		sub := chartFiles{tree: c.tree, dir: path.Join(c.dir, relative)}
		var err error
		if sub.files, err = c.tree.collect(sub.dir, nil); err != nil {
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
	case strings.HasPrefix(repo, "@") || strings.HasPrefix(repo, "alias:"):
		return fmt.Errorf("the repository alias %q is known only to the Helm CLI that added it: write the URL", repo)
	case source.IsOCI(repo):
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
