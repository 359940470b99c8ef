package downstream

import (
	"errors"
	"net/http"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/base/credential"
)

// WithProvider returns a config, as ParseKubeconfig gave it, whose requests carry a credential provider's login.
func WithProvider(config *rest.Config, provider *credential.Provider) (*rest.Config, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	switch {
	case err != nil:
		return nil, err
	case !provider.Lists(server):
		return nil, provider.NotListed(server)
	case config.Proxy != nil || config.Insecure:
		// Whoever wrote the kubeconfig could read the login on its way.
		return nil, errors.New("proxy-url and insecure-skip-tls-verify cannot be used " +
			"with a credential provider: remove them")
	case config.BearerToken != "" || config.Username != "" || len(config.CertData) > 0:
		return nil, errors.New("its user has a login, and the Cluster names a credential provider: remove one of them")
	}
	provided := rest.CopyConfig(config)
	provided.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &providerTransport{provider: provider, config: config, next: next}
	})
	return provided, nil
}

type providerTransport struct {
	provider *credential.Provider
	config   *rest.Config
	next     http.RoundTripper

	mu sync.Mutex
	// identified shows the client certificate of identity.
	identity   *credential.Login
	identified http.RoundTripper
}

func (t *providerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	login, next, err := t.loginFor(request)
	if err != nil {
		return refuse(request, err)
	}
	if login.Secret != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+login.Secret)
	}
	response, err := next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		t.provider.Refused(request.URL, login)
	}
	return response, err
}

// loginFor checks each request, since a redirect comes this way too.
func (t *providerTransport) loginFor(request *http.Request) (*credential.Login, http.RoundTripper, error) {
	if !t.provider.Lists(request.URL) {
		return nil, nil, t.provider.NotListed(request.URL)
	}
	login, err := t.provider.Login(request.Context(), request.URL)
	if err != nil || login.ClientCert == nil {
		return login, t.next, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.identity != login {
		config := rest.AnonymousClientConfig(t.config)
		config.CertData, config.KeyData = login.ClientCert, login.ClientKey
		identified, err := rest.TransportFor(config)
		if err != nil {
			return nil, nil, err
		}
		t.identity, t.identified = login, identified
	}
	return login, t.identified, nil
}
