// Package source fetches Helm charts from repositories, archive URLs and OCI registries.
//
// It uses only the credentials that it is handed and never touches the disk. What it fetches
// is shared between callers with the same credentials, and between no others.
package source

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sirupsen/logrus"
	"helm.sh/helm/v3/pkg/chart"

	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

type Ref = chartref.Ref

// The kinds of fetch that Options.OnFetch is called with.
const (
	kindIndex     = "index"
	kindTags      = "tags"
	kindManifest  = "manifest"
	kindChart     = "chart"
	kindSignature = "signature"
	kindBundle    = "bundle"
)

const (
	defaultCacheBytes   = 256 << 20
	defaultStallTimeout = 20 * time.Second
	// fetchTimeout ends a download that trickles.
	fetchTimeout = 5 * time.Minute
	// versionMaxAge is how long Load trusts what a version pointed to.
	// A rollout to many clusters then asks the source twice a minute.
	versionMaxAge = 30 * time.Second
	// movingMaxAge is the same for a name that is meant to move, such as the tag "stable".
	movingMaxAge = 2 * time.Second
)

// Options configure Charts. The zero value works.
type Options struct {
	Log *logrus.Entry
	// OnFetch is called after each fetch that went to the network.
	OnFetch func(kind string, err error)
	// CacheBytes bounds the cached charts. Indexes and tag lists get half as much again.
	CacheBytes int64
	// StallTimeout is how long a server may stay silent once its answer has begun.
	StallTimeout time.Duration
	// Patient is for callers that never retry. They wait for a late answer, where others get an error for the stall.
	Patient bool
	// Providers are those that an Access may name.
	Providers *credential.Providers
	// Proxy defaults to the HTTPS_PROXY, HTTP_PROXY and NO_PROXY variables.
	Proxy func(*http.Request) (*url.URL, error)
}

// Charts fetches and caches charts. One serves a whole process, from any number of goroutines.
type Charts struct {
	options Options
	now     func() time.Time

	backoffs   *backoffs
	transports *lru[*transports]
	tokens     *lru[*tokenCache]
	listings   *fetchCache[listing]
	layers     *fetchCache[ocispec.Descriptor]
	archives   *fetchCache[archive]
	signed     *fetchCache[struct{}]
	// parsing admits one large YAML tree at a time, which bounds the memory that parsing takes.
	parsing chan struct{}
}

// NewCharts returns an empty cache. It has no background work to stop.
func NewCharts(options Options) *Charts {
	options.CacheBytes = cmp.Or(options.CacheBytes, defaultCacheBytes)
	options.StallTimeout = cmp.Or(options.StallTimeout, defaultStallTimeout)
	if options.Proxy == nil {
		options.Proxy = http.ProxyFromEnvironment
	}
	if options.OnFetch == nil {
		options.OnFetch = func(string, error) {}
	}
	if options.Log == nil {
		silent := logrus.New()
		silent.SetOutput(io.Discard)
		options.Log = logrus.NewEntry(silent)
	}
	c := &Charts{
		options:    options,
		now:        time.Now,
		transports: newLRU[*transports](256),
		tokens:     newLRU[*tokenCache](1024),
		parsing:    make(chan struct{}, 1),
	}
	c.backoffs = &backoffs{now: func() time.Time { return c.now() }, streaks: newLRU[streak](8192)}
	c.listings = newFetchCache(options.CacheBytes/2, listing.size)
	c.layers = newFetchCache(8192, func(ocispec.Descriptor) int64 { return 1 })
	c.archives = newFetchCache(options.CacheBytes, archive.size)
	c.signed = newFetchCache(8192, func(struct{}) int64 { return 1 })
	return c
}

// Resolve returns the highest version that satisfies ref, from an index or tag list no older
// than maxAge. A pinned ref's own version, if it has one, is returned without asking anyone.
func (c *Charts) Resolve(ctx context.Context, ref Ref, access Access, maxAge time.Duration) (string, error) {
	s, err := c.open(ref, access)
	if err != nil {
		return "", err
	}
	if s.Pinned() {
		return s.Version, nil
	}
	found, err := s.find(ctx, freshness{since: c.now().Add(-maxAge)})
	return found.version, err
}

