package bundledir

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

const (
	defaultBranch   = "master"
	keyLoginsByPath = "secrets-path.yaml"
)

// Remote is where a GitRepo's commits come from.
type Remote struct {
	URL    gitsource.URL
	Ref    gitsource.Ref
	Access gitsource.Access
}

// RemoteFor returns a GitRepo's repository, the branch or revision that it follows, and the access to it.
func RemoteFor(in desired.GitRepoInputs) (Remote, error) {
	spec := &in.Repo.Spec
	url, err := gitsource.ParseURL(spec.Repo)
	if err != nil {
		return Remote{}, fmt.Errorf("repo: %w", err)
	}
	if in.GitLogin.Err != nil {
		return Remote{}, in.GitLogin.Err
	}
	var access gitsource.Access
	if secret := in.GitLogin.Secret; secret != nil {
		if access, err = gitsource.AccessFromSecret(secret.Data); err != nil {
			return Remote{}, fmt.Errorf("%s: Secret %q: %w", in.GitLogin.Field, secret.Name, err)
		}
	}
	if strings.TrimSpace(string(access.KnownHosts)) == "" {
		access.KnownHosts = in.KnownHosts
	}
	if access.CA = spec.CABundle; len(spec.CABundle) == 0 {
		access.CA = in.CA
	}
	access.InsecureSkipTLSVerify = spec.InsecureSkipTLSVerify
	access.Addresses = source.GitRule(in.Rules, url.String())
	ref := gitsource.Ref{Branch: cmp.Or(strings.TrimSpace(spec.Branch), defaultBranch), Revision: strings.TrimSpace(spec.Revision)}
	return Remote{URL: url, Ref: ref, Access: access}, nil
}

// OptionsFor returns the options that build a GitRepo's Bundles. What they download goes through charts and repos.
func OptionsFor(in desired.GitRepoInputs, charts *source.Charts, repos *gitsource.Repos) (Options, error) {
	spec := &in.Repo.Spec
	_, err := compileURLRegex(spec.HelmRepoURLRegex)
	if err = cmp.Or(err, in.ChartLogin.Err, in.Verification.Err); err != nil {
		return Options{}, err
	}
	options := ForGitRepo(in.Repo)
	options.Revision = strings.TrimSpace(spec.Revision)
	options.Downloads = Downloads{
		Charts: charts, Repos: repos, Policy: in.Rules, Keys: in.Verification.Keys, URLRegex: spec.HelmRepoURLRegex,
		Defaults: Login{Access: source.Access{CA: values.JoinPEM(spec.CABundle, in.CA)}, KnownHosts: in.KnownHosts},
	}
	secret := in.ChartLogin.Secret
	if secret == nil {
		return options, nil
	}
	switch byPath, ok := secret.Data[keyLoginsByPath]; {
	case spec.HelmSecretNameForPaths == "":
		login := &options.Downloads.Login
		login.Access, err = source.AccessFromSecret(secret.Data)
		login.SSHKey, login.KnownHosts = secret.Data["ssh-privatekey"], secret.Data["known_hosts"]
	case ok:
		options.Downloads.LoginsByPath, err = ParseLoginsByPath(keyLoginsByPath, byPath)
	default:
		err = fmt.Errorf("it has no key %s", keyLoginsByPath)
	}
	if err != nil {
		return Options{}, fmt.Errorf("%s: Secret %q: %w", in.ChartLogin.Field, secret.Name, err)
	}
	return options, nil
}
