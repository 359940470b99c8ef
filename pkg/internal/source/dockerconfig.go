package source

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// dockerConfig maps a registry, as its user spelled it, to a login.
// Credential helpers are programs on this machine, so they are not read.
type dockerConfig map[string]dockerLogin

type dockerLogin struct {
	Username      string `json:"username"`
	Password      string `json:"password"`
	Auth          string `json:"auth"`
	IdentityToken string `json:"identitytoken"`
	RegistryToken string `json:"registrytoken"`
}

func parseDockerConfig(data []byte) (dockerConfig, error) {
	data = bytes.TrimSpace(values.DecodeText(data))
	if len(data) == 0 {
		return nil, nil
	}
	var file struct {
		Auths dockerConfig `json:"auths"`
	}
	// The decoder's own errors quote the input.
	if json.Unmarshal(data, &file) != nil {
		return nil, fault.Permanent(".dockerconfigjson is not JSON of the form " +
			`{"auths":{"HOST":{"username":"...","password":"..."}}}: make it with kubectl create secret docker-registry`)
	}
	if file.Auths != nil {
		return file.Auths, nil
	}
	var legacy dockerConfig
	if json.Unmarshal(data, &legacy) == nil {
		return legacy, nil
	}
	// Settings, and no logins.
	return nil, nil
}

// credential returns the login that fits target best, and an empty one if none does.
func (c dockerConfig) credential(target *url.URL) (auth.Credential, error) {
	login, bestRank := dockerLogin{}, 0
	for _, key := range slices.Sorted(maps.Keys(c)) {
		if rank := rankDockerKey(key, target); rank > bestRank && c[key] != (dockerLogin{}) {
			login, bestRank = c[key], rank
		}
	}
	credential := auth.Credential{
		Username:     login.Username,
		Password:     login.Password,
		RefreshToken: login.IdentityToken,
		AccessToken:  login.RegistryToken,
	}
	if encoded := strings.TrimRight(strings.Join(strings.Fields(login.Auth), ""), "="); encoded != "" {
		// As for Docker and the kubelet, auth wins over the other two.
		decoded, err := base64.RawStdEncoding.DecodeString(encoded)
		username, password, ok := strings.Cut(values.Line(decoded), ":")
		switch {
		case err == nil && ok:
			credential.Username, credential.Password = username, password
		case credential == auth.EmptyCredential:
			return credential, fault.Permanent("in .dockerconfigjson, "+
				"the auth field for %s is not the base64 of username:password", target.Host)
		}
	}
	return credential, nil
}

// rankDockerKey is 0 for another host's key. Otherwise it grows with the fit: a host beats
// a wildcard, and a path that leads to the target beats none, which beats another path.
func rankDockerKey(key string, target *url.URL) int {
	key = strings.TrimSpace(key)
	if _, rest, ok := strings.Cut(key, "://"); ok {
		key = rest
	}
	host, scope, _ := strings.Cut(key, "/")
	host, want := registryHost(host, target.Scheme), registryHost(target.Host, target.Scheme)

	rank := 1
	switch {
	case host == want:
		rank += 1 << 20
	case !matchesWildcard(host, want):
		return 0
	}
	scope = "/" + strings.Trim(scope, "/") + "/"
	for _, api := range []string{"/v1/", "/v2/"} {
		if rest, ok := strings.CutPrefix(scope, api); ok {
			scope = "/" + rest
			break
		}
	}
	if scope = strings.TrimRight(scope, "/") + "/"; strings.HasPrefix(target.Path+"/", scope) {
		rank += len(scope)
	}
	return rank
}

func registryHost(host, scheme string) string {
	switch host = policy.Host(&url.URL{Scheme: scheme, Host: host}); host {
	case "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com":
		return "docker.io"
	}
	return host
}

// matchesWildcard follows the kubelet: a "*" stays within one label, and ports must be equal.
func matchesWildcard(pattern, host string) bool {
	pattern, patternPort, _ := strings.Cut(pattern, ":")
	host, port, _ := strings.Cut(host, ":")
	if !strings.Contains(pattern, "*") || patternPort != port {
		return false
	}
	matched, err := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(host, ".", "/"))
	return err == nil && matched
}
