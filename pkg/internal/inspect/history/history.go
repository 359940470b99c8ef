// Package history is the report of "drover history": the last changes of one object.
package history

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	entries "github.com/drover-io/drover/pkg/internal/desired/history"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

type Report struct {
	Object live.Ref `json:"object"`
	// Entries has the oldest first.
	Entries []fleet.HistoryEntry `json:"entries"`
	// Current is the number of the entry that is deployed, or zero.
	Current int64 `json:"current,omitempty"`
	// Rollback is set while that is not the latest.
	Rollback *fleet.RollbackStatus `json:"rollback,omitempty"`
	// Behind says that the server has yet to report on the latest edit or request.
	Behind bool `json:"behind,omitempty"`
}

// Kinds are those that have a history.
func Kinds() []string { return []string{"HelmOp", "GitRepo", "Bundle", "HelmChart"} }

// Of returns the history of a HelmOp, GitRepo or Bundle, from its status alone.
func Of(object metav1.Object) *Report {
	s := live.CommonOf(object)
	r := &Report{
		Object: live.RefOf(object), Entries: append([]fleet.HistoryEntry{}, s.History...), Rollback: s.Rollback,
		Behind: s.ObservedGeneration != object.GetGeneration() || s.ObservedRollback != s.RollbackRequest,
	}
	// A Bundle that its GitRepo has rolled back runs an entry of the GitRepo's history.
	current := entries.Current(&s.HistoryStatus)
	if current != nil && object.GetAnnotations()[fleet.AnnotationOwnerRollback] == "" {
		r.Current = current.Number
	}
	return r
}

// Find returns nil if no entry has the number.
func (r *Report) Find(number int64) *fleet.HistoryEntry {
	if i := slices.IndexFunc(r.Entries, func(e fleet.HistoryEntry) bool { return e.Number == number }); i >= 0 {
		return &r.Entries[i]
	}
	return nil
}

// LastReady returns the last entry before the current one that was Ready and can be deployed again, or nil.
func (r *Report) LastReady() *fleet.HistoryEntry {
	for i, e := range slices.Backward(r.Entries) {
		if e.Number < r.Current && e.Outcome == fleet.OutcomeReady && e.Unavailable == "" {
			return &r.Entries[i]
		}
	}
	return nil
}

// Print shows one row for each entry, with its changes below each other.
func (r *Report) Print(p *console.Printer) {
	if len(r.Entries) == 0 {
		p.Line(console.Plain, "%s has no history yet.", r.Object)
		return
	}
	p.Line(console.Bold, "%s", r.Object)
	fromGit := slices.ContainsFunc(r.Entries, func(e fleet.HistoryEntry) bool { return e.Commit != "" })
	heading := []string{"NUMBER", "TIME", "VERSION", "WRITTEN BY", "OUTCOME", "CHANGES"}
	if fromGit {
		heading = []string{"NUMBER", "TIME", "COMMIT", "AUTHOR", "SUBJECT", "WRITTEN BY", "OUTCOME", "CHANGES"}
	}
	rows := []console.Row{{Colour: console.Bold, Cells: heading}}
	for _, e := range r.Entries {
		cells := []string{strconv.FormatInt(e.Number, 10), e.Time.UTC().Format(time.RFC3339), e.Version}
		if fromGit {
			cells = append(cells[:2], fmt.Sprintf("%.12s", e.Commit), e.Author, fmt.Sprintf("%.60s", e.Subject))
		}
		outcome := string(e.Outcome)
		if e.Number == r.Current {
			outcome += " (current)"
		}
		cells = append(cells, e.Manager, outcome)
		for i := range cells {
			cells[i] = cmp.Or(cells[i], "-")
		}
		lines := Summarize(e.Changes, e.MoreChanges)
		if e.Unavailable != "" {
			lines = append(lines, "no rollback to it: "+e.Unavailable)
		}
		if len(lines) == 0 {
			lines = []string{"-"}
		}
		for _, line := range lines {
			rows = append(rows, console.Row{Colour: colourOf(e.Outcome), Cells: append(cells, line)})
			cells = make([]string, len(cells))
		}
	}
	p.Table("", rows)
	if r.Rollback != nil {
		p.Blank()
		p.Line(console.Yellow, `Rolled back to entry %d, until the next change of spec or commit, or "drover resume".`,
			r.Rollback.To)
	}
}

func colourOf(outcome fleet.HistoryOutcome) console.Colour {
	switch outcome {
	case fleet.OutcomeFailed, fleet.OutcomeRolledBack:
		return console.Red
	case fleet.OutcomeProgressing, fleet.OutcomeNoClusters:
		return console.Yellow
	}
	return console.Plain
}

// Summarize returns a line for each kind of change in each place. A sign marks what was added or removed.
func Summarize(changes []fleet.HistoryChange, more int) (lines []string) {
	var labels []string
	paths := map[string][]string{}
	for _, c := range changes {
		label, path := strings.ToLower(string(c.Kind))+"s", c.Path
		switch {
		case c.Kind == fleet.ChangeOfBundle:
			path, c.Bundle = c.Bundle, ""
		case path == "" && c.Target != "":
			label, path, c.Target = "targets", c.Target, ""
		case path == "":
			path = "in the registry"
		}
		if c.Target != "" {
			label += " of target " + c.Target
		}
		if c.Bundle != "" {
			label += " in " + c.Bundle
		}
		if paths[label] == nil {
			labels = append(labels, label)
		}
		sign := map[fleet.ChangeAction]string{fleet.ChangeAdded: "+", fleet.ChangeRemoved: "-"}[c.Action]
		paths[label] = append(paths[label], sign+path)
	}
	for _, label := range labels {
		lines = append(lines, label+": "+strings.Join(paths[label], ", "))
	}
	if more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines
}
