package policy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/drover-io/drover/pkg/internal/fault"
)

// allowList is what a set of objects allow. An empty one allows anything.
type allowList struct{ from, entries []string }

func (l *allowList) add(from string, entries []string) {
	if len(entries) > 0 {
		l.from, l.entries = append(l.from, from), append(l.entries, entries...)
	}
}

var userInfo = regexp.MustCompile(`://[^/]*@`)

func (l allowList) refuse(field, value, remedy string) error {
	const shown = 10
	allowed := strings.Join(l.entries[:min(len(l.entries), shown)], ", ")
	if len(l.entries) > shown {
		allowed += fmt.Sprintf(" and %d more", len(l.entries)-shown)
	}
	// A URL can hold a login, and the message goes into status.
	value, _, _ = strings.Cut(userInfo.ReplaceAllString(value, "://"), "?")
	return fault.Permanent("%s %q is not allowed by %s: %s %s", field, value, strings.Join(l.from, ", "), remedy, allowed)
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

var dotDot = regexp.MustCompile(`(?i)(^|[/\\]|%2f|%5c)(\.|%2e){2}($|[/\\;?#]|%2f|%5c)`)

// Climbs reports a path with a segment that some server reads as "..". Such a
// path matches the patterns for one place, and leads to another.
func Climbs(urlPath string) bool { return dotDot.MatchString(urlPath) }

// patterns is a list of allowed regular expressions. One that does not compile
// allows nothing.
type patterns struct {
	allowList
	compiled []*regexp.Regexp
	broken   error
}

func (p *patterns) add(from string, expressions []string, anchored bool) {
	p.allowList.add(from, expressions)
	for _, expression := range expressions {
		// Compiled bare first, since "a)|(b" would close the group that anchors it.
		compiled, err := regexp.Compile(expression)
		if err == nil && anchored {
			compiled, err = regexp.Compile("^(?:" + expression + ")$")
		}
		if err == nil {
			p.compiled = append(p.compiled, compiled)
		} else if p.broken == nil {
			p.broken = fmt.Errorf("a pattern of %s is invalid: %w", from, err)
		}
	}
}

// check accepts value if it, or another spelling of it, matches.
func (p patterns) check(field, value string, spellings ...string) error {
	if len(p.entries) == 0 {
		return nil
	}
	if Climbs(value) {
		return fault.Permanent("%s holds .., which no pattern allows: write the path that it leads to", field)
	}
	for _, pattern := range p.compiled {
		if pattern.MatchString(value) || slices.ContainsFunc(spellings, pattern.MatchString) {
			return nil
		}
	}
	err := p.refuse(field, value, "it must match one of")
	if p.broken != nil {
		return fmt.Errorf("%w; %w", err, p.broken)
	}
	return err
}
