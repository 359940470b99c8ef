package downstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

const (
	// impersonationLife is how long impersonation is relied on after it was seen to work.
	impersonationLife = time.Minute
	// tokenSeconds is the shortest life that the API server grants a token, and tokenLife how long one is used.
	tokenSeconds = 600
	tokenLife    = 8 * time.Minute
)

// accountTransport makes requests as a user, in a way that has been seen to work. A proxy may drop
// the headers that ask for impersonation, as Rancher's does, and the request would then be Drover's own.
type accountTransport struct {
	connection *Connection
	user       string
}

func (t accountTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	next, err := t.connection.transportFor(request.Context(), t.user)
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		// It is not wrapped, or a missing account would pass for a missing object.
		return nil, fmt.Errorf("cannot act as %s: %s", t.user, err.Error())
	}
	response, err := next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		// A token ends with its account.
		t.connection.accounts.Delete(t.user)
	}
	return response, err
}

func (c *Connection) transportFor(ctx context.Context, user string) (http.RoundTripper, error) {
	if known, found := c.accounts.Get(user); found {
		return known.(http.RoundTripper), nil
	}
	impersonating := c.impersonating(user)
	err := c.checkUser(ctx, impersonating, user, c.checkImpersonation)
	if err == nil {
		c.accounts.Set(user, impersonating, impersonationLife)
		return impersonating, nil
	}
	if !errors.Is(err, errOtherUser) && !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
		return nil, err
	}
	bearing, tokenErr := c.withToken(ctx, user)
	if apierrors.IsNotFound(tokenErr) {
		return nil, fmt.Errorf("impersonation does not work on the way to this cluster, and the account does not exist: create it again (%w)", tokenErr)
	}
	if tokenErr != nil {
		return nil, fmt.Errorf("impersonation does not work on the way to this cluster (%w), nor does the account's own token (%w): "+
			"let the kubeconfig impersonate the account, or create serviceaccounts/token for it", err, tokenErr)
	}
	c.accounts.Set(user, bearing, tokenLife)
	return bearing, nil
}

func (c *Connection) impersonating(user string) http.RoundTripper {
	return transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{UserName: user}, c.transport)
}

// withToken returns a transport with a ServiceAccount's token and none of Drover's credentials.
func (c *Connection) withToken(ctx context.Context, user string) (http.RoundTripper, error) {
	account, isAccount := strings.CutPrefix(user, "system:serviceaccount:")
	namespace, name, _ := strings.Cut(account, ":")
	if !isAccount {
		return nil, errors.New("only a ServiceAccount has one")
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenSeconds))}}
	request, err := c.Own.Core.ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	anonymous, err := c.anonymous()
	if err != nil {
		return nil, err
	}
	bearing := transport.NewBearerAuthRoundTripper(request.Status.Token, anonymous)
	return bearing, c.checkUser(ctx, bearing, user, func(ctx context.Context) error { return c.checkTokens(ctx, anonymous) })
}

var errOtherUser = errors.New("the API server sees another user")

func (c *Connection) clientFor(next http.RoundTripper) (*rest.Config, *http.Client) {
	return &rest.Config{Host: c.host, UserAgent: "drover", QPS: -1, WarningHandler: rest.NoWarnings{}}, &http.Client{Transport: next}
}

// checkUser asks the API server whom it takes a transport's requests to be from. Before Kubernetes 1.28, instead decides.
func (c *Connection) checkUser(ctx context.Context, next http.RoundTripper, user string, instead func(context.Context) error) error {
	client, err := authenticationclient.NewForConfigAndClient(c.clientFor(next))
	if err != nil {
		return err
	}
	review, err := client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return instead(ctx)
	case err == nil && review.Status.UserInfo.Username != user:
		return fmt.Errorf("%w, %s", errOtherUser, review.Status.UserInfo.Username)
	}
	return err
}

// checkImpersonation fails if a user that nobody knows gets Drover's rights.
func (c *Connection) checkImpersonation(ctx context.Context) error {
	allowed, err := c.mayListSecrets(ctx, c.impersonating("drover-nobody-"+rand.String(10)))
	if allowed {
		return errOtherUser
	}
	return err
}

// checkTokens fails if a token that nobody knows gets Drover's rights.
func (c *Connection) checkTokens(ctx context.Context, anonymous http.RoundTripper) error {
	allowed, err := c.mayListSecrets(ctx, transport.NewBearerAuthRoundTripper(rand.String(32), anonymous))
	switch {
	case allowed:
		return errOtherUser
	case apierrors.IsUnauthorized(err):
		return nil
	}
	return err
}

// mayListSecrets asks about a right that Drover's own credentials always have.
func (c *Connection) mayListSecrets(ctx context.Context, next http.RoundTripper) (bool, error) {
	client, err := authorizationclient.NewForConfigAndClient(c.clientFor(next))
	if err != nil {
		return false, err
	}
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: "list", Resource: "secrets"}
	review, err = client.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
