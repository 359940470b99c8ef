package source

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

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
		if err := s.access.Logins.Judge(role, target); err != nil {
			return fmt.Errorf("%s: %w", elsewhere, err)
		}
		return nil
	case s.access.PassCredentials, s.access.listsHost(target):
		return s.outOfScope(role, target)
	case s.access.FromSecretKeys:
		return fmt.Errorf("%s; to send it there, add the key %s with the value %s to the Secret that helmSecretName names",
			elsewhere, keyLinkedHosts, hostOf(target))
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
	if err := s.access.Logins.Judge(role, target); err != nil {
		return fmt.Errorf("the login was not sent to %s: %w", chartref.Display(target), err)
	}
	return nil
}

func (a Access) listsHost(target *url.URL) bool {
	return slices.ContainsFunc(a.LinkedHosts, func(host string) bool {
		return hostOf(&url.URL{Scheme: target.Scheme, Host: host}) == hostOf(target)
	})
}
