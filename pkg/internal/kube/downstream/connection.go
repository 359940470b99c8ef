// Package downstream is the connection to one cluster's API server: its transport, discovery and watches.
package downstream

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/runtime"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// RequestTimeout bounds every request but a watch.
const RequestTimeout = time.Minute

// Connection is shared by everything that works on one cluster.
type Connection struct {
	// Own acts as Drover itself.
	Own      *Caller
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	Log      *logrus.Entry

	ctx       context.Context
	host      string
	transport outageTransport
	accounts  accounts
	apis      apiCache
	objects   objectWatches
}

// Connect makes no request yet. The connection's requests and watches end with ctx.
func Connect(ctx context.Context, config *rest.Config, log *logrus.Entry) (*Connection, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "drover"
	base, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig's certificates are not usable: %w", err)
	}
	// This fixes the scheme, which otherwise depends on TLS settings that callers' configs lack.
	host, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	c := &Connection{ctx: ctx, host: host.String(), Log: log}
	c.transport = outageTransport{&outage{interrupted: make(chan struct{}, 1)}, base}
	anonymous := sync.OnceValues(func() (http.RoundTripper, error) {
		next, err := rest.TransportFor(rest.AnonymousClientConfig(config))
		return outageTransport{c.transport.outage, next}, err
	})
	if c.Own, err = c.As(ctx, ""); err != nil {
		return nil, err
	}
	c.accounts = accounts{
		host: c.host, own: c.transport, anonymous: anonymous, core: c.Own.Core, verified: utilcache.NewExpiring(),
	}
	if c.Dynamic, err = dynamic.NewForConfigAndClient(c.Own.Config, c.Own.HTTP); err != nil {
		return nil, err
	}
	c.Metadata, err = metadata.NewForConfigAndClient(c.Own.Config, c.Own.HTTP)
	return c, err
}

// Context ends when the connection is closed.
func (c *Connection) Context() context.Context { return c.ctx }

// Caller makes requests as one user, until one context ends.
type Caller struct {
	Config *rest.Config
	HTTP   *http.Client
	Core   corev1client.CoreV1Interface
}

// As returns a Caller that acts as user, or as Drover itself if that is empty. Its requests
// fail once ctx ends, whatever context they are made with: Helm passes none.
func (c *Connection) As(ctx context.Context, user string) (*Caller, error) {
	var next http.RoundTripper = c.transport
	if user != "" {
		next = accountTransport{&c.accounts, user}
	}
	bound := boundTransport{ctx: ctx, next: next}
	caller := &Caller{
		// The API server's warnings can quote what they are about.
		Config: &rest.Config{Host: c.host, UserAgent: "drover", QPS: -1, Transport: bound, WarningHandler: rest.NoWarnings{}},
		HTTP:   &http.Client{Transport: bound},
	}
	binary := rest.CopyConfig(caller.Config)
	binary.ContentType = runtime.ContentTypeProtobuf
	binary.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	var err error
	caller.Core, err = corev1client.NewForConfigAndClient(binary, caller.HTTP)
	return caller, err
}

type boundTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t boundTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.ctx.Err(); err != nil {
		return nil, err
	}
	timeout := RequestTimeout
	if request.URL.Query().Get("watch") == "true" {
		// The API server ends a watch by itself. This catches one whose end was lost on the way.
		timeout = watchTimeout + RequestTimeout
	}
	ctx, cancel := context.WithTimeout(request.Context(), timeout)
	unbind := context.AfterFunc(t.ctx, cancel)
	done := func() { unbind(); cancel() }
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		done()
		return nil, err
	}
	response.Body = closingBody{response.Body, done}
	return response, nil
}

type closingBody struct {
	io.ReadCloser
	done func()
}

func (b closingBody) Close() error {
	defer b.done()
	return b.ReadCloser.Close()
}
