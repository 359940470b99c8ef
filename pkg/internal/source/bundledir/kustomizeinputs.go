package bundledir

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
)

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
		return fmt.Errorf("%s is reached through a symbolic link under the name of another file, %s: "+
			"refer to its directory without the link",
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
