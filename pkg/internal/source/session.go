package source

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
)

// session is one call's source together with the credentials for it. It never changes once it is opened.
type session struct {
	chartref.Location
	charts *Charts
	access Access
	login  auth.Credential
	// forBundles says that the source is a registry for the files of Bundles, whose Secret has other keys.
	forBundles bool
	// provider is nil unless the access names one. It is asked for each request, since its logins are short-lived.
	provider *credential.Provider
	// trust identifies the TLS settings.
	trust string
	// scope identifies the source and everything that might change what it lets us see.
	// Every cache key starts with it, so that one tenant's login never serves another.
	scope string
}

func (c *Charts) open(ref Ref, access Access) (*session, error) { return c.openAs(Named, ref, access) }

func (c *Charts) openAs(role Role, ref Ref, access Access) (*session, error) {
	at, err := ref.Locate()
	if err != nil {
		return nil, err
	}
	if err := access.Addresses.Allow(role, at.URL); err != nil {
		return nil, err
	}
	s := &session{Location: at, charts: c, access: access}
	if s.provider, err = c.providerFor(access); err != nil {
		return nil, err
	}
	switch {
	case access.Username != "" || access.Password != "":
		s.login = auth.Credential{Username: access.Username, Password: access.Password}
	case at.User != nil:
		s.login.Username = at.User.Username()
		s.login.Password, _ = at.User.Password()
	default:
		config, err := parseDockerConfig(access.DockerConfig)
		if err != nil {
			return nil, err
		}
		if s.login, err = config.credential(at.URL); err != nil {
			return nil, err
		}
	}
	s.trust = naming.Hash(string(access.CA), string(access.ClientCert), string(access.ClientKey),
		fmt.Sprint(access.OnlyCA, access.InsecureSkipTLSVerify))
	s.scope = naming.Hash(at.URL.String(), s.trust,
		s.login.Username, s.login.Password, s.login.RefreshToken, s.login.AccessToken, access.Provider,
		fmt.Sprint(access.PlainHTTP, access.PassCredentials, access.LinkedHosts), access.Addresses.ID, access.Logins.ID)
	return s, nil
}

// origin is the scheme, host and port that the credentials were given for.
func (s *session) origin() *url.URL {
	switch {
	case s.Form != chartref.FormOCI:
		return s.URL
	case s.access.PlainHTTP:
		return &url.URL{Scheme: "http", Host: s.Reference().Host()}
	default:
		return &url.URL{Scheme: "https", Host: s.Reference().Host()}
	}
}

func (s *session) key(kind, name string) string {
	return s.scope + kind + " " + name
}

// keyLinkedHosts is the key of a Secret that lists further hosts for its login.
const keyLinkedHosts = "linkedHosts"

// withholds returns why target may not see the credentials, or nil if it may.
func (s *session) withholds(role Role, target *url.URL) error {
	origin := s.origin()
	own := sameOrigin(origin, target) || isUpgrade(origin, target)
	elsewhere := fmt.Sprintf("the login is for %s and was not sent to %s", s.URL.Host, target.Host)
	switch {
	case own:
		return s.outOfScope(role, target)
	case role == Redirected:
		// As in Helm. A signed URL is the usual target, and S3 refuses one that comes with a login.
		return fmt.Errorf("%s, since a login never follows a redirect to another host", elsewhere)
	case origin.Scheme == "https" && target.Scheme != "https":
		return fmt.Errorf("%s, which the index links to over plain HTTP", elsewhere)
	case s.access.Logins.Check != nil:
		if err := s.access.Logins.Allow(role, target); err != nil {
			return fmt.Errorf("%s: %w", elsewhere, err)
		}
		return nil
	case s.access.PassCredentials, s.access.listsHost(target):
		return s.outOfScope(role, target)
	case s.access.FromSecretKeys:
		return fmt.Errorf("%s; to send it there, add the key %s with the value %s to the Secret that helmSecretName names",
			elsewhere, keyLinkedHosts, policy.Host(target))
	}
	return errors.New(elsewhere + "; to send it there, set the HelmChart's authPassCredentials")
}

// isUpgrade reports the usual redirect from HTTP to HTTPS.
func isUpgrade(from, to *url.URL) bool {
	return from.Scheme == "http" && portOf(from) == "80" && to.Scheme == "https" && portOf(to) == "443" &&
		strings.EqualFold(from.Hostname(), to.Hostname())
}

// outOfScope applies Access.Logins outside the source's own path. A registry's paths are the protocol's, not the user's.
func (s *session) outOfScope(role Role, target *url.URL) error {
	if s.Form == chartref.FormOCI || strings.HasPrefix(cleanPath(target.Path)+"/", strings.TrimSuffix(s.URL.Path, "/")+"/") {
		return nil
	}
	if err := s.access.Logins.Allow(role, target); err != nil {
		return fmt.Errorf("the login was not sent to %s: %w", chartref.Display(target), err)
	}
	return nil
}

func (a Access) listsHost(target *url.URL) bool {
	return slices.ContainsFunc(a.LinkedHosts, func(host string) bool {
		return policy.Host(&url.URL{Scheme: target.Scheme, Host: host}) == policy.Host(target)
	})
}
