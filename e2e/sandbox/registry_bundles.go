package sandbox

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// PublishBundle stores files under "bundles/" and an ID, as Fleet does. It does not check that the ID is theirs.
func (r *Registry) PublishBundle(id string, files []byte) error {
	base := "/v2/bundles/" + id
	config, err := r.upload(base, "application/vnd.oci.empty.v1+json", []byte("{}"))
	if err != nil {
		return err
	}
	layer, err := r.upload(base, "application/fleet.file", files)
	if err != nil {
		return err
	}
	layer.Annotations = map[string]string{"id": id}
	manifest := must(json.Marshal(v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, ArtifactType: "application/fleet.manifest",
		Config: config, Layers: []v1.Descriptor{layer},
	}))
	return r.put(http.MethodPut, base+"/manifests/latest", types.OCIManifestSchema1, manifest)
}

// Bundle returns the manifest under "bundles/" and an ID, and its first layer.
func (r *Registry) Bundle(id string) (manifest v1.Manifest, files []byte, err error) {
	get := func(path string) []byte {
		answer := httptest.NewRecorder()
		r.store.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/v2/bundles/"+id+path, nil))
		return answer.Body.Bytes()
	}
	data := get("/manifests/latest")
	if json.Unmarshal(data, &manifest) != nil || len(manifest.Layers) == 0 {
		return manifest, nil, fmt.Errorf("the registry has no Bundle %s: %s", id, data)
	}
	return manifest, get("/blobs/" + manifest.Layers[0].Digest.String()), nil
}
