package sandbox

import (
	"bytes"
	"net/http"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/yaml"
)

// A Repository is a Helm chart repository. Its index has relative URLs, and every file has an ETag.
type Repository struct {
	ChartServer
	// URL is the value for a `repo` field.
	URL string

	mu      sync.Mutex
	files   map[string][]byte
	entries map[string][]indexEntry
}

type indexEntry struct {
	APIVersion string   `json:"apiVersion"`
	Name       string   `json:"name"`
	Version    string   `json:"version"`
	Digest     string   `json:"digest"`
	URLs       []string `json:"urls"`
}

// NewRepository starts a repository that holds the given charts.
func NewRepository(access Access, charts ...Chart) (*Repository, error) {
	r := &Repository{files: map[string][]byte{}, entries: map[string][]indexEntry{}}
	r.Publish(charts...)
	if err := r.start(access, r.serve); err != nil {
		return nil, err
	}
	r.URL = r.origin()
	return r, nil
}

// Publish adds charts, or replaces those of the same name and version, and rewrites the index.
func (r *Repository) Publish(charts ...Chart) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range charts {
		r.add(c, c.Archive())
	}
	r.writeIndex()
}

// PublishArchive is Publish for an archive that was packed elsewhere, under the chart's name and version.
func (r *Repository) PublishArchive(c Chart, archive []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.add(c, archive)
	r.writeIndex()
}

func (r *Repository) add(c Chart, archive []byte) {
	r.files["/"+c.FileName()] = archive
	others := slices.DeleteFunc(r.entries[c.Name], func(e indexEntry) bool { return e.Version == c.Version })
	r.entries[c.Name] = append(others, indexEntry{"v2", c.Name, c.Version, digest(archive), []string{c.FileName()}})
}

func (r *Repository) writeIndex() {
	r.files["/index.yaml"] = must(yaml.Marshal(struct {
		APIVersion string                  `json:"apiVersion"`
		Entries    map[string][]indexEntry `json:"entries"`
	}{"v1", r.entries}))
}

// SetFile serves any content at a path, such as "/index.yaml". With nil the path is not found.
func (r *Repository) SetFile(path string, content []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files[path] = content
}

// ArchiveURL is the address of a published chart's archive.
func (r *Repository) ArchiveURL(c Chart) string { return r.URL + "/" + c.FileName() }

func (r *Repository) serve(w http.ResponseWriter, request *http.Request) {
	if !r.loggedIn(request) {
		challenge(w, `Basic realm="charts"`)
		return
	}
	r.mu.Lock()
	content := r.files[request.URL.Path]
	r.mu.Unlock()
	if content == nil {
		http.NotFound(w, request)
		return
	}
	w.Header().Set("ETag", `"`+digest(content)+`"`)
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
}
