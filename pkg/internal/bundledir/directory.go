package bundledir

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/target"
)

// ownFiles returns the files of a Bundle's directory, without those that configure the Bundle.
func (l location) ownFiles(spec *fleet.BundleSpec) (files, error) {
	charts := []string{"."}
	for _, helm := range helmBlocks(spec) {
		charts = append(charts, within(helm.Chart))
	}
	inherited, err := l.rulesAbove(l.dir)
	if err != nil {
		return nil, err
	}
	f, err := l.collect(l.dir, inherited, charts...)
	deploys := func(name string) bool { return isManifest(name) && !isFleetFile(name) }
	if err == nil && len(inherited) > 0 && !slices.ContainsFunc(f.names(), deploys) {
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
			if i == TopLevel || !defaults {
				delete(f, name)
			}
		}
	}
	return f, nil
}

// targetOptions returns the merged options of each target that deploys. One that does not merge is reported where it is rendered.
func targetOptions(spec *fleet.BundleSpec) (all []fleet.BundleDeploymentOptions) {
	for _, t := range spec.Targets {
		if options, err := target.Merge(spec.BundleDeploymentOptions, t.BundleDeploymentOptions); err == nil && !t.DoNotDeploy {
			all = append(all, options)
		}
	}
	return all
}

// stylesOf returns the styles that a Bundle's targets render it in.
func stylesOf(f files, spec *fleet.BundleSpec) (styles []style) {
	for _, options := range targetOptions(spec) {
		if s, err := styleOf(f, options); err == nil && !slices.Contains(styles, s) {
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
		for _, options := range targetOptions(spec) {
			dir := "."
			if options.Kustomize != nil {
				dir = within(options.Kustomize.Dir)
			}
			if err := l.addKustomizeInputs(f, dir); err != nil {
				return err
			}
		}
		markFormat(f, spec)
	}
	styles := stylesOf(f, spec)
	l.warnBesideChart(f, styles)
	for _, s := range styles {
		if s.raw() {
			for _, patched := range patchedInPart(f, s.overlayNames()) {
				l.warn(Warning{File: l.show(path.Join(l.dir, patched)),
					Message: "only its first document is deployed where an overlay patches it, as in Fleet: give the others a file of their own"})
			}
		}
	}
	return nil
}

// warnBesideChart names the manifests that no target deploys, because each has a chart from elsewhere and no kustomization.
func (l location) warnBesideChart(f files, styles []style) {
	if len(styles) == 0 || slices.ContainsFunc(styles, func(s style) bool { return s.chartDir == "" || s.chartDir == "." }) {
		return
	}
	read := map[string]bool{}
	for _, s := range styles {
		if s.kustomizeDir != "" {
			g := newGuard(f, "", path.Join(s.kustomizeDir, helmOutput))
			g.onReference = func(from, reference string) error { read[resolve(from, reference)] = true; return nil }
			if g.kustomization(s.kustomizeDir, false) != nil {
				return
			}
		}
	}
	for _, name := range f.names() {
		if !isManifest(name) || read[name] || hidden(name) || belongsElsewhere(f, name) || kustomizationIn(f, path.Dir(name)) != "" && len(read) > 0 {
			continue
		}
		if isObject(name, f[name]) {
			l.warn(Warning{File: l.show(path.Join(l.dir, name)), Message: "this manifest is not deployed, since the Bundle deploys a chart, " +
				"as in Fleet: move it to a directory with a fleet.yaml of its own, or list it in a kustomization.yaml beside the chart's fleet.yaml"})
		}
	}
}

// inputFinder adds to a Bundle's files those that a kustomization names and that were not collected:
// dot-files, what a .helmignore names, and whatever lies outside the Bundle's directory.
type inputFinder struct {
	collector
	dir string
	// real holds where each kustomization's directory is, since kustomize follows a link before it goes up from there.
	real map[string]string
}

func (l location) addKustomizeInputs(f files, dir string) error {
	root, _, err := l.resolve(l.dir)
	if err != nil || !fs.ValidPath(dir) {
		return nil // the Bundle's own files were read, and a directory outside is reported where it is rendered
	}
	finder := inputFinder{collector: collector{tree: l.tree, root: root, files: f}, dir: l.dir, real: map[string]string{".": root}}
	if err := finder.add(fleetKustomization, dir); err != nil || kustomizationIn(f, dir) == "" {
		return err
	}
	g := newGuard(f, "", path.Join(dir, helmOutput))
	var failure error
	g.onReference = func(from, reference string) error {
		failure = finder.add(from, reference)
		// The guard normalises the files that it reads, so it has its own.
		for _, name := range candidates(resolve(from, reference)) {
			if f.has(name) && !g.files.has(name) {
				g.files[name] = f[name]
			}
		}
		return failure
	}
	_ = g.kustomization(dir, false) // what the guard refuses is reported for the targets that render it
	return failure
}

// candidates returns the files that a reference can stand for.
func candidates(name string) []string {
	names := []string{name}
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		names = append(names, path.Join(name, base))
	}
	return names
}

// add follows one reference of the kustomization from. What is not there is left for the guard to report.
func (i *inputFinder) add(from, reference string) error {
	name, at := resolve(from, reference), path.Join(i.real[path.Dir(from)], reference)
	if path.IsAbs(reference) {
		at = path.Join(i.root, reference)
	}
	real, info, err := i.resolve(at)
	switch {
	case refused(err):
		return fmt.Errorf("%s: %q: %w", i.shown(from), reference, err)
	case err != nil:
		return nil
	case !info.IsDir():
		return i.addFile(real, name)
	}
	i.real[name] = real
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		if err := i.addFile(path.Join(real, base), path.Join(name, base)); err != nil {
			return err
		}
	}
	return nil
}

func (i *inputFinder) shown(name string) string { return i.show(path.Join(i.dir, relativeName(name))) }

func (i *inputFinder) addFile(at, name string) error {
	real, info, err := i.resolve(at)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && !info.Mode().IsRegular(), i.fleetIgnores(i.root, name):
		return nil
	case err != nil:
		return fmt.Errorf("%s: %w", i.show(at), err)
	}
	had, known := i.files[name]
	if own, _, _ := i.resolve(i.root + "/" + relativeName(name)); known && own == real {
		return nil
	}
	if err := i.file(real, name, i.show(at), info); err != nil {
		return err
	}
	if known && !bytes.Equal(had, i.files[name]) {
		return fmt.Errorf("%s is reached through a symbolic link under the name of another file, %s: refer to its directory without the link",
			i.show(real), i.shown(name))
	}
	return nil
}

// fleetIgnores reports whether a .fleetignore names the file at name below dir, or a directory on the way.
func (t tree) fleetIgnores(dir, name string) bool {
	if isOwn(name) {
		return false
	}
	var rules []ignoreRule
	segments := strings.Split(name, "/")
	for n, base := range segments {
		rules, _ = t.ignoreRules(dir, rules) // a broken one has been reported, or lies where nothing is collected
		if ignored(rules, base, n < len(segments)-1) {
			return true
		}
		dir = path.Join(dir, base)
	}
	return false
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
