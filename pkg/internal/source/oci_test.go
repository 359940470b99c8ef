package source

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

var plainHTTP = Access{PlainHTTP: true}

type ociStore struct{ http.Handler }

func newOCIStore() ociStore {
	return ociStore{registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
}

func (o ociStore) send(t *testing.T, method, path, contentType string, data []byte) {
	request, answer := httptest.NewRequest(method, "/v2/charts/app/"+path, bytes.NewReader(data)), httptest.NewRecorder()
	request.Header.Set("Content-Type", contentType)
	if o.ServeHTTP(answer, request); answer.Code != http.StatusCreated {
		t.Fatalf("%s: %d %s", path, answer.Code, answer.Body)
	}
}

func (o ociStore) pushLayer(t *testing.T, tag, mediaType string, data []byte) digest.Digest {
	blob := func(mediaType string, data []byte) ocispec.Descriptor {
		o.send(t, http.MethodPost, "blobs/uploads/?digest="+digest.FromBytes(data).String(), "application/octet-stream", data)
		return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	}
	manifest := ocispec.Manifest{Config: blob("application/vnd.cncf.helm.config.v1+json", []byte("{}")), Layers: []ocispec.Descriptor{
		blob("application/vnd.cncf.helm.chart.provenance.v1.prov", []byte("signature")), blob(mediaType, data),
	}}
	manifest.SchemaVersion = 2
	encoded, err := json.Marshal(manifest)
	must(t, err)
	o.send(t, http.MethodPut, "manifests/"+tag, ocispec.MediaTypeImageManifest, encoded)
	return digest.FromBytes(encoded)
}

func (o ociStore) push(t *testing.T, tag, version string) digest.Digest {
	return o.pushLayer(t, tag, chartLayerType, appChart(t, version, ""))
}

func ociRepo(server *httptest.Server) string {
	return "oci://" + server.Listener.Addr().String() + "/charts/app"
}

func TestOCIVersionsTagsAndDigests(t *testing.T) {
	store := newOCIStore()
	sum := store.push(t, "1.0.0", "1.0.0").String()
	for tag, version := range map[string]string{"1.1.0_up2": "1.1.0+up2", "v0.9.0": "0.9.0", "2.0.0-rc.1": "2.0.0-rc.1", "stable": "0.1.0", "20300101": "0.2.0"} {
		store.push(t, tag, version)
	}
	store.pushLayer(t, "image", ocispec.MediaTypeImageLayerGzip, []byte("rootfs"))
	repo, charts := ociRepo(serve(t, store)), NewCharts(Options{})

	for ref, want := range map[Ref]string{
		{Repo: repo}: "1.1.0+up2", {Repo: repo + "/", Version: "<1.1"}: "1.0.0", {Repo: repo, Version: "1.1.0+up2"}: "1.1.0+up2",
		{Repo: repo, Version: "1.1.0_up2"}: "1.1.0+up2", {Repo: repo, Version: "1.1.0"}: "1.1.0+up2", {Repo: repo, Version: "0.9.0"}: "0.9.0",
		{Repo: repo, Version: "stable"}: "0.1.0", {Repo: repo, Version: "20300101"}: "0.2.0", {Repo: repo + ":1.1.0+up2"}: "1.1.0+up2",
		{Repo: repo + "@" + sum}: "1.0.0", {Repo: repo + ":stable@" + sum}: "1.0.0", {Repo: repo, Version: sum}: "1.0.0",
	} {
		wantChart(t, charts, ref, plainHTTP, want, "")
	}
	if version, err := charts.Resolve(t.Context(), Ref{Repo: repo}, plainHTTP, 0); err != nil || version != "1.1.0+up2" {
		t.Errorf("resolved %q, %v", version, err)
	}
	for version, want := range map[string]string{"image": "not a Helm chart", "9.9.9": "404", "^9": "not found"} {
		_, err := charts.Load(t.Context(), Ref{Repo: repo, Version: version}, plainHTTP)
		wantError(t, err, want)
	}
}

func TestOCITagsArePaged(t *testing.T) {
	tags := []string{"1.0.0", "1.1.0", "1.3.0", "1.2.0"}
	repo := ociRepo(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next := slices.Index(tags, r.URL.Query().Get("last")) + 1
		if next < len(tags)-1 {
			w.Header().Set("Link", fmt.Sprintf(`<%s?last=%s>; rel="next"`, r.URL.Path, tags[next]))
		}
		_, _ = fmt.Fprintf(w, `{"tags":[%q]}`, tags[next])
	})))
	if version, err := NewCharts(Options{}).Resolve(t.Context(), Ref{Repo: repo}, plainHTTP, 0); err != nil || version != "1.3.0" {
		t.Errorf("resolved %q, %v", version, err)
	}
}

