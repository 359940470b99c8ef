package source

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"
)

const (
	// defaultTokenLifetime is what the token protocol means where an answer names none.
	defaultTokenLifetime = time.Minute
	maxTokenLifetime     = time.Hour
	maxTokenAnswer       = 128 << 10
)

// tokenCache adds expiry to ORAS's cache, which keeps a token until a registry answers 401 to it.
type tokenCache struct {
	auth.Cache
	now func() time.Time
	// expiries has the bearer tokens that may be used, by their scopes.
	expiries *lru[time.Time]
}

func newTokenCache(now func() time.Time) *tokenCache {
	return &tokenCache{Cache: auth.NewCache(), now: now, expiries: newLRU[time.Time](64)}
}

func (c *tokenCache) GetToken(ctx context.Context, registry string, scheme auth.Scheme, key string) (string, error) {
	if expiry, _ := c.expiries.get(key); scheme == auth.SchemeBearer && !c.now().Before(expiry) {
		return "", errdef.ErrNotFound
	}
	return c.Cache.GetToken(ctx, registry, scheme, key)
}

func (c *tokenCache) Set(
	ctx context.Context, registry string, scheme auth.Scheme, key string, fetch func(context.Context) (string, error),
) (string, error) {
	return c.Cache.Set(ctx, registry, scheme, key, func(ctx context.Context) (string, error) {
		asked, lifetime := c.now(), defaultTokenLifetime
		token, err := fetch(context.WithValue(ctx, lifetimeKey{}, &lifetime))
		if err == nil {
			// The margin is for a request that is on its way when the token expires.
			c.expiries.put(key, asked.Add(lifetime*9/10), 1)
		}
		return token, err
	})
}

// lifetimeKey marks the context of a request for a token, and holds where its lifetime goes.
type lifetimeKey struct{}

// lifetimeReader reads expires_in from a token service's answer, which ORAS leaves out.
type lifetimeReader struct{ next http.RoundTripper }

func (l lifetimeReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.next.RoundTrip(request)
	lifetime, forToken := request.Context().Value(lifetimeKey{}).(*time.Duration)
	if err != nil || !forToken || response.StatusCode != http.StatusOK {
		return response, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxTokenAnswer))
	_ = response.Body.Close()
	if err != nil {
		return nil, err
	}
	var answer struct {
		ExpiresIn float64 `json:"expires_in"`
	}
	if json.Unmarshal(body, &answer) == nil && answer.ExpiresIn > 0 {
		*lifetime = time.Duration(min(answer.ExpiresIn, maxTokenLifetime.Seconds()) * float64(time.Second))
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// renewingClient tries once more with a new token where a registry refuses one with 400, as ECR Public does, or with 403.
type renewingClient struct {
	client *auth.Client
	tokens *tokenCache
}

func (c renewingClient) Do(request *http.Request) (*http.Response, error) {
	response, err := c.client.Do(request)
	if err != nil || response.StatusCode != http.StatusBadRequest && response.StatusCode != http.StatusForbidden {
		return response, err
	}
	if scheme, err := c.tokens.GetScheme(request.Context(), request.URL.Host); err != nil || scheme != auth.SchemeBearer {
		return response, nil
	}
	_ = response.Body.Close()
	c.tokens.expiries.clear()
	return c.client.Do(request)
}
