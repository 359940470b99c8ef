package bundledir

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/drover-io/drover/pkg/internal/values"
)

// maxFiles bounds the files of one Bundle. No Bundle near it can be stored.
const maxFiles = 50_000

// tree is a repository. Every path goes through resolve, so the file system
// underneath is never asked to follow a link.
type tree struct {
	fsys fs.FS
	// show turns a path in fsys into the one that the user knows.
	show func(name string) string
	warn func(Warning)
}

var (
	errOutside = errors.New("it leaves the repository, which is refused")
	// A checkout's own configuration can hold the token that it was made with.
	errGitDir = errors.New("it leads into .git, which is refused")
)

func refused(err error) bool { return errors.Is(err, errOutside) || errors.Is(err, errGitDir) }

// resolve follows the links in name, which may hold .., and returns a path without any.
func (t tree) resolve(name string) (string, fs.FileInfo, error) {
	at, rest, links := ".", strings.Split(name, "/"), 0
	for len(rest) > 0 {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		if !fs.ValidPath(next) {
			return "", nil, errOutside
		}
		if strings.EqualFold(path.Base(next), ".git") {
			return "", nil, errGitDir
		}
		info, err := fs.Lstat(t.fsys, next)
		if err != nil {
			return "", nil, bare(err)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		destination, err := fs.ReadLink(t.fsys, next)
		switch links++; {
		case err != nil:
			return "", nil, bare(err)
		case path.IsAbs(destination):
			return "", nil, errOutside
		case links > 40:
			return "", nil, errors.New("its symbolic links form a loop")
		}
		rest = append(strings.Split(destination, "/"), rest...)
	}
	info, err := fs.Lstat(t.fsys, at)
	return at, info, bare(err)
}

// bare drops the path from an error, since the caller names the one that the user knows.
func bare(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// read returns a file of options or values, from anywhere in the repository.
func (t tree) read(name string) ([]byte, error) {
	real, info, err := t.resolve(name)
	var data []byte
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = errors.New("it is not a file")
	case info.Size() > values.MaxSize:
		err = fmt.Errorf("it is larger than the limit of %d MiB", values.MaxSize>>20)
	default:
		data, err = fs.ReadFile(t.fsys, real)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.show(name), bare(err))
	}
	return data, nil
}

// collector gathers the files of one directory.
type collector struct {
	tree
	// root has no links in it, and no link below may lead out of it.
	root    string
	files   files
	size    int64
	entries int
}

// collect returns the files below dir, without dot-files and what .fleetignore names.
func (t tree) collect(dir string, inherited []ignoreRule) (files, error) {
	root, _, err := t.resolve(dir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.show(dir), err)
	}
	c := collector{tree: t, root: root, files: files{}}
	return c.files, c.directory(root, ".", inherited)
}

// directory adds the files of the directory real under the relative name as.
func (c *collector) directory(real, as string, rules []ignoreRule) error {
	rules, err := c.ignoreRules(real, rules)
	if err != nil {
		return err
	}
	entries, err := fs.ReadDir(c.fsys, real)
	if err != nil {
		return fmt.Errorf("%s: %w", c.show(real), bare(err))
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") || ignored(rules, entry.Name(), entry.IsDir()) {
			continue
		}
		if c.entries++; c.entries > maxFiles {
			return fmt.Errorf("%s: more than the limit of %d files: list those that are not deployed in .fleetignore", c.show(c.root), maxFiles)
		}
		if err := c.entry(real, entry, path.Join(as, entry.Name()), rules); err != nil {
			return err
		}
	}
	return nil
}

func (c *collector) entry(parent string, entry fs.DirEntry, as string, rules []ignoreRule) error {
	real := path.Join(parent, entry.Name())
	shown := c.show(real)
	info, err := entry.Info()
	if entry.Type()&fs.ModeSymlink != 0 {
		real, info, err = c.resolve(real)
		switch {
		case errors.Is(err, errOutside), err == nil && !contains(c.root, real):
			return fmt.Errorf("%s: a symbolic link that leaves the directory %s is refused: copy the file, or list the link in .fleetignore", shown, c.show(c.root))
		case errors.Is(err, errGitDir):
			return fmt.Errorf("%s: a symbolic link into .git is refused", shown)
		case err != nil:
			return fmt.Errorf("%s: the symbolic link is broken: %w", shown, err)
		case contains(real, parent) || strings.Count(as, "/") > 128:
			return fmt.Errorf("%s: symbolic links form a loop", shown)
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", shown, bare(err))
	case info.IsDir():
		return c.directory(real, as, rules)
	case !info.Mode().IsRegular():
		return nil
	}
	if c.size += info.Size(); c.size > maxUnpacked {
		return fmt.Errorf("%s: too large: %w, with %s (%s): list what is not deployed in .fleetignore", c.show(c.root), errUnpackedSize, shown, sizeText(int(info.Size())))
	}
	if c.files[as], err = fs.ReadFile(c.fsys, real); err != nil {
		return fmt.Errorf("%s: %w", shown, bare(err))
	}
	c.files[as] = withoutSSHKeys(as, c.files[as])
	return nil
}

// contains reports whether name is dir or lies below it.
func contains(dir, name string) bool {
	return dir == "." && fs.ValidPath(name) || name == dir || strings.HasPrefix(name, dir+"/")
}
