package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// allowList is what a set of objects allow. An empty one allows anything.
type allowList struct{ from, entries []string }

func (l *allowList) add(from string, entries []string) {
	if len(entries) > 0 {
		l.from, l.entries = append(l.from, from), append(l.entries, entries...)
	}
}

func (l allowList) refuse(field, value, remedy string) error {
	// A URL can hold a login, and the message goes into status.
	return fault.Permanent("%s %q is not allowed by %s: %s %s",
		field, redact.URL(value), strings.Join(l.from, ", "), remedy, status.List(l.entries, 10))
}

// names is a list of allowed names, with a default.
type names struct {
	allowList
	fallback string
}

func (n *names) add(from, fallback string, allowed []string) {
	n.fallback = cmp.Or(n.fallback, fallback)
	n.allowList.add(from, allowed)
}

// check accepts an empty value, and the default, which the same administrator wrote.
func (n names) check(field, value string) error {
	if len(n.entries) == 0 || value == "" || value == n.fallback || slices.Contains(n.entries, value) {
		return nil
	}
	return n.refuse(field, value, "use one of")
}

// patterns is a list of allowed regular expressions. One that does not compile
// allows only the value that it equals.
type patterns struct {
	allowList
	compiled []Pattern
	broken   error
}

func (p *patterns) add(from string, expressions []string, anchor Anchor) {
	p.allowList.add(from, expressions)
	for _, expression := range expressions {
		if compiled, err := Compile(expression, anchor); err == nil {
			p.compiled = append(p.compiled, compiled)
		} else if p.broken == nil {
			p.broken = fmt.Errorf("a pattern of %s is invalid: %w", from, err)
		}
	}
}

// allows also accepts a value that equals a pattern as plain text, as Fleet does.
func (p patterns) allows(value string) bool {
	plain := strings.TrimSuffix(Requested(value), "/")
	equal := func(entry string) bool {
		// A question mark in a pattern need not start a query, so only a pattern without one is read as a URL.
		return entry == value ||
			plain != "" && !strings.ContainsAny(entry, "?#") && strings.TrimSuffix(Requested(entry), "/") == plain
	}
	return slices.ContainsFunc(p.entries, equal) || slices.ContainsFunc(p.compiled, func(c Pattern) bool {
		return c.Matches(value)
	})
}

// check accepts value if it, or something that stands for it, is allowed.
func (p patterns) check(field, value string, others ...string) error {
	if len(p.entries) == 0 {
		return nil
	}
	if Climbs(value) {
		return fault.Permanent("%s holds .., which no pattern allows: write the path that it leads to", field)
	}
	if p.allows(value) || slices.ContainsFunc(others, p.allows) {
		return nil
	}
	err := p.refuse(field, value, "it must match one of")
	if p.broken != nil {
		return fmt.Errorf("%w; %w", err, p.broken)
	}
	return err
}
