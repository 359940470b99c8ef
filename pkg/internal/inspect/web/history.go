package web

import (
	"cmp"
	"slices"
	"strconv"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/history"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// releaseHistory is the tab that shows "drover history".
type releaseHistory struct {
	releaseHeader
	Answer answer[*history.Report]
	// Rows have the latest first.
	Rows []historyRow
}

type historyRow struct {
	fleet.HistoryEntry
	State   state
	Current bool
	Lines   []string
	// Button is nil unless a rollback can return to the entry.
	Button *button
}

var outcomeStates = map[fleet.HistoryOutcome]state{
	fleet.OutcomeReady: stateReady, fleet.OutcomeFailed: stateFailed, fleet.OutcomeRolledBack: stateRolledBack,
	fleet.OutcomeProgressing: stateRollingOut, fleet.OutcomeNoClusters: stateNoClusters,
}

func historyTab(r request, h releaseHeader) (page, error) {
	body := releaseHistory{releaseHeader: h, Answer: r.historyOf(h.release)}
	report := body.Answer.Value
	if report == nil {
		return page{Body: body}, nil
	}
	for i, e := range slices.Backward(report.Entries) {
		row := historyRow{
			HistoryEntry: e, State: cmp.Or(outcomeStates[e.Outcome], state{toneIdle, string(e.Outcome)}),
			Current: e.Number == report.Current, Lines: history.Summarize(e.Changes, e.MoreChanges),
		}
		if h.Kind != "HelmChart" && i < len(report.Entries)-1 && !row.Current && e.Unavailable == "" {
			row.Button = new(r.button(rollBack, report.Object, "to", strconv.FormatInt(e.Number, 10)))
			row.Button.Label += " to " + strconv.FormatInt(e.Number, 10)
		}
		body.Rows = append(body.Rows, row)
	}
	return page{Body: body}, nil
}

func (r request) historyOf(release *release) answer[*history.Report] {
	if chart, isChart := release.object.(*helmv1.HelmChart); isChart {
		inputs := chart.ResourceVersion
		return r.histories.get(r.server, release.Ref, inputs, func(view *live.View) (*history.Report, error) {
			report, _, err := history.ReadHelmChart(view, chart)
			return report, err
		})
	}
	object, err := action.WithHistory(r.view, release.object)
	if err != nil {
		return answer[*history.Report]{Known: true, Err: err}
	}
	return answer[*history.Report]{Known: true, Value: history.Of(object)}
}
