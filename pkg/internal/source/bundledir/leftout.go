package bundledir

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/source/sops"
)

// LeftOut names the manifests beside a fleet.yaml on this machine that its Bundle does not deploy. With keys,
// it also names a file that they do not decrypt. It downloads nothing.
func LeftOut(fleetFile string, keys *sops.Keys) []Warning {
	t, dir, err := localTree(filepath.Dir(fleetFile))
	if err != nil {
		return nil
	}
	// Whatever else is wrong with the directory is for its build to report.
	t.warn, t.decryption = func(Warning) {}, newDecryption(keys)
	l, b := location{tree: t, dir: dir}, &builder{warned: map[Warning]bool{}}
	file, err := b.readOptions(l)
	if err != nil {
		return undecrypted(err)
	}
	spec := b.spec(file, "")
	spec.Targets = append(spec.Targets, asTargets([]fleet.Selection{defaultSelection})...)
	f, err := l.ownFiles(&spec)
	if err != nil {
		return nil
	}
	for _, selection := range selectionsOf(&spec) {
		ref := selection.Chart
		if dir := within(ref.Chart); ref.Repo != "" || dir != "." && !f.has(path.Join(dir, chartFile)) {
			f[path.Join(downloadDir(ref), chartFile)] = nil
		}
	}
	f[formatFile] = []byte(formatCurrent)
	var warnings []Warning
	l.warn = func(w Warning) { warnings = append(warnings, w) }
	l.warnBesideChart(f, stylesOf(f, &spec))
	err = foldValues(l, &spec)
	return slices.Concat(warnings, undecrypted(err), undecrypted(l.decryption.finish(f, &spec, func(Warning) {})))
}

// undecrypted returns a warning if err is about a file that does not decrypt.
func undecrypted(err error) []Warning {
	if failure, ok := errors.AsType[decryptError](err); ok {
		return []Warning{{File: failure.file, Message: failure.reason()}}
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
		if !isManifest(name) || read[name] || hidden(name) || belongsElsewhere(f, name) ||
			kustomizationIn(f, path.Dir(name)) != "" && len(read) > 0 {
			continue
		}
		if isObject(name, f[name]) {
			l.warnAbout(name, "this manifest is not deployed, since the Bundle deploys a chart, "+
				"as in Fleet: move it to a directory with a fleet.yaml of its own, "+
				"or list it in a kustomization.yaml beside the chart's fleet.yaml")
		}
	}
}

// warnLeftOutOfRaw names the objects that kubectl would apply, and that Fleet's rules for raw manifests leave out.
func (l location) warnLeftOutOfRaw(f files, styles []style) {
	styles = slices.DeleteFunc(slices.Clone(styles), func(s style) bool { return !s.raw() })
	if len(styles) == 0 {
		return
	}
	for _, s := range styles {
		for _, patched := range patchedInPart(f, s.overlayNames()) {
			l.warnAbout(patched, "only its first document is deployed where an overlay patches it, as in Fleet: "+
				"give the others a file of their own")
		}
	}
	dirs := map[string]bool{".": true}
	for name := range f {
		if !hidden(name) && !belongsElsewhere(f, name) {
			dirs[path.Dir(name)] = true
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		real, _, _ := l.resolve(path.Join(l.dir, dir)) // its files have been read
		entries, _ := fs.ReadDir(l.fsys, real)
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if !hidden(name) || !isManifest(name) || f.has(name) || l.fleetIgnores(l.dir, name) {
				continue
			}
			if data, _ := l.read(path.Join(l.dir, name)); isObject(name, data) {
				l.warnAbout(name, "this manifest is not deployed, since its name starts with a dot, as in Fleet")
			}
		}
	}
}
