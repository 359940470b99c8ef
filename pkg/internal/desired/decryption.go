package desired

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// DecryptionSecretOf returns the name of the Secret with a GitRepo's age keys, or "". repo may be nil.
func DecryptionSecretOf(repo *fleet.GitRepo) string {
	if repo == nil {
		return ""
	}
	return strings.TrimSpace(repo.Annotations[fleet.AnnotationDecryptionSecret])
}

// IsAgeKey reports whether an entry of that Secret holds age keys.
func IsAgeKey(entry string) bool { return strings.HasSuffix(entry, ".agekey") }

// ReadDecryptionSecret is not part of ReadGitRepo, since the keys never leave the server: the command line has its own.
func ReadDecryptionSecret(r Reader, repo *fleet.GitRepo) Login {
	name := DecryptionSecretOf(repo)
	if name == "" {
		return Login{}
	}
	return readLogin(r, fleet.AnnotationDecryptionSecret, repo.Namespace, name)
}

// checkNotDecryptionSecret keeps the keys of a GitRepo from the clusters, each of which could then read the secrets
// of all. Age keys that no GitRepo names are copied like any Secret, since they may be for a tool downstream.
func checkNotDecryptionSecret(r Reader, secret *corev1.Secret) error {
	if !slices.ContainsFunc(slices.Collect(maps.Keys(secret.Data)), IsAgeKey) {
		return nil
	}
	repos, err := r.GitRepos(secret.Namespace)
	if slices.ContainsFunc(repos, func(repo *fleet.GitRepo) bool { return DecryptionSecretOf(repo) == secret.Name }) {
		return fault.Permanent("refusing to copy Secret %s/%s: a GitRepo names it in %s, and its keys never leave "+
			"the server; put what the clusters need into another Secret",
			secret.Namespace, secret.Name, fleet.AnnotationDecryptionSecret)
	}
	return err
}

// withoutDecrypted replaces the error of a cluster's values if one that was encrypted holds a template, as a
// generated password may by chance. The errors of templates quote their text.
func withoutDecrypted(err error, layers []values.Layer, paths [][]string) error {
	for _, layer := range layers {
		_, secrets := values.Split(layer.Values, paths)
		if !values.Templated(secrets) {
			continue
		}
		for _, path := range paths {
			if _, secret := values.Split(secrets, [][]string{path}); values.Templated(secret) {
				return fault.Permanent("helm.values.%s was encrypted and holds a ${, so why the templates fail is not "+
					`shown; for a literal ${ write ${ "${" }, or set helm.disablePreProcess`, values.Path(path))
			}
		}
	}
	return err
}
