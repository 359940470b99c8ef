package release

import (
	"encoding/json"
	"slices"

	helm "helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// summary is what decisions need to know of a release. It is cached between operations, in place of the records.
type summary struct {
	latest, running *revision
	everDeployed    bool
	// revisions counts the records, and deployed those with that status.
	revisions, deployed int
	// objects are those of the running revision.
	objects []Object
	// keys are the records' names, and seen their resource versions that were read or written.
	keys, seen map[string]bool
}

// summarize returns a history's summary without the objects, for which a manifest has to be parsed.
func summarize(h *history) *summary {
	s := &summary{keys: map[string]bool{}, seen: h.seen, everDeployed: h.everDeployed(), revisions: len(h.records)}
	for _, r := range h.records {
		if s.keys[r.key] = true; r.stored == helm.StatusDeployed {
			s.deployed++
		}
	}
	if latest := h.latest(); latest != nil {
		s.latest = latest.revision()
	}
	if running := h.running(); running != nil {
		s.running = running.revision()
	}
	return s
}

func summarizeWithObjects(h *history, resolver *resolver) (*summary, error) {
	s := summarize(h)
	if s.running == nil {
		return s, nil
	}
	items, err := resolver.parseStored(h.running().Manifest)
	if err != nil {
		return nil, err
	}
	for _, i := range items {
		object := i.object()
		if object.JSON, err = json.Marshal(i.Object); err != nil {
			return nil, err
		}
		s.objects = append(s.objects, object)
	}
	return s, nil
}

// accountsFor reports whether the summary was made after the event.
func (s *summary) accountsFor(event recordEvent) bool {
	if event.deleted {
		return !s.keys[event.key]
	}
	return s.seen[event.resourceVersion]
}

// hasKindServedAgain reports whether the cluster has got back the kind of an object that had none.
func (s *summary) hasKindServedAgain(connection *downstream.Connection) bool {
	return slices.ContainsFunc(s.objects, func(object Object) bool {
		if object.Resource != nil {
			return false
		}
		apis, err := connection.APIs()
		if err != nil {
			return false
		}
		resource, _ := apis.Nearest(object.GVK)
		return resource != nil
	})
}

// isMarked reports whether there is a summary, and its latest revision has the given marks.
func (s *summary) isMarked(marks Marks) bool {
	return s != nil && s.latest != nil && s.latest.marks == marks
}

// describe fills in what a result says of the running revision.
func (s *summary) describe(result *Result) {
	if s.running != nil {
		result.Revision, result.ChartVersion, result.Objects = s.running.number, s.running.chartVersion, s.objects
		result.Unverified, result.stamp = !s.running.verified, s.running.stamp
		if result.hasTests = s.running.hasTests; s.running.stamp != nil {
			result.UnmatchedPatches = s.running.stamp.Unmatched
		}
		result.LooksUp = s.running.stamp == nil || len(s.running.stamp.Lookups) > 0
	}
}
