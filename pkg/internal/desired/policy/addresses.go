package policy

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

// Git says whether a Git repository may be fetched: a GitRepo's, a submodule, or one that holds a chart.
func (r Rules) Git(field, address string) error { return r.gitRepos.check(field, address) }

// Chart says whether a chart may be fetched. It holds all three forms of source to both lists.
// An archive has no repo and an OCI chart no name, and neither may slip through for that.
func (r Rules) Chart(repo, chart string) error {
	switch {
	case repo == "":
		archive := Requested(chart)
		return cmp.Or(
			r.helmRepos.check("the location of helm.chart", chart, archive[:strings.LastIndex(archive, "/")+1]),
			r.charts.check("helm.chart", chart))
	case chart == "":
		return cmp.Or(r.helmRepos.check("helm.repo", repo),
			r.charts.check("the chart in helm.repo", path.Base(Requested(repo)), repo))
	}
	return cmp.Or(r.helmRepos.check("helm.repo", repo), r.charts.check("helm.chart", chart))
}

// ChartRepoPatterns returns the patterns for ChartLinks. A deployer cannot read Policies, and is given these.
func (r Rules) ChartRepoPatterns() []string { return slices.Clone(r.helmRepos.entries) }

// ChartLinks returns the check for where an index's link or a redirect leads.
// It allows what lies in or below an allowed repository.
func ChartLinks(expressions []string) func(field, address string) error {
	var allowed patterns
	allowed.add("the workspace's Policy (allowedHelmRepoPatterns)", expressions, Whole)
	return func(field, address string) error {
		var folders []string
		scheme, rest, _ := strings.Cut(Requested(address), "://")
		for i, c := range rest {
			if c == '/' {
				folders = append(folders, scheme+"://"+rest[:i])
			}
		}
		return allowed.check(field, address, folders...)
	}
}

// AddressDigest changes with the patterns for addresses, and is empty if there are none.
func (r Rules) AddressDigest() string {
	var parts []string
	for i, list := range []patterns{r.gitRepos, r.helmRepos, r.charts} {
		for _, entry := range list.entries {
			parts = append(parts, strconv.Itoa(i), entry)
		}
		// The same text is anchored in a Policy, and not in a GitRepoRestriction.
		for _, pattern := range list.compiled {
			parts = append(parts, pattern.compiled.String())
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return naming.Hash(parts...)
}

// Notifier says whether messages may be sent to an address. Its error continues a sentence
// about the address, and has neither that nor the patterns, which may spell it out.
func (r Rules) Notifier(address string) error {
	if r.receivers.check("", address) == nil {
		return nil
	}
	hint := "it must match one of notifier.allowedURLPatterns there"
	if r.receivers.broken != nil {
		hint += ", of which one is not a valid regular expression"
	}
	return fault.Permanent("is not allowed by %s: %s", strings.Join(r.receivers.from, ", "), hint)
}
