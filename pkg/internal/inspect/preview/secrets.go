package preview

import (
	"context"
	"errors"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// FromGit reports whether a GitRepo has built the Bundle, so that its values can be read in Git.
// What "drover apply" or a user has put into a Bundle's Secret may come from anywhere.
func (b *Bundle) FromGit() bool {
	repo, _ := live.Get[fleet.GitRepo](b.p.Base, b.Namespace, b.Labels[fleet.LabelRepo])
	return repo != nil
}

// markSecret returns the layers of a cluster's values, with those marked that must not be shown.
func (b *Bundle) markSecret(layers []values.Layer) []values.Layer {
	paths := b.selector.DecryptedValues(b.Bundle)
	all := b.Spec.ValuesHash != "" && !b.FromGit()
	shortened := make([][]string, len(paths))
	for i, path := range paths {
		// Templating renames such a key, so all of the map that has it is hidden.
		if at := slices.IndexFunc(path, func(key string) bool { return values.Templated(key) }); at >= 0 {
			path, all = path[:at], all || at == 0
		}
		shortened[i] = path
	}
	if !all && len(paths) == 0 {
		return layers
	}
	if !all {
		return values.MarkSecret(layers, shortened)
	}
	layers = slices.Clone(layers)
	for i := range layers {
		layers[i].Secret = true
	}
	return layers
}

// minContained keeps a word such as "info" from counting as secret because a Secret has a file with it.
const minContained = 8

// PathsInSecrets returns the paths of the given values that the chart writes into a Secret's data.
// There are none for a chart that does not render.
func (r *Release) PathsInSecrets(ctx context.Context) [][]string {
	rendering, err := render(ctx, r.desired, release.DefaultKubeVersion)
	if err != nil {
		return nil
	}
	inSecret := func(text string) bool {
		return text != "" && manifest.SecretHas(rendering.Objects, func(data string) bool {
			return strings.TrimSpace(data) == text || len(text) >= minContained && strings.Contains(data, text)
		})
	}
	given := values.Flatten(r.Layers)
	return slices.DeleteFunc(values.Leaves(given), func(path []string) bool {
		return !slices.ContainsFunc(redact.FromTree(values.At(given, path...)), inSecret)
	})
}

// bundleFiles are the files that a release's chart is made of. The zero value is for a chart that is downloaded.
type bundleFiles struct {
	bd   *fleet.BundleDeployment
	read func(context.Context) ([]fleet.BundleResource, error)
}

func (f bundleFiles) resources(ctx context.Context) (resources []fleet.BundleResource) {
	if f.read != nil {
		resources, _ = f.read(ctx) // Files that cannot be read fail when the chart is loaded.
	}
	return resources
}

// decrypted returns what SOPS had encrypted of the files.
func (f bundleFiles) decrypted(ctx context.Context) bundledir.Decrypted {
	return bundledir.DecryptedIn(f.resources(ctx))
}

// secretValues returns the Secret data in the files, which a deployer masks too.
func (f bundleFiles) secretValues(ctx context.Context) redact.Values {
	_, packed, _ := bundledir.SplitBundle(f.resources(ctx))
	return bundledir.SecretValues(packed)
}

// replacing returns d with a chart in whose files change has replaced whatever was encrypted.
func (f bundleFiles) replacing(d release.Desired, decrypted bundledir.Decrypted, change func(any) any) release.Desired {
	if !decrypted.HasFiles() {
		return d
	}
	files := func(context.Context) ([]fleet.BundleResource, error) { return decrypted.Replace(change), nil }
	// The same deployment has given d, so there is no error.
	replaced, _ := deployer.ReleaseFor(f.bd, deployer.ReleaseInputs{Files: files})
	d.Load = replaced.Load
	return d
}

// hideIn takes Secret data, and what was encrypted, out of the error of a chart that did not load.
func (f bundleFiles) hideIn(ctx context.Context, err error) error {
	masked := f.decrypted(ctx).Secrets(nil).Text(err.Error())
	if masked = f.secretValues(ctx).OwnError(errors.New(masked)).Error(); masked != err.Error() {
		return errors.New(strings.ReplaceAll(masked, redact.Mask, manifest.Hidden))
	}
	return err
}
