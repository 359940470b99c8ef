package source

import (
	"fmt"
	"net/url"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

// session is one call's source together with the credentials for it. It never changes once it is opened.
type session struct {
	chartref.Location
	charts *Charts
	access Access
	login  auth.Credential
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
	if err := access.Addresses.Judge(role, at.URL); err != nil {
		return nil, err
	}
	s := &session{Location: at, charts: c, access: access}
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
		s.login.Username, s.login.Password, s.login.RefreshToken, s.login.AccessToken,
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
