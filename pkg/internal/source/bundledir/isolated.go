package bundledir

import (
	"context"
	"encoding/json"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source"
)

// Load is Chart, with the parsing and PostRender done in child processes. PostRender runs under ctx.
func Load(
	ctx context.Context, bundleName, commit string,
	resources []fleet.BundleResource, options fleet.BundleDeploymentOptions,
) (Rendering, error) {
	encoded, err := encodeOptions(options)
	if err != nil {
		return Rendering{}, err
	}
	bundle := &sharedBundle{Name: bundleName, Commit: commit, Resources: resources, Options: encoded}
	loaded, err := loadingBundle.Call(ctx, bundle, struct{}{}, nil)
	if err != nil {
		return Rendering{}, err
	}
	r := Rendering{Chart: loaded.Chart.Restore(), PostRenderHooks: loaded.PostRenderHooks}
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

// encodeOptions returns JSON, the only encoding that the API's types are sure to survive.
// It leaves the values out, so that clusters that differ in those share a child's work.
func encodeOptions(options fleet.BundleDeploymentOptions) ([]byte, error) {
	if options.Helm != nil {
		helm := *options.Helm
		helm.Values, helm.TemplateValues, helm.ValuesFrom = nil, nil, nil
		options.Helm = &helm
	}
	return json.Marshal(options)
}

// sharedBundle holds Chart's arguments, and its result once a child has that.
type sharedBundle struct {
	Name, Commit string
	Resources    []fleet.BundleResource
	Options      []byte

	made Rendering
}

func (b *sharedBundle) rendering() (_ Rendering, err error) {
	if b.made.Chart == nil {
		var options fleet.BundleDeploymentOptions
		if err := json.Unmarshal(b.Options, &options); err != nil {
			return Rendering{}, err
		}
		b.made, err = Chart(b.Name, b.Commit, b.Resources, options)
	}
	return b.made, err
}

type loadedBundle struct {
	Chart                       source.Portable
	PostRender, PostRenderHooks bool
}

var loadingBundle = isolate.Define("loading the Bundle's files", func(b *sharedBundle, _ struct{}, _ isolate.Get) (loadedBundle, error) {
	r, err := b.rendering()
	if err != nil {
		return loadedBundle{}, err
	}
	return loadedBundle{Chart: source.ToPortable(r.Chart), PostRender: r.PostRender != nil, PostRenderHooks: r.PostRenderHooks}, nil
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
		return postRendered{Manifests: output}, values.CheckAliases(string(output))
	})
