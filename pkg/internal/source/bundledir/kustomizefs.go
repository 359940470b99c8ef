package bundledir

import (
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// bundleFS shows a Bundle's files to kustomize, whose own file system in memory refuses most names that Git can hold.
type bundleFS struct {
	// The embedded one is empty, and answers what a build does not ask.
	filesys.FileSystem
	// root is the Bundle's directory. It lies deep enough to have the parents that the files refer to.
	root  string
	files files
	dirs  map[string]bool
}

func newBundleFS(f files) bundleFS {
	depth := 0
	for name := range f {
		depth = max(depth, strings.Count(name, parentDir+"/"))
	}
	b := bundleFS{FileSystem: filesys.MakeFsInMemory(), files: files{}, dirs: map[string]bool{"/": true}}
	b.root = path.Join("/", strings.Repeat(".bundle/", depth))
	for name, data := range f {
		name = b.path(name)
		b.files[name] = data
		for dir := path.Dir(name); !b.dirs[dir]; dir = path.Dir(dir) {
			b.dirs[dir] = true
		}
	}
	return b
}

// path returns where kustomize finds a file of the Bundle.
func (b bundleFS) path(name string) string { return path.Join(b.root, relativeName(name)) }

func absolute(name string) string { return path.Join("/", filepath.ToSlash(name)) }

func (b bundleFS) IsDir(name string) bool { return b.dirs[absolute(name)] }

func (b bundleFS) Exists(name string) bool { return b.IsDir(name) || b.files.has(absolute(name)) }

func (b bundleFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	switch name = absolute(name); {
	case b.dirs[name]:
		return filesys.ConfirmedDir(name), "", nil
	case b.files.has(name):
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}
	return "", "", &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

func (b bundleFS) ReadFile(name string) ([]byte, error) {
	if data, ok := b.files[absolute(name)]; ok {
		return data, nil
	}
	return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
}
