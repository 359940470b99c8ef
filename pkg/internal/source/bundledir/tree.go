package bundledir

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/drover-io/drover/pkg/internal/desired/values"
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
	// firstFormat reads the tree by the rules of Drover's first release.
	firstFormat bool
	// decryption is nil where nothing is decrypted.
	decryption *decryption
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

// read returns a file from anywhere in the repository, unless it only stands for its content.
func (t tree) read(name string) ([]byte, error) {
	data, err := t.readAsIs(name)
	if err != nil {
		return nil, err
	}
	return data, checkUsable(t.show(name), data)
}

func (t tree) readAsIs(name string) ([]byte, error) {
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

// holds reports whether dir has a file of that name.
func (t tree) holds(dir, name string) bool {
	_, info, err := t.resolve(path.Join(dir, name))
	return err == nil && !info.IsDir()
}
