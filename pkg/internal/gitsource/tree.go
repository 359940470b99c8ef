package gitsource

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// Tree is the files of one commit, in memory and read-only. Its symbolic links
// resolve within it or not at all.
type Tree struct {
	// Commit is the whole commit ID.
	Commit string

	root *node
	size int64
}

var _ fs.ReadLinkFS = (*Tree)(nil)

var (
	errEscapes = errors.New("a symbolic link leaves the repository")
	errLoop    = errors.New("too many levels of symbolic links")
)

// Open implements fs.FS.
func (t *Tree) Open(name string) (fs.File, error) {
	n, err := t.lookup("open", name, true)
	if err != nil {
		return nil, err
	}
	seen := *n
	seen.name = path.Base(name)
	f := &file{node: &seen, Reader: bytes.NewReader(n.data)}
	for _, child := range slices.Sorted(maps.Keys(n.children)) {
		f.entries = append(f.entries, fs.FileInfoToDirEntry(n.children[child]))
	}
	return f, nil
}

// Lstat implements fs.ReadLinkFS.
func (t *Tree) Lstat(name string) (fs.FileInfo, error) {
	n, err := t.lookup("lstat", name, false)
	if err != nil {
		return nil, err
	}
	return n, nil
}

// ReadLink implements fs.ReadLinkFS.
func (t *Tree) ReadLink(name string) (string, error) {
	n, err := t.lookup("readlink", name, false)
	if err != nil {
		return "", err
	}
	if n.mode&fs.ModeSymlink == 0 {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
	}
	return string(n.data), nil
}

func (t *Tree) lookup(op, name string, followLast bool) (*node, error) {
	fail := func(err error) (*node, error) { return nil, &fs.PathError{Op: op, Path: name, Err: err} }
	if !fs.ValidPath(name) {
		return fail(fs.ErrInvalid)
	}
	trail, rest, links := []*node{t.root}, strings.Split(name, "/"), 0
	for len(rest) > 0 {
		part := rest[0]
		rest = rest[1:]
		if part == "" || part == "." {
			continue
		}
		if part == ".." {
			if trail = trail[:len(trail)-1]; len(trail) == 0 {
				return fail(errEscapes)
			}
			continue
		}
		n := trail[len(trail)-1].children[part]
		switch {
		case n == nil:
			return fail(fs.ErrNotExist)
		case n.mode&fs.ModeSymlink == 0 || len(rest) == 0 && !followLast:
			trail = append(trail, n)
		case path.IsAbs(string(n.data)):
			return fail(errEscapes)
		case links == 40:
			return fail(errLoop)
		default:
			links++
			rest = append(strings.Split(string(n.data), "/"), rest...)
		}
	}
	return trail[len(trail)-1], nil
}

// node is a file, a link or a directory, and its own fs.FileInfo.
type node struct {
	name     string
	mode     fs.FileMode
	data     []byte
	children map[string]*node
}

func newDir(name string) *node {
	return &node{name: name, mode: fs.ModeDir | 0o555, children: map[string]*node{}}
}

func (n *node) Name() string       { return n.name }
func (n *node) Size() int64        { return int64(len(n.data)) }
func (n *node) Mode() fs.FileMode  { return n.mode }
func (n *node) ModTime() time.Time { return time.Time{} }
func (n *node) IsDir() bool        { return n.mode.IsDir() }
func (n *node) Sys() any           { return nil }

type file struct {
	*bytes.Reader
	node    *node
	entries []fs.DirEntry
}

func (f *file) Stat() (fs.FileInfo, error) { return f.node, nil }
func (f *file) Close() error               { return nil }

func (f *file) Read(p []byte) (int, error) {
	if f.node.IsDir() {
		return 0, &fs.PathError{Op: "read", Path: f.node.name, Err: errors.New("is a directory")}
	}
	return f.Reader.Read(p)
}

func (f *file) ReadDir(count int) ([]fs.DirEntry, error) {
	if !f.node.IsDir() {
		return nil, &fs.PathError{Op: "readdir", Path: f.node.name, Err: errors.New("not a directory")}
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
