package release

import (
	"bytes"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-io/drover/pkg/internal/base/redact"
)

// hasSecretValues reports whether the templates are given any of Secrets. Those also hold the
// data of copies, which a chart sees only if it looks them up.
func (d *Desired) hasSecretValues() bool {
	return d.Decrypted || len(d.Secrets) > 0 && len(d.plainValues()) < len(redact.FromTree(d.Values))
}

// hasSecretFiles reports whether a chart's own files hold any of Secrets, as a Secret's manifest in Git does.
func (d *Desired) hasSecretFiles(c *chart.Chart) bool {
	return slices.ContainsFunc(c.Dependencies(), d.hasSecretFiles) ||
		slices.ContainsFunc(slices.Concat(c.Templates, c.Files), func(file *chart.File) bool {
			return slices.ContainsFunc(d.Secrets, func(value string) bool {
				return value != "" && bytes.Contains(file.Data, []byte(value))
			})
		})
}

// plainValues returns the scalars of the values that are not secret.
func (d *Desired) plainValues() []string {
	secret := sets.New(d.Secrets...)
	return slices.DeleteFunc(redact.FromTree(d.Values), secret.Has)
}

// hasSecretInput reports whether the release's objects may hold something from a Secret, in whatever form.
// lookups are the paths that the chart has just looked up, and running may be nil.
func hasSecretInput(d *Desired, lookups []string, running *record) bool {
	if running != nil && running.Stamp != nil {
		lookups = append(lookups, running.Stamp.Lookups...)
	}
	return d.hasSecretValues() || slices.ContainsFunc(lookups, readsSecrets)
}

// readsSecrets reports whether a lookup's path, below that of the core API, may lead to Secrets.
func readsSecrets(path string) bool {
	steps := strings.Split(path, "/")
	return path == anyPath || steps[0] == "secrets" || len(steps) > 2 && steps[2] == "secrets"
}
