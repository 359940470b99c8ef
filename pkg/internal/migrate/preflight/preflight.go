// Package preflight is "drover check" without files: what would happen if Drover took
// over a running installation of Fleet or helm-controller.
package preflight

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/lint"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// downloads is how many sources are tried at once.
const downloads = 8

// Report is what was found, by what the user has to do about it.
type Report struct {
	Adopt       []Entry `json:"adopt"`
	Differences []Entry `json:"differences"`
	Unsupported []Entry `json:"unsupported"`
	Unreachable []Entry `json:"unreachable"`
	StopFirst   []Entry `json:"stopFirst"`
	// Changes are the releases whose objects would not stay as they are.
	Changes []ReleaseChanges `json:"changes,omitempty"`
	// Unread says what the user has no right to list.
	Unread []string `json:"unread,omitempty"`
}

// Entry is one statement about one object.
type Entry struct {
	live.Ref
	Message string `json:"message"`
}

// Findings counts the entries that call for a decision. What could not be read may hide any of them.
func (r *Report) Findings() int {
	return len(r.Differences) + len(r.Unsupported) + len(r.Unreachable) + len(r.StopFirst) + len(r.Changes) + len(r.Unread)
}

type surveyor struct {
	*preview.Previewer
	namespace string

	mu        sync.Mutex
	report    Report
	err       error
	takeovers []takeover
	// helmCharts are those that Drover would take over, and whose charts can be had.
	helmCharts []*helmv1.HelmChart
}

// Take surveys one namespace, or all for an empty one.
func Take(p *preview.Previewer, namespace string) (*Report, error) {
	s := &surveyor{Previewer: p, namespace: namespace}
	objects, skipped, err := p.View.Declared(namespace)
	if err != nil {
		return nil, err
	}
	for _, err := range skipped {
		s.failed(err)
	}
	var group errgroup.Group
	group.SetLimit(downloads)
	for _, object := range objects {
		group.Go(func() error {
			s.object(object)
			return nil
		})
	}
	s.others()
	s.clusters()
	s.incumbents()
	_ = group.Wait()
	s.compareReleases()
	r := &s.report
	for _, section := range []*[]Entry{&r.Adopt, &r.Differences, &r.Unsupported, &r.Unreachable, &r.StopFirst} {
		slices.SortFunc(*section, func(a, b Entry) int {
			return cmp.Or(strings.Compare(a.String(), b.String()), strings.Compare(a.Message, b.Message))
		})
		*section = append([]Entry{}, slices.Compact(*section)...)
	}
	slices.Sort(r.Unread)
	r.Unread = slices.Compact(r.Unread)
	return r, s.err
}

func (s *surveyor) add(section *[]Entry, object metav1.Object, format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*section = append(*section, Entry{Ref: live.RefOf(object), Message: fmt.Sprintf(format, args...)})
}

// failed records an error of reading. A missing right narrows the survey, and anything else ends it.
func (s *surveyor) failed(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if apierrors.IsForbidden(err) {
		s.report.Unread = append(s.report.Unread, err.Error())
	} else {
		s.err = cmp.Or(s.err, err)
	}
}

func list[T any](s *surveyor, namespace string) []*T {
	objects, err := live.List[T](s.View, namespace)
	s.failed(err)
	return objects
}

func (s *surveyor) lint(object metav1.Object) {
	for _, fault := range lint.Object(object) {
		if fault.Unsupported {
			s.add(&s.report.Unsupported, object, "%s", fault.Message)
		}
	}
}

func (s *surveyor) object(object metav1.Object) {
	s.lint(object)
	s.labels(object)
	// wanted are the Bundles that Drover would write in place of the stored ones, if that is known.
	var wanted map[string]*preview.Bundle
	switch o := object.(type) {
	case *helmv1.HelmChart:
		s.helmChart(o)
		return
	case *fleet.HelmOp:
		bundle, err := s.HelmOp(o)
		if errors.As(err, new(preview.SourceError)) {
			s.add(&s.report.Unreachable, o, "%v", err)
			s.differences(o, &o.Spec.BundleSpec)
		} else {
			s.bundle(o, bundle, err)
		}
		s.helmOpLogin(o)
		if err == nil {
			wanted = map[string]*preview.Bundle{o.Name: bundle}
		}
	case *fleet.GitRepo:
		wanted = s.gitRepo(o)
	}
	bundles, err := s.View.Bundles(object)
	s.failed(err)
	releases, readable := 0, map[string]*preview.Bundle{}
	for _, stored := range bundles {
		deployments, err := s.View.Deployments(stored.Namespace, stored.Name)
		s.failed(err)
		releases += len(deployments)
		bundle, err := s.Bundle(stored)
		if err == nil {
			readable[stored.Name] = bundle
		}
		if stored.Labels[fleet.LabelHelmOp] == "" {
			s.lint(stored)
			s.bundle(stored, bundle, err)
		}
	}
	if _, isBundle := object.(*fleet.Bundle); isBundle {
		wanted = readable
	}
	if !ours(object) && wanted != nil {
		s.takesOver(readable, wanted)
	}
	switch {
	case ours(object):
		s.add(&s.report.Adopt, object, "is Drover's already, with %s", console.Count(releases, "release"))
	case releases == 0:
		s.add(&s.report.Adopt, object, "has no release yet")
	default:
		s.add(&s.report.Adopt, object, "%s, under the same name and without an uninstall", console.Count(releases, "release"))
	}
}

