package sandbox

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Request is what an Endpoint remembers of one HTTP request.
type Request struct {
	Time          time.Time
	Method, Path  string
	Query         url.Values
	Authorization string
	// Status is 0 until the answer has begun.
	Status int
}

// IsWrite reports whether the request asks an API server to change something.
func (r Request) IsWrite() bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead &&
		!r.Query.Has("dryRun") && !strings.HasSuffix(r.Path, "reviews")
}

// IsWatch reports whether the request opens a watch.
func (r Request) IsWatch() bool { return r.Query.Get("watch") == "true" }

func (r Request) String() string { return r.Method + " " + r.Path + " " + strconv.Itoa(r.Status) }

// A Fault spoils the requests that match all of Method, Path and Match; empty ones match everything.
type Fault struct {
	Method string
	// Path matches any path that contains it.
	Path  string
	Match func(Request) bool
	// Times limits how many requests are spoilt; 0 is no limit.
	Times int

	// After lets the request take effect first, as when only the answer is lost. It is not for watches.
	After bool
	// Do is called first, while the request waits: to kill the caller at that very point, say.
	Do func(Request)
	// Hang holds the request until the fault is removed or the client gives up.
	Hang bool
	// Status answers with this code. With 0 the request is served.
	Status int
	// RetryAfter is sent with Status, in seconds.
	RetryAfter int
}

type fault struct {
	Fault
	hits    int
	removed chan struct{}
}

// An Endpoint is an HTTP server on the loopback interface that records its
// requests and fails on demand. Proxies and chart servers are built on it.
type Endpoint struct {
	// Host is the address, with its port.
	Host string

	server *http.Server
	link   *link
	next   http.Handler

	mu       sync.Mutex
	requests []*Request
	faults   []*fault
}

// NewEndpoint serves a handler, over TLS if config is not nil.
func NewEndpoint(handler http.Handler, config *tls.Config) (*Endpoint, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	e := &Endpoint{Host: listener.Addr().String(), link: newLink(listener), next: handler}
	e.server = &http.Server{Handler: http.HandlerFunc(e.serve), TLSConfig: config, ErrorLog: log.New(io.Discard, "", 0)}
	go func() {
		if config == nil {
			_ = e.server.Serve(e.link)
		} else {
			_ = e.server.ServeTLS(e.link, "", "")
		}
	}()
	return e, nil
}

// Close stops the server.
func (e *Endpoint) Close() {
	e.Cut()
	_ = e.server.Close()
}

// Cut closes every connection, and each new one at once, until Restore.
func (e *Endpoint) Cut() { e.link.set(linkCut) }

// Hang keeps connections open and accepts new ones, but passes no byte until Restore.
func (e *Endpoint) Hang() { e.link.set(linkHung) }

// Restore ends a Cut or a Hang. Injected faults stay.
func (e *Endpoint) Restore() { e.link.set(linkUp) }

// DropConnections closes the open connections, and with them every watch.
func (e *Endpoint) DropConnections() { e.link.drop() }

// Inject adds a fault until remove is called. The first fault that matches a request applies.
func (e *Endpoint) Inject(f Fault) (remove func()) {
	added := &fault{Fault: f, removed: make(chan struct{})}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.faults = append(e.faults, added)
	return sync.OnceFunc(func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.faults = slices.DeleteFunc(e.faults, func(f *fault) bool { return f == added })
		close(added.removed)
	})
}

// Requests returns the requests, oldest first, whose path contains the given text.
func (e *Endpoint) Requests(path string) []Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	var found []Request
	for _, r := range e.requests {
		if strings.Contains(r.Path, path) {
			found = append(found, *r)
		}
	}
	return found
}

// Writes returns those of Requests that ask to change something.
func (e *Endpoint) Writes(path string) []Request {
	return slices.DeleteFunc(e.Requests(path), func(r Request) bool { return !r.IsWrite() })
}

// Forget empties the record of requests.
func (e *Endpoint) Forget() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.requests = nil
}

func (e *Endpoint) serve(w http.ResponseWriter, r *http.Request) {
	seen := Request{Time: time.Now(), Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Authorization: r.Header.Get("Authorization")}
	record := new(seen)
	w = &statusWriter{ResponseWriter: w, endpoint: e, record: record}
	f := e.admit(record)
	if f == nil {
		e.next.ServeHTTP(w, r)
		return
	}
	answer := httptest.NewRecorder()
	if f.After {
		e.next.ServeHTTP(answer, r)
	}
	if f.Do != nil {
		f.Do(seen)
	}
	if f.Hang {
		select {
		case <-f.removed:
		case <-r.Context().Done():
			return
		}
	}
	switch {
	case f.Status != 0:
		if f.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(f.RetryAfter))
		}
		http.Error(w, "injected fault", f.Status)
	case f.After:
		for name, values := range answer.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	default:
		e.next.ServeHTTP(w, r)
	}
}

func (e *Endpoint) admit(r *Request) *fault {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.requests = append(e.requests, r)
	for _, f := range e.faults {
		if (f.Times == 0 || f.hits < f.Times) && (f.Method == "" || f.Method == r.Method) &&
			strings.Contains(r.Path, f.Path) && (f.Match == nil || f.Match(*r)) {
			f.hits++
			return f
		}
	}
	return nil
}

type statusWriter struct {
	http.ResponseWriter
	endpoint *Endpoint
	record   *Request
	begun    bool
}

func (w *statusWriter) WriteHeader(status int) {
	if status >= http.StatusOK && !w.begun {
		w.begun = true
		w.endpoint.mu.Lock()
		w.record.Status = status
		w.endpoint.mu.Unlock()
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Write(data []byte) (int, error) {
	if !w.begun {
		w.WriteHeader(http.StatusOK)
	}
	return w.ResponseWriter.Write(data)
}

// Unwrap lets a proxy flush watch events.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
