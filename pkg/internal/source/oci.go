package source

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

const (
	chartLayerType       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyChartLayerType = "application/tar+gzip"

	maxTags     = 100_000
	maxTagPages = 2_000
)

var manifestLimit = sizeLimit{what: "an OCI manifest", bytes: 4 << 20}

// repository builds on ORAS directly. Helm's registry client reads the process's own
// logins, and falls back from HTTPS to HTTP.
func (s *session) repository() *remote.Repository {
	client := s.client()
	client.Transport = lifetimeReader{client.Transport}
	var loggedIn remote.Client = providerClient{s, client}
	if s.provider == nil || !s.provider.Lists(s.address()) {
		loggedIn = s.loggedIn(client, s.login)
	}
	return &remote.Repository{
		Reference:        s.Reference(),
		PlainHTTP:        s.access.PlainHTTP,
		TagListMaxPages:  maxTagPages,
		MaxMetadataBytes: manifestLimit.bytes,
		Client:           loggedIn,
	}
}

// loggedIn returns a client that answers the registry's challenges with a login, and keeps its tokens.
func (s *session) loggedIn(client *http.Client, login auth.Credential) renewingClient {
	key := naming.Hash(s.scope, login.Username, login.Password, login.RefreshToken)
	tokens, ok := s.charts.tokens.get(key)
	if !ok {
		tokens = &tokenCache{Cache: auth.NewCache(), now: s.charts.now, expiries: newLRU[time.Time](64)}
		s.charts.tokens.put(key, tokens, 1)
	}
	given := auth.StaticCredential(s.Reference().Host(), login)
	return renewingClient{client: &auth.Client{Client: client, Cache: tokens, Credential: given}, tokens: tokens}
}

