package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func tgz(t testing.TB, files map[string]string) []byte {
	t.Helper()
	var out bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	must(t, err)
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		must(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Mode: 0o644}))
		_, err := io.WriteString(archive, files[name])
		must(t, err)
	}
	must(t, archive.Close())
	must(t, zipped.Close())
	return out.Bytes()
}

func chartFiles(name, version, description string) map[string]string {
	return map[string]string{
		name + "/Chart.yaml":        fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\ndescription: %q\n", name, version, description),
		name + "/values.yaml":       "image: {tag: one}\nports: [{port: 80}]\n",
		name + "/templates/cm.yaml": "kind: ConfigMap\n",
	}
}

func appChart(t testing.TB, version, description string) []byte {
	return tgz(t, chartFiles("app", version, description))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Fatalf("error %q lacks %q", err, part)
		}
	}
}

// newCharts also returns a function that moves the clock on.
func newCharts(options Options) (*Charts, func(time.Duration)) {
	var offset atomic.Int64
	charts := NewCharts(options)
	charts.now = func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }
	return charts, func(d time.Duration) { offset.Add(int64(d)) }
}

func wantChart(t *testing.T, charts *Charts, ref Ref, access Access, version, description string) {
	t.Helper()
	loaded, err := charts.Load(t.Context(), ref, access)
	must(t, err)
	if got := loaded.Metadata; got.Version != version || got.Description != description {
		t.Fatalf("loaded %s %q, want %s %q", got.Version, got.Description, version, description)
	}
}

func serve(t testing.TB, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func serveTLS(t testing.TB, handler http.Handler, prepare ...func(*httptest.Server)) (*httptest.Server, []byte) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	for _, step := range prepare {
		step(server)
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// site serves files with ETags, and counts what it is asked and what it sends.
type site struct {
	mu          sync.Mutex
	files       map[string][]byte
	versions    []string
	asked, sent map[string]int
	override    http.HandlerFunc
}

func newSite() *site {
	return &site{files: map[string][]byte{}, asked: map[string]int{}, sent: map[string]int{}}
}

func (s *site) put(path string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[path] = data
}

// publish adds or replaces a version of the chart app.
func (s *site) publish(t testing.TB, version, description string) *site {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files["/app-"+version+".tgz"] = appChart(t, version, description)
	if !slices.Contains(s.versions, version) {
		s.versions = append(s.versions, version)
	}
	index := "apiVersion: v1\nentries:\n  app:\n"
	for _, v := range s.versions {
		index += fmt.Sprintf("  - name: app\n    version: %s\n    digest: %q\n    urls:\n    - app-%s.tgz\n", v, fmt.Sprintf("%x", sha256.Sum256(s.files["/app-"+v+".tgz"])), v)
	}
	s.files["/index.yaml"] = []byte(index)
	return s
}

func (s *site) answer(handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.override = handler
}

func (s *site) counts(path string) (asked, sent int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked[path], s.sent[path]
}

func (s *site) wantCounts(t *testing.T, path string, asked, sent int) {
	t.Helper()
	if gotAsked, gotSent := s.counts(path); gotAsked != asked || gotSent != sent {
		t.Fatalf("%s was asked for %d times and sent %d, want %d and %d", path, gotAsked, gotSent, asked, sent)
	}
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.asked[r.URL.Path]++
	data, found := s.files[r.URL.Path]
	override, etag := s.override, fmt.Sprintf(`"%x"`, sha256.Sum256(data))
	unchanged := r.Header.Get("If-None-Match") == etag
	if override == nil && found && !unchanged {
		s.sent[r.URL.Path]++
	}
	s.mu.Unlock()

	switch {
	case override != nil:
		override(w, r)
	case !found:
		http.NotFound(w, r)
	case unchanged:
		w.WriteHeader(http.StatusNotModified)
	default:
		w.Header().Set("ETag", etag)
		_, _ = w.Write(data)
	}
}

func withLogin(username, password string, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if u, p, _ := r.BasicAuth(); u != username || p != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	}
}

func redirectTo(base string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, base+r.URL.Path, http.StatusFound)
	}
}
