package source

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"strings"

	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
)

// Role says who gave an address.
type Role int

const (
	// Named is an address that a user wrote: a repository, an archive, an OCI reference or a submodule.
	Named Role = iota
	// Linked is an archive or an OCI reference that a repository's index lists.
	Linked
	// Redirected is where a server sent a request on to: a redirect, or a registry's token service.
	Redirected
)

// Rule checks addresses. The zero value allows all.
type Rule struct {
	// ID differs between rules that decide differently. What was fetched under one ID is never served under another.
	ID string
	// Check gets an address as it is requested, but without login, query, fragment and default port.
	// Its error is shown to the user.
	Check func(role Role, address string) error
}

// Allow accepts an address if Check does, with or without its default port, since both lead to the same place.
func (r Rule) Allow(role Role, u *url.URL) error {
	if r.Check == nil {
		return nil
	}
	plain := url.URL{Scheme: u.Scheme, Host: policy.Host(u), Path: cleanPath(u.Path)}
	err := r.Check(role, plain.String())
	if port := policy.DefaultPort(u.Scheme); err != nil && port != "" && plain.Port() == "" {
		if plain.Host = net.JoinHostPort(plain.Hostname(), port); r.Check(role, plain.String()) == nil {
			return nil
		}
	}
	return err
}

// cleanPath resolves dot segments as a server does, and keeps a final slash.
func cleanPath(p string) string {
	if p == "" {
		return ""
	}
	clean := path.Clean(p)
	if strings.HasSuffix(p, "/") && clean != "/" {
		clean += "/"
	}
	return clean
}

// ChartRule holds the links and redirects that ref leads to to a Policy's allowedHelmRepoPatterns.
// The caller has checked ref itself with policy.Rules.Chart.
func ChartRule(patterns []string, ref Ref) Rule {
	if len(patterns) == 0 {
		return Rule{}
	}
	check, own := policy.ChartLinks(patterns), strings.TrimSuffix(policy.Requested(cmp.Or(ref.Repo, ref.Chart)), "/")
	return Rule{ID: naming.Hash(append([]string{own}, patterns...)...), Check: func(role Role, address string) error {
		switch {
		case role == Named, liesIn(own, address):
			return nil
		case role == Linked:
			return check("the index's link to", address)
		case chartref.IsOCI(ref.Repo):
			// A registry's token service and blob store are part of the registry, and no user chooses them.
			return nil
		}
		return check("the redirect to", address)
	}}
}

// GitRule holds the submodules and redirects of a repository to the patterns for Git.
// The caller has checked the repository itself with policy.Rules.Git.
func GitRule(rules policy.Rules, repository string) Rule {
	digest, own := rules.AddressDigest(), strings.TrimSuffix(policy.Requested(repository), "/")
	if digest == "" {
		return Rule{}
	}
	return Rule{ID: naming.Hash(own, digest), Check: func(role Role, address string) error {
		switch {
		case address == own, address == overTLS(own):
			return nil
		case role == Redirected:
			return rules.Git("the redirect to", address)
		}
		return rules.Git("the repository", address)
	}}
}

func liesIn(location, address string) bool {
	return !policy.Climbs(address) &&
		(strings.HasPrefix(address+"/", location+"/") || strings.HasPrefix(address+"/", overTLS(location)+"/"))
}

// overTLS is where the usual redirect from HTTP leads.
func overTLS(address string) string {
	if rest, plain := strings.CutPrefix(address, "http://"); plain {
		return "https://" + rest
	}
	return address
}
