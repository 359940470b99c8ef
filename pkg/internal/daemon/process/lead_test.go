package process

import (
	"testing"
	"time"

	"k8s.io/client-go/tools/leaderelection"
)

func TestALeaderStopsBeforeItsLeaseRunsOut(t *testing.T) {
	valid := 0
	for lease := time.Second; lease <= time.Minute; lease += time.Second {
		for renew := time.Duration(0); renew <= lease; renew += lease / 20 {
			for retry := time.Duration(0); retry <= renew; retry += lease / 50 {
				timings := Timings{LeaseDuration: lease, RenewDeadline: renew, RetryPeriod: retry}
				if timings.Validate() != nil {
					continue
				}
				valid++
				poll, deadline := timings.Poll(), timings.electorDeadline()
				if stops := poll + deadline; stops >= lease || stops <= retry || float64(deadline) <= leaderelection.JitterFactor*float64(poll) {
					t.Fatalf("%+v: the elector polls every %s, for %s", timings, poll, deadline)
				}
			}
		}
	}
	if err := DefaultTimings.Validate(); err != nil || valid == 0 {
		t.Errorf("%d timings are valid, and the defaults have the error %v", valid, err)
	}
}
