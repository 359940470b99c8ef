package notifier

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/controllers/notifier/receiver"
	"github.com/drover-io/drover/pkg/internal/desired/notification"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/window"
)

// maxRejections is how often a message that the receiver rejects is tried. That takes about a quarter of an hour.
const maxRejections = 10

var backoff = fault.Backoff{First: time.Second, Max: 5 * time.Minute, Jitter: 0.2}

// sender sends one Notifier's messages, one at a time and outside its reconciles. Only a reconcile calls its methods.
type sender struct {
	ctx  context.Context
	stop context.CancelFunc
	// wake asks for a reconcile.
	wake func()

	// underWay gets the outcome of the message that is being sent, and is nil if none is.
	underWay chan outcome
	// outcome is kept until the state that has it is stored.
	outcome *outcome
	// receiver holds back all messages, and rejected single ones, by ID.
	receiver retry
	rejected map[string]retry
	// version is that of the receiver that these are about.
	version string

	// failure, lastDelivery and test are for the status.
	failure      string
	lastDelivery *metav1.Time
	test         drover.NotifierTest
}

type retry struct {
	failures int
	at       time.Time
}

func (r retry) failed(now time.Time) retry {
	return retry{r.failures + 1, now.Add(backoff.Delay(r.failures))}
}

type outcome struct {
	// id is the message's, and test the request if it was a test.
	id, test string
	// version is that of the receiver that it went to.
	version string
	at      time.Time
	err     error
}

// newSender starts from the status, so that a restart neither repeats a test nor hides a failure.
func newSender(ctx context.Context, n *drover.Notifier, wake func()) sender {
	s := sender{wake: wake, rejected: map[string]retry{}, lastDelivery: n.Status.LastDelivery}
	s.ctx, s.stop = context.WithCancel(ctx)
	s.test = *cmp.Or(n.Status.Test, &drover.NotifierTest{})
	ready := status.Find(n.Status.Conditions, fleet.ConditionReady)
	accepted := status.IsTrue(n.Status.Conditions, fleet.ConditionAccepted)
	if accepted && ready != nil && ready.Reason == fleet.ReasonError {
		s.failure = ready.Message
	}
	return s
}

// collect notes in state what has become of the last message. With a new version of the receiver, retries start anew.
func (s *sender) collect(state *notification.State, version string) {
	select {
	case o := <-s.underWay:
		s.underWay, s.outcome = nil, &o
		s.note(o)
	default:
	}
	if s.version != "" && s.version != version {
		s.receiver, s.failure, state.NotBefore = retry{}, "", time.Time{}
		clear(s.rejected)
	}
	s.version = version
	switch o := s.outcome; {
	case o == nil:
	case o.err == nil:
		state.Delivered(o.id)
	case s.rejected[o.id].failures >= maxRejections:
		state.Drop(o.id)
	case fault.Delay(o.err) > 0 && o.version == version:
		state.NotBefore = o.at.Add(fault.Delay(o.err)).UTC()
	}
}

func (s *sender) note(o outcome) {
	if o.test != "" {
		s.test = drover.NotifierTest{Request: o.test}
	}
	switch {
	case o.err == nil:
		s.receiver, s.failure, s.lastDelivery = retry{}, "", new(metav1.NewTime(o.at).Rfc3339Copy())
		return
	case o.test != "":
		s.test.Error = o.err.Error()
	case o.version != s.version:
	case errors.As(o.err, new(receiver.RejectedError)):
		s.rejected[o.id] = s.rejected[o.id].failed(o.at)
	default:
		s.receiver = s.receiver.failed(o.at)
	}
	if o.version == s.version {
		s.failure = "a message could not be delivered: " + o.err.Error()
	}
}

// sendNext sends the oldest message that is due. If there are only others, it returns when the first of those is.
func (s *sender) sendNext(to *receiver.Receiver, state *notification.State) (retryAt time.Time) {
	maps.DeleteFunc(s.rejected, func(id string, _ retry) bool {
		return !slices.ContainsFunc(state.Outbox, func(m notification.Message) bool { return m.ID == id })
	})
	if s.underWay != nil {
		return time.Time{}
	}
	for _, m := range state.Outbox {
		due := slices.MaxFunc([]time.Time{state.NotBefore, s.receiver.at, s.rejected[m.ID].at}, time.Time.Compare)
		if !time.Now().Before(due) {
			s.send(to, m, "")
			return time.Time{}
		}
		retryAt = window.Earlier(retryAt, due)
	}
	return retryAt
}

// sendTest tries a test message once, ahead of those that wait. A refusal is its result at once.
func (s *sender) sendTest(to *receiver.Receiver, request string, m notification.Message, refusal error) {
	if refusal != nil {
		s.test = drover.NotifierTest{Request: request, Error: refusal.Error()}
	} else if s.underWay == nil {
		s.send(to, m, request)
	}
}

func (s *sender) send(to *receiver.Receiver, m notification.Message, test string) {
	done, o := make(chan outcome, 1), outcome{id: m.ID, test: test, version: s.version}
	s.underWay = done
	go func() {
		o.err = to.Send(s.ctx, m)
		o.at = time.Now()
		done <- o
		s.wake()
	}()
}
