package overview

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// minInterval keeps a rollout to a thousand clusters from causing a thousand readings.
const minInterval = 200 * time.Millisecond

// Follow calls show with first, and again each time the report changes, until
// show returns true or ctx ends. A failed reading goes to warn and is tried again,
// since a rollout can outlast a restart of the API server. It returns the last report.
func Follow(
	ctx context.Context, client *live.Client, first *Report, show func(*Report) (done bool), warn func(error),
) (*Report, error) {
	last := first
	if show(last) {
		return last, nil
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changed := client.Changes(ctx, first.request.Watched()...)
	// An object deleted before its watch opened sends no event.
	tick := time.NewTicker(10 * time.Second)
	defer tick.Stop()
	warned := ""
	for {
		select {
		case <-ctx.Done():
			return last, ctx.Err()
		case <-changed:
		case <-tick.C:
		}
		started := time.Now()
		report, err := Read(live.NewView(ctx, client), first.request)
		switch {
		case ctx.Err() != nil:
		case errors.As(err, new(*live.NotFoundError)):
			return last, err
		case err != nil:
			if err.Error() != warned {
				warned = err.Error()
				warn(err)
			}
		case !reflect.DeepEqual(report, last):
			if last, warned = report, ""; show(last) {
				return last, nil
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(max(minInterval, time.Since(started))):
		}
	}
}
