package bundledir

import (
	"cmp"
	"context"
	"fmt"
	"path"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source"
)

// Load returns what a cluster with these options renders of a Bundle's files. The parsing and PostRender are done in
// child processes, under ctx. What is wrong with the files is a permanent error.
func Load(
	ctx context.Context, bundleName, commit string,
	resources []fleet.BundleResource, options fleet.BundleDeploymentOptions,
) (Rendering, error) {
	bundle := &sharedBundle{Name: bundleName, Commit: commit, Resources: resources, Selection: SelectionOf(options)}
	loaded, err := loadingBundle.Call(ctx, bundle, struct{}{}, nil)
	if err != nil {
		return Rendering{}, err
	}
	r := Rendering{
		Chart: loaded.Chart.Restore(), PostRenderHooks: loaded.PostRenderHooks, Kustomization: loaded.Kustomization,
	}
	if loaded.PostRender {
		r.PostRender = func(manifests []byte) ([]byte, error) {
			out, err := postRendering.Call(ctx, bundle, manifests, nil)
			if out.SafeError != "" {
				err = redact.Safe(fault.Permanent("%s", out.SafeError))
			}
			return out.Manifests, err
		}
	}
	return r, nil
}

// sharedBundle holds renderingOf's arguments, and its result once a child has that.
type sharedBundle struct {
	Name, Commit string
	Resources    []fleet.BundleResource
	Selection    Selection

	made Rendering
}

func (b *sharedBundle) rendering() (_ Rendering, err error) {
	if b.made.Chart == nil {
		b.made, err = renderingOf(b.Name, b.Commit, b.Resources, b.Selection)
	}
	return b.made, err
}

type loadedBundle struct {
	Chart                       source.Portable
	PostRender, PostRenderHooks bool
	Kustomization               string
}

var loadingBundle = isolate.Define("loading the Bundle's files", func(b *sharedBundle, _ struct{}, _ isolate.Get) (loadedBundle, error) {
	r, err := b.rendering()
	if err != nil {
		return loadedBundle{}, err
	}
	return loadedBundle{
		Chart: source.ToPortable(r.Chart), Kustomization: r.Kustomization,
		PostRender: r.PostRender != nil, PostRenderHooks: r.PostRenderHooks,
	}, nil
})

type postRendered struct {
	Manifests []byte
	// SafeError is set in their place for a failure that quotes no input.
	SafeError string
}

var postRendering = isolate.Define("building the Bundle's manifests",
	func(b *sharedBundle, manifests []byte, _ isolate.Get) (postRendered, error) {
		r, err := b.rendering()
		if err != nil {
			return postRendered{}, err
		}
		output, err := r.PostRender(manifests)
		if redact.IsSafe(err) {
			return postRendered{SafeError: err.Error()}, nil
		} else if err != nil {
			return postRendered{}, err
		}
		// The parent parses this.
		if err := values.CheckAliases(string(output)); err != nil {
			return postRendered{SafeError: err.Error()}, nil
		}
		return postRendered{Manifests: output}, nil
	})

// tryRendering renders the Bundle in the style of each target, as far as that
// takes no cluster. A Bundle that no target could deploy is an error, so that a
// broken commit stops here. One that fails for some targets goes out with a
// warning: the others should not wait for a target that may match no cluster.
func (b *builder) tryRendering(l location, built Built, f files) error {
	spec := &built.Bundle.Spec
	tried := map[style]error{}
	var failures []string
	var first error
	works := false
	for _, t := range spec.Targets {
		if t.DoNotDeploy {
			continue
		}
		options, err := target.Merge(spec.BundleDeploymentOptions, t.BundleDeploymentOptions)
		if err != nil {
			return fmt.Errorf("%s: target %q: %w", built.Source, t.Name, err)
		}
		selection := SelectionOf(options)
		s, err := styleOf(f, selection)
		if err != nil {
			err = fmt.Errorf("%s: %w", built.Source, err)
		} else {
			if _, done := tried[s]; !done {
				tried[s] = l.decryption.mask(try(f, selection, l.show(l.dir)))
			}
			err = tried[s]
			l.warnUnusedOverlays(f, s, options)
		}
		if err == nil {
			works = true
			continue
		}
		first = cmp.Or(first, err)
		failures = append(failures, fmt.Sprintf("the clusters of target %q cannot be deployed to: %v", t.Name, err))
	}
	if !works {
		return first
	}
	for _, message := range failures {
		l.warnAbout(l.optionsFile(), message)
	}
	return nil
}

// try loads a Bundle's chart, or builds its kustomization, in a child process. Errors name files under dir.
func try(f files, selection Selection, dir string) error {
	_, err := trying.Call(context.Background(), &trial{Files: f, Dir: dir}, selection, nil)
	if isolate.IsStopped(err) {
		// A busy machine can cause this too, so it is tried again, as a failed download is.
		return retryable(fmt.Errorf("%s: %w", dir, err))
	}
	return err
}

type trial struct {
	Files files
	Dir   string
}

var trying = isolate.Define("building the directory", func(t *trial, selection Selection, _ isolate.Get) (nothing struct{}, err error) {
	s, err := styleOf(t.Files, selection)
	if err != nil {
		return nothing, err
	}
	r, err := s.render(t.Files, t.Dir)
	if err == nil && s.chartDir == "" && s.kustomizeDir != "" {
		_, err = r.PostRender(nil)
	}
	return nothing, err
})

func (l location) warnUnusedOverlays(f files, s style, options fleet.BundleDeploymentOptions) {
	for _, name := range cmp.Or(options.YAML, &fleet.YAMLOptions{}).Overlays {
		if !s.raw() {
			l.warnAbout(l.optionsFile(), fmt.Sprintf("the overlay %q has no effect: "+
				"yaml.overlays apply to raw manifests, not to a chart or a kustomization", name))
		} else if dir := path.Join(overlaysDir, name); len(f.below(dir)) == 0 {
			l.warnAbout(l.optionsFile(), fmt.Sprintf("the overlay %q has no effect: there is no file in %s/", name, dir))
		}
	}
}
