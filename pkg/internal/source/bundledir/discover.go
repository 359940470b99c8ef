package bundledir

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/drover-io/drover/pkg/internal/base/naming"
)

// location is a directory that becomes a Bundle.
type location struct {
	tree
	dir string
	// options is the file that stands in for fleet.yaml, relative to dir, or empty.
	options string
}

// bundleName is the name that the Bundle has unless its file gives another.
func (l location) bundleName(repo string) string {
	return naming.ReleaseName(path.Join(repo, l.show(l.dir), strings.TrimSuffix(l.options, path.Ext(l.options))))
}

// warnAbout takes a name relative to dir.
func (l location) warnAbout(name, message string) {
	l.warn(Warning{File: l.show(path.Join(l.dir, name)), Message: message})
}

// optionsFile returns the file of options, relative to dir, or "" if there is none.
func (l location) optionsFile() string {
	if l.options != "" {
		return l.options
	}
	for _, name := range fleetFiles {
		// A link that is refused still marks a Bundle, so that the refusal is reported.
		if _, info, err := l.resolve(path.Join(l.dir, name)); err == nil && !info.IsDir() || refused(err) {
			return name
		}
	}
	return ""
}

// discover finds the Bundles of every directory that a shell pattern matches.
func (t tree) discover(pattern, options string) (found []location, err error) {
	roots, matched := []string{pattern}, false
	if _, _, err := t.resolve(pattern); errors.Is(err, fs.ErrNotExist) {
		if roots, err = fs.Glob(t.fsys, pattern); err != nil {
			return nil, fmt.Errorf("path %q: %w", t.show(pattern), err)
		}
	}
	for _, root := range roots {
		real, info, err := t.resolve(root)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, errGitDir), err == nil && !info.IsDir():
			continue
		case err != nil:
			return nil, fmt.Errorf("path %q: %w", t.show(root), err)
		}
		matched = true
		dirs, loose, err := t.walk(real, root)
		if err != nil {
			return nil, err
		}
		if loose {
			dirs = append([]string{root}, dirs...)
		}
		for _, dir := range dirs {
			found = append(found, location{tree: t, dir: dir, options: options})
		}
	}
	if !matched {
		t.warn(Warning{File: t.show(pattern), Message: "the path matches no directory"})
	}
	return found, nil
}

// walk lists the directories with a fleet.yaml at or below real, which the user
// calls as, and reports whether a YAML file lies outside all of them.
// A hidden directory has no Bundles, though its YAML files count, as in Fleet.
func (t tree) walk(real, as string) (dirs []string, loose bool, err error) {
	entries, err := fs.ReadDir(t.fsys, real)
	if err != nil {
		return nil, false, fmt.Errorf("%s: %w", t.show(as), bare(err))
	}
	marked := false
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case !entry.IsDir():
			marked = marked || isFleetFile(name)
			loose = loose || path.Ext(name) == ".yaml" || path.Ext(name) == ".yml"
		case name != ".git":
			below, looseBelow, err := t.walk(path.Join(real, name), path.Join(as, name))
			if err != nil {
				return nil, false, err
			}
			if !t.firstFormat && strings.HasPrefix(name, ".") {
				below = nil
			}
			dirs, loose = append(dirs, below...), loose || looseBelow
		}
	}
	if marked {
		return append([]string{as}, dirs...), false, nil
	}
	return dirs, loose, nil
}

// driven checks one entry of a driven scan.
func (t tree) driven(base, options string) ([]location, error) {
	_, info, err := t.resolve(base)
	if err == nil && !info.IsDir() {
		err = errors.New("it is not a directory")
	}
	if err != nil {
		return nil, fmt.Errorf("base %q: %w", t.show(base), err)
	}
	return []location{{tree: t, dir: base, options: options}}, nil
}
