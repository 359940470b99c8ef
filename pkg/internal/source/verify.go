package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/Masterminds/semver/v3"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/signature"
)

var signatureLimit = sizeLimit{what: "a signature", bytes: 4 << 20}

// located is a chart with where it was found, which is where its signature is.
type located struct {
	archive
	// from is not the caller's session if an index has led to a registry.
	from  *session
	shown string
	// Either url is the archive's, or manifest is the digest of the OCI manifest, in hex.
	url      *url.URL
	manifest string
}

// verify checks the chart of a pin, from nothing older than since, and returns the pin with its digests.
func (c *Charts) verify(ctx context.Context, ref Ref, access Access, since time.Time, pin desired.Pin) (
	desired.Pin, error,
) {
	if access.Digests = pin.Digests; !ref.Pinned() {
		ref.Version = pin.Version
	}
	s, err := c.open(ref, access)
	if err != nil {
		return pin, err
	}
	found, err := s.checkedChart(ctx, freshness{since: since})
	if err != nil {
		return pin, err
	}
	pin.Digests = fleet.ChartDigests{Archive: found.sum, Manifest: found.manifest}
	return pin, nil
}

// checkedChart holds a chart to Access.Keys and Access.Digests. It does so behind the caches, which callers share
// whatever they trust.
func (s *session) checkedChart(ctx context.Context, fresh freshness) (*located, error) {
	found, err := s.chart(ctx, fresh)
	if want := s.access.Digests.Archive; err == nil && want != "" && found.sum != want {
		// The cache may be older than the check.
		if found, err = s.chart(ctx, freshness{since: s.charts.now()}); err == nil && found.sum != want {
			err = fmt.Errorf("chart %s has changed since its signature was checked, and is not deployed: "+
				"sha256 %s was signed, and it now has %s; publish the signed archive again, or a new version",
				found.shown, want, found.sum)
		}
	}
	if err != nil || s.access.Keys == nil {
		return found, err
	}
	// Only a success is cached. A failure has a back-off, which other keys or other bytes lift.
	_, err = s.charts.signed.get(ctx, found.from, fresh, request[struct{}]{
		kind: kindSignature,
		name: s.access.Keys.ID() + found.sum + found.manifest,
		what: "checking the signature of chart " + found.shown,
		fetch: func(ctx context.Context, none struct{}) (struct{}, error) {
			if found.url == nil {
				return none, found.from.checkCosign(ctx, found.manifest)
			}
			return none, found.from.checkProvenance(ctx, found.url, found.sum)
		},
	})
	if err != nil {
		return nil, err
	}
	if name, version := found.chart.Name(), found.chart.Metadata.Version; !s.asksFor(name, version) {
		return nil, fmt.Errorf("checking the signature of chart %s: %w", found.shown,
			signature.Wrong("its signature is that of %.80s %.80s, which is not what was asked for", name, version))
	}
	return found, nil
}

// asksFor keeps a server from passing off one signed chart as another, such as an old version as the latest.
// A registry's path says nothing about the name, since mirrors choose their own.
func (s *session) asksFor(name, version string) bool {
	switch {
	case s.Form == chartref.FormRepository && name != s.Chart:
		return false
	case s.Form == chartref.FormArchive, s.Digest != "", s.Tagged && chartref.ExactVersion(s.Version) == nil:
		return true
	}
	constraint, constraintErr := chartref.ParseConstraint(s.Version)
	parsed, err := semver.NewVersion(version)
	return constraintErr == nil && err == nil && constraint.Check(parsed)
}

// checkProvenance looks for the .prov file where Helm does: beside the archive.
func (s *session) checkProvenance(ctx context.Context, archive *url.URL, sum string) error {
	target := *archive
	target.Path, target.RawPath = archive.Path+".prov", archive.EscapedPath()+".prov"
	prov, _, err := s.get(ctx, &target, revision{}, signatureLimit)
	if status, ok := errors.AsType[*statusError](err); ok && status.code == http.StatusNotFound {
		return signature.Unsigned("there is no .prov file beside it; make one with helm package --sign")
	}
	if err != nil {
		return err
	}
	return s.access.Keys.Provenance(prov, sum)
}
