package bundledir

import (
	"maps"
	"path"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// dropOtherBundles takes out of a Bundle's files what configures the Bundles within or beside it,
// which is meant for other clusters and may be secret, and then the rest of their directories, as far as
// no target can render it.
func dropOtherBundles(f files, l location, spec *fleet.BundleSpec, o Options) {
	var optionsFiles []fleet.BundlePath
	var nested []string
	for _, name := range f.names() {
		if isFleetFile(path.Base(name)) && !strings.HasPrefix(name, downloads+"/") {
			optionsFiles = append(optionsFiles, fleet.BundlePath{Base: path.Dir(name), Options: path.Base(name)})
			nested = append(nested, name)
			if o.OptionsFile != "" {
				optionsFiles = append(optionsFiles, fleet.BundlePath{Base: path.Dir(name), Options: o.OptionsFile})
			}
		}
	}
	// Several entries of a driven scan can share a directory.
	for _, entry := range o.Bundles {
		base, inside := strings.CutPrefix(within(entry.Base)+"/", strings.TrimPrefix(within(l.show(l.dir))+"/", "./"))
		if inside && entry.Options != "" {
			optionsFiles = append(optionsFiles, fleet.BundlePath{Base: base, Options: entry.Options})
		}
	}
	if len(optionsFiles) == 0 {
		return
	}

	used, named := reachable(f, spec)
	configuring := map[string]bool{}
	for _, entry := range optionsFiles {
		name := path.Join(entry.Base, entry.Options)
		configuring[name] = true
		var other FleetFile
		_, _ = Decode(name, f[name], &other) // its own build reports what is wrong with it
		targets := slices.Concat(other.Targets, other.TargetCustomizations)
		for _, helm := range helmBlocks(&fleet.BundleSpec{BundleDeploymentOptions: other.BundleDeploymentOptions, Targets: targets}) {
			for _, file := range helm.ValuesFiles {
				file = path.Join(entry.Base, file)
				defaults := used[file] && path.Base(file) == "values.yaml" && f.has(path.Join(path.Dir(file), chartFile))
				configuring[file] = !defaults && !named[file]
			}
		}
	}
	maps.DeleteFunc(f, func(name string, _ []byte) bool {
		return configuring[name] || !used[name] && !strings.HasPrefix(name, downloads+"/") &&
			slices.ContainsFunc(nested, func(options string) bool { return strings.HasPrefix(name, path.Dir(options)+"/") })
	})

	// An empty file still tells a raw target that a directory is another Bundle's, and keeps this Bundle in existence.
	rest := f.names()
	for _, options := range nested {
		inDir := func(name string) bool { return strings.Contains("/"+name, "/"+path.Dir(options)+"/") }
		if len(rest) == 0 || slices.ContainsFunc(rest, inDir) {
			f[options] = nil
		}
	}
}

// reachable returns the files that any target's chart or kustomization may read, and those that a kustomization names.
func reachable(f files, spec *fleet.BundleSpec) (used, named map[string]bool) {
	used, named = map[string]bool{}, map[string]bool{}
	all := []fleet.BundleDeploymentOptions{spec.BundleDeploymentOptions}
	for _, t := range spec.Targets {
		all = append(all, t.BundleDeploymentOptions)
	}
	selectKustomization(f, ".", named)
	for _, options := range all {
		selection := SelectionOf(options)
		selectKustomization(f, within(selection.kustomizeDir), named)
		// Targets combine their options, so any chart may meet any values.
		if dir := within(selection.chart.Chart); f.has(path.Join(dir, chartFile)) {
			selectChart(f, dir, Selection{unknownValues: true}, used)
		}
	}
	maps.Copy(used, named)
	return used, named
}
