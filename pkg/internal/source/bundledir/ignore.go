package bundledir

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const ignoreFile = ".fleetignore"

// ignoreRule is one line of a .fleetignore. It is tested against base names.
type ignoreRule struct {
	pattern string
	dirOnly bool
}

func ignored(rules []ignoreRule, base string, isDir bool) bool {
	return slices.ContainsFunc(rules, func(r ignoreRule) bool {
		if r.dirOnly {
			return isDir && base == r.pattern
		}
		matched, _ := path.Match(r.pattern, base) // parseIgnore has checked the pattern
		return matched
	})
}

// ignoreRules adds the rules of dir to those that it inherits.
func (t tree) ignoreRules(dir string, inherited []ignoreRule) ([]ignoreRule, error) {
	name := path.Join(dir, ignoreFile)
	data, err := t.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return inherited, nil
	}
	if err != nil {
		return nil, err
	}
	rules, err := parseIgnore(t.show(name), data, t.warn)
	return slices.Concat(inherited, rules), err
}

// rulesAbove gathers the rules of the directories that enclose dir, which count in the first format alone.
func (t tree) rulesAbove(dir string) (rules []ignoreRule, err error) {
	for t.firstFormat && dir != "." && err == nil {
		dir = path.Dir(dir)
		rules, err = t.ignoreRules(dir, rules)
	}
	return rules, err
}

func parseIgnore(name string, data []byte, warn func(Warning)) (rules []ignoreRule, _ error) {
	data, err := values.Normalize(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for i, line := range strings.Split(string(data), "\n") {
		pattern := ignorePattern(line)
		if pattern == "" {
			continue
		}
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, fmt.Errorf("%s: line %d: %q is not a valid pattern", name, i+1, pattern)
		}
		rule := ignoreRule{}
		rule.pattern, rule.dirOnly = strings.CutSuffix(pattern, "/*")
		switch {
		case strings.HasPrefix(pattern, "!"):
			warn(Warning{name, i + 1, fmt.Sprintf("%q has no effect: a pattern cannot be negated", pattern)})
		case strings.Contains(rule.pattern, "/"):
			warn(Warning{name, i + 1,
				fmt.Sprintf("%q has no effect: patterns match base names only, as in %q", pattern, path.Base(rule.pattern))})
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// ignorePattern drops a comment and unescaped spaces at the ends of a line.
func ignorePattern(line string) string {
	line = strings.TrimLeft(line, " \t")
	end := 0
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\':
			i++
			end = min(i+1, len(line))
		case c == '#' && (i == 0 || end < i):
			return line[:end]
		case c != ' ' && c != '\t':
			end = i + 1
		}
	}
	return line[:end]
}
