package source

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

func TestRepositoryChoosesVersions(t *testing.T) {
	repo := newSite()
	for _, version := range []string{"1.2.0", "1.10.0", "v1.9.0", "2.0.0-rc.1", "0.5.0+up1"} {
		repo.publish(t, version, "")
	}
	url := serve(t, repo).URL
	charts := NewCharts(Options{})
	for asked, want := range map[string]string{
		"": "1.10.0", "*": "1.10.0", "1.2": "1.2.0", "~1.9": "v1.9.0", "1.9.0": "v1.9.0", "v1.2.0": "1.2.0",
		">=1.0.0 <1.10.0": "v1.9.0", ">=2.0.0-0": "2.0.0-rc.1", "0.5.0": "0.5.0+up1", " 0.5.0+up1\n": "0.5.0+up1",
	} {
		for _, suffix := range []string{"", "/", "//", "/index.yaml"} {
			wantChart(t, charts, Ref{Repo: url + suffix, Chart: "app", Version: asked}, Access{}, want, "")
		}
	}
	if _, sent := repo.counts("/index.yaml"); sent != 1 {
		t.Errorf("the index was sent %d times", sent)
	}

	for _, missing := range []string{"3.x", "0.5.0+up2"} {
		_, err := charts.Load(t.Context(), Ref{Repo: url, Chart: "app", Version: missing}, Access{})
		wantError(t, err, missing, "not found", "2.0.0-rc.1, 1.10.0, v1.9.0")
	}
	_, err := charts.Load(t.Context(), Ref{Repo: url, Chart: "other"}, Access{})
	wantError(t, err, `chart "other"`, "not found")

	repo.publish(t, "1.11.0", "")
	wantChart(t, charts, Ref{Repo: url, Chart: "app"}, Access{}, "1.11.0", "")
}

func TestConcurrentLoadsShareOneDownload(t *testing.T) {
	repo := newSite().publish(t, "1.0.0", "")
	ref := Ref{Repo: serve(t, repo).URL, Chart: "app", Version: "1.0.0"}
	var kinds []string
	charts := NewCharts(Options{OnFetch: func(kind string, _ error) { kinds = append(kinds, kind) }})

	var group sync.WaitGroup
	for i := range 300 {
		group.Go(func() {
			loaded, err := charts.Load(t.Context(), ref, Access{})
			if err != nil {
				t.Error(err)
				return
			}
			image := loaded.Values["image"].(map[string]any)
			if image["tag"] != "one" {
				t.Errorf("another caller's value: %v", image["tag"])
			}
			image["tag"] = i
		})
	}
	group.Wait()
	repo.wantCounts(t, "/index.yaml", 1, 1)
	repo.wantCounts(t, "/app-1.0.0.tgz", 1, 1)
	if fmt.Sprint(kinds) != "[index chart]" {
		t.Errorf("reported fetches %v", kinds)
	}
}

func TestIndexIsRevalidated(t *testing.T) {
	repo := newSite().publish(t, "1.0.0", "")
	ref := Ref{Repo: serve(t, repo).URL, Chart: "app"}
	charts, advance := newCharts(Options{})
	resolve := func(want string) {
		t.Helper()
		got, err := charts.Resolve(t.Context(), ref, Access{}, time.Minute)
		if err != nil || got != want {
			t.Fatalf("resolved %q, %v; want %s", got, err, want)
		}
	}
	resolve("1.0.0")
	advance(2 * time.Minute)
	resolve("1.0.0")
	repo.wantCounts(t, "/index.yaml", 2, 1)

	repo.publish(t, "1.1.0", "")
	resolve("1.0.0")
	advance(2 * time.Minute)
	resolve("1.1.0")
	repo.wantCounts(t, "/index.yaml", 3, 2)
}

func TestMissingVersionAsksAgainAndBacksOff(t *testing.T) {
	repo := newSite().publish(t, "1.0.0", "")
	url := serve(t, repo).URL
	charts, advance := newCharts(Options{})
	wantChart(t, charts, Ref{Repo: url, Chart: "app", Version: "1.0.0"}, Access{}, "1.0.0", "")
	repo.publish(t, "1.1.0", "")
	wantChart(t, charts, Ref{Repo: url, Chart: "app", Version: "1.1.0"}, Access{}, "1.1.0", "")

	var err error
	for range 20 {
		_, err = charts.Load(t.Context(), Ref{Repo: url, Chart: "app", Version: "1.2.0"}, Access{})
		wantError(t, err, "not found")
	}
	if fault.IsPermanent(err) || fault.Delay(err) <= 0 {
		t.Errorf("want a transient error with a delay, got %#v", err)
	}
	repo.wantCounts(t, "/index.yaml", 3, 2)
	repo.publish(t, "1.2.0", "")
	advance(fault.Delay(err))
	wantChart(t, charts, Ref{Repo: url, Chart: "app", Version: "1.2.0"}, Access{}, "1.2.0", "")
}

