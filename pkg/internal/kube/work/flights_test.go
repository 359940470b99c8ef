package work

import (
	"context"
	"errors"
	"testing"
)

func TestFlightEndsWithItsLastCaller(t *testing.T) {
	var flights Flights[string]
	finish := make(chan struct{})
	join := func() *Flight[string] {
		return flights.Join(t.Context(), "key", func(ctx context.Context, _ *Flight[string]) (string, error) {
			select {
			case <-finish:
			case <-ctx.Done():
			}
			return "result", ctx.Err()
		})
	}
	shared := join()
	shared.Detach()
	if leaving, staying := join(), join(); leaving != shared || staying != shared {
		t.Fatal("callers do not share a flight")
	}
	shared.Abandon()
	later := join()
	if later == shared {
		t.Fatal("an abandoned flight took a new caller")
	}
	later.Abandon()
	if <-later.Done; !errors.Is(later.Err, context.Canceled) {
		t.Errorf("a flight without callers ended with %v", later.Err)
	}
	close(finish)
	if <-shared.Done; shared.Err != nil || shared.Value != "result" {
		t.Errorf("the caller that stayed got %q, %v", shared.Value, shared.Err)
	}
}
