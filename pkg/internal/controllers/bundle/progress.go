package bundle

import (
	"fmt"
	"strings"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// warnAfter is how long objects may be not ready without a Warning, unless the Bundle has a progress deadline.
const warnAfter = 45 * time.Second

// overdueNote reports the clusters whose objects have been not ready for too long.
func overdueNote(b *fleet.Bundle, st *state, deployments []status.Deployment, out *report) status.Note {
	deadline, err := time.ParseDuration(strings.TrimSpace(b.Annotations[fleet.AnnotationProgressDeadline]))
	if err != nil || deadline <= 0 {
		deadline = warnAfter
	}
	before, reported := st.notReadySince, status.IsTrue(b.Status.Conditions, fleet.ConditionProgressDeadlineExceeded)
	st.notReadySince = map[string]time.Time{}
	var clusters []string
	var objects string
	for _, d := range deployments {
		// A failure has a Warning of its own.
		if d.State != fleet.NotReady || len(d.NonReady) == 0 || d.Failed && !reported {
			continue
		}
		since, known := before[d.Cluster]
		// What was reported before a restart stays so, and gets no second Event.
		if !known && (before != nil || !reported) {
			since = out.now
		}
		st.notReadySince[d.Cluster] = since
		if waited := out.now.Sub(since); waited < deadline {
			out.recheckIn(deadline - waited)
		} else if clusters = append(clusters, d.Cluster); objects == "" {
			objects = status.ObjectsMessage(nil, d.NonReady)
		}
	}
	if len(clusters) == 0 {
		return status.Note{}
	}
	return status.Note{Reason: string(fleet.NotReady), Message: fmt.Sprintf(
		"not ready after %s on %s: %s; see the Events and pods there, or allow more time with the annotation %s",
		deadline, rollout.List(clusters, 10), objects, fleet.AnnotationProgressDeadline)}
}
