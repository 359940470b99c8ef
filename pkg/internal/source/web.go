package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// revision identifies one state of a file on a web server.
type revision struct {
	etag, lastModified string
	// sum is the hex SHA-256 of the content.
	sum string
}

// get downloads target. It returns no data if the content is still that of old.
func (s *session) get(ctx context.Context, target *url.URL, old revision, limit sizeLimit) ([]byte, revision, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, old, err
	}
	if limit == archiveLimit {
		// Some servers label a .tgz as gzip-encoded, and net/http would then unzip it.
		request.Header.Set("Accept-Encoding", "identity")
		request.Header.Set("Accept", "application/gzip,application/octet-stream,*/*;q=0.1")
	}
	if old.etag != "" {
		request.Header.Set("If-None-Match", old.etag)
	} else if old.lastModified != "" {
		request.Header.Set("If-Modified-Since", old.lastModified)
	}
	response, err := s.client().Do(request)
	if err != nil {
		return nil, old, err
	}
	defer func() { _ = response.Body.Close() }()

	if response.StatusCode == http.StatusNotModified && old.sum != "" {
		return nil, old, nil
	}
	if response.StatusCode != http.StatusOK {
		return nil, old, &statusError{
			code:       response.StatusCode,
			retryAfter: RetryAfter(response.Header, s.charts.now()),
			withheld:   s.withholds(s.loginRole(response.Request), response.Request.URL),
		}
	}
	var body io.Reader = response.Body
	if limit == indexLimit {
		// Decoding an index as it arrives spares a second copy of it.
		body = values.TextReader(body)
	}
	data, err := limit.read(body, response.ContentLength)
	if err != nil {
		return nil, old, err
	}
	current := revision{response.Header.Get("ETag"), reliableDate(response.Header), digest.FromBytes(data).Encoded()}
	if current.sum == old.sum {
		return nil, current, nil
	}
	return data, current, nil
}

// reliableDate returns Last-Modified unless the file could change again within that same second.
func reliableDate(header http.Header) string {
	modified, modifiedErr := http.ParseTime(header.Get("Last-Modified"))
	date, dateErr := http.ParseTime(header.Get("Date"))
	if modifiedErr != nil || dateErr != nil || date.Sub(modified) < 2*time.Second {
		return ""
	}
	return header.Get("Last-Modified")
}

type sizeLimit struct {
	what  string
	bytes int64
}

func (l sizeLimit) exceeded() error {
	return fmt.Errorf("larger than the limit of %d MiB for %s", l.bytes>>20, l.what)
}

// read returns a non-nil slice. It refuses an announced size (-1 if unknown) before reading anything.
func (l sizeLimit) read(body io.Reader, announced int64) ([]byte, error) {
	if announced > l.bytes {
		return nil, l.exceeded()
	}
	// Decoded text can be longer than was announced.
	body = io.LimitReader(body, l.bytes+1)
	var data []byte
	var err error
	if announced >= 0 {
		buffer := bytes.NewBuffer(make([]byte, 0, announced+bytes.MinRead))
		_, err = buffer.ReadFrom(body)
		data = buffer.Bytes()
	} else {
		data, err = io.ReadAll(body)
	}
	if int64(len(data)) > l.bytes {
		return nil, l.exceeded()
	}
	return data, err
}

// download fetches a chart archive. One that has the sum is never fetched again.
//
// Well-known repositories have published wrong sums, which Helm never checks. So where TLS vouches
// for the archive, another sum is only a warning.
func (s *session) download(ctx context.Context, target *url.URL, sum string, fresh freshness) (*located, error) {
	name := target.String()
	if sum != "" {
		name += " " + sum
		if known, ok := s.charts.archives.cache.get(s.key(kindChart, name)); ok && known.value.sum == sum {
			fresh = freshness{}
		}
	}
	authentic := s.URL.Scheme == "https" && target.Scheme == "https"
	found, err := s.charts.archives.get(ctx, s, fresh, request[archive]{
		kind: kindChart,
		name: name,
		what: "chart " + chartref.Display(target),
		fetch: func(ctx context.Context, current archive) (archive, error) {
			data, rev, err := s.get(ctx, target, current.revision, archiveLimit)
			switch {
			case err != nil:
			case sum != "" && rev.sum != sum && !authentic:
				err = fmt.Errorf("%w: the index gives %.64s but the archive has sha256 %s; "+
					"rebuild the repository's index", errDigest, sum, rev.sum)
			case data != nil:
				current, err = unpack(data)
			}
			current.revision = rev
			return current, err
		},
	})
	return &located{archive: found, from: s, shown: chartref.Display(target), url: target}, err
}

func (s *session) index(ctx context.Context, fresh freshness) (listing, error) {
	target := s.URL.JoinPath("index.yaml")
	what := "index " + chartref.Display(target)
	return s.charts.listings.get(ctx, s, fresh, request[listing]{
		kind: kindIndex,
		what: what,
		fetch: func(ctx context.Context, current listing) (listing, error) {
			data, rev, err := s.get(ctx, target, current.revision, indexLimit)
			if data != nil {
				if current, err = parseIndex(ctx, data, s.charts.parsing); current.skipped > 0 {
					s.charts.options.Log.Infof("Skipped %d malformed entries of %s", current.skipped, what)
				}
			}
			current.revision = rev
			return current, err
		},
	})
}