func TestOCIDownloadsOncePerDigest(t *testing.T) {
	store := newOCIStore()
	store.push(t, "1.0.0", "1.0.0")
	store.push(t, "stable", "1.0.0")
	var blobs atomic.Int32
	repo := ociRepo(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/blobs/") {
			blobs.Add(1)
		}
		store.ServeHTTP(w, r)
	})))
	charts, advance := newCharts(Options{})
	for _, version := range []string{"1.0.0", "stable", "", "stable"} {
		wantChart(t, charts, Ref{Repo: repo, Version: version}, plainHTTP, "1.0.0", "")
		advance(movingMaxAge)
	}
	if blobs.Load() != 1 {
		t.Errorf("%d downloads", blobs.Load())
	}
	store.push(t, "stable", "1.1.0")
	wantChart(t, charts, Ref{Repo: repo, Version: "stable"}, plainHTTP, "1.1.0", "")
}

func TestOCIContentIsVerified(t *testing.T) {
	store := newOCIStore()
	store.push(t, "1.0.0", "1.0.0")
	for _, damaged := range []string{"/blobs/", "/manifests/"} {
		repo := ociRepo(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := httptest.NewRecorder()
			store.ServeHTTP(answer, r)
			for name, values := range answer.Header() {
				w.Header()[name] = values
			}
			if r.Method == http.MethodGet && strings.Contains(r.URL.Path, damaged) {
				answer.Body.Bytes()[5]++
			}
			_, _ = w.Write(answer.Body.Bytes())
		})))
		_, err := NewCharts(Options{}).Load(t.Context(), Ref{Repo: repo, Version: "1.0.0"}, plainHTTP)
		wantError(t, err, "digest mismatch")
	}
}

func TestOCILogins(t *testing.T) {
	store := newOCIStore()
	store.push(t, "1.0.0", "1.0.0")
	tokens, ca := serveTLS(t, withLogin(reader.Username, reader.Password, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"token":"granted"}`)
	})))
	bearer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer granted" {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token",service="charts"`, tokens.URL))
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	})

	for name, handler := range map[string]http.Handler{"basic": withLogin(reader.Username, reader.Password, store), "bearer": bearer} {
		t.Run(name, func(t *testing.T) {
			server, _ := serveTLS(t, handler)
			config := dockerJSON(server.URL, reader.Username, reader.Password)
			home := t.TempDir()
			must(t, os.WriteFile(filepath.Join(home, "config.json"), config, 0o600))
			t.Setenv("DOCKER_CONFIG", home)
			t.Setenv("HELM_REGISTRY_CONFIG", filepath.Join(home, "config.json"))

			ref, charts := Ref{Repo: ociRepo(server)}, NewCharts(Options{})
			wantChart(t, charts, ref, Access{CA: ca, Username: reader.Username, Password: reader.Password}, "1.0.0", "")
			wantChart(t, NewCharts(Options{}), ref, Access{CA: ca, DockerConfig: config}, "1.0.0", "")
			for _, other := range []Access{{CA: ca}, {CA: ca, Username: "other", Password: "tenant"}} {
				_, err := charts.Load(t.Context(), ref, other)
				wantError(t, err, "401")
			}
		})
	}
}

func TestOCILoginDoesNotFollowBlobRedirects(t *testing.T) {
	store := newOCIStore()
	store.push(t, "1.0.0", "1.0.0")
	storage := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("the storage host saw the login at %s", r.URL)
		}
		if r.URL.RawQuery == "" {
			http.Redirect(w, r, r.URL.Path+"?second-hop", http.StatusFound)
			return
		}
		store.ServeHTTP(w, r)
	}))
	routes := http.NewServeMux()
	routes.Handle("/", store)
	routes.Handle("/v2/charts/app/blobs/", redirectTo(storage.URL))
	access := reader
	access.PlainHTTP = true
	wantChart(t, NewCharts(Options{}), Ref{Repo: ociRepo(serve(t, withLogin(reader.Username, reader.Password, routes)))}, access, "1.0.0", "")
}

func TestOCIRetryAfterHoldsEveryVersion(t *testing.T) {
	var requests atomic.Int32
	repo := ociRepo(serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "300")
		w.WriteHeader(http.StatusServiceUnavailable)
	})))
	charts := NewCharts(Options{})
	for _, version := range []string{"1.0.0", "2.0.0", ""} {
		_, err := charts.Load(t.Context(), Ref{Repo: repo, Version: version}, plainHTTP)
		if wantError(t, err, "503"); fault.Delay(err) < 200*time.Second {
			t.Errorf("delay is %s", fault.Delay(err))
		}
	}
	if requests.Load() != 1 {
		t.Errorf("%d requests", requests.Load())
	}
}
