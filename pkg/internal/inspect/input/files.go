// Package input reads what -f names: files, folders and standard input, into
// typed objects that remember their lines.
package input

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

type Set struct {
	Documents []Document
	// FleetFiles are the fleet.yaml files that were named or found. The files
	// beside one are a Bundle's content, and are not read as objects.
	FleetFiles []string
	// Broken has one error for each file that is not YAML or JSON.
	Broken []error
}

// Read reads paths in order. A folder gives its .yaml, .yml and .json files by
// name, and with recursive those below it too. "-" is stdin.
func Read(paths []string, recursive bool, stdin io.Reader) (*Set, error) {
	r := reader{recursive: recursive, seen: map[string]bool{}}
	for _, path := range paths {
		var err error
		switch {
		case path == "-":
			err = r.stream("<stdin>", stdin)
		case strings.HasPrefix(path, "http://") || strings.HasPrefix(path, "https://"):
			err = errors.New("-f takes files, not URLs: download it, or pipe it to -f -")
		default:
			err = r.path(path)
		}
		if err != nil {
			return nil, err
		}
	}
	return &r.set, nil
}

type reader struct {
	set       Set
	recursive bool
	seen      map[string]bool
	files     int
}

func (r *reader) path(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return unreadable(path, err)
	}
	if !info.IsDir() {
		return r.file(path)
	}
	before := r.files
	if err := r.folder(path, r.recursive, true); err != nil {
		return err
	}
	if r.files == before {
		// A repository's root often holds nothing but the folders of its Bundles.
		if err := r.folder(path, true, false); err != nil {
			return err
		}
	}
	if r.files == before {
		return fmt.Errorf("%s holds no .yaml, .yml or .json file; -R also reads the folders below it", path)
	}
	return nil
}

func (r *reader) folder(path string, descend, objects bool) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return unreadable(path, err)
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return isFleetFile(e.Name()) }) {
		descend, objects = true, false
	}
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			if descend {
				err = r.folder(name, descend, objects && !isChart(name))
			}
		case isFleetFile(entry.Name()), objects && isManifestFile(name):
			err = r.file(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isChart reports a folder whose files are Helm's, and no objects. It can be a Bundle without a fleet.yaml.
func isChart(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, "Chart.yaml"))
	return err == nil
}

func isManifestFile(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

func isFleetFile(name string) bool { return name == "fleet.yaml" || name == "fleet.yml" }

func (r *reader) file(path string) error {
	r.files++
	if r.seen[filepath.Clean(path)] {
		return nil
	}
	r.seen[filepath.Clean(path)] = true
	file, err := os.Open(path)
	if err != nil {
		return unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	before := len(r.set.Documents)
	if err := r.stream(path, file); err != nil {
		return err
	}
	// People also give this name to a file of Fleet's objects.
	if isFleetFile(filepath.Base(path)) && !slices.ContainsFunc(r.set.Documents[before:], func(d Document) bool {
		return d.Kind != ""
	}) {
		r.set.FleetFiles = append(r.set.FleetFiles, path)
	}
	return nil
}

func (r *reader) stream(name string, from io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(from, values.MaxSize+1))
	if err != nil {
		return unreadable(name, err)
	}
	documents, err := Parse(name, data)
	if err != nil {
		r.set.Broken = append(r.set.Broken, err)
	}
	r.set.Documents = append(r.set.Documents, documents...)
	return nil
}

func unreadable(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist: check the path", path)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w", path, err)
}
