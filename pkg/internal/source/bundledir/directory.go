package bundledir

import (
	"maps"
	"path"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// ownFiles returns the files of a Bundle's directory, without those that configure the Bundle.
func (l location) ownFiles(spec *fleet.BundleSpec) (files, error) {
	charts := localCharts(spec)
	inherited, err := l.rulesAbove(l.dir)
	if err != nil {
		return nil, err
	}
	f, err := l.collect(l.dir, inherited, charts...)
	if err == nil && len(inherited) > 0 && !slices.ContainsFunc(f.names(), deployable) {
		// Such a rule is there for the enclosing Bundle. Obeyed here, it would uninstall this one.
		f, err = l.collect(l.dir, nil, charts...)
	}
	if err != nil {
		return nil, err
	}
	delete(f, within(l.optionsFile()))
	for _, name := range fleetFiles {
		delete(f, name)
	}
	for i, helm := range helmBlocks(spec) {
		for _, name := range helm.ValuesFiles {
			name = within(name)
			// The other targets still need the chart's defaults.
			defaults := path.Base(name) == "values.yaml" && f.has(path.Join(path.Dir(name), chartFile))
			if i == topLevel || !defaults {
				delete(f, name)
			}
		}
	}
	return f, nil
}

// selectionsOf returns the Selection of each target that deploys. One whose options do not merge is reported where
// it is rendered.
func selectionsOf(spec *fleet.BundleSpec) (all []Selection) {
	for _, t := range spec.Targets {
		if options, err := target.Merge(spec.BundleDeploymentOptions, t.BundleDeploymentOptions); err == nil && !t.DoNotDeploy {
			all = append(all, SelectionOf(options))
		}
	}
	return all
}

// stylesOf returns the styles that a Bundle's targets render it in.
func stylesOf(f files, spec *fleet.BundleSpec) (styles []style) {
	for _, selection := range selectionsOf(spec) {
		if s, err := styleOf(f, selection); err == nil && !slices.Contains(styles, s) {
			styles = append(styles, s)
		}
	}
	return styles
}

// complete adds what the Bundle's kustomizations read from elsewhere, marks its format, and warns of what it leaves out.
func (l location) complete(spec *fleet.BundleSpec, f files) error {
	if len(f) == 0 {
		return nil
	}
	if !l.firstFormat {
		dropUnreadHidden(f, spec)
		for _, selection := range selectionsOf(spec) {
			if err := l.addKustomizeInputs(f, within(selection.KustomizeDir)); err != nil {
				return err
			}
		}
		markFormat(f, spec)
	}
	styles := stylesOf(f, spec)
	l.warnBesideChart(f, styles)
	l.warnLeftOutOfRaw(f, styles)
	return nil
}

// dropUnreadHidden takes out the hidden files that no chart's template can read. A chart at the
// root of a checkout has those of every tool beside it, which can be large, or hold a token.
func dropUnreadHidden(f files, spec *fleet.BundleSpec) {
	read, reader := map[string]bool{}, anyTargetsValues(spec)
	for _, dir := range localCharts(spec) {
		if f.has(path.Join(dir, chartFile)) {
			selectChart(f, dir, reader, read)
		}
	}
	maps.DeleteFunc(f, func(name string, _ []byte) bool { return hidden(name) && !isOwn(name) && !read[name] })
}

// anyTargetsValues returns what the values of all targets together let a chart read.
// Targets combine their options, so any chart may meet any values.
func anyTargetsValues(spec *fleet.BundleSpec) (reader Selection) {
	for _, s := range selectionsOf(spec) {
		reader.valuesReadFiles = reader.valuesReadFiles || s.valuesReadFiles
		reader.unknownValues = reader.unknownValues || s.unknownValues
	}
	return reader
}

// localCharts returns the directories of a Bundle in which its options may look for a chart.
func localCharts(spec *fleet.BundleSpec) []string {
	dirs := []string{"."}
	for _, helm := range helmBlocks(spec) {
		if dir := within(helm.Chart); !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// withoutHidden returns the files that raw rendering sees.
func withoutHidden(f files) files {
	if formatOf(f) != formatCurrent {
		return f
	}
	visible := maps.Clone(f)
	maps.DeleteFunc(visible, func(name string, _ []byte) bool { return hidden(name) })
	return visible
}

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
		for _, helm := range helmBlocks(new(other.Spec())) {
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
	selectKustomization(f, ".", named)
	for _, options := range target.AllOptions(spec) {
		selection := SelectionOf(*options)
		selectKustomization(f, within(selection.KustomizeDir), named)
		// Targets combine their options, so any chart may meet any values.
		if dir := within(selection.Chart.Chart); f.has(path.Join(dir, chartFile)) {
			selectChart(f, dir, Selection{unknownValues: true}, used)
		}
	}
	maps.Copy(used, named)
	return used, named
}
