package desired

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
)

const (
	defaultGitSecret   = "gitcredential"
	defaultGitInterval = 15 * time.Second
	minGitInterval     = time.Second
	keyKnownHosts      = "known_hosts"
)

// KnownHostsConfigMaps, in the system namespace, hold SSH host keys.
// Drover's chart takes the second name where the first is someone else's.
var KnownHostsConfigMaps = []string{"known-hosts", "drover-known-hosts"}

// GitRepoInputs are all that fetching a GitRepo and building its Bundles take from the management cluster.
type GitRepoInputs struct {
	// Repo has the defaults of the namespace's Policies and GitRepoRestrictions.
	Repo            *fleet.GitRepo
	Rules           policy.Rules
	PollingInterval time.Duration
	// GitLogin is for the repository, and ChartLogin for the charts that its fleet.yaml files name.
	GitLogin, ChartLogin Login
	// Verification has the keys that must have signed the commit, and the charts that it names.
	Verification Verification
	// CA and KnownHosts are what the whole installation trusts.
	CA, KnownHosts []byte
}

// Login is the Secret that a field of a GitRepo names.
type Login struct {
	Field string
	// Secret is nil if the field is empty, or Err is set.
	Secret *corev1.Secret
	// Err is left to whoever needs the login: building from a local directory needs none for Git.
	Err error
}

// ReadGitRepo returns a GitRepo's inputs, or why it is not accepted.
func ReadGitRepo(r Reader, repo *fleet.GitRepo, systemNamespace string) (GitRepoInputs, error) {
	rules, err := ReadRules(r, repo.Namespace)
	if err != nil {
		return GitRepoInputs{}, err
	}
	if repo, err = rules.GitRepo(repo); err != nil {
		return GitRepoInputs{}, err
	}
	spec := &repo.Spec
	interval, err := spec.PollingInterval.Parse()
	if err != nil {
		return GitRepoInputs{}, fmt.Errorf("pollingInterval: %w", err)
	}
	if interval < 0 {
		return GitRepoInputs{}, fmt.Errorf("pollingInterval %s is negative: to stop polling, set disablePolling",
			spec.PollingInterval)
	}

	in := GitRepoInputs{
		Repo:            repo,
		Rules:           rules,
		PollingInterval: max(cmp.Or(interval, defaultGitInterval), minGitInterval),
		GitLogin:        readLogin(r, "clientSecretName", repo.Namespace, cmp.Or(spec.ClientSecretName, defaultGitSecret)),
		Verification:    ReadVerification(r, repo),
		CA:              readRancherCA(r),
		KnownHosts:      readKnownHosts(r, systemNamespace),
	}
	if spec.ClientSecretName == "" {
		// The namespace's default login is optional.
		in.GitLogin.Err = nil
	}
	if spec.HelmSecretNameForPaths != "" {
		in.ChartLogin = readLogin(r, "helmSecretNameForPaths", repo.Namespace, spec.HelmSecretNameForPaths)
	} else if spec.HelmSecretName != "" {
		in.ChartLogin = readLogin(r, "helmSecretName", repo.Namespace, spec.HelmSecretName)
	}
	return in, nil
}

func readLogin(r Reader, field, namespace, name string) Login {
	secret, err := r.Secret(namespace, name)
	if err != nil {
		return Login{Field: field, Err: fmt.Errorf("%s: %w", field, err)}
	}
	if secret == nil {
		return Login{Field: field, Err: fmt.Errorf("%s: Secret %q not found in namespace %q: create it there",
			field, name, namespace)}
	}
	if IsRotationSecret(secret) {
		return Login{Field: field, Err: fmt.Errorf("%s: Secret %q is a Rotation's own: name its source instead", field, name)}
	}
	return Login{Field: field, Secret: secret}
}

// readKnownHosts goes without what it cannot read, as readRancherCA does. An unknown host is then refused.
func readKnownHosts(r Reader, systemNamespace string) (keys []byte) {
	for _, name := range KnownHostsConfigMaps {
		if configMap, _ := r.ConfigMap(systemNamespace, name); configMap != nil {
			if len(keys) > 0 {
				keys = append(keys, '\n')
			}
			keys = append(keys, configMap.Data[keyKnownHosts]...)
		}
	}
	return keys
}

// version stands for the Secret's content in digests, one of which is stored in status.
func (l Login) version() []string {
	if l.Secret == nil {
		return nil
	}
	return []string{string(l.Secret.UID), l.Secret.ResourceVersion}
}

// Digest changes with the Secret, and reveals nothing of its content.
func (l Login) Digest() string { return naming.Hash(l.version()...) }

// ConnectionDigest changes with what is needed only to connect, which is a reason to try again after a failure.
func (in GitRepoInputs) ConnectionDigest() string {
	logins := append(in.ChartLogin.version(), in.GitLogin.version()...)
	return naming.Hash(append(logins, string(in.CA), string(in.KnownHosts), in.Rules.AddressDigest())...)
}
