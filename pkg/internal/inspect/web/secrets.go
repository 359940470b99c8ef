package web

import (
	"cmp"
	"fmt"
	"slices"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/rotation"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/overview"
)

// sourceList answers "which source goes where?".
type sourceList struct {
	// Known is false until the sources have been worked out once, and Counted is how many there are.
	Known   bool
	Counted int
	Rows    []sourceRow
}

type sourceRow struct {
	*source
	// Rotation is nil for a source without one. Its State and Tally are empty then.
	Rotation *drover.Rotation
	State    state
	Tally    tally
}

func rowOfSource(s *source, rotations []*drover.Rotation) sourceRow {
	row := sourceRow{source: s}
	beside := slices.DeleteFunc(slices.Clone(rotations), func(other *drover.Rotation) bool {
		return other.Spec.Source.Name != s.Name || other.Namespace != s.Namespace
	})
	if row.Rotation = rotation.Acting(beside, drover.RotationSource{Kind: s.Kind, Name: s.Name}); row.Rotation != nil {
		status := row.Rotation.Status
		row.State, row.Tally = phaseState(status.Phase), rotationTally(status.UpdatedClusters, status.Clusters)
		if overview.ItemOf(row.Rotation).Failed && row.State.Tone != toneBad {
			row.State = stateFailed
		}
	}
	return row
}

func secretsPage(r request) (page, error) {
	known, err := r.knownSources()
	if err != nil {
		return page{}, err
	}
	rotations, err := r.view.Rotations(r.Namespace)
	body, search := sourceList{Known: known.Known, Counted: len(known.Value)}, r.search()
	for _, s := range known.Value {
		row, texts := rowOfSource(s, rotations), []string{s.Kind, s.Namespace, s.Name}
		for _, release := range s.Releases {
			texts = append(texts, release.Name)
		}
		if search.matches(row.State, false, texts...) {
			body.Rows = append(body.Rows, row)
		}
	}
	slices.SortStableFunc(body.Rows, func(a, b sourceRow) int {
		rank := func(row sourceRow) state { return cmp.Or(row.State, state{toneOK, "~"}) }
		return rank(a).compare(rank(b))
	})
	return page{Title: "Secrets", Section: "secrets", template: "secrets", Body: body}, cmp.Or(err, known.Err)
}

type sourceDetails struct {
	sourceRow
	Known   bool
	Notices []entry
	Picture rolloutPicture
	// Members are those that the search finds.
	Members []member
	// Workloads are by the name of a Bundle.
	Workloads answer[map[string]workloads]
}

func sourcePage(r request) (page, error) {
	kind, _ := live.KindNamed(r.PathValue("kind"))
	ref := live.Ref{Kind: kind.Kind, Namespace: r.PathValue("ns"), Name: r.PathValue("name")}
	rotations, err := r.view.Rotations(ref.Namespace)
	if err != nil {
		return page{}, err
	}
	var asked *drover.Rotation
	if kind.Kind == "Rotation" {
		object, err := r.named(kind)
		if err != nil {
			return page{}, err
		}
		// It is shown even if another Rotation acts on its source.
		asked = object.(*drover.Rotation)
		ref, rotations = live.SourceOf(asked), []*drover.Rotation{asked}
	}
	known, err := r.knownSources()
	if err = cmp.Or(err, known.Err); err != nil {
		return page{}, err
	}
	s := &source{Ref: ref}
	if i := slices.IndexFunc(known.Value, func(s *source) bool { return s.Ref == ref }); i >= 0 {
		s = known.Value[i]
	} else if known.Known && asked == nil {
		return page{}, notFound(fmt.Sprintf("No release copies %s.", ref))
	}
	body := sourceDetails{sourceRow: rowOfSource(s, rotations), Known: known.Known, Workloads: r.workloadsOf(s)}
	if body.Rotation != nil {
		body.Picture.Waves, body.Notices = r.rotationWaves(s, body.Rotation), r.rotationNotices(body.sourceRow)
	} else if len(s.Uses) > 0 {
		body.Picture.Waves = []*wave{r.plainCopies(s)}
	}
	search := r.search()
	for _, w := range body.Picture.Waves {
		slices.SortFunc(w.Members, member.compare)
		for _, m := range w.Members {
			if search.matches(m.State, m.Behind, nameOf(m.ID), m.Wave) {
				body.Members = append(body.Members, m)
			}
		}
	}
	slices.SortStableFunc(body.Members, func(a, b member) int { return a.State.compare(b.State) })
	return page{Title: ref.Name, Section: "secrets", template: "source", Body: body}, nil
}

func (r request) rotationNotices(row sourceRow) []entry {
	item, status := overview.ItemOf(row.Rotation), row.Rotation.Status
	if status.Phase == drover.AwaitingApproval && status.NextApproval != nil {
		return []entry{r.rotationApproval(row.Rotation)}
	}
	if item.Message != "" {
		return []entry{{State: row.State, Text: sentence(item.Message)}}
	}
	return nil
}