func (s *session) fromRepository(ctx context.Context, fresh freshness) (*located, error) {
	listed, err := s.find(ctx, fresh)
	if err != nil {
		return nil, err
	}
	found, err := s.downloadListed(ctx, listed, fresh)
	var failed *failure
	wrongSum := func() bool { return err == nil && listed.sum != "" && found.url != nil && found.sum != listed.sum }
	if gone := errors.As(err, &failed) && failed.gone; gone || wrongSum() {
		since := s.charts.now().Add(-movingMaxAge)
		if gone {
			since = failed.at
		}
		// The version may have been published again since the index was read.
		relisted, listErr := s.find(ctx, freshness{since: since})
		if listErr == nil && (relisted.url != listed.url || relisted.sum != listed.sum) {
			listed = relisted
			found, err = s.downloadListed(ctx, listed, fresh)
		}
	}
	if warn, asked := ctx.Value(warningsKey{}).(func(string)); asked && wrongSum() {
		warn(fmt.Sprintf("The index of %s gives the digest %.64s for %s %s, but the archive has sha256 %s. "+
			"It came over HTTPS and is used, as by Helm; ask the repository's owner to rebuild the index",
			chartref.Display(s.URL), listed.sum, s.Chart, listed.version, found.sum))
	}
	return found, err
}

func (s *session) downloadListed(ctx context.Context, listed release, fresh freshness) (*located, error) {
	what := fmt.Sprintf("the index of %s lists %s %s", chartref.Display(s.URL), s.Chart, listed.version)
	if chartref.IsOCI(listed.url) {
		return s.fromLinkedRegistry(ctx, what, listed, fresh)
	}
	link, err := url.Parse(listed.url)
	if err != nil {
		return nil, fmt.Errorf("%s at an invalid URL; correct the index", what)
	}
	target := s.URL.ResolveReference(link)
	target.Host = strings.ToLower(target.Host)
	// As in Helm, a repository's query (a signed link's token) also opens its archives.
	if link.Host == "" && link.RawQuery == "" {
		target.RawQuery = s.URL.RawQuery
	}
	switch {
	case target.Scheme != "https" && target.Scheme != "http":
		return nil, fmt.Errorf("%s at a %s: URL, which is refused: "+
			"an archive comes over https, http or oci, never from the server's disk", what, target.Scheme)
	case target.Scheme == "http" && s.URL.Scheme == "https" && listed.sum == "":
		return nil, fmt.Errorf("%s at a plain HTTP URL and with no digest to check it by, which is refused; correct the index", what)
	}
	if err := s.access.Addresses.Allow(Linked, target); err != nil {
		return nil, fmt.Errorf("%s at %s: %w", what, chartref.Display(target), err)
	}
	return s.download(ctx, target, listed.sum, fresh)
}

// fromLinkedRegistry follows an index that gives an oci:// reference in place of an archive, as Bitnami's does.
// The registry's manifest vouches for the chart. The index's digest is not used, since nothing says what it is of.
func (s *session) fromLinkedRegistry(ctx context.Context, what string, listed release, fresh freshness) (*located, error) {
	ref := Ref{Repo: listed.url}
	at, err := ref.Locate()
	if err != nil {
		return nil, fmt.Errorf("%s at an invalid OCI reference; correct the index", what)
	}
	if !at.Pinned() {
		ref.Version = listed.version
	}
	linked, err := s.charts.openAs(Linked, ref, s.accessTo(at))
	if err != nil {
		return nil, err
	}
	return linked.fromRegistry(ctx, fresh)
}

// accessTo returns the part of a repository's access that a registry named by its index may see.
func (s *session) accessTo(registry chartref.Location) Access {
	access, target := s.access, *registry.URL
	if target.Scheme = "https"; access.PlainHTTP {
		target.Scheme = "http"
	}
	if s.withholds(Linked, &target) != nil && (access.Logins.Check == nil || access.Logins.Allow(Linked, registry.URL) != nil) {
		access.Username, access.Password, access.ClientCert, access.ClientKey = "", "", nil, nil
	}
	if s.outOfScope(Linked, &target) != nil && s.outOfScope(Linked, registry.URL) != nil {
		access.DockerConfig = nil
	}
	if len(access.LinkedDockerConfig) > 0 {
		access.DockerConfig = access.LinkedDockerConfig
	}
	access.PassCredentials, access.LinkedHosts, access.Logins = false, nil, Rule{}
	return access
}

// ReasonDigestMismatch is the reason of the Warning Event for a chart whose index gives another digest.
const ReasonDigestMismatch = "ChartDigestMismatch"

type warningsKey struct{}

// WithWarnings returns a context under which a chart that differs from its index's digest is reported to warn,
// on the caller's own goroutine. A cached chart is reported as a fresh one is.
func WithWarnings(ctx context.Context, warn func(message string)) context.Context {
	return context.WithValue(ctx, warningsKey{}, warn)
}
