package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Report is what was found, by what the user has to do about it.
type Report struct {
	Adopt       []Entry `json:"adopt"`
	Differences []Entry `json:"differences"`
	Unsupported []Entry `json:"unsupported"`
	Unreachable []Entry `json:"unreachable"`
	StopFirst   []Entry `json:"stopFirst"`
	// Mistakes are those in copies, restarts, Rotations, Notifiers and dependencies.
	Mistakes []Entry `json:"mistakes,omitempty"`
	// Changes are the releases whose objects would not stay as they are.
	Changes []ReleaseChanges `json:"changes,omitempty"`
	// Unread says what the user has no right to list.
	Unread []string `json:"unread,omitempty"`
}

type Entry struct {
	live.Ref
	Message string `json:"message"`
}

// Findings counts the entries that call for a decision. What could not be read may hide any of them.
func (r *Report) Findings() int {
	entries := slices.Concat(r.Differences, r.Unsupported, r.Unreachable, r.StopFirst, r.Mistakes)
	return len(entries) + len(r.Changes) + len(r.Unread)
}

// Print writes the sections in the order in which a migration meets them.
func (r *Report) Print(p *console.Printer) {
	section := func(heading string, colour console.Colour, entries []Entry) {
		p.Line(console.Bold, "%s", heading)
		for _, entry := range entries {
			p.Line(colour, "  %s: %s", entry.Ref, entry.Message)
		}
		if len(entries) == 0 {
			p.Line(console.Plain, "  nothing")
		}
		p.Blank()
	}
	section("Drover would adopt", console.Green, r.Adopt)
	section("Would behave differently", console.Yellow, r.Differences)
	section("Unsupported", console.Red, r.Unsupported)
	section("Chart and Git sources that cannot be reached from here", console.Red, r.Unreachable)
	section("Must be stopped first", console.Red, r.StopFirst)
	if len(r.Mistakes) > 0 {
		section("Copies, Rotations, Notifiers and dependencies that cannot work as written", console.Red, r.Mistakes)
	}
	if len(r.Changes) > 0 {
		p.Line(console.Bold, "Objects that would not stay as they are")
		for _, changes := range r.Changes {
			changes.print(p)
		}
		p.Blank()
	}
	for _, unread := range r.Unread {
		p.Line(console.Yellow, "Not checked: %s", unread)
	}
	p.Line(console.Bold, "%s. Nothing was changed.", console.Count(r.Findings(), "finding"))
}

func (r *Report) sections() []*[]Entry {
	return []*[]Entry{&r.Adopt, &r.Differences, &r.Unsupported, &r.Unreachable, &r.StopFirst, &r.Mistakes}
}

// sort orders the report and drops repetitions. An empty section is a list, so that its JSON is not null.
func (r *Report) sort() {
	for _, section := range r.sections() {
		slices.SortFunc(*section, func(a, b Entry) int {
			return cmp.Or(a.Compare(b.Ref), strings.Compare(a.Message, b.Message))
		})
		*section = append([]Entry{}, slices.Compact(*section)...)
	}
	slices.Sort(r.Unread)
	r.Unread = slices.Compact(r.Unread)
}

// findings are a part of the report, with the releases that are still to be compared.
// Objects are checked in parallel, each into findings of its own.
type findings struct {
	Report
	err       error
	takeovers []takeover
	// helmCharts are those that Drover would take over, and whose charts can be had.
	helmCharts []*helmv1.HelmChart
}

func (f *findings) add(section *[]Entry, object metav1.Object, format string, args ...any) {
	*section = append(*section, Entry{Ref: live.RefOf(object), Message: fmt.Sprintf(format, args...)})
}

// readFailed records an error of reading, which may be nil. A missing right narrows the check, and any other error fails it.
func (f *findings) readFailed(err error) {
	if apierrors.IsForbidden(err) {
		f.Unread = append(f.Unread, err.Error())
	} else {
		f.err = cmp.Or(f.err, err)
	}
}

func (f *findings) merge(other findings) {
	for i, section := range f.sections() {
		*section = append(*section, *other.sections()[i]...)
	}
	f.Unread = append(f.Unread, other.Unread...)
	f.err = cmp.Or(f.err, other.err)
	f.takeovers = append(f.takeovers, other.takeovers...)
	f.helmCharts = append(f.helmCharts, other.helmCharts...)
}

// list is live.List, with any error recorded in f.
func list[T any](f *findings, view *live.View, namespace string) []*T {
	objects, err := live.List[T](view, namespace)
	f.readFailed(err)
	return objects
}
