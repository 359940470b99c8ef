package bundledir

import (
	"path"
	"path/filepath"
	"slices"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// LeftOut names the manifests beside a fleet.yaml on this machine that its Bundle does not deploy. It downloads nothing.
func LeftOut(fleetFile string) []Warning {
	t, dir, err := localTree(filepath.Dir(fleetFile))
	if err != nil {
		return nil
	}
	// Whatever else is wrong with the directory is for its build to report.
	t.warn = func(Warning) {}
	l, b := location{tree: t, dir: dir}, &builder{warned: map[Warning]bool{}}
	file, err := b.readOptions(l)
	if err != nil {
		return nil
	}
	spec := b.spec(file, "")
	spec.Targets = append(spec.Targets, asTargets([]fleet.Selection{defaultSelection})...)
	f, err := l.ownFiles(&spec)
	if err != nil {
		return nil
	}
	for _, options := range targetOptions(&spec) {
		if ref := chartOf(options.Helm); ref.Repo != "" || within(ref.Chart) != "." && !f.has(path.Join(within(ref.Chart), chartFile)) {
			f[path.Join(downloadDir(ref), chartFile)] = nil
		}
	}
	f[formatFile] = []byte(formatCurrent)
	var warnings []Warning
	l.warn = func(w Warning) { warnings = append(warnings, w) }
	l.warnBesideChart(f, stylesOf(f, &spec))
	return warnings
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
