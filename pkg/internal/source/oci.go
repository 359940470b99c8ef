package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

const (
	chartLayerType       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyChartLayerType = "application/tar+gzip"

	maxTags     = 100_000
	maxTagPages = 2_000
)

var manifestLimit = sizeLimit{what: "an OCI manifest", bytes: 4 << 20}

// ociRegistry fetches from an OCI registry.
type ociRegistry struct{ *session }

// repository builds on ORAS directly. Helm's registry client reads the process's own
// logins, and falls back from HTTPS to HTTP.
func (s ociRegistry) repository() (*remote.Repository, error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	tokens, ok := s.charts.tokens.get(s.scope)
	if !ok {
		tokens = newTokenCache(s.charts.now)
		s.charts.tokens.put(s.scope, tokens, 1)
	}
	client.Transport = lifetimeReader{client.Transport}
	reference := s.Reference()
	return &remote.Repository{
		Reference:        reference,
		PlainHTTP:        s.access.PlainHTTP,
		TagListMaxPages:  maxTagPages,
		MaxMetadataBytes: manifestLimit.bytes,
		Client: renewingClient{
			client: &auth.Client{Client: client, Cache: tokens, Credential: auth.StaticCredential(reference.Host(), s.login)},
			tokens: tokens,
		},
	}, nil
}

func (s ociRegistry) tags(ctx context.Context, fresh freshness) (*listing, error) {
	return s.charts.listings.get(ctx, s.session, fresh, request[*listing]{
		kind: KindTags,
		what: "tags of " + chartref.Display(s.URL),
		fetch: func(ctx context.Context, _ *listing) (*listing, error) {
			repository, err := s.repository()
			if err != nil {
				return nil, err
			}
			var releases []release
			seen := 0
			err = repository.Tags(ctx, "", func(page []string) error {
				if seen += len(page); seen > maxTags {
					return fmt.Errorf("more than the limit of %d tags; give an exact version", maxTags)
				}
				for _, tag := range page {
					if chartref.IsTag(tag) {
						// Only whole versions compete: a date or a build number would outrank them all.
						version := chartref.VersionOfTag(tag)
						releases = append(releases, release{version: version, parsed: chartref.ExactVersion(version)})
					}
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
			tags := &listing{charts: map[string][]release{s.Chart: releases}}
			tags.sort()
			return tags, nil
		},
	})
}

func (s ociRegistry) chart(ctx context.Context, fresh freshness) (*archive, error) {
	layer, err := s.findLayer(ctx, fresh)
	if err != nil {
		return nil, err
	}
	return s.charts.archives.get(ctx, s.session, freshness{}, request[*archive]{
		kind: KindChart,
		name: layer.Digest.String(),
		what: "chart " + chartref.Display(s.URL),
		fetch: func(ctx context.Context, _ *archive) (*archive, error) {
			if layer.Size > archiveLimit.bytes {
				return nil, archiveLimit.exceeded()
			}
			repository, err := s.repository()
			if err != nil {
				return nil, err
			}
			body, err := repository.Blobs().Fetch(ctx, layer)
			if err != nil {
				return nil, err
			}
			defer func() { _ = body.Close() }()
			data, err := archiveLimit.read(body, layer.Size)
			if err != nil {
				return nil, err
			}
			if err := verify(data, layer.Digest); err != nil {
				return nil, err
			}
			found, err := unpack(data)
			return &found, err
		},
	})
}

func (s ociRegistry) findLayer(ctx context.Context, fresh freshness) (ocispec.Descriptor, error) {
	if s.Digest != "" {
		return s.layerOf(ctx, s.Digest, "@"+s.Digest.String())
	}
	if !s.Pinned() {
		listed, err := s.find(ctx, fresh)
		if err != nil {
			return ocispec.Descriptor{}, err
		}
		return s.layerAt(ctx, chartref.TagOfVersion(listed.version), fresh)
	}

	layer, err := s.layerAt(ctx, chartref.TagOfVersion(s.Version), fresh)
	var failed *failure
	if errors.As(err, &failed) && failed.gone && !s.Tagged {
		// As in an index, 1.2.3 also means v1.2.3 or 1.2.3+build.
		if tags, listErr := s.tags(ctx, fresh); listErr == nil {
			if listed, ok := tags.match(s.Chart, s.Version); ok && listed.version != s.Version {
				return s.layerAt(ctx, chartref.TagOfVersion(listed.version), fresh)
			}
		}
	}
	return layer, err
}

func verify(data []byte, want digest.Digest) error {
	if err := want.Validate(); err != nil {
		return err
	}
	if got := want.Algorithm().FromBytes(data); got != want {
		return fmt.Errorf("%w: expected %s but received %s; push the chart again", errDigest, want, got)
	}
	return nil
}
