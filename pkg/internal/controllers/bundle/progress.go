package bundle

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// warnAfter is how long objects may be not ready without a Warning, unless the Bundle has a progress deadline.
const warnAfter = 45 * time.Second

// noteOverdue reports the clusters whose objects have been not ready for too long.
func (p *pass) noteOverdue(deployments []status.Deployment) {
	deadline, err := time.ParseDuration(strings.TrimSpace(p.bundle.Annotations[fleet.AnnotationProgressDeadline]))
	if err != nil || deadline <= 0 {
		deadline = warnAfter
	}
	before, reported := p.memory.notReadySince, status.IsTrue(p.bundle.Status.Conditions, fleet.ConditionProgressDeadlineExceeded)
	p.memory.notReadySince = map[string]time.Time{}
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
			since = p.now
		}
		p.memory.notReadySince[d.Cluster] = since
		if waited := p.now.Sub(since); waited < deadline {
			p.again(deadline - waited)
		} else if clusters = append(clusters, d.Cluster); objects == "" {
			objects = status.ObjectsMessage(nil, d.NonReady)
		}
	}
	if len(clusters) > 0 {
		p.notes[fleet.ConditionProgressDeadlineExceeded] = status.Note{Reason: string(fleet.NotReady), Message: fmt.Sprintf(
			"not ready after %s on %s: %s; see the Events and pods there, or allow more time with the annotation %s",
			deadline, rollout.List(clusters, 10), objects, fleet.AnnotationProgressDeadline)}
	}
}

// warnOverdue records one Event for as long as the condition lasts, however its clusters and objects change.
func (p *pass) warnOverdue(before []fleet.Condition, written *fleet.Bundle) {
	const conditionType = fleet.ConditionProgressDeadlineExceeded
	c := status.Find(written.Status.Conditions, conditionType)
	if c == nil || status.IsTrue(before, conditionType) {
		return
	}
	var subject runtime.Object = written
	message := c.Message
	if owner := p.owner(); owner != nil {
		subject, message = owner, "Bundle "+written.Name+" is "+message
	}
	p.Recorder.Event(subject, corev1.EventTypeWarning, conditionType, status.Clip(message, 2<<10))
}
