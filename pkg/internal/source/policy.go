package source

import (
	"cmp"
	"strings"

	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
)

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
