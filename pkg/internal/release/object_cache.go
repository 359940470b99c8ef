package release

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

// readCache answers a repeated GET from memory while it is enabled. Between rendering and
// the first write, the check of ownership, Helm and the update all read the same objects.
type readCache struct {
	next http.RoundTripper
	// responses holds a cachedResponse for each path. It is nil while the cache is disabled.
	responses atomic.Pointer[sync.Map]
}

type cachedResponse struct {
	code   int
	header http.Header
	body   []byte
}

func (c *readCache) enable()  { c.responses.Store(&sync.Map{}) }
func (c *readCache) disable() { c.responses.Store(nil) }

func (c *readCache) RoundTrip(request *http.Request) (*http.Response, error) {
	responses := c.responses.Load()
	if responses == nil || request.Method != http.MethodGet {
		return c.next.RoundTrip(request)
	}
	value, found := responses.Load(request.URL.Path)
	if !found {
		response, err := c.next.RoundTrip(request)
		if err != nil || response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotFound {
			return response, err
		}
		body, err := io.ReadAll(response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return nil, err
		}
		value = cachedResponse{code: response.StatusCode, header: response.Header, body: body}
		responses.Store(request.URL.Path, value)
	}
	cached := value.(cachedResponse)
	body := io.NopCloser(bytes.NewReader(cached.body))
	return &http.Response{StatusCode: cached.code, Header: cached.header, Body: body, Request: request}, nil
}
