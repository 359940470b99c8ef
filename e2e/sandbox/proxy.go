package sandbox

import (
	"crypto/tls"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
)

// A Proxy is one client's own way to an API server. Cutting it, or failing
// requests on it, leaves other clients alone. Bearer tokens pass through it;
// client certificates cannot.
type Proxy struct {
	*Endpoint
	// URL stands for the API server's address.
	URL string

	cluster   *Cluster
	transport *http.Transport
	// behind is the cluster that new requests go to.
	behind        atomic.Pointer[Cluster]
	impersonation atomic.Int32
}

// Impersonation is what a Proxy does with Impersonate-* headers.
type Impersonation int32

// Rancher's proxy drops the headers for its own cluster, and refuses them for others.
const (
	PassImpersonation Impersonation = iota
	DropImpersonation
	RefuseImpersonation
)

// NewProxy starts a proxy. With a prefix, such as "/k8s/clusters/c-1", it serves the API only below that path.
func (c *Cluster) NewProxy(prefix string) (*Proxy, error) {
	p := &Proxy{cluster: c, transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: c.sandbox.CA.Pool()}, ForceAttemptHTTP2: true, DisableCompression: true,
	}}
	p.behind.Store(c)
	forward := &httputil.ReverseProxy{
		Rewrite:    p.rewrite,
		Transport:  p.transport,
		BufferPool: copyBuffers{},
		ErrorLog:   log.New(io.Discard, "", 0),
	}
	certificate := must(tls.X509KeyPair(c.sandbox.serving.Cert, c.sandbox.serving.Key))
	serve := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if Impersonation(p.impersonation.Load()) == RefuseImpersonation && r.Header.Get("Impersonate-User") != "" {
			http.Error(w, "not allowed to impersonate", http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, r)
	})
	var err error
	p.Endpoint, err = NewEndpoint(http.StripPrefix(prefix, serve), &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return nil, err
	}
	p.URL = "https://" + p.Host + prefix
	return p, nil
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	behind := p.behind.Load()
	r.SetURL(must(url.Parse(behind.URL)))
	if r.Out.Header.Get("Authorization") == "Bearer "+p.cluster.Token {
		r.Out.Header.Set("Authorization", "Bearer "+behind.Token)
	}
	if Impersonation(p.impersonation.Load()) == DropImpersonation {
		maps.DeleteFunc(r.Out.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Impersonate-") })
	}
}

// PointAt sends new requests to another cluster, as if the first had been rebuilt behind the same address
// with the same credentials. Connections stay open, and so do the watches on the first cluster.
func (p *Proxy) PointAt(c *Cluster) { p.behind.Store(c) }

// SetImpersonation makes the proxy treat impersonation as Rancher's does.
func (p *Proxy) SetImpersonation(mode Impersonation) { p.impersonation.Store(int32(mode)) }

// Dials counts the connections that clients have opened, refused ones included.
func (p *Proxy) Dials() int64 { return p.link.dials.Load() }

// Kubeconfig returns an administrator's kubeconfig that goes through the proxy.
func (p *Proxy) Kubeconfig() []byte { return p.cluster.KubeconfigFor(p.URL, p.cluster.Token) }

// Close stops the proxy.
func (p *Proxy) Close() {
	p.Endpoint.Close()
	p.transport.CloseIdleConnections()
}

// copyBuffers spares the proxy an allocation of 32 KiB per request.
type copyBuffers struct{}

var copyBufferPool = sync.Pool{New: func() any { return new(make([]byte, 32<<10)) }}

func (copyBuffers) Get() []byte       { return *copyBufferPool.Get().(*[]byte) }
func (copyBuffers) Put(buffer []byte) { copyBufferPool.Put(&buffer) }
