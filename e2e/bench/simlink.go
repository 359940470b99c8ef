package main

import (
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

var fleetCodecs = sync.OnceValues(func() (runtime.NegotiatedSerializer, error) {
	scheme := runtime.NewScheme()
	err := fleet.AddToScheme(scheme)
	return serializer.NewCodecFactory(scheme).WithoutConversion(), err
})

// A link is a simulated agent's own connection to the management cluster.
// It backs off as a real agent's does, which the outage phase checks beside it.
type link struct {
	k8s    kubernetes.Interface
	fleet  rest.Interface
	dialer *connrotation.Dialer
	next   http.RoundTripper

	mu       sync.Mutex
	failure  error
	due      time.Time
	delay    time.Duration
	attempts int
}

func newLink(values joinValues, token string) (*link, error) {
	l := &link{dialer: connrotation.NewDialer((&net.Dialer{Timeout: 15 * time.Second}).DialContext)}
	config := &rest.Config{
		Host: values.URL, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(values.CA)},
		QPS: -1, UserAgent: "simulated-agent", WarningHandler: rest.NoWarnings{}, Dial: l.dialer.DialContext,
		WrapTransport: func(next http.RoundTripper) http.RoundTripper {
			l.next = next
			return l
		},
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	if l.k8s, err = kubernetes.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion = "/apis", &fleet.GroupVersion
	if config.NegotiatedSerializer, err = fleetCodecs(); err != nil {
		return nil, err
	}
	l.fleet, err = rest.RESTClientForConfigAndClient(config, client)
	return l, err
}

func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := l.admit(); err != nil {
		return nil, err
	}
	response, err := l.next.RoundTrip(request)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure = err; err == nil {
		l.delay, l.due = 0, time.Time{}
	}
	return response, err
}

func (l *link) admit() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil {
		if time.Now().Before(l.due) {
			return l.failure
		}
		l.delay = min(max(2*l.delay, 400*time.Millisecond), 24*time.Second)
		l.due = time.Now().Add(wait.Jitter(l.delay, 0.5))
	}
	l.attempts++
	return nil
}

// sent returns how many requests have gone out.
func (l *link) sent() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.attempts
}