// Load returns a copy of the chart that is the caller's to change, but for the bytes of its files.
func (c *Charts) Load(ctx context.Context, ref Ref, access Access) (*chart.Chart, error) {
	found, err := c.fetch(ctx, ref, access)
	if err != nil {
		return nil, err
	}
	return Copy(found.chart), nil
}

// Archive returns the chart's .tgz.
func (c *Charts) Archive(ctx context.Context, ref Ref, access Access) ([]byte, error) {
	found, err := c.fetch(ctx, ref, access)
	if err != nil {
		return nil, err
	}
	return bytes.Clone(found.data), nil
}

func (c *Charts) fetch(ctx context.Context, ref Ref, access Access) (*located, error) {
	s, err := c.open(ref, access)
	if err != nil {
		return nil, err
	}
	return s.checkedChart(ctx, freshness{since: c.now().Add(-s.maxAge()), staleInOutage: s.Pinned()})
}

func (s *session) chart(ctx context.Context, fresh freshness) (*located, error) {
	switch s.Form {
	case chartref.FormOCI:
		return s.fromRegistry(ctx, fresh)
	case chartref.FormRepository:
		return s.fromRepository(ctx, fresh)
	default:
		return s.download(ctx, s.URL, "", fresh)
	}
}

func (s *session) maxAge() time.Duration {
	switch {
	case !s.Pinned():
		// Whoever asks for the latest version keeps the answer, so it must not be an old one.
		return 0
	case s.Tagged && chartref.ExactVersion(s.Version) == nil:
		return movingMaxAge
	case s.Form == chartref.FormArchive:
		// Without a validator, each check would be a whole download.
		known, ok := s.charts.archives.cache.get(s.key(kindChart, s.URL.String()))
		if ok && known.value.etag+known.value.lastModified != "" {
			return movingMaxAge
		}
	}
	return versionMaxAge
}

// helmOpAccess returns the access with which a HelmOp's version ranges are looked up.
func helmOpAccess(in desired.HelmOpInputs) (Access, error) {
	if in.LoginErr != nil {
		return Access{}, in.LoginErr
	}
	access, err := AccessFromSecret(in.Login)
	if err != nil {
		return Access{}, fmt.Errorf("helmSecretName %s/%s: %w", in.Op.Namespace, in.Op.Spec.HelmSecretName, err)
	}
	access.InsecureSkipTLSVerify, access.Keys = in.Op.Spec.InsecureSkipTLSVerify, in.Verification.Keys
	access.Workspace = in.Op.Namespace
	return access, nil
}

// ResolveRanges asks for the version of each of a HelmOp's ranges that versions lacks, and adds it under its
// desired.PinKey. With keys, a version counts only if it is signed. An index may date from since or later.
// It goes on after a failure, and returns the first.
func (c *Charts) ResolveRanges(
	ctx context.Context, in desired.HelmOpInputs, since time.Time, versions map[string]desired.Pin,
) error {
	access, first := helmOpAccess(in)
	if first != nil {
		return first
	}
	for _, use := range in.Ranges {
		key, ref := desired.PinKey(use), Ref(use)
		if _, known := versions[key]; known {
			continue
		}
		access.Addresses = ChartRule(in.Rules.ChartRepoPatterns(), ref)
		if earlier, found := in.Unchecked[key]; found {
			if pin, err := c.verify(ctx, ref, access, since, earlier); err == nil {
				versions[key] = pin
				continue
			}
		}
		version, err := c.Resolve(ctx, ref, access, time.Since(since))
		if err != nil {
			first = cmp.Or(first, fmt.Errorf("finding the version of %s: %w", ref, err))
			continue
		}
		pin := desired.Pin{Version: version}
		if access.Keys != nil {
			if pin, err = c.verify(ctx, ref, access, since, pin); err != nil {
				first = cmp.Or(first, err)
				continue
			}
		}
		versions[key] = pin
	}
	return first
}
