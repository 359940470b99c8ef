package bundledir

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const (
	encodingBase64 = "base64"
	encodingGzip   = "base64+gz"

	// maxUnpacked bounds the files of one Bundle, decoded.
	maxUnpacked = 100 << 20
)

var errUnpackedSize = fmt.Errorf("the Bundle's files exceed the limit of %d MiB once unpacked", maxUnpacked>>20)

// files maps clean relative paths to contents.
type files map[string][]byte

func (f files) names() []string { return slices.Sorted(maps.Keys(f)) }

func (f files) has(name string) bool {
	_, ok := f[name]
	return ok
}

// below returns the files under dir, named relative to it.
func (f files) below(dir string) files {
	if dir == "." {
		return maps.Clone(f)
	}
	out := files{}
	for name, data := range f {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok {
			out[rest] = data
		}
	}
	return out
}

// put adds other under dir.
func (f files) put(dir string, other files) {
	for name, data := range other {
		f[path.Join(dir, name)] = data
	}
}

func decode(resources []fleet.BundleResource) (files, error) {
	out, left := files{}, maxUnpacked
	for i, r := range resources {
		name := path.Clean(strings.TrimLeft(r.Name, "/"))
		if r.Name == "" {
			name = fmt.Sprintf("manifests/file%03d.yaml", i)
		}
		switch {
		case name == "." || !fs.ValidPath(name):
			return nil, fmt.Errorf("resource %q: its name must be a path within the Bundle", r.Name)
		case out.has(name):
			return nil, fmt.Errorf("resource %q is listed twice: give each its own name", r.Name)
		}
		data, err := decodeContent(r, left)
		if err != nil {
			return nil, fmt.Errorf("resource %s: %w", name, err)
		}
		if left -= len(data); left < 0 {
			return nil, errUnpackedSize
		}
		out[name] = data
	}
	for _, name := range out.names() {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if out.has(dir) {
				return nil, fmt.Errorf("resource %q is both a file and the directory of %q", dir, name)
			}
		}
	}
	return out, nil
}

func decodeContent(r fleet.BundleResource, limit int) ([]byte, error) {
	if r.Encoding == "" {
		return []byte(r.Content), nil
	}
	if r.Encoding != encodingBase64 && r.Encoding != encodingGzip {
		return nil, fmt.Errorf("the encoding %q is unknown: use %s, %s or none", r.Encoding, encodingBase64, encodingGzip)
	}
	// A folded YAML scalar turns the line breaks of wrapped base64 into spaces.
	data, err := base64.StdEncoding.DecodeString(strings.ReplaceAll(r.Content, " ", ""))
	if err != nil {
		return nil, fmt.Errorf("its content is not %s: %w", r.Encoding, err)
	}
	if r.Encoding == encodingBase64 {
		return data, nil
	}
	return gunzip(data, limit)
}

func gunzip(data []byte, limit int) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	}
	if err != nil {
		return nil, fmt.Errorf("its content is not gzip: %w", err)
	}
	if len(data) > limit {
		return nil, errUnpackedSize
	}
	return data, nil
}

// compressors spares each small file the megabyte that a new writer allocates.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	writer := compressors.Get().(*gzip.Writer)
	defer compressors.Put(writer)
	writer.Reset(&out)
	_, _ = writer.Write(data) // a bytes.Buffer takes everything
	_ = writer.Close()
	return out.Bytes()
}

func encode(f files, compress bool) []fleet.BundleResource {
	resources := make([]fleet.BundleResource, 0, len(f))
	for _, name := range f.names() {
		r := fleet.BundleResource{Name: name}
		if data := f[name]; compress || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
			r.Encoding, r.Content = encodingGzip, base64.StdEncoding.EncodeToString(gzipped(data))
		} else {
			r.Content = string(data)
		}
		resources = append(resources, r)
	}
	return resources
}
