package source

import (
	"errors"
	"net/http"
	"net/url"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

// identityTokenUser is the name under which a Docker credential helper gives a refresh token.
const identityTokenUser = "<token>"

// providerFor returns the credential provider that an access names, or nil.
func (c *Charts) providerFor(access Access) (*credential.Provider, error) {
	if access.Provider == "" {
		return nil, nil
	}
	if access.InsecureSkipTLSVerify {
		return nil, fault.Permanent("credential provider %.80q cannot be used while the server's certificate is "+
			"not checked: supply its CA in place of insecureSkipTLSVerify", access.Provider)
	}
	return c.options.Providers.For(access.Provider, access.Workspace, credential.DockerHelper)
}

// address is the source as a provider's list names it.
func (s *session) address() *url.URL {
	address := *s.origin()
	address.Path, address.RawPath = s.URL.Path, ""
	return &address
}

// withProvider sends a request, with the provider's login if that may go there.
func (s *session) withProvider(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	if s.provider == nil {
		return next.RoundTrip(request)
	}
	if s.Form == chartref.FormOCI {
		// ORAS has added the login, and follows the registry to whichever token service that names.
		carriesLogin := request.Header.Get("Authorization") != "" || request.Method == http.MethodPost
		if carriesLogin && s.provider.Lists(s.address()) && !s.provider.ListsHost(request.URL) {
			return nil, s.provider.NotListed(request.URL)
		}
		return next.RoundTrip(request)
	}
	if !s.provider.Lists(request.URL) {
		return next.RoundTrip(request)
	}
	login, err := s.provider.Login(request.Context(), request.URL)
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth(login.Username, login.Secret)
	response, err := next.RoundTrip(request)
	if err == nil && isRefusedLogin(response.StatusCode) {
		s.provider.Refused(request.URL, login)
	}
	return response, err
}

func isRefusedLogin(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// providerClient asks a registry with the login that a provider has at that moment.
// What is cached of the charts outlasts a login, since it belongs to the provider.
type providerClient struct {
	registry *session
	client   *http.Client
}

func (c providerClient) Do(request *http.Request) (*http.Response, error) {
	provider, address := c.registry.provider, c.registry.address()
	login, err := provider.Login(request.Context(), address)
	if err != nil {
		return nil, err
	}
	given := auth.Credential{Username: login.Username, Password: login.Secret}
	if login.Username == identityTokenUser {
		given = auth.Credential{RefreshToken: login.Secret}
	}
	response, err := c.registry.loggedIn(c.client, given).Do(request)
	answer, fromTokenService := errors.AsType[*errcode.ErrorResponse](err)
	if fromTokenService && isRefusedLogin(answer.StatusCode) || err == nil && isRefusedLogin(response.StatusCode) {
		provider.Refused(address, login)
	}
	return response, err
}
