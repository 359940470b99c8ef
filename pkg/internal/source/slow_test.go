package source

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// heldSite answers once it is released, and says when a request arrives or is given up.
type heldSite struct {
	*site
	arrived, dropped chan struct{}
	release          chan struct{}
}

func newHeldSite(t *testing.T) (*heldSite, Ref) {
	h := &heldSite{newSite().publish(t, "1.0.0", ""), make(chan struct{}, 9), make(chan struct{}, 9), make(chan struct{})}
	return h, Ref{Chart: "app", Version: "1.0.0", Repo: serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.arrived <- struct{}{}
		select {
		case <-h.release:
			h.ServeHTTP(w, r)
		case <-r.Context().Done():
			h.dropped <- struct{}{}
		}
	})).URL}
}

func TestDownloadEndsWithItsLastCaller(t *testing.T) {
	held, ref := newHeldSite(t)
	charts := NewCharts(Options{})
	ctx, leave := context.WithCancel(t.Context())
	go func() {
		<-held.arrived
		leave()
	}()
	_, err := charts.Load(ctx, ref, Access{})
	wantError(t, err, "canceled")
	<-held.dropped
	close(held.release)
	wantChart(t, charts, ref, Access{}, "1.0.0", "")
}

func TestLateAnswerIsWaitedFor(t *testing.T) {
	held, ref := newHeldSite(t)
	ref.Version = ""
	charts := NewCharts(Options{StallTimeout: 200 * time.Millisecond})
	for range 2 {
		_, err := charts.Load(t.Context(), ref, Access{})
		wantError(t, err, "has not started its answer", "stays open")
	}
	close(held.release)
	for {
		_, err := charts.Load(t.Context(), ref, Access{})
		if err == nil {
			break
		}
		wantError(t, err, "has not started its answer")
	}
	held.wantCounts(t, "/index.yaml", 1, 1)
	if len(held.dropped) > 0 {
		t.Error("a request was given up")
	}
}

func TestCachedChartDoesNotWaitForASilentServer(t *testing.T) {
	repo := newSite().publish(t, "1.0.0", "")
	var silent atomic.Bool
	ref := Ref{Chart: "app", Version: "1.0.0", Repo: serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if silent.Load() {
			<-t.Context().Done()
		}
		repo.ServeHTTP(w, r)
	})).URL}
	charts, advance := newCharts(Options{StallTimeout: time.Second})
	wantChart(t, charts, ref, Access{}, "1.0.0", "")
	silent.Store(true)
	advance(time.Hour)
	wantChart(t, charts, ref, Access{}, "1.0.0", "")
}

func TestIndexDoesNotWaitForAnothersParse(t *testing.T) {
	charts := NewCharts(Options{})
	charts.parsing <- struct{}{} // another repository's index is being parsed, for as long as the test lasts
	for _, index := range []string{
		"entries: {app: [{name: app, version: 1.0.0, urls: [app.tgz]}]}",
		"entries:\n  app:\n  - name: app\n    version: 1.0.0\n    urls: [app.tgz]\n    description: " + strings.Repeat("x", 2*smallIndex),
	} {
		repo := newSite()
		repo.put("/index.yaml", []byte(index))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		_, err := charts.Resolve(ctx, Ref{Repo: serve(t, repo).URL, Chart: "app"}, Access{}, 0)
		cancel()
		must(t, err)
	}
}
