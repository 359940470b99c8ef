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
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/rand"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/transport"
)

const (
	// impersonationTTL is how long impersonation is relied on after it was seen to work.
	impersonationTTL = time.Minute
	// tokenSeconds is the shortest life that the API server grants a token, and tokenTTL how long one is used.
	tokenSeconds = 600
	tokenTTL     = 8 * time.Minute
)

// accounts finds out how requests can be made as another user.
type accounts struct {
	host string
	// own has Drover's credentials, and anonymous has none of them.
	own       http.RoundTripper
	anonymous func() (http.RoundTripper, error)
	core      corev1client.CoreV1Interface
	// verified holds, by user, a transport that has been seen to act as that user.
	verified *utilcache.Expiring
}

// accountTransport makes requests as a user, in a way that has been seen to work. A proxy may drop
// the headers that ask for impersonation, as Rancher's does, and the request would then be Drover's own.
type accountTransport struct {
	accounts *accounts
	user     string
}

func (t accountTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	next, err := t.accounts.transportFor(request.Context(), t.user)
	if err != nil {
		// It is not wrapped, or a missing account would pass for a missing object.
		return refuse(request, fmt.Errorf("cannot act as %s: %s", t.user, err.Error()))
	}
	response, err := next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		// A token ends with its account.
		t.accounts.verified.Delete(t.user)
	}
	return response, err
}

func (a *accounts) transportFor(ctx context.Context, user string) (http.RoundTripper, error) {
	if known, found := a.verified.Get(user); found {
		return known.(http.RoundTripper), nil
	}
	impersonating := a.impersonating(user)
	err := a.checkUser(ctx, impersonating, user, a.checkImpersonation)
	if err == nil {
		a.verified.Set(user, impersonating, impersonationTTL)
		return impersonating, nil
	}
	if !errors.Is(err, errOtherUser) && !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
		return nil, err
	}
	withToken, tokenErr := a.tokenTransport(ctx, user)
	if apierrors.IsNotFound(tokenErr) {
		return nil, fmt.Errorf("impersonation does not work on the way to this cluster, "+
			"and the account does not exist: create it again (%w)", tokenErr)
	}
	if tokenErr != nil {
		return nil, fmt.Errorf("impersonation does not work on the way to this cluster (%w), nor does the account's own token (%w): "+
			"let the kubeconfig impersonate the account, or create serviceaccounts/token for it", err, tokenErr)
	}
	a.verified.Set(user, withToken, tokenTTL)
	return withToken, nil
}

func (a *accounts) impersonating(user string) http.RoundTripper {
	return transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{UserName: user}, a.own)
}

// tokenTransport returns a transport with a ServiceAccount's token and none of Drover's credentials.
func (a *accounts) tokenTransport(ctx context.Context, user string) (http.RoundTripper, error) {
	account, isAccount := strings.CutPrefix(user, "system:serviceaccount:")
	namespace, name, _ := strings.Cut(account, ":")
	if !isAccount {
		return nil, errors.New("only a ServiceAccount has one")
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenSeconds))}}
	request, err := a.core.ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	anonymous, err := a.anonymous()
	if err != nil {
		return nil, err
	}
	withToken := transport.NewBearerAuthRoundTripper(request.Status.Token, anonymous)
	return withToken, a.checkUser(ctx, withToken, user, func(ctx context.Context) error { return a.checkTokens(ctx, anonymous) })
}

var errOtherUser = errors.New("the API server sees another user")

// checkUser asks the API server whom it takes a transport's requests to be from. Before Kubernetes 1.28, fallback decides.
func (a *accounts) checkUser(
	ctx context.Context, next http.RoundTripper, user string, fallback func(context.Context) error,
) error {
	caller := callerOn(a.host, next)
	client, err := authenticationclient.NewForConfigAndClient(caller.Config, caller.HTTP)
	if err != nil {
		return err
	}
	review, err := client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return fallback(ctx)
	case err == nil && review.Status.UserInfo.Username != user:
		return fmt.Errorf("%w, %s", errOtherUser, review.Status.UserInfo.Username)
	}
	return err
}

// listSecrets is a right that Drover's own credentials always have.
var listSecrets = authorizationv1.ResourceAttributes{Verb: "list", Resource: "secrets"}

// checkImpersonation fails if a user that nobody knows gets Drover's rights.
func (a *accounts) checkImpersonation(ctx context.Context) error {
	allowed, err := callerOn(a.host, a.impersonating("drover-nobody-"+rand.String(10))).Allowed(ctx, listSecrets)
	if allowed {
		return errOtherUser
	}
	return err
}

// checkTokens fails if a token that nobody knows gets Drover's rights.
func (a *accounts) checkTokens(ctx context.Context, anonymous http.RoundTripper) error {
	allowed, err := callerOn(a.host, transport.NewBearerAuthRoundTripper(rand.String(32), anonymous)).Allowed(ctx, listSecrets)
	switch {
	case allowed:
		return errOtherUser
	case apierrors.IsUnauthorized(err):
		return nil
	}
	return err
}
