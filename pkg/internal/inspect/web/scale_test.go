package web

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	pageLimit = 100_000
	timeLimit = 300 * time.Millisecond
)

// Lists are full well below 50,000 deployments, so this fleet's pages are as large as pages get.
func TestEveryViewIsSmallWhateverItsNamesAndMessages(t *testing.T) {
	for _, g := range []generated{
		{releases: 60, clusters: 60, health: failing},
		{releases: 10, clusters: 700, health: mixed},
		{releases: 40, clusters: 30, health: failing, fromGit: true},
	} {
		g.suffix, g.text = "-"+strings.Repeat("x", 44), strings.Repeat(`"<&>`, 400)
		s := serve(t, g)
		for name, path := range g.views() {
			if size := len(s.get(t, path)); size >= pageLimit {
				t.Errorf("%s of %d releases on %d clusters has %d bytes", name, g.releases, g.clusters, size)
			}
		}
	}
}

// BenchmarkViews serves every view of fleets of 50,000 deployments. It fails for a view that is too large, or whose
// first request or mean is too slow. The first request is the one that finds nothing worked out in the background.
func BenchmarkViews(b *testing.B) {
	for _, g := range []generated{
		{releases: 50, clusters: 1000, health: healthy},
		{releases: 50, clusters: 1000, health: mixed},
		{releases: 50, clusters: 1000, health: failing},
		{releases: 500, clusters: 100, health: failing},
		{releases: 10, clusters: 5000, health: mixed},
		{releases: 50, clusters: 1000, health: failing, fromGit: true},
	} {
		name := fmt.Sprintf("%dx%d-%s", g.releases, g.clusters, g.health)
		if g.fromGit {
			name += "-git"
		}
		b.Run(name, func(b *testing.B) {
			s, views := serve(b, g), g.views()
			s.setPatience(usualPatience)
			for _, view := range slices.Sorted(maps.Keys(views)) {
				b.Run(view, func(b *testing.B) { benchmarkView(b, s, views[view]) })
			}
		})
	}
}

func benchmarkView(b *testing.B, s site, path string) {
	start := time.Now()
	body := s.get(b, path)
	first := time.Since(start)
	for strings.Contains(body, "aria-busy") {
		body = s.get(b, path)
	}
	for b.Loop() {
		body = s.get(b, path)
	}
	b.ReportMetric(float64(len(body))/1000, "KB")
	b.ReportMetric(float64(first.Milliseconds()), "first-ms")
	if mean := b.Elapsed() / time.Duration(b.N); len(body) >= pageLimit || max(first, mean) >= timeLimit {
		b.Errorf("%d bytes in %s, and in %s at first", len(body), mean, first)
	}
}
