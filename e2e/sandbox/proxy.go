package sandbox

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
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
}

// NewProxy starts a proxy. With a prefix, such as "/k8s/clusters/c-1", it serves the API only below that path.
func (c *Cluster) NewProxy(prefix string) (*Proxy, error) {
	target, err := url.Parse(c.URL)
	if err != nil {
		return nil, err
	}
	p := &Proxy{cluster: c, transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: c.sandbox.CA.Pool()}, ForceAttemptHTTP2: true, DisableCompression: true,
	}}
	forward := &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:  p.transport,
		BufferPool: copyBuffers{},
		ErrorLog:   log.New(io.Discard, "", 0),
	}
	certificate := must(tls.X509KeyPair(c.sandbox.serving.Cert, c.sandbox.serving.Key))
	p.Endpoint, err = NewEndpoint(http.StripPrefix(prefix, forward), &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return nil, err
	}
	p.URL = "https://" + p.Host + prefix
	return p, nil
}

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
