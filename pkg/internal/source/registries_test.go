package source

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

func TestExpiredTokenIsRenewed(t *testing.T) {
	for _, refusal := range []int{http.StatusBadRequest, http.StatusForbidden} {
		store := newOCIStore()
		store.push(t, "stable", "1.0.0")
		var issued, oldest, refused atomic.Int32
		ref := Ref{Version: "stable", Repo: ociRepo(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var token int32
			_, noToken := fmt.Sscanf(r.Header.Get("Authorization"), "Bearer %d", &token)
			switch {
			case r.URL.Path == "/token":
				_, _ = fmt.Fprintf(w, `{"token": "%d", "expires_in": 300}`, issued.Add(1))
			case noToken != nil:
				w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="charts",scope="aws"`, r.Host))
				w.WriteHeader(http.StatusUnauthorized)
			case token < oldest.Load():
				refused.Add(1)
				w.WriteHeader(refusal)
			default:
				store.ServeHTTP(w, r)
			}
		})))}
		charts, advance := newCharts(Options{})
		load := func(after time.Duration, wantIssued, wantRefused int32) {
			t.Helper()
			advance(after)
			wantChart(t, charts, ref, plainHTTP, "1.0.0", "")
			if issued.Load() != wantIssued || refused.Load() != wantRefused {
				t.Fatalf("%d tokens were issued and %d refused, want %d and %d", issued.Load(), refused.Load(), wantIssued, wantRefused)
			}
		}
		load(0, 1, 0)
		load(2*time.Minute, 1, 0)
		oldest.Store(2)
		load(movingMaxAge, 2, 1)
		oldest.Store(3)
		load(5*time.Minute, 3, 1)
	}
}

func TestManifestIsPulledOncePerDigest(t *testing.T) {
	store := newOCIStore()
	store.push(t, "stable", "1.0.0")
	store.pushLayer(t, "image", ocispec.MediaTypeImageLayerGzip, []byte("rootfs"))
	var pulls atomic.Int32
	repo := ociRepo(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/manifests/") {
			pulls.Add(1)
		}
		store.ServeHTTP(w, r)
	})))
	charts, advance := newCharts(Options{})
	for range 3 {
		wantChart(t, charts, Ref{Repo: repo, Version: "stable"}, plainHTTP, "1.0.0", "")
		_, err := charts.Load(t.Context(), Ref{Repo: repo, Version: "image"}, plainHTTP)
		wantError(t, err, "not a Helm chart")
		advance(time.Hour)
	}
	store.push(t, "stable", "1.1.0")
	wantChart(t, charts, Ref{Repo: repo, Version: "stable"}, plainHTTP, "1.1.0", "")
	if pulls.Load() != 3 {
		t.Errorf("three digests took %d pulls", pulls.Load())
	}
}

func TestRegistryThatRefusesHead(t *testing.T) {
	store := newOCIStore()
	store.push(t, "1.0.0", "1.0.0")
	for _, answer := range []int{http.StatusMethodNotAllowed, http.StatusNotImplemented, http.StatusNotFound, http.StatusOK} {
		repo := ociRepo(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodHead {
				w.WriteHeader(answer)
				return
			}
			store.ServeHTTP(w, r)
		})))
		wantChart(t, NewCharts(Options{}), Ref{Repo: repo, Version: "1.0.0"}, plainHTTP, "1.0.0", "")
	}
}

func TestChartBehindAnImageIndex(t *testing.T) {
	store := newOCIStore()
	index := func(tag string, children ...digest.Digest) digest.Digest {
		content := ocispec.Index{MediaType: ocispec.MediaTypeImageIndex}
		content.SchemaVersion = 2
		for _, child := range children {
			content.Manifests = append(content.Manifests, ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: child})
		}
		encoded, err := json.Marshal(content)
		must(t, err)
		store.send(t, http.MethodPut, "manifests/"+tag, ocispec.MediaTypeImageIndex, encoded)
		return digest.FromBytes(encoded)
	}
	image := store.pushLayer(t, "image", ocispec.MediaTypeImageLayerGzip, []byte("rootfs"))
	both := index("1.0.0", image, store.push(t, "chart", "1.0.0"))
	index("nested", both)
	index("images", image)

	repo, charts := ociRepo(serve(t, store)), NewCharts(Options{})
	for _, version := range []string{"", "1.0.0", "nested", both.String()} {
		wantChart(t, charts, Ref{Repo: repo, Version: version}, plainHTTP, "1.0.0", "")
	}
	_, err := charts.Load(t.Context(), Ref{Repo: repo, Version: "images"}, plainHTTP)
	wantError(t, err, "not a Helm chart")
}
