package gitsource

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// Tree is the files of one commit, read-only. Its symbolic links resolve within it or not at all.
//
// Names and modes are at hand. A file's size or content, and a submodule's files, may have to be
// downloaded, so whoever has read a Tree must ask Err before it trusts what it found or did not find.
type Tree struct {
	// Commit is the whole commit ID.
	Commit      string
	Description Description

	// ctx is that of Fetch, since the methods of a file system take none.
	ctx   context.Context
	repos *Repos
	root  *node

	// mu guards the nodes and the fields below.
	mu                sync.Mutex
	files, submodules int
	err               error
}

var (
	_ fs.ReadLinkFS = (*Tree)(nil)
	_ fs.ReadFileFS = (*Tree)(nil)
)

const (
	directoryMode = fs.ModeDir | 0o555
	maxLinkSize   = 4096
)

var (
	errEscapes = errors.New("a symbolic link leaves the repository")
	errLoop    = errors.New("too many levels of symbolic links")
)

// Err returns the first failure to fetch or decode a part of the commit. No download is tried after it.
func (t *Tree) Err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err != nil {
		return fetchError(t.root.in.url, t.Commit, t.err)
	}
	return nil
}

func (t *Tree) fail(err error) error {
	t.err = cmp.Or(t.err, err)
	return t.err
}

func (t *Tree) Open(name string) (fs.File, error) {
	n, err := t.lookup("open", name, true)
	if err != nil {
		return nil, err
	}
	return &file{info: info{t, n, path.Base(name)}}, nil
}

func (t *Tree) ReadFile(name string) ([]byte, error) {
	n, err := t.lookup("open", name, true)
	if err != nil {
		return nil, err
	}
	return t.readFile(name, n)
}

func (t *Tree) readFile(name string, n *node) (data []byte, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.mode.IsDir() {
		err = errors.New("is a directory")
	} else {
		data, err = t.blob(n, maxFileSize)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	return data, nil
}

func (t *Tree) blob(n *node, limit int64) ([]byte, error) {
	data, size, err := t.content(n, limit)
	if size > limit {
		return nil, fmt.Errorf("it is larger than the limit of %s", sizeText(limit))
	}
	return data, err
}

func (t *Tree) Lstat(name string) (fs.FileInfo, error) {
	n, err := t.lookup("lstat", name, false)
	if err != nil {
		return nil, err
	}
	return info{t, n, n.name}, nil
}

func (t *Tree) ReadLink(name string) (string, error) {
	n, err := t.lookup("readlink", name, false)
	if err != nil {
		return "", err
	}
	if n.mode&fs.ModeSymlink == 0 {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	destination, err := t.blob(n, maxLinkSize)
	if err != nil {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: err}
	}
	return string(destination), nil
}

func (t *Tree) lookup(op, name string, followLast bool) (*node, error) {
	fail := func(err error) (*node, error) { return nil, &fs.PathError{Op: op, Path: name, Err: err} }
	if !fs.ValidPath(name) {
		return fail(fs.ErrInvalid)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	at, rest, links := t.root, strings.Split(name, "/"), 0
	for len(rest) > 0 {
		part := rest[0]
		rest = rest[1:]
		if part == "" || part == "." {
			continue
		}
		if part == ".." {
			if at = at.parent; at == nil {
				return fail(errEscapes)
			}
			continue
		}
		children, err := t.entries(at)
		if err != nil {
			return fail(err)
		}
		n := children[part]
		if n == nil {
			return fail(fs.ErrNotExist)
		}
		if n.mode&fs.ModeSymlink == 0 || len(rest) == 0 && !followLast {
			at = n
			continue
		}
		destination, err := t.blob(n, maxLinkSize)
		switch links++; {
		case err != nil:
			return fail(err)
		case path.IsAbs(string(destination)):
			return fail(errEscapes)
		case links > 40:
			return fail(errLoop)
		}
		rest = append(strings.Split(string(destination), "/"), rest...)
	}
	return at, nil
}

// info is a node's fs.FileInfo, under the name by which it was reached.
type info struct {
	tree *Tree
	node *node
	name string
}

func (i info) Name() string       { return i.name }
func (i info) Mode() fs.FileMode  { return i.node.mode }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) IsDir() bool        { return i.node.mode.IsDir() }
func (i info) Sys() any           { return nil }

// Size is not in a directory's list of files, so it may take a download. If that fails, Tree.Err says so.
func (i info) Size() int64 {
	if i.IsDir() {
		return 0
	}
	i.tree.mu.Lock()
	defer i.tree.mu.Unlock()
	_, size, _ := i.tree.content(i.node, -1)
	return size
}

// file fetches its content or its entries at the first read.
type file struct {
	info    info
	content *bytes.Reader
	entries []fs.DirEntry
}

func (f *file) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f *file) Close() error               { return nil }

func (f *file) Read(p []byte) (int, error) {
	if f.content == nil {
		data, err := f.info.tree.readFile(f.info.name, f.info.node)
		if err != nil {
			return 0, err
		}
		f.content = bytes.NewReader(data)
	}
	return f.content.Read(p)
}

func (f *file) ReadDir(count int) ([]fs.DirEntry, error) {
	if f.entries == nil {
		if err := f.list(); err != nil {
			return nil, &fs.PathError{Op: "readdir", Path: f.info.name, Err: err}
		}
	}
	if count > 0 && len(f.entries) == 0 {
		return nil, io.EOF
	}
	if count <= 0 || count > len(f.entries) {
		count = len(f.entries)
	}
	batch := f.entries[:count:count]
	f.entries = f.entries[count:]
	return batch, nil
}

func (f *file) list() error {
	if !f.info.IsDir() {
		return errors.New("not a directory")
	}
	t := f.info.tree
	t.mu.Lock()
	defer t.mu.Unlock()
	children, err := t.entries(f.info.node)
	if err != nil {
		return err
	}
	f.entries = make([]fs.DirEntry, 0, len(children))
	for _, name := range slices.Sorted(maps.Keys(children)) {
		f.entries = append(f.entries, fs.FileInfoToDirEntry(info{t, children[name], name}))
	}
	return nil
}