// gitRepo builds a GitRepo as the server would, which tries its charts' sources too. It returns nil if nothing would be written.
func (s *surveyor) gitRepo(repo *fleet.GitRepo) map[string]*preview.Bundle {
	build, buildErr := s.GitRepo(repo)
	switch {
	case errors.As(buildErr, new(preview.RefusedError)):
		s.add(&s.report.Differences, repo, "Drover refuses it, and leaves its releases as they are: %v", buildErr)
		return nil
	case errors.As(buildErr, new(preview.SourceError)):
		s.add(&s.report.Unreachable, repo, "%v", buildErr)
		return nil
	}
	failures := []error{buildErr}
	if joined, isJoined := buildErr.(interface{ Unwrap() []error }); isJoined {
		failures = joined.Unwrap()
	}
	for _, failure := range failures {
		if fault.IsPermanent(failure) {
			s.add(&s.report.Differences, repo, "Drover cannot build it: %v", failure)
		} else if failure != nil {
			s.add(&s.report.Unreachable, repo, "%v", failure)
		}
	}
	if build == nil {
		return nil
	}
	for _, warning := range build.Warnings {
		s.add(&s.report.Differences, repo, "%s", warning)
	}
	wanted := map[string]*preview.Bundle{}
	for _, built := range build.Bundles {
		if name := bundledir.KustomizationUnknownToFleet(built.Spec.Resources); name != "" && !ours(repo) {
			s.add(&s.report.Differences, built, "Drover builds its %s; Fleet deploys the files beside it as raw manifests", name)
		}
		bundle, err := s.Bundle(built)
		if err != nil {
			s.failed(err)
			return nil
		}
		wanted[built.Name] = bundle
	}
	if buildErr != nil {
		// A build with errors removes no Bundle.
		stored, err := s.View.Bundles(repo)
		s.failed(err)
		for _, kept := range stored {
			if wanted[kept.Name] == nil {
				wanted[kept.Name], _ = s.Bundle(kept) // one that cannot be read is reported by itself
			}
		}
	}
	return wanted
}

func (s *surveyor) others() {
	for _, schedule := range list[fleet.Schedule](s, s.namespace) {
		s.lint(schedule)
	}
	for _, scan := range list[live.ImageScan](s, s.namespace) {
		s.lint(scan)
	}
	for _, bundle := range list[fleet.Bundle](s, s.namespace) {
		if live.IsFleetAgent(bundle) {
			s.add(&s.report.Differences, bundle, "maintains Fleet's own agent; Drover neither deploys nor uninstalls it")
		}
	}
}

// Print writes the sections in the order in which a migration meets them.
func (r *Report) Print(p *console.Printer) {
	for _, section := range []struct {
		heading string
		colour  console.Colour
		entries []Entry
	}{
		{"Drover would adopt", console.Green, r.Adopt},
		{"Would behave differently", console.Yellow, r.Differences},
		{"Unsupported", console.Red, r.Unsupported},
		{"Chart and Git sources that cannot be reached from here", console.Red, r.Unreachable},
		{"Must be stopped first", console.Red, r.StopFirst},
	} {
		p.Line(console.Bold, "%s", section.heading)
		for _, entry := range section.entries {
			p.Line(section.colour, "  %s: %s", entry.Ref, entry.Message)
		}
		if len(section.entries) == 0 {
			p.Line(console.Plain, "  nothing")
		}
		p.Blank()
	}
	if len(r.Changes) > 0 {
		p.Line(console.Bold, "Objects that would not stay as they are")
		for _, changes := range r.Changes {
			changes.print(p)
		}
		p.Blank()
	}
	for _, unread := range r.Unread {
		p.Line(console.Yellow, "Not checked: %s", unread)
	}
	p.Line(console.Bold, "%s. Nothing was changed.", console.Count(r.Findings(), "finding"))
}
