package e2e

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/drover-io/drover/e2e/sandbox"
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

// Consistently checks that something stays as it is although the server has had
// its chance to change it: before, between and after two Barriers.
func (w *workspace) Consistently(checks ...check) {
	w.t.Helper()
	w.Now(checks...)
	for range 2 {
		w.Barrier()
		w.Now(checks...)
	}
}

// A barrier is a release outside every test's workspace, whose upgrade shows that the server has got this far.
type barrier struct {
	mu    sync.Mutex
	repo  *sandbox.Repository
	round int
}

// Barrier sends an edit of its own through every queue of the server, and waits
// for it to reach a release. By then the server has had the events of what
// the test did before. It proves nothing about timers, such as back-off.
func (w *workspace) Barrier() {
	w.t.Helper()
	b := &w.Server.barrier
	at := &workspace{Server: w.Server, place: place{t: w.t, API: w.API, NS: "barrier", vars: map[string]string{"NS": "barrier"}}}
	kind := "HelmOp"
	if slices.Contains(w.Server.Args, "--controllers=helmchart") {
		kind = "HelmChart"
	}
	round := b.advance(at, kind)
	// A later round serves as well, so tests that wait at the same time share one upgrade.
	at.Eventually(func() error {
		data, err := at.data("ConfigMap", "barrier")
		if err != nil {
			return fmt.Errorf("the barrier: %w", err)
		}
		var reached int
		if _, err := fmt.Sscanf(data["values"], `{"round":%d}`, &reached); err != nil {
			return fmt.Errorf("the barrier: %w", err)
		}
		return expect(reached >= round, "the barrier is at round %d of %d", reached, round)
	})
}

func (b *barrier) advance(at *workspace, kind string) int {
	at.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.repo == nil {
		var err error
		b.repo, err = sandbox.NewRepository(sandbox.Access{}, sandbox.App("app", "1.0.0"))
		noError(at.t, err)
		at.Namespace(at.NS)
		if kind == "HelmOp" {
			at.Secret("kubeconfig", "value", string(at.API.Kubeconfig()))
			at.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: barrier}, spec: {kubeConfigSecret: kubeconfig}}")
		}
	}
	at.Set("REPO", b.repo.URL)
	b.round++
	if kind == "HelmOp" {
		at.HelmOp("barrier", fmt.Sprintf("helm: {values: {round: %d}}", b.round))
	} else {
		at.HelmChart("barrier", fmt.Sprintf("valuesContent: 'round: %d'", b.round))
	}
	return b.round
}

func (b *barrier) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.repo != nil {
		b.repo.Close()
	}
}
