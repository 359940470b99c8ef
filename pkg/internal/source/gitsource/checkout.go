package gitsource

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	gitobject "github.com/go-git/go-git/v5/plumbing/object"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// After so many single downloads of files below a directory, the rest of it comes in one.
// A repository's root takes more, since all that is not deployed lies below it too.
const (
	missesPerDirectory = 3
	missesPerRoot      = 50
)

// checkout is one repository's part of a Tree: the commit's own, or a submodule's.
type checkout struct {
	*snapshot
	top     *node
	nesting int
}

// node is a file, a link or a directory.
type node struct {
	name   string
	mode   fs.FileMode
	id     plumbing.Hash
	parent *node
	in     *checkout
	// gitlink marks a submodule that has not been fetched. Its id is then a commit's.
	gitlink bool
	// children is nil until the directory has been read.
	children map[string]*node
	misses   int
}

// pathBelow is the node's path from an ancestor, or from the Tree's root if that is nil.
func (n *node) pathBelow(ancestor *node) string {
	if n == ancestor || n.parent == nil {
		return "."
	}
	return path.Join(n.parent.pathBelow(ancestor), n.name)
}

// prefetch downloads what lies below the directories that patterns match, in one request.
func (t *Tree) prefetch(patterns []string) error {
	var directories []plumbing.Hash
	for _, pattern := range patterns {
		matches, _ := fs.Glob(t, pattern) // the reader of the files reports a bad pattern
		for _, name := range append(matches, pattern) {
			if n, err := t.lookup("stat", name, true); err == nil && n.mode.IsDir() && n.in == t.root.in && !n.gitlink {
				directories = append(directories, n.id)
			}
		}
	}
	if t.err != nil {
		return t.err
	}
	return t.root.in.use(t.ctx, func(ctx context.Context) error { return t.root.in.fetchDirectories(ctx, directories...) })
}

// content returns a node's object, or only its size if that is above limit.
func (t *Tree) content(n *node, limit int64) (data []byte, size int64, err error) {
	if t.err != nil {
		return nil, 0, t.err
	}
	o := object{id: n.id, kind: plumbing.BlobObject, limit: limit, missed: n.countMiss}
	if n.mode.IsDir() {
		o.kind = plumbing.TreeObject
	}
	if data, size, err = n.in.read(t.ctx, o); err != nil {
		return nil, 0, t.fail(fmt.Errorf("reading %s: %w", n.pathBelow(nil), err))
	}
	return data, size, nil
}

// countMiss returns the nearest directory above n that is now worth downloading whole, if there is one.
func (n *node) countMiss() (directory plumbing.Hash) {
	for dir := n.parent; dir != nil && dir.in == n.in; dir = dir.parent {
		enough := missesPerDirectory
		if dir == n.in.top {
			enough = missesPerRoot
		}
		if dir.misses++; dir.misses == enough {
			return dir.id
		}
	}
	return plumbing.ZeroHash
}

// entries reads a directory, once. That is when a submodule is fetched.
func (t *Tree) entries(dir *node) (map[string]*node, error) {
	if dir.gitlink {
		if err := t.fetchSubmodule(dir); err != nil {
			return nil, t.fail(err)
		}
	}
	if dir.children != nil || !dir.mode.IsDir() {
		return dir.children, nil
	}
	data, size, err := t.content(dir, maxDirectorySize)
	if err != nil {
		return nil, err
	}
	at := dir.pathBelow(nil)
	switch {
	case size > maxDirectorySize:
		return nil, t.fail(fault.Permanent("the list of files in %q exceeds the limit of %s", at, sizeText(maxDirectorySize)))
	case strings.Count(at, "/") >= maxDepth:
		return nil, t.fail(fault.Permanent("directories nest deeper than the limit of %d", maxDepth))
	}
	if dir.children, err = t.decodeDirectory(dir, data); err != nil {
		return nil, t.fail(fault.Permanent("directory %q: %w", at, err))
	}
	return dir.children, nil
}

