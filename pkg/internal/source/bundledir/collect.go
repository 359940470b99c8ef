package bundledir

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	helmignore "helm.sh/helm/v3/pkg/ignore"
)

type collector struct {
	tree
	// root has no links in it.
	root string
	// charts are the directories, relative to root, that are read as Helm reads them if they hold a chart.
	charts  []string
	files   files
	size    int64
	entries int
}

// scope is what applies to the entries of one directory.
type scope struct {
	rules []ignoreRule
	// helm holds the .helmignore of the chart in chartDir. It is nil outside a chart.
	helm     *helmignore.Rules
	chartDir string
	// parents are the directories on the way here, without links, to which no link may lead back.
	parents []string
}

// collect returns the files below dir, but for what a .fleetignore names. In the
// given charts a .helmignore counts too, and everywhere else dot-files are left out.
func (t tree) collect(dir string, inherited []ignoreRule, charts ...string) (files, error) {
	root, _, err := t.resolve(dir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.show(dir), err)
	}
	c := collector{tree: t, root: root, charts: charts, files: files{}}
	return c.files, c.directory(root, ".", scope{rules: inherited})
}

func (t tree) collectChart(dir string) (files, error) { return t.collect(dir, nil, ".") }

// directory adds the files of the directory real under the relative name as.
func (c *collector) directory(real, as string, in scope) (err error) {
	if in.rules, err = c.ignoreRules(real, in.rules); err != nil {
		return err
	}
	if !c.firstFormat && slices.Contains(c.charts, as) && c.holds(real, chartFile) && !ignored(in.rules, chartFile, false) {
		if in.helm, err = c.helmRules(real); err != nil {
			return err
		}
		in.chartDir = as
	}
	in.parents = append(slices.Clip(in.parents), real)
	entries, err := fs.ReadDir(c.fsys, real)
	if err != nil {
		return fmt.Errorf("%s: %w", c.show(real), bare(err))
	}
	for _, entry := range entries {
		name := path.Join(as, entry.Name())
		if c.leavesOut(real, entry, name, in) {
			continue
		}
		if c.entries++; c.entries > maxFiles {
			return fmt.Errorf("%s: more than the limit of %d files: list those that are not deployed in .fleetignore",
				c.show(c.root), maxFiles)
		}
		if err := c.entry(real, entry, name, in); err != nil {
			return err
		}
	}
	return nil
}

func (c *collector) leavesOut(parent string, entry fs.DirEntry, as string, in scope) bool {
	base := entry.Name()
	switch {
	case ignored(in.rules, base, entry.IsDir()):
		return true
	case in.helm == nil:
		return strings.HasPrefix(base, ".")
	case base == ignoreFile, strings.EqualFold(base, ".git"), isOwn(as + "/"):
		return true
	}
	inChart := strings.TrimPrefix(as, in.chartDir+"/")
	if inChart == chartFile {
		return false // without it the templates would pass for raw manifests
	}
	// Helm follows a link before it asks whether that is a directory.
	_, info, err := c.resolve(path.Join(parent, base))
	if err != nil {
		if info, err = entry.Info(); err != nil {
			return false
		}
	}
	return in.helm.Ignore(inChart, info)
}

func (t tree) helmRules(dir string) (*helmignore.Rules, error) {
	name := path.Join(dir, helmignore.HelmIgnore)
	data, err := t.read(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules, err := helmignore.Parse(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s: Helm refuses a pattern: %w", t.show(name), err)
	}
	rules.AddDefaults()
	return rules, nil
}

func (c *collector) entry(parent string, entry fs.DirEntry, as string, in scope) error {
	real := path.Join(parent, entry.Name())
	shown := c.show(real)
	info, err := entry.Info()
	if entry.Type()&fs.ModeSymlink != 0 {
		real, info, err = c.resolve(real)
		switch {
		case errors.Is(err, errOutside):
			return fmt.Errorf("%s: a symbolic link that leaves the repository is refused: "+
				"copy the file, or list the link in .fleetignore", shown)
		case errors.Is(err, errGitDir):
			return fmt.Errorf("%s: a symbolic link into .git is refused", shown)
		case err != nil:
			return fmt.Errorf("%s: the symbolic link is broken: %w", shown, err)
		case c.firstFormat && !contains(c.root, real):
			return fmt.Errorf("%s: a symbolic link that leaves the directory %s is followed from the next commit on",
				shown, c.show(c.root))
		case slices.ContainsFunc(in.parents, func(dir string) bool { return contains(real, dir) }):
			return fmt.Errorf("%s: symbolic links form a loop", shown)
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", shown, bare(err))
	case info.IsDir():
		return c.directory(real, as, in)
	case !info.Mode().IsRegular():
		return nil
	}
	return c.file(real, as, shown, info)
}

func (c *collector) file(real, as, shown string, info fs.FileInfo) (err error) {
	if c.size += info.Size(); c.size > maxUnpacked {
		return fmt.Errorf("%s: too large: %w, with %s (%s): list what is not deployed in .fleetignore",
			c.show(c.root), errUnpackedSize, shown, sizeText(int(info.Size())))
	}
	if c.files[as], err = fs.ReadFile(c.fsys, real); err != nil {
		return fmt.Errorf("%s: %w", shown, bare(err))
	}
	c.files[as] = c.decryption.file(as, shown, c.files[as])
	return nil
}

// contains reports whether name is dir or lies below it.
func contains(dir, name string) bool {
	return dir == "." && fs.ValidPath(name) || name == dir || strings.HasPrefix(name, dir+"/")
}
