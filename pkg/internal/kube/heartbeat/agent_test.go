package heartbeat

import (
	"testing"
	"time"
)

func TestAgentsReportMoreSlowlyInALargerFleet(t *testing.T) {
	for _, c := range []struct{ agents, current, want int }{
		{0, 0, 15}, {500, 0, 15}, {500, 15, 15}, {501, 15, 30}, {2000, 15, 60}, {2001, 60, 120}, {1e6, 0, 240},
		// One Cluster that comes and goes at a step changes nothing back.
		{500, 30, 30}, {401, 30, 30}, {400, 30, 15},
		// An agent can write its Cluster's status.
		{10, 1e6, 15}, {10, -1, 15},
	} {
		got := AgentInterval(c.agents, time.Duration(c.current)*time.Second)
		if got != time.Duration(c.want)*time.Second {
			t.Errorf("%d agents at %ds get %s, want %ds", c.agents, c.current, got, c.want)
		}
	}
}
