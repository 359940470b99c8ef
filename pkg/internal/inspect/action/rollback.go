package action

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	entries "github.com/drover-io/drover/pkg/internal/desired/history"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/history"
	"github.com/drover-io/drover/pkg/internal/inspect/inventory"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// ErrBehind says that a plan cannot be made yet, since the history may lack the latest change.
var ErrBehind = errors.New("the server has not reported on its latest change yet")

// WithHistory returns the object whose history counts for this one: the Bundle of a HelmOp has none of its own.
func WithHistory(view *live.View, object metav1.Object) (metav1.Object, error) {
	owner, err := Declaring(view, object)
	if _, isRepo := owner.(*fleet.GitRepo); isRepo {
		return object, err
	}
	return owner, err
}

// Rollback returns a HelmOp, GitRepo or Bundle to the entry of that number.
// With zero, that is the last one before the current that was Ready.
func Rollback(view *live.View, object metav1.Object, number int64) (*Action, error) {
	if _, isChart := object.(*helmv1.HelmChart); isChart {
		return nil, fmt.Errorf("%s cannot be rolled back: put the earlier version and values into its spec",
			live.RefOf(object))
	}
	object, err := WithHistory(view, object)
	if err != nil {
		return nil, err
	}
	repo := object.GetLabels()[fleet.LabelRepo]
	if repo != "" && object.GetAnnotations()[fleet.AnnotationOwnerRollback] != "" {
		return nil, fmt.Errorf("%s is rolled back with its GitRepo: give gitrepo/%s", live.RefOf(object), repo)
	}
	report := history.Of(object)
	to, err := chooseEntry(report, number)
	if err != nil {
		return nil, fmt.Errorf("cannot roll back %s: %w", report.Object, err)
	}
	bundles, err := view.Bundles(object)
	if err != nil {
		return nil, err
	}

	a := newAction("rollback", "RollbackRequested", object, "--to", strconv.FormatInt(to.Number, 10))
	latest := report.Entries[len(report.Entries)-1]
	a.annotate(fleet.AnnotationRollback, entries.Request{To: to.Number, From: latest.Number}.String())
	current := cmp.Or(report.Find(report.Current), &latest)
	a.Summary = fmt.Sprintf("Roll back %s from %s to %s.", a.Object, entries.Describe(current), entries.Describe(to))
	a.Result = "rolling back to " + entries.Describe(to) +
		`, until the next change of spec or commit, or "drover resume"`
	if !a.Changes() {
		a.Result = "rolled back to " + entries.Describe(to) + " already"
	}
	a.Details = slices.Concat(undone(report, to.Number), placesOf(bundles), []string{
		"It passes soaks, approvals, windows and freezes, and keeps maxUnavailable.",
		"It removes the release from no cluster.",
		`It holds until the next change of spec or commit, or "drover resume".`,
	})
	if to.Outcome != fleet.OutcomeReady {
		a.Warnings = append(a.Warnings, fmt.Sprintf("the outcome of entry %d was %s", to.Number, to.Outcome))
	}
	paused := func(b *fleet.Bundle) bool { return b.Spec.Paused }
	if live.CommonOf(object).Paused || slices.ContainsFunc(bundles, paused) {
		a.Warnings = append(a.Warnings, `it is paused, so the rollback is only staged: set paused to false to `+
			`release it, since "drover resume" would end the rollback too`)
	}
	return a, nil
}

func chooseEntry(report *history.Report, number int64) (*fleet.HistoryEntry, error) {
	if report.Behind {
		return nil, ErrBehind
	}
	if len(report.Entries) < 2 {
		return nil, errors.New("its history has no earlier entry")
	}
	first, latest := report.Entries[0].Number, report.Entries[len(report.Entries)-1].Number
	to := report.Find(number)
	switch {
	case number == 0:
		if to = report.LastReady(); to == nil {
			return nil, fmt.Errorf(`no entry before %d was Ready; see "drover history", and choose one with --to`,
				report.Current)
		}
	case to == nil:
		return nil, fmt.Errorf("its history has the entries %d to %d, and no entry %d", first, latest, number)
	case number == latest && report.Rollback != nil:
		return nil, fmt.Errorf(`entry %d is the latest, to which "drover resume" returns`, number)
	case number == latest:
		return nil, fmt.Errorf("entry %d is the current one", number)
	case to.Unavailable != "":
		return nil, fmt.Errorf("entry %d cannot be deployed again: %s", number, to.Unavailable)
	}
	return to, nil
}

// undone lists the changes of the entries after one, and what becomes of the Bundles that they added or removed.
func undone(report *history.Report, to int64) (lines []string) {
	var names []string
	first, last := map[string]fleet.ChangeAction{}, map[string]fleet.ChangeAction{}
	for _, e := range report.Entries {
		if e.Number <= to {
			continue
		}
		changes := slices.DeleteFunc(slices.Clone(e.Changes), func(c fleet.HistoryChange) bool {
			if c.Kind != fleet.ChangeOfBundle || c.Action == fleet.ChangeChanged {
				return false
			}
			if last[c.Bundle] = c.Action; first[c.Bundle] == "" {
				first[c.Bundle], names = c.Action, append(names, c.Bundle)
			}
			return true
		})
		for _, line := range history.Summarize(changes, e.MoreChanges) {
			lines = append(lines, fmt.Sprintf("Undoes entry %d: %s", e.Number, line))
		}
	}
	for _, name := range names {
		switch {
		case first[name] != last[name]:
		case last[name] == fleet.ChangeAdded:
			lines = append(lines, fmt.Sprintf("Bundle %s was added since, and stays as it is.", name))
		default:
			lines = append(lines, fmt.Sprintf("Bundle %s was removed since, and is deployed again.", name))
		}
	}
	return lines
}

// placesOf says what the clusters run now, and how many may change at once.
func placesOf(bundles []*fleet.Bundle) (lines []string) {
	const few = 10
	for _, b := range bundles[:min(len(bundles), few)] {
		for _, group := range b.Status.Running {
			clusters := console.Clusters(group.Clusters, b.Namespace, few)
			lines = append(lines, fmt.Sprintf("Bundle %s now: %s, %s, on %s", b.Name,
				cmp.Or(inventory.Describe(group.Running), "deployed"), group.State, clusters))
		}
		if limit := b.Status.MaxUnavailable; limit < b.Status.Summary.DesiredReady {
			lines = append(lines, fmt.Sprintf("Bundle %s has maxUnavailable %d of %d.",
				b.Name, limit, b.Status.Summary.DesiredReady))
		}
	}
	if len(bundles) > few {
		lines = append(lines, fmt.Sprintf("There are %d more Bundles.", len(bundles)-few))
	}
	return lines
}
