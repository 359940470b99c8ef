package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

// listing is what is kept of an index or a tag list. It is never changed once cached.
type listing struct {
	revision
	// charts holds each chart's releases, highest first. A tag list has one chart, named "".
	charts map[string][]release
	// skipped counts malformed entries.
	skipped int
}

type release struct {
	version string
	// parsed is nil for a tag that can only be asked for by name.
	parsed *semver.Version
	// URL and sum come from an index.
	url, sum string
}

func (l listing) sort() {
	for _, releases := range l.charts {
		slices.SortStableFunc(releases, func(a, b release) int {
			switch {
			case a.parsed == nil && b.parsed == nil:
				return 0
			case a.parsed == nil:
				return 1
			case b.parsed == nil:
				return -1
			}
			// Builds of one version have no order, but the choice must not change between reads.
			return cmp.Or(b.parsed.Compare(a.parsed), strings.Compare(b.parsed.Metadata(), a.parsed.Metadata()))
		})
	}
}

func (l listing) size() int64 {
	const overhead = 200
	size := 4 * overhead
	for name, releases := range l.charts {
		size += overhead + len(name)
		for _, r := range releases {
			size += overhead + len(r.version) + len(r.url) + len(r.sum)
		}
	}
	return int64(size)
}

// match chooses as Helm does, the same spelling first and then the highest that satisfies,
// except that it never takes another build for the one that was named.
func (l listing) match(chart, version string) (release, bool) {
	releases := l.charts[chart]
	if i := slices.IndexFunc(releases, func(r release) bool { return r.version == version }); i >= 0 {
		return releases[i], true
	}
	constraint, err := chartref.ParseConstraint(version)
	if err != nil {
		return release{}, false
	}
	build := ""
	if exact := chartref.ExactVersion(version); exact != nil {
		build = exact.Metadata()
	}
	for _, r := range releases {
		if r.parsed != nil && (build == "" || r.parsed.Metadata() == build) && constraint.Check(r.parsed) {
			return r, true
		}
	}
	return release{}, false
}

// find chooses the session's version. What a cached listing lacks may have been
// published since, so a miss asks the source again, with a back-off of its own.
func (s *session) find(ctx context.Context, fresh freshness) (release, error) {
	list := s.index
	if s.Form == chartref.FormOCI {
		list = s.tags
	}
	backoffs, miss, start := s.charts.backoffs, s.key("miss", s.Chart+" "+s.Version), s.charts.now()

	known, err := list(ctx, fresh)
	if err != nil {
		return release{}, err
	}
	found, ok := known.match(s.Chart, s.Version)
	if !ok {
		if err := backoffs.check(miss); err != nil {
			return release{}, err
		}
		if known, err = list(ctx, freshness{since: start}); err != nil {
			return release{}, err
		}
		if found, ok = known.match(s.Chart, s.Version); !ok {
			return release{}, backoffs.fail(miss, &failure{message: s.describeMiss(known)})
		}
	}
	backoffs.succeed(miss)
	return found, nil
}

func (s *session) describeMiss(known listing) string {
	var highest []string
	for _, r := range known.charts[s.Chart] {
		if r.parsed != nil && len(highest) < 3 {
			highest = append(highest, r.version)
		}
	}
	what := chartref.Display(s.URL)
	if s.Form == chartref.FormRepository {
		what = fmt.Sprintf("chart %q in %s", s.Chart, what)
	}
	switch {
	case len(highest) == 0 && s.Form == chartref.FormOCI:
		return what + " has no tag that is a semantic version; give a tag or a digest"
	case len(highest) == 0:
		return what + " not found: the index has no valid entry of that name"
	case s.Version == "":
		return fmt.Sprintf("%s has no stable version; name a pre-release, such as %s", what, highest[0])
	}
	return fmt.Sprintf("version %q of %s not found; the highest are %s", s.Version, what, strings.Join(highest, ", "))
}
