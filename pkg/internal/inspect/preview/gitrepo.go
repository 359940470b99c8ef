package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/sops"
)

// systemNamespace is where the server looks for known SSH hosts, unless it is told otherwise.
const systemNamespace = "cattle-fleet-system"

// pullTimeout bounds what one build pulls of the Bundles that it would replace.
const pullTimeout = 30 * time.Second

// Build is the Bundles of one GitRepo, or of one run of "drover apply".
type Build struct {
	Namespace, Name string
	Bundles         []*fleet.Bundle
	// Whole says that the Bundles of this name that are not here would be removed.
	Whole    bool
	Warnings []string
}

// RefusedError is why the server would not accept a GitRepo, and so not fetch it.
type RefusedError struct{ error }

func (e RefusedError) Unwrap() error { return e.error }

// readGitRepo leaves out a chart login that the user may not read, since many charts need none.
// Its Err stays in the inputs.
func (p *Previewer) readGitRepo(repo *fleet.GitRepo) (desired.GitRepoInputs, bundledir.Options, error) {
	in, err := desired.ReadGitRepo(p.View.Reader(), repo, systemNamespace)
	if err != nil {
		return in, bundledir.Options{}, RefusedError{err}
	}
	in.Verification, _ = readableKeys(p.View, in.Verification)
	usable := in
	if live.IsUnread(in.ChartLogin.Err) {
		usable.ChartLogin.Err = nil
	}
	options, err := bundledir.OptionsFor(usable, p.charts, p.repos)
	if err != nil {
		return in, options, RefusedError{err}
	}
	// Nothing is pushed from here, so a registry only lifts the limit on a Bundle's size.
	storage, err := desired.ReadStorage(p.View.Reader(), in.Rules, repo.Namespace, repo.Spec.OCIRegistrySecret)
	if err != nil && !live.IsUnread(err) && (!p.View.Offline() || !fault.IsWaiting(err)) {
		return in, options, RefusedError{err}
	}
	options.InRegistry = storage != nil || err != nil
	// The keys in the GitRepo's Secret stay on the server.
	// Without that Secret it decrypts nothing, so neither does this.
	if desired.DecryptionSecretOf(repo) != "" {
		options.Keys = cmp.Or(sops.KeysFromEnvironment(), sops.Refusing(sops.ErrNoKeyFile))
	}
	return in, options, nil
}

// GitRepo fetches a GitRepo's repository and builds its Bundles.
// If only some of them fail, it returns the others together with the error.
func (p *Previewer) GitRepo(repo *fleet.GitRepo) (*Build, error) {
	in, options, err := p.readGitRepo(repo)
	if err != nil {
		return nil, err
	}
	remote, err := bundledir.RemoteFor(in)
	if err != nil {
		return nil, SourceError{err}
	}
	head, err := p.repos.Resolve(p.View.Context(), remote.URL, remote.Ref, remote.Access, time.Time{})
	if err != nil {
		return nil, SourceError{err}
	}
	if earlier, err := p.rolledBackGitRepo(repo, head.Commit); earlier != nil {
		return earlier, err
	}
	_, result, err := bundledir.BuildCommit(p.View.Context(), remote.URL, head.Commit, remote.Access, options)
	if err != nil {
		return nil, err
	}
	build, err := p.newBuild(options, result, true)
	if err != nil && in.ChartLogin.Err != nil {
		// The login that the build went without is the likely cause.
		err = errors.Join(err, in.ChartLogin.Err)
	}
	return build, err
}

func (p *Previewer) newBuild(options bundledir.Options, result bundledir.Result, whole bool) (*Build, error) {
	ctx, cancel := context.WithTimeout(p.Base.Context(), pullTimeout)
	defer cancel()
	build := &Build{Namespace: options.Namespace, Name: options.Name, Whole: whole}
	for _, b := range result.Bundles {
		if err := b.CheckSkipped(p.replacedFiles(ctx, b.Bundle)); err != nil {
			result.Errors = append(result.Errors, fmt.Errorf("%s: %w", b.Source, err))
			continue
		}
		if keys := options.Downloads.Keys; keys != nil {
			// Local files have no signature yet, and are shown as they will be once they are in a signed commit.
			keys.Seal(b.Bundle, nil)
		}
		build.Bundles = append(build.Bundles, b.Bundle)
	}
	for _, warning := range result.Warnings {
		build.Warnings = append(build.Warnings, warning.String())
	}
	return build, result.Err()
}

// replacedFiles returns the files of the Bundle that a built one would replace, as far as the user may read them.
func (p *Previewer) replacedFiles(ctx context.Context, built *fleet.Bundle) []fleet.BundleResource {
	stored, _ := live.Get[fleet.Bundle](p.Base, built.Namespace, built.Name)
	if stored == nil {
		return nil
	}
	resources := stored.Spec.Resources
	if desired.InRegistry(&stored.Spec) {
		// As on the server, a registry that has lost the files does not block the commit that mends that.
		resources, _ = bundledir.PullBundle(ctx, p.charts, p.Base.Reader(), stored)
	}
	if !slices.ContainsFunc(resources, bundledir.IsPlaceholder) {
		return resources
	}
	if secret, _ := live.Get[corev1.Secret](p.Base, stored.Namespace, stored.Name); secret != nil {
		if whole, err := bundledir.WithSecretFiles(resources, secret.Data[fleet.KeySecretFiles]); err == nil {
			return whole
		}
	}
	return slices.DeleteFunc(slices.Clone(resources), bundledir.IsPlaceholder)
}
