// Package preflight is "drover check" without files: what would happen if Drover took
// over a running installation of Fleet or helm-controller.
package preflight

import (
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/window"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/sops"
)

// downloads is how many sources are tried at once.
const downloads = 8

// Check reports on one namespace, or on all for an empty one.
func Check(p *preview.Previewer, namespace string) (*Report, error) {
	objects, skipped, err := p.View.Declared(namespace)
	if err != nil {
		return nil, err
	}
	all := &findings{}
	for _, err := range skipped {
		all.readFailed(err)
	}
	var group errgroup.Group
	group.SetLimit(downloads)
	byObject := make([]findings, len(objects))
	for i, object := range objects {
		group.Go(func() error {
			checkObject(&byObject[i], p, object, namespace)
			return nil
		})
	}
	checkUnservedObjects(all, p.View, namespace)
	checkRotations(all, p.View, namespace)
	checkNotifiers(all, p.View, namespace)
	checkDependencies(all, p.View, namespace)
	checkClusters(all, p.View, namespace)
	checkRunningControllers(all, p.View, namespace)
	_ = group.Wait() // the errors are among the findings
	for _, found := range byObject {
		all.merge(found)
	}
	compareReleases(all, p)
	all.sort()
	return &all.Report, all.err
}

// checkObject checks one HelmOp, GitRepo, Bundle or HelmChart, and tries the sources of its charts.
func checkObject(f *findings, p *preview.Previewer, object metav1.Object, namespace string) {
	checkUnsupported(f, object)
	checkLabels(f, object)
	// wanted are the Bundles that Drover would write in place of the stored ones, if that is known.
	var wanted map[string]*preview.Bundle
	switch o := object.(type) {
	case *helmv1.HelmChart:
		checkHelmChart(f, p, o, namespace)
		return
	case *fleet.HelmOp:
		bundle, err := p.HelmOp(o)
		if errors.As(err, new(preview.SourceError)) {
			f.add(&f.Unreachable, o, "%v", err)
			checkOptions(f, o, &o.Spec.BundleSpec)
		} else {
			checkBundle(f, p.View, o, bundle, err)
		}
		checkHelmOpLogin(f, p.View, o)
		if err == nil {
			wanted = map[string]*preview.Bundle{o.Name: bundle}
		}
	case *fleet.GitRepo:
		wanted = checkGitRepo(f, p, o)
	}
	bundles, err := p.View.Bundles(object)
	f.readFailed(err)
	releases, readable := 0, map[string]*preview.Bundle{}
	for _, stored := range bundles {
		deployments, err := p.View.Deployments(stored.Namespace, stored.Name)
		f.readFailed(err)
		releases += len(deployments)
		bundle, err := p.Bundle(stored)
		if err == nil {
			readable[stored.Name] = bundle
		}
		if stored.Labels[fleet.LabelHelmOp] == "" {
			checkUnsupported(f, stored)
			checkBundle(f, p.View, stored, bundle, err)
		}
	}
	if _, isBundle := object.(*fleet.Bundle); isBundle {
		wanted = readable
	}
	if !isDrovers(object) && wanted != nil {
		addTakeovers(f, readable, wanted)
	}
	switch {
	case isDrovers(object):
		f.add(&f.Adopt, object, "is Drover's already, with %s", console.Count(releases, "release"))
	case releases == 0:
		f.add(&f.Adopt, object, "has no release yet")
	default:
		f.add(&f.Adopt, object, "%s, under the same name and without an uninstall", console.Count(releases, "release"))
	}
}

// checkGitRepo builds a GitRepo as the server would, which tries its charts' sources too.
// It returns nil if nothing would be written.
func checkGitRepo(f *findings, p *preview.Previewer, repo *fleet.GitRepo) map[string]*preview.Bundle {
	build, buildErr := p.GitRepo(repo)
	switch {
	case errors.As(buildErr, new(preview.RefusedError)):
		f.add(&f.Differences, repo, "Drover refuses it, and leaves its releases as they are: %v", buildErr)
		return nil
	case errors.As(buildErr, new(preview.SourceError)):
		f.add(&f.Unreachable, repo, "%v", buildErr)
		return nil
	}
	failures := []error{buildErr}
	if joined, isJoined := buildErr.(interface{ Unwrap() []error }); isJoined {
		failures = joined.Unwrap()
	}
	for _, failure := range failures {
		if errors.Is(failure, sops.ErrNoKeyFile) {
			f.Unread = append(f.Unread, fmt.Sprintf("%s: %v", live.RefOf(repo), failure))
		} else if fault.IsPermanent(failure) {
			f.add(&f.Differences, repo, "Drover cannot build it: %v", failure)
		} else if failure != nil {
			f.add(&f.Unreachable, repo, "%v", failure)
		}
	}
	if build == nil {
		return nil
	}
	for _, warning := range build.Warnings {
		f.add(&f.Differences, repo, "%s", warning)
	}
	wanted := map[string]*preview.Bundle{}
	for _, built := range build.Bundles {
		if name := bundledir.KustomizationUnknownToFleet(built.Spec.Resources); name != "" && !isDrovers(repo) {
			f.add(&f.Differences, built, "Drover builds its %s; Fleet deploys the files beside it as raw manifests", name)
		}
		bundle, err := p.Bundle(built)
		if err != nil {
			f.readFailed(err)
			return nil
		}
		wanted[built.Name] = bundle
	}
	if buildErr != nil {
		// A build with errors removes no Bundle.
		stored, err := p.View.Bundles(repo)
		f.readFailed(err)
		for _, kept := range stored {
			if wanted[kept.Name] == nil {
				wanted[kept.Name], _ = p.Bundle(kept) // one that cannot be read is reported by itself
			}
		}
	}
	return wanted
}

func checkUnservedObjects(f *findings, view *live.View, namespace string) {
	for _, schedule := range list[fleet.Schedule](f, view, namespace) {
		if _, err := window.Parse(&schedule.Spec); err != nil {
			f.add(&f.Differences, schedule, "is invalid, so Drover holds its clusters: %v", err)
		}
	}
	for _, scan := range list[live.ImageScan](f, view, namespace) {
		checkUnsupported(f, scan)
	}
	for _, bundle := range list[fleet.Bundle](f, view, namespace) {
		if live.IsFleetAgent(bundle) {
			f.add(&f.Differences, bundle, "maintains Fleet's own agent; Drover neither deploys nor uninstalls it")
		}
	}
}
