// Package gitaccess works out where a GitRepo's files and charts come from, and with
// which logins. It has no client, so the server and the command line share it.
package gitaccess

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

const (
	// KnownHostsConfigMap, in the system namespace, holds host keys under KeyKnownHosts.
	KnownHostsConfigMap = "known-hosts"
	KeyKnownHosts       = "known_hosts"

	defaultBranch    = "master"
	defaultGitSecret = "gitcredential"
	keyLoginsByPath  = "secrets-path.yaml"
)

// Inputs are a GitRepo and what its installation adds.
type Inputs struct {
	Repo *fleet.GitRepo
	// Secret reads from the GitRepo's namespace, and returns nil for a missing one.
	Secret         func(name string) *corev1.Secret
	CA, KnownHosts []byte
}

// Ref is the branch or revision that the GitRepo follows.
func (in Inputs) Ref() gitsource.Ref {
	return gitsource.Ref{Branch: cmp.Or(strings.TrimSpace(in.Repo.Spec.Branch), defaultBranch), Revision: strings.TrimSpace(in.Repo.Spec.Revision)}
}

func (in Inputs) missing(field, name string) error {
	return fmt.Errorf("%s: Secret %q not found in namespace %q: create it there", field, name, in.Repo.Namespace)
}

// Git returns the access to the repository.
func (in Inputs) Git() (access gitsource.Access, err error) {
	spec := &in.Repo.Spec
	name := cmp.Or(spec.ClientSecretName, defaultGitSecret)
	if secret := in.Secret(name); secret != nil {
		if access, err = gitsource.AccessFromSecret(secret.Data); err != nil {
			return access, fmt.Errorf("clientSecretName: Secret %q: %w", name, err)
		}
	} else if spec.ClientSecretName != "" {
		return access, in.missing("clientSecretName", name)
	}
	if strings.TrimSpace(string(access.KnownHosts)) == "" {
		access.KnownHosts = in.KnownHosts
	}
	if access.CA = spec.CABundle; len(spec.CABundle) == 0 {
		access.CA = in.CA
	}
	access.InsecureSkipTLSVerify = spec.InsecureSkipTLSVerify
	return access, nil
}

// Charts returns the access to the charts that the repository's fleet.yaml files name.
func (in Inputs) Charts() (d bundledir.Downloads, err error) {
	spec := &in.Repo.Spec
	d.URLRegex = spec.HelmRepoURLRegex
	d.Defaults = bundledir.Login{Access: source.Access{CA: source.JoinPEM(spec.CABundle, in.CA)}, KnownHosts: in.KnownHosts}
	field, name := "helmSecretNameForPaths", spec.HelmSecretNameForPaths
	if name == "" {
		field, name = "helmSecretName", spec.HelmSecretName
	}
	if name == "" {
		return d, nil
	}
	secret := in.Secret(name)
	if secret == nil {
		return d, in.missing(field, name)
	}
	switch byPath, ok := secret.Data[keyLoginsByPath]; {
	case spec.HelmSecretNameForPaths == "":
		d.Login, err = bundledir.LoginFromSecret(secret.Data)
	case ok:
		d.LoginsByPath, err = bundledir.ParseLoginsByPath(keyLoginsByPath, byPath)
	default:
		err = fmt.Errorf("it has no key %s", keyLoginsByPath)
	}
	if err != nil {
		return d, fmt.Errorf("%s: Secret %q: %w", field, name, err)
	}
	return d, nil
}
