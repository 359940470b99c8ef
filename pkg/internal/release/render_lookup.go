package release

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// anyPath stands for the lookups of an adopted revision, which nobody saw.
const anyPath = "*"

// maxLookup bounds the answer to one lookup.
const maxLookup = 64 << 20

// lookups reads from the cluster for a chart's lookup function, as the release's account, and notes what was read.
// Library charts mention lookup whether or not it runs, so the templates' text would not tell.
// It changes only during a rendering, whose lookups are serial, and beside which an operation does nothing.
type lookups struct {
	caller *downstream.Caller

	paths map[string]bool
	// failure says how the last lookup that failed did, without quoting what was asked for.
	failure string
	// secrets holds the data of the Secrets that were read.
	secrets redact.Values
}

func (l *lookups) get(ctx context.Context, path string) (isolate.Response, error) {
	response, err := l.read(ctx, path)
	path, _, _ = strings.Cut(path, "?")
	if core, isCore := strings.CutPrefix(path, "/api/v1/"); isCore {
		l.paths[core] = true
		if readsSecrets(core) {
			l.secrets = append(l.secrets, secretsInAnswer(response.Body)...)
		}
	}
	switch {
	case err != nil:
		l.failure = "a lookup could not be read from the cluster"
	case response.Status != http.StatusOK && response.Status != http.StatusNotFound:
		l.failure = fmt.Sprintf("the cluster answered a lookup with %d %s",
			response.Status, http.StatusText(response.Status))
	}
	return response, err
}

func (l *lookups) read(ctx context.Context, path string) (isolate.Response, error) {
	address := strings.TrimSuffix(l.caller.Config.Host, "/") + "/" + strings.TrimPrefix(path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return isolate.Response{}, err
	}
	request.Header.Set("Accept", runtime.ContentTypeJSON)
	request.Header.Set("User-Agent", l.caller.Config.UserAgent)
	response, err := l.caller.HTTP.Do(request)
	if err != nil {
		return isolate.Response{}, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxLookup+1))
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return isolate.Response{}, err
	}
	if len(body) > maxLookup {
		return isolate.Response{}, fmt.Errorf("the answer is larger than the limit of %d MiB: "+
			"look up one namespace or one name", maxLookup>>20)
	}
	return isolate.Response{Status: response.StatusCode, Body: body}, nil
}

// secretsInAnswer returns the data of a Secret, or of a list of them.
func secretsInAnswer(body []byte) redact.Values {
	var answer struct {
		Data  map[string][]byte
		Items []struct{ Data map[string][]byte }
	}
	_ = json.Unmarshal(body, &answer) // a refusal holds no data
	secrets := redact.FromData(answer.Data)
	for _, item := range answer.Items {
		secrets = append(secrets, redact.FromData(item.Data)...)
	}
	return secrets
}

// lookupTransport is the cluster as Helm's lookup function sees it. That only ever reads.
type lookupTransport isolate.Get

func (get lookupTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := get(request.Context(), request.URL.RequestURI())
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: response.Status, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}},
		Body: io.NopCloser(bytes.NewReader(response.Body)), Request: request,
	}, nil
}

// seen returns the paths that were looked up, below that of the core API.
func (l *lookups) seen() []string { return slices.Sorted(maps.Keys(l.paths)) }

// lookupDigest digests those of the desired lookups that are at or below one of the paths.
func (d *Desired) lookupDigest(paths []string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(d.Lookups)) {
		if leadsTo(paths, key) {
			parts = append(parts, key, d.Lookups[key])
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return naming.Hash(parts...)
}

// leadsTo reports whether the object with a LookupKey is at or below one of the paths.
func leadsTo(paths []string, key string) bool {
	resource := strings.Split(key, "/")[2]
	return slices.ContainsFunc(paths, func(path string) bool {
		return path == anyPath || path == key || path == resource ||
			strings.HasSuffix(path, "/"+resource) && strings.HasPrefix(key, path+"/")
	})
}

func mentionsLookup(c *chart.Chart) bool {
	return slices.ContainsFunc(c.Dependencies(), mentionsLookup) || templatesMention(c, "lookup")
}
