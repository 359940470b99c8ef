package cluster

import (
	"testing"
	"time"
)

func TestAnAgentIsSilentOnlyIfItCouldHaveReported(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(1e9+second), 0) }
	seen := func(sent, received, lifetime int) beat {
		return beat{}.after(at(sent), time.Duration(lifetime)*time.Second, at(received))
	}
	long := at(-1000)
	for name, c := range map[string]struct {
		lease, report  beat
		answeringSince time.Time
		now            int
		want           liveness
		until          time.Time
	}{
		"by its Lease":             {seen(0, 0, 140), seen(-900, -900, 50), long, 139, heard, at(140)},
		"by its reports alone":     {beat{}, seen(0, 0, 50), long, 49, heard, at(50)},
		"downgraded":               {seen(-500, -500, 140), seen(0, 0, 50), long, 10, heard, at(50)},
		"overdue":                  {seen(0, 0, 140), seen(0, 0, 50), long, 140, silent, time.Time{}},
		"during an outage":         {seen(0, 0, 140), seen(0, 0, 50), time.Time{}, 200, excused, at(340)},
		"after an outage":          {seen(0, 0, 140), seen(0, 0, 50), at(300), 439, excused, at(440)},
		"still gone after it":      {seen(0, 0, 140), seen(0, 0, 50), at(300), 440, silent, time.Time{}},
		"stale at a start":         {seen(0, 300, 50), seen(0, 300, 50), at(300), 300, excused, at(350)},
		"a Lease that never ends":  {seen(0, 0, 1e9), beat{}, long, 500, silent, time.Time{}},
		"the same heartbeat again": {seen(0, 0, 50).after(at(0), time.Minute, at(49)), beat{}, long, 50, silent, time.Time{}},
		"a clock that is behind":   {seen(-900, 0, 50).after(at(-885), time.Minute, at(15)), beat{}, long, 60, heard, at(75)},
	} {
		if got, until := judge(c.lease, c.report, c.answeringSince, at(c.now)); got != c.want || !until.Equal(c.until) {
			t.Errorf("%s: %v until %v, want %v until %v", name, got, until, c.want, c.until)
		}
	}
}
