package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	entries "github.com/drover-io/drover/pkg/internal/desired/history"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// ReadHelmChart returns a HelmChart's history from Helm's records, which takes the right to list them.
// unreadable names the records that are left out.
func ReadHelmChart(view *live.View, chart *helmv1.HelmChart) (_ *Report, unreadable []string, _ error) {
	kind := live.RecordKind(chart)
	query := live.Query{Kind: kind, Namespace: helmchart.Namespace(chart), Labels: "owner=helm,name=" + chart.Name}
	records, err := view.Objects(query)
	if err != nil {
		return nil, nil, fmt.Errorf("the history of a HelmChart is in Helm's records: %w", err)
	}
	var revisions []release.RecordedRevision
	for _, record := range records {
		// The error can quote the record.
		if revision, err := release.ReadRevision(release.RecordData(record)); err == nil {
			revisions = append(revisions, revision)
		} else {
			unreadable = append(unreadable, live.RefOf(record).String()+" cannot be read as a record of Helm's")
		}
	}
	return ofHelmChart(chart, revisions), unreadable, nil
}

// ofHelmChart has one entry for each revision, with its number.
func ofHelmChart(chart *helmv1.HelmChart, revisions []release.RecordedRevision) *Report {
	revisions = slices.SortedFunc(slices.Values(revisions), func(a, b release.RecordedRevision) int {
		return cmp.Compare(a.Number, b.Number)
	})
	r := &Report{Object: live.RefOf(chart), Entries: []fleet.HistoryEntry{}}
	for i, revision := range revisions {
		e := entries.Entry{HistoryEntry: fleet.HistoryEntry{
			Number: int64(revision.Number), Time: metav1.NewTime(revision.Time),
			Chart: revision.Chart, Version: revision.Version, Outcome: fleet.OutcomeProgressing,
		}}
		last := i == len(revisions)-1
		switch {
		case revision.Deployed:
			e.Outcome, r.Current = fleet.OutcomeReady, e.Number
		case !last && revisions[i+1].RollbackTo > 0:
			e.Outcome = fleet.OutcomeRolledBack
		case revision.Failed:
			e.Outcome = fleet.OutcomeFailed
		case !last:
			e.Outcome = fleet.OutcomeSuperseded
		}
		var changes []entries.Change
		if i > 0 {
			changes = entries.SpecChanges(specOf(revisions[i-1]), specOf(revision))
		}
		e.List(changes)
		// Kubernetes knows who wrote the spec that it has now, and no earlier one.
		if manager := entries.Manager(chart.ManagedFields, nil); last && manager != nil {
			e.Manager = manager.Manager
		}
		r.Entries = append(r.Entries, e.HistoryEntry)
	}
	r.Entries = r.Entries[max(0, len(r.Entries)-entries.Length):]
	return r
}

func specOf(revision release.RecordedRevision) *fleet.BundleSpec {
	helm := &fleet.HelmOptions{Chart: revision.Chart, Version: revision.Version}
	if len(revision.Values) > 0 {
		raw, _ := json.Marshal(revision.Values) // They were decoded from JSON.
		helm.Values = &apiextensionsv1.JSON{Raw: raw}
	}
	return &fleet.BundleSpec{BundleDeploymentOptions: fleet.BundleDeploymentOptions{Helm: helm}}
}
