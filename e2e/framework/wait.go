package framework

import (
	"errors"
	"slices"
	"time"
)

// Now fails the test unless every check passes at once.
func (w *Workspace) Now(checks ...Check) {
	w.T.Helper()
	var errs []error
	for _, c := range checks {
		errs = append(errs, c())
	}
	NoError(w.T, errors.Join(errs...))
}

// Eventually waits until all the checks pass in one round.
func (w *Workspace) Eventually(checks ...Check) {
	w.T.Helper()
	w.Within(*WaitLimit, checks...)
}

// Within is Eventually with a limit of its own, for what takes a time-out to happen.
func (w *Workspace) Within(limit time.Duration, checks ...Check) {
	w.T.Helper()
	deadline, pause := time.Now().Add(limit), 40*time.Millisecond
	checks = slices.Clone(checks)
	for {
		NoError(w.T, w.Server.crashed())
		var err error
		failed := slices.IndexFunc(checks, func(c Check) bool {
			err = c()
			return err != nil
		})
		if failed < 0 {
			return
		}
		if time.Now().After(deadline) {
			w.T.Fatalf("after %s: %v", limit, err)
		}
		// Ask first what failed last, so that waiting costs one request a round.
		checks[0], checks[failed] = checks[failed], checks[0]
		time.Sleep(pause)
		pause = min(pause*5/4, 500*time.Millisecond)
	}
}

// Consistently checks that something stays as it is although Drover has had its chance to change
// it: before, between and after two rounds through the controllers and the workspace's deployers.
func (w *Workspace) Consistently(checks ...Check) {
	w.T.Helper()
	w.Now(checks...)
	for range 2 {
		w.Barrier()
		w.reconcileDeployments()
		w.Now(checks...)
	}
}
