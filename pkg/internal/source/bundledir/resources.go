package bundledir

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/values"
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

func (f files) put(dir string, other files) {
	for name, data := range other {
		f[path.Join(dir, name)] = data
	}
}

func decode(resources []fleet.BundleResource) (files, error) {
	out, left := files{}, maxUnpacked
	for i, r := range resources {
		name := resourceName(r, i)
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

// encode compresses binary files, and with compress all others too.
func encode(f files, compress bool) []fleet.BundleResource {
	resources := encodeUncompressed(f)
	for i, r := range resources {
		if compress || r.Encoding != "" {
			resources[i].Encoding, resources[i].Content = encodingGzip, base64.StdEncoding.EncodeToString(naming.Gzip(f[r.Name]))
		}
	}
	return resources
}

// encodeUncompressed does without gzip, whose output is not the same in every version of Go.
func encodeUncompressed(f files) []fleet.BundleResource {
	resources := make([]fleet.BundleResource, 0, len(f))
	for _, name := range f.names() {
		r := fleet.BundleResource{Name: name}
		if data := f[name]; !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
			r.Encoding, r.Content = encodingBase64, base64.StdEncoding.EncodeToString(data)
		} else {
			r.Content = string(data)
		}
		resources = append(resources, r)
	}
	return resources
}

// contentDocument is what a Content holds, gzipped.
type contentDocument struct {
	Resources []fleet.BundleResource `json:"resources,omitempty"`
}

func contentJSON(resources []fleet.BundleResource) []byte {
	plain, _ := json.Marshal(contentDocument{resources}) // strings always marshal
	return append(plain, '\n')
}

func digestOf(plain []byte) (name, digest string) {
	sum := sha256.Sum256(plain)
	digest = hex.EncodeToString(sum[:])
	return ("s-" + digest)[:63], digest
}

// Digest returns the name and the SHA-256 of the Content that Pack makes,
// without the cost of compressing it.
func Digest(resources []fleet.BundleResource) (name, sha256sum string) {
	return digestOf(contentJSON(resources))
}

// Pack returns the Content for resources. Equal resources give an equal name.
func Pack(resources []fleet.BundleResource) (*fleet.Content, error) {
	plain := contentJSON(resources)
	if len(plain) > maxUnpacked {
		return nil, fault.Permanent("%w", errUnpackedSize)
	}
	name, digest := digestOf(plain)
	return &fleet.Content{
		TypeMeta:   metav1.TypeMeta{APIVersion: fleet.GroupVersion.String(), Kind: "Content"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Content:    naming.Gzip(plain),
		SHA256Sum:  digest,
	}, nil
}

// Rendered returns the files that a deployment renders, of its Content and its packed secret files.
func Rendered(content *fleet.Content, packed []byte, selection Selection) (Files, error) {
	resources, err := Unpack(content)
	if err != nil {
		return Files{}, err
	}
	f, err := Open(resources, packed)
	if err != nil {
		return Files{}, err
	}
	return f.Select(selection)
}

// Unpack is the reverse of Pack. It checks the files against the Content's name,
// which is what a deployment asks for and the one field that cannot be edited.
func Unpack(content *fleet.Content) ([]fleet.BundleResource, error) {
	plain, err := gunzip(content.Content, maxUnpacked)
	if err != nil {
		return nil, fault.Permanent("the Content %s is damaged: %w", content.Name, err)
	}
	if name, digest := digestOf(plain); name != content.Name || content.SHA256Sum != "" && content.SHA256Sum != digest {
		return nil, fault.Permanent("the Content %s does not match its digest: delete it, and it is written again", content.Name)
	}
	var document contentDocument
	if err := json.Unmarshal(plain, &document); err != nil {
		return nil, fault.Permanent("the Content %s is damaged: %w", content.Name, err)
	}
	return document.Resources, nil
}

// textOf returns a file as UTF-8 where it can be read as text, and as it is otherwise.
func textOf(data []byte) []byte {
	if text, err := values.Normalize(data); err == nil {
		return text
	}
	return data
}
