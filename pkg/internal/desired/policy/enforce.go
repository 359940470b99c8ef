package policy

import (
	"cmp"
	"fmt"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// HelmOp returns a copy of op with defaults filled in, or why op is not allowed.
// Each target's overrides are checked too.
func (r Rules) HelmOp(op *fleet.HelmOp) (*fleet.HelmOp, error) {
	if err := r.Signatures(op.Annotations); err != nil {
		return nil, err
	}
	op = op.DeepCopy()
	spec := &op.Spec
	spec.ServiceAccount = cmp.Or(spec.ServiceAccount, r.helmAccounts.fallback)
	spec.HelmSecretName = cmp.Or(spec.HelmSecretName, r.helmSecrets.fallback)
	if err := cmp.Or(r.HelmSecret(spec.HelmSecretName), r.helmAccounts.check("serviceAccount", spec.ServiceAccount)); err != nil {
		return nil, err
	}
	for _, use := range target.Charts(&spec.BundleSpec) {
		if err := r.Chart(use.Repo, use.Chart); err != nil {
			return nil, err
		}
	}
	// A customization lies over a target, so only Options can tell whether it ends up without an account.
	customizations := target.Customizations(&spec.BundleSpec)
	for i, entry := range target.BundleOf(op).Spec.Targets {
		account := cmp.Or(entry.ServiceAccount, spec.ServiceAccount)
		if entry.DoNotDeploy || account == "" && i < customizations {
			continue
		}
		if err := r.account(r.helmAccounts, account); err != nil {
			return nil, fmt.Errorf("target %s: %w", entry.Name, err)
		}
	}
	return op, nil
}

// SignaturesRequiredBy names a Policy that requires signatures, or is empty.
func (r Rules) SignaturesRequiredBy() string { return r.signaturesBy }

// Signatures says whether a HelmOp, GitRepo or HelmChart may have these annotations.
func (r Rules) Signatures(annotations map[string]string) error {
	if r.signaturesBy == "" || annotations[fleet.AnnotationVerifySecret] != "" {
		return nil
	}
	return fault.Permanent("%s requires signatures (requireSignatures): "+
		"name a Secret of public keys in the annotation %s",
		r.signaturesBy, fleet.AnnotationVerifySecret)
}

// HelmSecret says whether a chart may be downloaded with the login of this name.
func (r Rules) HelmSecret(name string) error {
	return r.helmSecrets.check("helmSecretName", name)
}

// GitRepo returns a copy of repo with defaults filled in, or why repo is not
// allowed. What its fleet.yaml files override is for Options to check.
func (r Rules) GitRepo(repo *fleet.GitRepo) (*fleet.GitRepo, error) {
	repo = repo.DeepCopy()
	spec := &repo.Spec
	spec.ServiceAccount = cmp.Or(spec.ServiceAccount, r.gitAccounts.fallback)
	spec.ClientSecretName = cmp.Or(spec.ClientSecretName, r.gitSecrets.fallback)
	if err := cmp.Or(
		r.Signatures(repo.Annotations),
		r.account(r.gitAccounts, spec.ServiceAccount),
		r.gitSecrets.check("clientSecretName", spec.ClientSecretName),
		r.Git("repo", spec.Repo),
		r.targetNamespace(spec.TargetNamespace),
	); err != nil {
		return nil, err
	}
	return repo, nil
}

// Options checks one cluster's merged options, and writes into them the limits
// that only the deployer can enforce. Narrow the rules with For first.
func (r Rules) Options(options *fleet.BundleDeploymentOptions, fromHelmOp bool) error {
	if fromHelmOp {
		use := target.ChartOf(options)
		if err := cmp.Or(r.account(r.helmAccounts, options.ServiceAccount), r.Chart(use.Repo, use.Chart)); err != nil {
			return err
		}
	} else {
		if err := cmp.Or(r.account(r.gitAccounts, options.ServiceAccount), r.targetNamespace(options.TargetNamespace)); err != nil {
			return err
		}
		options.AllowedTargetNamespaceSelector =
			target.BothSelectors(r.namespaceSelector, options.AllowedTargetNamespaceSelector)
	}
	if r.requiredBy != "" && !r.allowNamespaceCreation {
		options.CreateNamespace = new(false)
	}
	return nil
}

func (r Rules) account(allowed names, account string) error {
	if account == "" && r.requiredBy != "" {
		return fault.Permanent("%s requires a service account: set serviceAccount", r.requiredBy)
	}
	return allowed.check("serviceAccount", account)
}

func (r Rules) targetNamespace(namespace string) error {
	if namespace == "" && (len(r.targetNamespaces.entries) > 0 || r.namespaceSelector != nil) {
		return fault.Permanent("%s limits target namespaces: set targetNamespace",
			cmp.Or(strings.Join(r.targetNamespaces.from, ", "), "a GitRepoRestriction"))
	}
	return r.targetNamespaces.check("targetNamespace", namespace)
}