func (t *Tree) decodeDirectory(dir *node, data []byte) (map[string]*node, error) {
	var encoded plumbing.MemoryObject
	var decoded gitobject.Tree
	encoded.SetType(plumbing.TreeObject)
	_, _ = encoded.Write(data) // it only appends
	if err := decoded.Decode(&encoded); err != nil {
		return nil, err
	}
	if t.files += len(decoded.Entries); t.files > t.repos.limits.Files {
		return nil, fmt.Errorf("more than the limit of %d files and directories are read: narrow the paths", t.repos.limits.Files)
	}
	children := make(map[string]*node, len(decoded.Entries))
	for _, entry := range decoded.Entries {
		if entry.Name == "" || entry.Name == "." || entry.Name == ".." || strings.Contains(entry.Name, "/") {
			return nil, fmt.Errorf("it holds the illegal name %q", entry.Name)
		}
		child := &node{name: entry.Name, mode: 0o444, id: entry.Hash, parent: dir, in: dir.in}
		switch entry.Mode {
		case filemode.Dir, filemode.Submodule:
			child.mode, child.gitlink = directoryMode, entry.Mode == filemode.Submodule
		case filemode.Symlink:
			child.mode |= fs.ModeSymlink
		}
		children[entry.Name] = child
	}
	return children, nil
}

// fetchSubmodule makes a gitlink the root of its own repository's files.
func (t *Tree) fetchSubmodule(link *node) error {
	parent, at := link.in, link.pathBelow(nil)
	address, declared, err := t.submoduleAddress(link)
	if err != nil {
		return err
	}
	if !declared {
		link.gitlink, link.children = false, map[string]*node{} // as in a Git checkout, it is an empty directory
		return nil
	}
	if t.submodules++; t.submodules > maxSubmodules || parent.nesting == maxSubmoduleNesting {
		return fault.Permanent("submodule %s: past the limit of %d submodules, nested %d deep",
			at, maxSubmodules, maxSubmoduleNesting)
	}
	u, err := parent.url.submodule(address)
	if err != nil {
		return fmt.Errorf(".gitmodules: submodule %s: %w", at, err)
	}
	home, shown := t.root.in, u.String()
	access := home.access
	if u.origin() != home.url.origin() {
		access, shown = access.anonymous(), fmt.Sprintf("%s, which gets no credentials, since they are for %s", u, home.url.origin())
	} else if err := access.withholds(u); err != nil {
		access, shown = access.anonymous(), fmt.Sprintf("%s, which gets no credentials: %v", u, err)
	}
	in := &checkout{snapshot: t.repos.snapshotOf(t.ctx, u, link.id.String(), access), top: link, nesting: parent.nesting + 1}
	_, root, err := in.load(t.ctx, false)
	if err != nil {
		return fmt.Errorf("submodule %s (%s): %w", at, shown, err)
	}
	link.gitlink, link.in, link.id = false, in, root
	return nil
}

func (t *Tree) submoduleAddress(link *node) (address string, declared bool, err error) {
	file := link.in.top.children[".gitmodules"]
	if file == nil || !file.mode.IsRegular() {
		return "", false, nil
	}
	data, size, err := t.content(file, smallSize)
	if err != nil {
		return "", false, err
	}
	if size > smallSize {
		return "", false, fault.Permanent(".gitmodules exceeds the limit of %s", sizeText(smallSize))
	}
	modules := config.NewModules()
	if err := modules.Unmarshal(pemText(data)); err != nil {
		return "", false, fault.Permanent(".gitmodules: %w", err)
	}
	at := link.pathBelow(link.in.top)
	for _, name := range slices.Sorted(maps.Keys(modules.Submodules)) {
		if module := modules.Submodules[name]; path.Clean(module.Path) == at {
			return module.URL, true, nil
		}
	}
	return "", false, nil
}