func TestIndexDigestIsVerified(t *testing.T) {
	repo := newSite().publish(t, "1.0.0", "first").publish(t, "2.0.0", "first")
	url := serve(t, repo).URL
	charts := NewCharts(Options{})
	repo.put("/app-1.0.0.tgz", appChart(t, "1.0.0", "swapped"))
	_, err := charts.Load(t.Context(), Ref{Repo: url, Chart: "app", Version: "1.0.0"}, Access{})
	wantError(t, err, "digest mismatch")

	repo.publish(t, "2.0.0", "published again")
	wantChart(t, charts, Ref{Repo: url, Chart: "app", Version: "2.0.0"}, Access{}, "2.0.0", "published again")
}

func TestIndexLinks(t *testing.T) {
	files := newSite()
	files.put("/pool/app.tgz", appChart(t, "1.0.0", ""))
	plain := serve(t, files)
	secure, ca := serveTLS(t, files)
	for link, refusal := range map[string]string{
		"../pool/app.tgz":            "",
		"/pool/app.tgz":              "",
		secure.URL + "/pool/app.tgz": "",
		plain.URL + "/pool/app.tgz":  "plain HTTP",
		"file:///pool/app.tgz":       "never from the server's disk",
	} {
		files.put("/stable/index.yaml", fmt.Appendf(nil, "entries:\n  app:\n  - name: app\n    version: 1.0.0\n    urls: [%q]\n", link))
		_, err := NewCharts(Options{}).Load(t.Context(), Ref{Repo: secure.URL + "/stable", Chart: "app"}, Access{CA: ca})
		if refusal == "" {
			must(t, err)
		} else {
			wantError(t, err, refusal)
		}
	}
}

func TestRepositoryQueryOpensItsArchives(t *testing.T) {
	repo := newSite().publish(t, "1.0.0", "")
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "sig=abc" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		repo.ServeHTTP(w, r)
	})).URL
	charts := NewCharts(Options{})
	wantChart(t, charts, Ref{Repo: url + "?sig=abc", Chart: "app"}, Access{}, "1.0.0", "")
	_, err := charts.Load(t.Context(), Ref{Repo: url, Chart: "app"}, Access{})
	wantError(t, err, "403")
}

func TestArchiveURL(t *testing.T) {
	files := newSite()
	first := appChart(t, "1.0.0", "first")
	files.put("/app.tgz", first)
	ref := Ref{Chart: serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		files.ServeHTTP(w, r)
	})).URL + "/app.tgz"}
	charts, advance := newCharts(Options{})

	data, err := charts.Archive(t.Context(), ref, Access{})
	if err != nil || !bytes.Equal(data, first) {
		t.Fatalf("got other bytes, %v", err)
	}
	advance(time.Hour)
	wantChart(t, charts, ref, Access{}, "1.0.0", "first")
	files.wantCounts(t, "/app.tgz", 2, 1)
	files.put("/app.tgz", appChart(t, "1.0.0", "second"))
	advance(movingMaxAge)
	wantChart(t, charts, ref, Access{}, "1.0.0", "second")
}

