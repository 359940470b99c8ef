package e2e

import (
	"errors"
	"slices"
	"time"
)

// Now fails the test unless every check passes at once.
func (w *workspace) Now(checks ...check) {
	w.t.Helper()
	var errs []error
	for _, c := range checks {
		errs = append(errs, c())
	}
	noError(w.t, errors.Join(errs...))
}

// Eventually waits until all the checks pass in one round.
func (w *workspace) Eventually(checks ...check) {
	w.t.Helper()
	w.Within(*patience, checks...)
}

// Within is Eventually with a limit of its own, for what takes a time-out to happen.
func (w *workspace) Within(limit time.Duration, checks ...check) {
	w.t.Helper()
	deadline, pause := time.Now().Add(limit), 40*time.Millisecond
	checks = slices.Clone(checks)
	for {
		noError(w.t, w.Server.crashed())
		var err error
		failed := slices.IndexFunc(checks, func(c check) bool {
			err = c()
			return err != nil
		})
		if failed < 0 {
			return
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("after %s: %v", limit, err)
		}
		// Ask first what failed last, so that waiting costs one request a round.
		checks[0], checks[failed] = checks[failed], checks[0]
		time.Sleep(pause)
		pause = min(pause*5/4, 500*time.Millisecond)
	}
}

// Consistently checks that something stays as it is although Drover has had its chance to change
// it: before, between and after two rounds through the controllers and the workspace's deployers.
func (w *workspace) Consistently(checks ...check) {
	w.t.Helper()
	w.Now(checks...)
	for range 2 {
		w.Barrier()
		w.reconcileDeployments()
		w.Now(checks...)
	}
}
