package gitsource

import (
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source"
)

// Access is everything a fetch may use. Nothing is taken from the process: no
// SSH agent, SSH configuration, known_hosts file, netrc or credential helper.
type Access struct {
	Username, Password string
	App                GitHubApp
	// Logins, if set, must also accept a submodule's or a redirect's URL for it to get the credentials.
	Logins source.Rule
	// Addresses is asked before every repository, submodule and redirect. What it refuses is not fetched.
	// An SSH address is shown as ssh://host/path, ssh://user@host/path and user@host:path, and one of them must do.
	Addresses source.Rule

	SSHKey               []byte
	KnownHosts           []byte
	InsecureSkipHostKeys bool

	// CA is PEM, added to the system's roots.
	CA                    []byte
	InsecureSkipTLSVerify bool
}

// AccessFromSecret reads the data of a basic-auth, ssh-auth or GitHub App
// Secret. The keys decide, whatever the Secret's type.
func AccessFromSecret(data map[string][]byte) (Access, error) {
	text := func(key string) string { return values.Line(data[key]) }
	a := Access{
		Username:   text("username"),
		Password:   text("password"),
		SSHKey:     data["ssh-privatekey"],
		KnownHosts: data["known_hosts"],
		App: GitHubApp{
			ID:             strings.TrimSpace(text("github_app_id")),
			InstallationID: strings.TrimSpace(text("github_app_installation_id")),
			PrivateKey:     text("github_app_private_key"),
		},
	}
	if a.App != (GitHubApp{}) && (a.App.ID == "" || a.App.InstallationID == "" || a.App.PrivateKey == "") {
		return Access{}, fault.Permanent("a GitHub App needs all of the keys github_app_id, " +
			"github_app_installation_id and github_app_private_key")
	}
	if a.Username == "" && a.Password == "" && len(a.SSHKey) == 0 && a.App == (GitHubApp{}) {
		return Access{}, fault.Permanent("it holds no Git credentials: " +
			"set the keys username and password, or ssh-privatekey, or those of a GitHub App")
	}
	return a, nil
}

// withholds returns why another repository on the same host does not get the credentials, or nil if it does.
func (a Access) withholds(u URL) error {
	return u.allow(a.Logins, source.Linked)
}

// anonymous keeps what verifies a server and drops what identifies the client.
func (a Access) anonymous() Access {
	a.Username, a.Password, a.App, a.SSHKey = "", "", GitHubApp{}, nil
	return a
}

// key separates cached results, so that one login never serves another. It
// stays in memory.
func (a Access) key(u URL) string {
	a.Logins.Check, a.Addresses.Check = nil, nil // their IDs stand for them
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v %#v", u, a))
	return string(sum[:])
}

// pemText undoes what editors do to a pasted key.
func pemText(key []byte) []byte {
	text := string(values.DecodeText(key))
	return []byte(strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")) + "\n")
}

type GitHubApp struct {
	ID, InstallationID, PrivateKey string
}

// tokenReuse is well within the hour for which GitHub honours a token.
const tokenReuse = 30 * time.Minute

// apiRoot derives the API's address from the repository's, so that the App's
// signature goes to the GitHub that hosts the repository and to no other.
func apiRoot(u URL) string {
	if u.Host == "github.com" || strings.HasSuffix(u.Host, ".ghe.com") {
		return "https://api." + u.Host
	}
	u.Path = "/api/v3"
	return u.String()
}

// token exchanges the App's signature for an installation token.
func (app GitHubApp) token(ctx context.Context, transport http.RoundTripper, u URL) (string, error) {
	assertion, err := app.assertion(time.Now())
	if err != nil {
		return "", err
	}
	endpoint := apiRoot(u) + "/app/installations/" + url.PathEscape(app.InstallationID) + "/access_tokens"
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+assertion)
	req.Header.Set("Accept", "application/vnd.github+json")
	resp, err := transport.RoundTrip(req) // follows no redirect
	if err != nil {
		return "", fmt.Errorf("asking for a GitHub App token: %w", err)
	}
	defer func() { _ = resp.Body.Close() }()

	var answer struct {
		Token string `json:"token"`
	}
	if resp.StatusCode/100 != 2 ||
		json.NewDecoder(io.LimitReader(resp.Body, 8<<20)).Decode(&answer) != nil || answer.Token == "" {
		return "", fmt.Errorf("%s gave no GitHub App token (HTTP %d): "+
			"check github_app_id, github_app_installation_id and github_app_private_key",
			apiRoot(u), resp.StatusCode)
	}
	return answer.Token, nil
}

// assertion is the RS256 JSON Web Token that GitHub asks of an App.
func (app GitHubApp) assertion(now time.Time) (string, error) {
	parsed, _ := ssh.ParseRawPrivateKey(pemText([]byte(app.PrivateKey)))
	key, ok := parsed.(*rsa.PrivateKey)
	if !ok {
		return "", fault.Permanent("github_app_private_key is not an RSA private key in PEM form")
	}
	claims, _ := json.Marshal(struct { // a string and numbers always marshal
		Issuer  string `json:"iss"`
		Issued  int64  `json:"iat"`
		Expires int64  `json:"exp"`
	}{app.ID, now.Add(-time.Minute).Unix(), now.Add(8 * time.Minute).Unix()}) // both allow for clock skew
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"RS256","typ":"JWT"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
	if err != nil {
		return "", fault.Permanent("signing with github_app_private_key: %w", err)
	}
	return signed + "." + encode(signature), nil
}
