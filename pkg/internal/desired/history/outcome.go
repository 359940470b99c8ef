package history

import (
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// OutcomeOf judges the Bundles that hold one entry. It is empty while a status describes something earlier.
func OutcomeOf(bundles ...*fleet.Bundle) fleet.HistoryOutcome {
	var clusters int
	var rolledBack, failed, progressing bool
	for _, b := range bundles {
		conditions, ready := b.Status.Conditions, status.BundleReady(b)
		if ready == nil {
			return ""
		}
		clusters += b.Status.Summary.DesiredReady
		// A Bundle of a GitRepo can be rolled back by itself.
		rolledBack = rolledBack || status.IsTrue(conditions, fleet.ConditionRolledBack) || b.Status.Rollback != nil
		failed = failed || ready.Reason == fleet.ReasonError ||
			status.IsTrue(conditions, fleet.ConditionProgressDeadlineExceeded)
		progressing = progressing || b.Status.Summary.Ready < b.Status.Summary.DesiredReady
	}
	switch {
	case rolledBack:
		return fleet.OutcomeRolledBack
	case clusters > 0 && !progressing:
		return fleet.OutcomeReady
	case failed:
		return fleet.OutcomeFailed
	case progressing:
		return fleet.OutcomeProgressing
	}
	return fleet.OutcomeNoClusters
}

// Follow gives the entry that is deployed the outcome that was just seen, which may be empty.
func (e *Entry) Follow(seen fleet.HistoryOutcome) {
	switch {
	case e.Incomplete:
		e.Outcome = fleet.OutcomeFailed
	case seen == "":
	case e.Outcome != fleet.OutcomeReady || seen == fleet.OutcomeRolledBack:
		e.Outcome = seen
	}
}
