package cluster

import (
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
)

// A beat is the time in an agent's last heartbeat, and when the server saw that. The two clocks need not agree.
type beat struct {
	sent, received time.Time
	// lifetime is how long the agent may then go unheard.
	lifetime time.Duration
}

func (b beat) expiry() time.Time { return b.received.Add(b.lifetime) }

// after returns the beat once the server has seen a heartbeat, which may be the one that it knows.
func (b beat) after(sent time.Time, lifetime time.Duration, now time.Time) beat {
	first := b.received.IsZero()
	if !first && b.sent.Equal(sent) {
		return b
	}
	next := beat{sent: sent, received: now, lifetime: min(lifetime, heartbeat.SilentAfter(heartbeat.SlowestAgent))}
	if first && now.Sub(sent) > next.lifetime {
		// Agents report to the API server, so they went on while this process was down.
		next.received = sent
	}
	return next
}

// afterReport is after for status.agent, which is the only heartbeat of an agent that renews no Lease.
func (b beat) afterReport(agent fleet.AgentStatus, now time.Time) beat {
	if agent.LastSeen == nil {
		return b
	}
	return b.after(agent.LastSeen.Time, heartbeat.SilentAfter(heartbeat.AgentEvery), now)
}

// liveness is what an agent's heartbeats say of it.
type liveness int

const (
	heard liveness = iota
	// excused is an agent that is overdue, and may have been unable to report.
	excused
	silent
)

// judge says whether an agent is silent, and until when its answer holds if no heartbeat comes.
// answeringSince is when the management cluster was found again after its last outage, and is zero during one.
// Agents back off meanwhile, so each then gets its whole lifetime once more.
func judge(lease, report beat, answeringSince, now time.Time) (_ liveness, until time.Time) {
	last := report
	if lease.expiry().After(report.expiry()) {
		last = lease
	}
	if answeringSince.IsZero() {
		answeringSince = now
	}
	switch grace := answeringSince.Add(max(lease.lifetime, report.lifetime)); {
	case now.Before(last.expiry()):
		return heard, last.expiry()
	case now.Before(grace):
		return excused, grace
	}
	return silent, time.Time{}
}
