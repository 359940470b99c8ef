package bundledir

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/client-go/util/workqueue"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/source"
)

const parallelPushes = 4

// Push stores the files of the Bundles in a registry, without those that have Secret data, and gives each Bundle their
// ID. A Bundle keeps its resources until it is written. One that cannot be pushed becomes an error of the result.
func (r *Result) Push(ctx context.Context, charts *source.Charts, storage *desired.Storage) {
	errs := make([]error, len(r.Bundles))
	// Each Bundle has to be tried, or its missing error would pass for success.
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), parallelPushes, len(r.Bundles), func(i int) {
		errs[i] = push(ctx, charts, storage, &r.Bundles[i].Bundle.Spec)
	})
	var pushed []Built
	for i, built := range r.Bundles {
		if errs[i] != nil {
			r.Errors = append(r.Errors, fmt.Errorf("%s: %w", built.Source, errs[i]))
		} else {
			pushed = append(pushed, built)
		}
	}
	if r.Bundles = pushed; storage.SharesPushLogin() {
		r.Warnings = append(r.Warnings, Warning{
			File:    "Secret " + storage.Secret,
			Message: "it has no agentUsername, so clusters pull with the login for pushing: add one that only pulls",
		})
	}
}

func push(ctx context.Context, charts *source.Charts, storage *desired.Storage, spec *fleet.BundleSpec) error {
	if len(spec.Resources) == 0 {
		return nil
	}
	resources, _, err := SplitBundle(spec.Resources)
	if err != nil {
		return err
	}
	plain := contentJSON(resources)
	if len(plain) > maxUnpacked {
		return fault.Permanent("the Bundle takes %s in a registry, and the limit is %d MiB",
			sizeText(len(plain)), maxUnpacked>>20)
	}
	spec.ContentsID, _ = digestOf(plain)
	spec.ContentsSecretName = storage.Secret
	return charts.PushBundle(ctx, storage, spec.ContentsID, plain)
}

// Pull returns the resources that a registry holds under an ID, with placeholders for the files with Secret data.
func Pull(ctx context.Context, charts *source.Charts, storage *desired.Storage, id string) (
	[]fleet.BundleResource, error,
) {
	plain, err := charts.PullBundle(ctx, storage, id)
	if err != nil {
		return nil, err
	}
	var document contentDocument
	if json.Unmarshal(plain, &document) != nil || len(document.Resources) == 0 {
		// Deploying no files would remove everything.
		return nil, fault.Permanent("%s holds no list of files", storage.Address(id))
	}
	return document.Resources, nil
}

// PullBundle is Pull for a stored Bundle.
func PullBundle(ctx context.Context, charts *source.Charts, r desired.Reader, b *fleet.Bundle) (
	[]fleet.BundleResource, error,
) {
	storage, err := desired.ReadBundleStorage(r, b)
	if err != nil {
		return nil, err
	}
	return Pull(ctx, charts, storage, b.Spec.ContentsID)
}

// PullRendered is Rendered for a whole Bundle in the registry that the data of a deployment's Secret names.
// packed has the cluster's secret files, so a placeholder that it lacks stands for a file of other clusters.
func PullRendered(
	ctx context.Context, charts *source.Charts, login map[string][]byte, id string, packed []byte, selection Selection,
) (Files, error) {
	storage, err := desired.NewStorage(login)
	if err != nil {
		return Files{}, err
	}
	resources, err := Pull(ctx, charts, storage, id)
	if err != nil {
		return Files{}, err
	}
	given, err := unpackSecretFiles(packed)
	if err != nil {
		return Files{}, err
	}
	files, err := Open(slices.DeleteFunc(slices.Clone(resources), func(r fleet.BundleResource) bool {
		isThis := func(other fleet.BundleResource) bool { return other.Name == r.Name }
		return IsPlaceholder(r) && !slices.ContainsFunc(given, isThis)
	}), packed)
	if err != nil {
		return Files{}, err
	}
	return files.Select(selection)
}
