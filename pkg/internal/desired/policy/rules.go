// Package policy applies the Policies and GitRepoRestrictions of a namespace:
// it fills in their defaults and refuses what they do not allow.
//
// Every refusal is a fault.Permanent that names the rule's objects and what they allow.
package policy

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// Rules are the sum of a namespace's Policies and GitRepoRestrictions. The zero
// value allows everything.
type Rules struct {
	// requiredBy names a Policy that requires a service account.
	requiredBy             string
	allowNamespaceCreation bool
	// signaturesBy names a Policy that requires signatures.
	signaturesBy string

	// The accounts of HelmOps, of GitRepos, and of Bundles that have neither as owner.
	helmAccounts, gitAccounts, bundleAccounts names
	helmSecrets, gitSecrets                   names
	helmRepos, charts, gitRepos, receivers    patterns
	targetNamespaces                          names
	namespaceSelector                         *metav1.LabelSelector
}

// Combine adds up rules: lists unite, switches are on if any is, and the first
// default by name wins, a GitRepoRestriction's before a Policy's.
func Combine(policies []*fleet.Policy, restrictions []*fleet.GitRepoRestriction) Rules {
	var r Rules
	for _, restriction := range target.SortedByName(restrictions) {
		from := "GitRepoRestriction " + restriction.Name
		r.gitAccounts.add(from, restriction.DefaultServiceAccount, restriction.AllowedServiceAccounts)
		r.gitSecrets.add(from, restriction.DefaultClientSecretName, restriction.AllowedClientSecretNames)
		r.gitRepos.add(from, restriction.AllowedRepoPatterns, Anywhere)
		r.targetNamespaces.add(from, "", restriction.AllowedTargetNamespaces)
		r.namespaceSelector = target.BothSelectors(r.namespaceSelector, restriction.AllowedTargetNamespaceSelector)
	}
	for _, policy := range target.SortedByName(policies) {
		from := "Policy " + policy.Name
		if policy.RequireServiceAccount {
			r.requiredBy = cmp.Or(r.requiredBy, from)
		}
		if policy.RequireSignatures {
			r.signaturesBy = cmp.Or(r.signaturesBy, from)
		}
		r.allowNamespaceCreation = r.allowNamespaceCreation || policy.AllowNamespaceCreation
		git, helm := cmp.Or(policy.GitRepo, &fleet.GitRepoPolicy{}), cmp.Or(policy.HelmOp, &fleet.HelmOpPolicy{})
		r.bundleAccounts.add(from, "", policy.AllowedServiceAccounts)
		r.gitAccounts.add(from, git.DefaultServiceAccount, policy.AllowedServiceAccounts)
		r.gitSecrets.add(from, git.DefaultClientSecretName, git.AllowedClientSecretNames)
		r.gitRepos.add(from, git.AllowedRepoPatterns, Whole)
		r.helmAccounts.add(from, helm.DefaultServiceAccount, policy.AllowedServiceAccounts)
		r.helmSecrets.add(from, helm.DefaultHelmSecretName, helm.AllowedHelmSecretNames)
		r.helmRepos.add(from, helm.AllowedHelmRepoPatterns, Whole)
		r.charts.add(from, helm.AllowedChartPatterns, Whole)
		r.receivers.add(from, cmp.Or(policy.Notifier, &fleet.NotifierPolicy{}).AllowedURLPatterns, Whole)
	}
	return r
}

// For returns the rules that bind one Bundle. GitRepoRestrictions bind only the
// Bundles of GitRepos, and not those that Rancher or a user writes beside them.
func (r Rules) For(bundle *fleet.Bundle) Rules {
	if bundle.Labels[fleet.LabelRepo] == "" {
		r.gitAccounts, r.targetNamespaces, r.namespaceSelector = r.bundleAccounts, names{}, nil
	}
	return r
}
