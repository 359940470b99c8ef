package gitsource

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/drover-io/drover/pkg/internal/fault"
)

// checkout turns one commit and its submodules into a Tree, on one budget.
type checkout struct {
	repos  *Repos
	origin URL
	access Access
	left   budget
}

// gitlink is a submodule that waits to be fetched into its directory.
type gitlink struct {
	path   string
	commit plumbing.Hash
	dir    *node
}

// repository fills dir with a commit of u, and returns the commit's whole ID.
func (c *checkout) repository(ctx context.Context, dir *node, u URL, commit string, nesting int) (string, error) {
	access := c.access
	if nesting > 0 && (u.origin() != c.origin.origin() || !access.allows(u)) {
		access = access.anonymous()
	}
	store, found, err := c.repos.download(ctx, u, commit, access, &c.left)
	if err != nil {
		return "", err
	}
	w := walker{store: store, left: &c.left, blobs: map[plumbing.Hash][]byte{}}
	if err := w.directory(dir, found.TreeHash, "", 0); err != nil {
		return "", err
	}
	links := w.links // lets the objects go before the submodules' arrive
	return found.Hash.String(), c.submodules(ctx, dir, u, links, nesting)
}

func (c *checkout) submodules(ctx context.Context, root *node, parent URL, links []gitlink, nesting int) error {
	declared := root.children[".gitmodules"]
	if len(links) == 0 || declared == nil {
		return nil
	}
	modules := config.NewModules()
	if err := modules.Unmarshal(pemText(declared.data)); err != nil {
		return fault.Permanent(".gitmodules: %w", err)
	}
	addresses := map[string]string{}
	for _, module := range modules.Submodules {
		addresses[path.Clean(module.Path)] = module.URL
	}
	for _, link := range links {
		address, ok := addresses[link.path]
		if !ok {
			continue // as in a Git checkout, it is an empty directory
		}
		if c.left.submodules--; c.left.submodules < 0 || nesting == maxSubmoduleNesting {
			return fault.Permanent("submodule %s: past the limit of %d submodules, nested %d deep", link.path, maxSubmodules, maxSubmoduleNesting)
		}
		u, err := parent.submodule(address)
		if err != nil {
			return fmt.Errorf(".gitmodules: submodule %s: %w", link.path, err)
		}
		if _, err := c.repository(ctx, link.dir, u, link.commit.String(), nesting+1); err != nil {
			if u.origin() != c.origin.origin() {
				return fmt.Errorf("submodule %s (%s, which gets no credentials, since they are for %s): %w", link.path, u, c.origin.origin(), err)
			}
			return fmt.Errorf("submodule %s (%s): %w", link.path, u, err)
		}
	}
	return nil
}

type walker struct {
	store *memory.Storage
	left  *budget
	// blobs lets equal files share their bytes.
	blobs map[plumbing.Hash][]byte
	links []gitlink
}

func (w *walker) directory(dir *node, hash plumbing.Hash, at string, depth int) error {
	if depth > maxDepth {
		return fault.Permanent("directories nest deeper than the limit of %d", maxDepth)
	}
	tree, err := object.GetTree(w.store, hash)
	if err != nil {
		return fmt.Errorf("reading directory %q: %w", at, err)
	}
	for _, entry := range tree.Entries {
		if w.left.Files--; w.left.Files < 0 {
			return fault.Permanent("the commit has more than the limit of %d files and directories", w.left.limits.Files)
		}
		if entry.Name == "" || entry.Name == "." || entry.Name == ".." || strings.Contains(entry.Name, "/") {
			return fault.Permanent("directory %q holds the illegal name %q", at, entry.Name)
		}
		child, childPath := newDir(entry.Name), path.Join(at, entry.Name)
		switch entry.Mode {
		case filemode.Dir:
			err = w.directory(child, entry.Hash, childPath, depth+1)
		case filemode.Submodule:
			w.links = append(w.links, gitlink{path: childPath, commit: entry.Hash, dir: child})
		case filemode.Symlink:
			child, err = w.file(entry, fs.ModeSymlink)
		default:
			child, err = w.file(entry, 0)
		}
		if err != nil {
			return err
		}
		dir.children[entry.Name] = child
	}
	return nil
}

func (w *walker) file(entry object.TreeEntry, kind fs.FileMode) (*node, error) {
	data, ok := w.blobs[entry.Hash]
	if !ok {
		blob, err := w.store.EncodedObject(plumbing.BlobObject, entry.Hash)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", entry.Name, err)
		}
		reader, err := blob.Reader()
		if err != nil {
			return nil, err
		}
		data = make([]byte, blob.Size())
		if _, err := io.ReadFull(reader, data); err != nil {
			return nil, fmt.Errorf("reading %s: %w", entry.Name, err)
		}
		w.blobs[entry.Hash] = data
		delete(w.store.Objects, entry.Hash)
		delete(w.store.Blobs, entry.Hash)
	}
	return &node{name: entry.Name, mode: kind | 0o444, data: data}, nil
}