func (s *session) tags(ctx context.Context, fresh freshness) (listing, error) {
	return s.charts.listings.get(ctx, s, fresh, request[listing]{
		kind: kindTags,
		what: "tags of " + chartref.Display(s.URL),
		fetch: func(ctx context.Context, _ listing) (listing, error) {
			var releases []release
			seen := 0
			err := s.repository().Tags(ctx, "", func(page []string) error {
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
				return listing{}, err
			}
			tags := listing{charts: map[string][]release{s.Chart: releases}}
			tags.sort()
			return tags, nil
		},
	})
}

// readLayer downloads a layer. The caller checks its digest.
func (s *session) readLayer(ctx context.Context, layer ocispec.Descriptor, most sizeLimit) ([]byte, error) {
	body, err := s.repository().Blobs().Fetch(ctx, layer)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	return most.read(body, layer.Size)
}

func (s *session) fromRegistry(ctx context.Context, fresh freshness) (*located, error) {
	manifest, shown, err := s.findManifest(ctx, fresh)
	if err != nil {
		return nil, err
	}
	layer, err := s.layerOf(ctx, manifest, shown)
	if err != nil {
		return nil, err
	}
	shown = chartref.Display(s.URL) + shown
	found, err := s.charts.archives.get(ctx, s, freshness{}, request[archive]{
		kind: kindChart,
		name: layer.Digest.String(),
		what: "chart " + chartref.Display(s.URL),
		fetch: func(ctx context.Context, none archive) (archive, error) {
			if layer.Size > archiveLimit.bytes {
				return none, archiveLimit.exceeded()
			}
			data, err := s.readLayer(ctx, layer, archiveLimit)
			if err != nil {
				return none, err
			}
			if err := verify(data, layer.Digest); err != nil {
				return none, err
			}
			found, err := unpack(data)
			found.sum = digest.FromBytes(data).Encoded()
			return found, err
		},
	})
	return &located{archive: found, from: s, shown: shown, manifest: manifest.Encoded()}, err
}

// findManifest also returns the tag or digest by which it was found, as it follows the chart's address in a message.
func (s *session) findManifest(ctx context.Context, fresh freshness) (_ digest.Digest, shown string, _ error) {
	switch checked := digest.NewDigestFromEncoded(digest.SHA256, s.access.Digests.Manifest); {
	case s.Digest != "":
		return s.Digest, "@" + s.Digest.String(), nil
	case checked.Validate() == nil:
		return checked, "@" + checked.String(), nil
	}
	if !s.Pinned() {
		listed, err := s.find(ctx, fresh)
		if err != nil {
			return "", "", err
		}
		return s.manifestAt(ctx, chartref.TagOfVersion(listed.version), fresh)
	}

	manifest, shown, err := s.manifestAt(ctx, chartref.TagOfVersion(s.Version), fresh)
	if failed, ok := errors.AsType[*failure](err); ok && failed.gone && !s.Tagged {
		// As in an index, 1.2.3 also means v1.2.3 or 1.2.3+build.
		if tags, listErr := s.tags(ctx, fresh); listErr == nil {
			if listed, ok := tags.match(s.Chart, s.Version); ok && listed.version != s.Version {
				return s.manifestAt(ctx, chartref.TagOfVersion(listed.version), fresh)
			}
		}
	}
	return manifest, shown, err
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

const (
	// defaultTokenLifetime is what the token protocol means where an answer names none.
	defaultTokenLifetime = time.Minute
	maxTokenLifetime     = time.Hour
	maxTokenAnswer       = 128 << 10
)

// tokenCache adds expiry to ORAS's cache, which keeps a token until a registry answers 401 to it.
type tokenCache struct {
	auth.Cache
	now func() time.Time
	// expiries has the bearer tokens that may be used, by their scopes.
	expiries *lru[time.Time]
}

func (c *tokenCache) GetToken(ctx context.Context, registry string, scheme auth.Scheme, key string) (string, error) {
	if expiry, _ := c.expiries.get(key); scheme == auth.SchemeBearer && !c.now().Before(expiry) {
		return "", errdef.ErrNotFound
	}
	return c.Cache.GetToken(ctx, registry, scheme, key)
}

func (c *tokenCache) Set(
	ctx context.Context, registry string, scheme auth.Scheme, key string, fetch func(context.Context) (string, error),
) (string, error) {
	return c.Cache.Set(ctx, registry, scheme, key, func(ctx context.Context) (string, error) {
		asked, lifetime := c.now(), defaultTokenLifetime
		token, err := fetch(context.WithValue(ctx, lifetimeKey{}, &lifetime))
		if err == nil {
			// The margin is for a request that is on its way when the token expires.
			c.expiries.put(key, asked.Add(lifetime*9/10), 1)
		}
		return token, err
	})
}

// lifetimeKey marks the context of a request for a token, and holds where its lifetime goes.
type lifetimeKey struct{}

// lifetimeReader reads expires_in from a token service's answer, which ORAS leaves out.
type lifetimeReader struct{ next http.RoundTripper }

func (l lifetimeReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.next.RoundTrip(request)
	lifetime, forToken := request.Context().Value(lifetimeKey{}).(*time.Duration)
	if err != nil || !forToken || response.StatusCode != http.StatusOK {
		return response, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxTokenAnswer))
	_ = response.Body.Close()
	if err != nil {
		return nil, err
	}
	var answer struct {
		ExpiresIn float64 `json:"expires_in"`
	}
	if json.Unmarshal(body, &answer) == nil && answer.ExpiresIn > 0 {
		*lifetime = time.Duration(min(answer.ExpiresIn, maxTokenLifetime.Seconds()) * float64(time.Second))
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// renewingClient tries once more with a new token where a registry refuses one with 400, as ECR Public does, or with 403.
type renewingClient struct {
	client *auth.Client
	tokens *tokenCache
}

func (c renewingClient) Do(request *http.Request) (*http.Response, error) {
	response, err := c.client.Do(request)
	if err != nil || response.StatusCode != http.StatusBadRequest && response.StatusCode != http.StatusForbidden {
		return response, err
	}
	if scheme, err := c.tokens.GetScheme(request.Context(), request.URL.Host); err != nil || scheme != auth.SchemeBearer {
		return response, nil
	}
	_ = response.Body.Close()
	c.tokens.expiries.clear()
	return c.client.Do(request)
}