func TestRetryAfterIsHonoured(t *testing.T) {
	repo, other := newSite().publish(t, "1.0.0", ""), newSite().publish(t, "1.0.0", "")
	ref := Ref{Repo: serve(t, repo).URL, Chart: "app"}
	charts, advance := newCharts(Options{})
	repo.answer(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	_, first := charts.Load(t.Context(), ref, Access{})
	wantError(t, first, "429")
	if delay := fault.Delay(first); delay < 599*time.Second || delay > 661*time.Second {
		t.Errorf("delay is %s", delay)
	}

	repo.answer(nil)
	advance(500 * time.Second)
	if _, err := charts.Load(t.Context(), ref, Access{}); err == nil || err.Error() != first.Error() || fault.Delay(err) > 161*time.Second {
		t.Errorf("while backing off: %v, delay %s", err, fault.Delay(err))
	}
	repo.wantCounts(t, "/index.yaml", 1, 0)
	wantChart(t, charts, Ref{Repo: serve(t, other).URL, Chart: "app"}, Access{}, "1.0.0", "")
	advance(161 * time.Second)
	wantChart(t, charts, ref, Access{}, "1.0.0", "")
}

func TestBackoffGrowsToItsCap(t *testing.T) {
	repo := newSite()
	repo.answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	ref := Ref{Repo: serve(t, repo).URL, Chart: "app"}
	charts, advance := newCharts(Options{})
	var delays []time.Duration
	for range 16 {
		_, err := charts.Load(t.Context(), ref, Access{})
		delays = append(delays, fault.Delay(err))
		advance(fault.Delay(err))
	}
	if delays[0] > time.Second || delays[4] <= delays[1] || delays[15] > time.Minute || delays[15] < time.Minute/2 || delays[14] == delays[15] {
		t.Errorf("delays are %v", delays)
	}
}

func TestParseRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "NaN": 0, "7": 7 * time.Second, "99999999999999999999": maxRetryAfter,
		now.Add(time.Minute).Format(http.TimeFormat): time.Minute, now.Add(-time.Minute).Format(http.TimeFormat): 0,
	} {
		if got := RetryAfter(http.Header{"Retry-After": {text}}, now); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestCachedChartOutlivesAnOutageButNotARefusal(t *testing.T) {
	repo := newSite().publish(t, "1.0.0", "")
	ref := Ref{Repo: serve(t, repo).URL, Chart: "app", Version: "1.0.0"}
	charts, advance := newCharts(Options{})
	wantChart(t, charts, ref, Access{}, "1.0.0", "")

	advance(time.Hour)
	repo.answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	wantChart(t, charts, ref, Access{}, "1.0.0", "")
	_, err := charts.Resolve(t.Context(), Ref{Repo: ref.Repo, Chart: "app"}, Access{}, time.Minute)
	wantError(t, err, "503")

	advance(time.Hour)
	repo.answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	_, err = charts.Load(t.Context(), ref, Access{})
	wantError(t, err, "401")
}

func TestSilentServerTimesOut(t *testing.T) {
	for _, sends := range []string{"nothing", "header", "start"} {
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if sends == "start" {
				_, _ = w.Write([]byte("entries:"))
			}
			if sends != "nothing" {
				w.(http.Flusher).Flush()
			}
			<-t.Context().Done()
		})).URL
		_, err := NewCharts(Options{StallTimeout: 50 * time.Millisecond}).Load(t.Context(), Ref{Repo: url, Chart: "app"}, Access{})
		wantError(t, err, "timed out")
	}
}

func TestOversizedDownloadsAreRefused(t *testing.T) {
	announced := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(1<<30))
	})).URL
	endless := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for block, err := make([]byte, 1<<20), error(nil); err == nil; {
			_, err = w.Write(block)
		}
	})).URL
	for ref, want := range map[Ref]string{
		{Repo: announced, Chart: "app"}: "limit of 128 MiB for an index",
		{Chart: announced + "/a.tgz"}:   "limit of 32 MiB for a chart archive",
		{Chart: endless + "/a.tgz"}:     "limit of 32 MiB for a chart archive",
	} {
		_, err := NewCharts(Options{}).Load(t.Context(), ref, Access{})
		wantError(t, err, want)
	}
}

func TestCacheIsBounded(t *testing.T) {
	repo := newSite()
	url := serve(t, repo).URL
	charts := NewCharts(Options{CacheBytes: 64 << 10})
	for i := range 30 {
		version := fmt.Sprintf("1.%d.0", i)
		repo.publish(t, version, "")
		wantChart(t, charts, Ref{Repo: url, Chart: "app", Version: version}, Access{}, version, "")
		wantChart(t, charts, Ref{Repo: url, Chart: "app", Version: "1.0.0"}, Access{}, "1.0.0", "")
	}
	wantChart(t, charts, Ref{Repo: url, Chart: "app", Version: "1.1.0"}, Access{}, "1.1.0", "")
	repo.wantCounts(t, "/app-1.0.0.tgz", 1, 1)
	repo.wantCounts(t, "/app-1.1.0.tgz", 2, 2)
}

func BenchmarkCachedLoad(b *testing.B) {
	ref := Ref{Repo: serve(b, newSite().publish(b, "1.0.0", "")).URL, Chart: "app", Version: "1.0.0"}
	charts := NewCharts(Options{})
	b.ReportAllocs()
	for b.Loop() {
		_, err := charts.Load(b.Context(), ref, Access{Username: "reader", Password: "example"})
		must(b, err)
	}
}
