package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"

	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

const (
	chartConfigType = "application/vnd.cncf.helm.config.v1+json"
	// maxManifests bounds the search through an image index, and the indexes within it.
	maxManifests = 32
)

// manifestAt returns the digest that a tag points to. The tag is looked up with HEAD,
// since Docker Hub counts each GET of a manifest as a pull.
func (s *session) manifestAt(ctx context.Context, tag string, fresh freshness) (
	_ digest.Digest, shown string, _ error,
) {
	manifest, err := s.charts.layers.get(ctx, s, fresh, request[ocispec.Descriptor]{
		kind: kindManifest,
		name: ":" + tag,
		what: "chart " + chartref.Display(s.URL) + ":" + tag,
		fetch: func(ctx context.Context, _ ocispec.Descriptor) (ocispec.Descriptor, error) {
			manifest, err := s.repository().Resolve(ctx, tag)
			if err == nil || ctx.Err() != nil || !s.mayLackHead(err) {
				return manifest, err
			}
			manifest, layer, err := (&manifestSearch{session: s}).read(ctx, tag)
			if err == nil {
				key := s.key(kindManifest, manifest.Digest.String())
				s.charts.layers.cache.put(key, cacheEntry[ocispec.Descriptor]{value: layer}, 1)
			}
			return manifest, err
		},
	})
	return manifest.Digest, ":" + tag, err
}

// mayLackHead reports whether a GET could succeed where a HEAD failed with err.
// Some proxies refuse HEAD, or answer it with no digest.
func (s *session) mayLackHead(err error) bool {
	failed := s.explain("", err)
	return failed.status == http.StatusNotImplemented || !failed.outage && failed.status != http.StatusUnauthorized
}

// layerOf returns the layer that holds the chart of a manifest. Each digest is read once, also one that has no chart.
func (s *session) layerOf(ctx context.Context, manifest digest.Digest, shown string) (ocispec.Descriptor, error) {
	what := "chart " + chartref.Display(s.URL) + shown
	layer, err := s.charts.layers.get(ctx, s, freshness{}, request[ocispec.Descriptor]{
		kind: kindManifest,
		name: manifest.String(),
		what: what,
		fetch: func(ctx context.Context, _ ocispec.Descriptor) (ocispec.Descriptor, error) {
			_, layer, err := (&manifestSearch{session: s}).read(ctx, manifest.String())
			return layer, err
		},
	})
	switch {
	case err != nil:
	case layer.MediaType == "":
		err = fmt.Errorf("%s: not a Helm chart: it has no layer of type %s, and may be a container image", what, chartLayerType)
	case layer.Digest.Validate() != nil || layer.Size < 0:
		err = fmt.Errorf("%s: the manifest gives an invalid digest or size for the chart; push it again", what)
	}
	return layer, err
}

// manifestSearch looks for the session's chart in a manifest, or behind an image index.
type manifestSearch struct {
	*session
	seen int
}

// read returns what reference points to, and its chart's layer, which is zero if it has none.
func (m *manifestSearch) read(ctx context.Context, reference string) (manifest, layer ocispec.Descriptor, err error) {
	if m.seen++; m.seen > maxManifests {
		return manifest, layer, nil
	}
	manifest, data, err := m.readManifest(ctx, reference)
	if err != nil {
		return manifest, layer, err
	}
	var content struct {
		Layers    []ocispec.Descriptor `json:"layers"`
		Manifests []ocispec.Descriptor `json:"manifests"`
	}
	if err := json.Unmarshal(data, &content); err != nil {
		return manifest, layer, errors.New("the registry's answer is not an OCI manifest")
	}
	for _, l := range content.Layers {
		if l.MediaType == chartLayerType || l.MediaType == legacyChartLayerType {
			return manifest, ocispec.Descriptor{MediaType: l.MediaType, Digest: l.Digest, Size: l.Size}, nil
		}
	}
	slices.SortStableFunc(content.Manifests, func(a, b ocispec.Descriptor) int { return cmp.Compare(m.rank(a), m.rank(b)) })
	var missing error
	for _, child := range content.Manifests {
		if child.Digest.Validate() != nil {
			continue
		}
		switch _, layer, err = m.read(ctx, child.Digest.String()); {
		case errors.Is(err, errdef.ErrNotFound):
			missing = err // a mirror may hold only some of an index's manifests
		case err != nil || layer.MediaType != "":
			return manifest, layer, err
		}
	}
	return manifest, layer, missing
}

// rank puts first those of an index's manifests that are likeliest to be the chart.
func (m *manifestSearch) rank(d ocispec.Descriptor) int {
	switch {
	case d.Platform == nil && d.Annotations[ocispec.AnnotationTitle] == path.Base(m.URL.Path):
		return 0
	case d.ArtifactType == chartConfigType:
		return 1
	case d.Platform == nil:
		return 2
	}
	return 3
}

func (s *session) readManifest(ctx context.Context, reference string) (ocispec.Descriptor, []byte, error) {
	descriptor, body, err := s.repository().FetchReference(ctx, reference)
	if err != nil {
		return descriptor, nil, err
	}
	defer func() { _ = body.Close() }()
	data, err := manifestLimit.read(body, descriptor.Size)
	if err != nil {
		return descriptor, nil, err
	}
	// ORAS has checked that this is the digest asked for, if one was.
	return descriptor, data, verify(data, descriptor.Digest)
}
