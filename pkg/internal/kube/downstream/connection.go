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
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// requestTimeout bounds every request but a watch.
const requestTimeout = time.Minute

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
	c.objects.active = map[ObjectRef]*objectWatch{}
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
	caller := callerOn(c.host, boundTransport{ctx: ctx, next: next})
	binary := rest.CopyConfig(caller.Config)
	binary.ContentType = runtime.ContentTypeProtobuf
	binary.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	var err error
	caller.Core, err = corev1client.NewForConfigAndClient(binary, caller.HTTP)
	return caller, err
}

// callerOn returns a Caller that lacks Core.
func callerOn(host string, next http.RoundTripper) *Caller {
	// The API server's warnings can quote what they are about.
	config := &rest.Config{Host: host, UserAgent: "drover", QPS: -1, Transport: next, WarningHandler: rest.NoWarnings{}}
	return &Caller{Config: config, HTTP: &http.Client{Transport: next}}
}

func (c *Caller) Allowed(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
	client, err := authorizationclient.NewForConfigAndClient(c.Config, c.HTTP)
	if err != nil {
		return false, err
	}
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &right
	review, err = client.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// refuse fails a request that is not sent. A transport has to close the body in any case.
func refuse(request *http.Request, err error) (*http.Response, error) {
	if request.Body != nil {
		_ = request.Body.Close()
	}
	return nil, err
}

type boundTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t boundTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.ctx.Err(); err != nil {
		return refuse(request, err)
	}
	timeout := requestTimeout
	if request.URL.Query().Get("watch") == "true" {
		// The API server ends a watch by itself. This catches one whose end was lost on the way.
		timeout = watchTimeout + requestTimeout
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
