package sandbox

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// A Registry is an OCI registry, go-containerregistry's, that keeps charts under "charts/".
type Registry struct {
	ChartServer

	store  http.Handler
	secret string
}

// NewRegistry starts a registry that holds the given charts.
func NewRegistry(access Access, charts ...Chart) (*Registry, error) {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithReferrersSupport(access.Referrers))
	r := &Registry{store: store, secret: rand.Text()}
	for _, c := range charts {
		if _, err := r.Publish(c); err != nil {
			return nil, err
		}
	}
	if err := r.start(access, r.serve); err != nil {
		return nil, err
	}
	return r, nil
}

// Ref is the oci:// reference of a chart, without a version.
func (r *Registry) Ref(chart string) string { return "oci://" + r.Host + "/charts/" + chart }

// DockerConfig returns the current login as the content of a .dockerconfigjson key.
func (r *Registry) DockerConfig() string {
	l := r.login.Load()
	auth := base64.StdEncoding.EncodeToString([]byte(l.username + ":" + l.password))
	return fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, r.Host, auth)
}

// Publish stores a chart as `helm push` does, and returns its manifest's digest.
func (r *Registry) Publish(c Chart) (string, error) {
	base := "/v2/charts/" + c.Name
	metadata := fmt.Appendf(nil, `{"apiVersion":"v2","name":%q,"version":%q}`, c.Name, c.Version)
	config, err := r.upload(base, "application/vnd.cncf.helm.config.v1+json", metadata)
	if err != nil {
		return "", err
	}
	layer, err := r.upload(base, "application/vnd.cncf.helm.chart.content.v1.tar+gzip", c.Archive())
	if err != nil {
		return "", err
	}
	manifest := must(json.Marshal(v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config, Layers: []v1.Descriptor{layer},
	}))
	tag := strings.ReplaceAll(c.Version, "+", "_") // a tag cannot hold "+"
	return "sha256:" + digest(manifest), r.put(http.MethodPut, base+"/manifests/"+tag, types.OCIManifestSchema1, manifest)
}

func (r *Registry) upload(base string, mediaType types.MediaType, blob []byte) (v1.Descriptor, error) {
	d := v1.Descriptor{MediaType: mediaType, Size: int64(len(blob)), Digest: v1.Hash{Algorithm: "sha256", Hex: digest(blob)}}
	return d, r.put(http.MethodPost, base+"/blobs/uploads/?digest="+d.Digest.String(), mediaType, blob)
}

// put goes straight to the store, past the login, the faults and the record of requests.
func (r *Registry) put(method, path string, mediaType types.MediaType, body []byte) error {
	request, answer := httptest.NewRequest(method, path, bytes.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", string(mediaType))
	r.store.ServeHTTP(answer, request)
	if answer.Code != http.StatusCreated {
		return fmt.Errorf("publishing to %s: %d %s", path, answer.Code, answer.Body)
	}
	return nil
}

func (r *Registry) token() string {
	l := r.login.Load()
	return digest([]byte(r.secret + l.username + ":" + l.password))
}

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	wantsToken := r.access.Bearer && request.URL.Path == "/token"
	switch {
	case r.access.Bearer && !wantsToken && request.Header.Get("Authorization") != "Bearer "+r.token():
		challenge(w, fmt.Sprintf(`Bearer realm="%s/token",service="sandbox"`, r.origin()))
	case (wantsToken || !r.access.Bearer) && !r.loggedIn(request):
		challenge(w, `Basic realm="charts"`)
	case wantsToken:
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"token":%q,"expires_in":300}`, r.token())
	default:
		r.store.ServeHTTP(w, request)
	}
}
