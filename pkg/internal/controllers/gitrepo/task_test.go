package gitrepo

import (
	"testing"
	"time"

	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

func TestAHangingHostLeavesSlotsForOthers(t *testing.T) {
	ctx := t.Context()
	queues := newHostQueues(work.Options{Slots: []*work.Slots{work.NewSlots(buildSlots)}}, buildSlotsPerHost)
	started, done := make(chan struct{}, 100), make(chan struct{})
	for range cap(started) {
		queues.add(ctx, gitsource.URL{Host: "hangs"}, func() {
			started <- struct{}{}
			<-ctx.Done()
		})
	}
	for range buildSlotsPerHost {
		<-started
	}
	queues.add(ctx, gitsource.URL{Host: "works"}, func() { close(done) })
	select {
	case <-done:
	case <-time.After(3 * time.Second):
		t.Error("the healthy host's task waits behind the others")
	}
}
