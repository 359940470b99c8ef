package source

import (
	"bytes"
	"cmp"
	"context"
	"regexp"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// scanIndex reads an index in the block style that repositories write, one entry at a time.
// It goes by indentation to pick out the few keys of each entry that matter, and hands only
// those to the YAML parser. It returns false for a layout that it cannot be sure of, and once ctx ends.
func scanIndex(ctx context.Context, data []byte) (listing, bool) {
	s := indexScanner{index: listing{charts: map[string][]release{}}}
	for len(data) > 0 {
		end := bytes.IndexFunc(data, isLineBreak)
		if end < 0 {
			end = len(data)
		}
		_, size := utf8.DecodeRune(data[end:])
		s.lineBreak = data[end : end+size]
		if ctx.Err() != nil || !s.line(data[:end]) {
			return listing{}, false
		}
		data = data[end+size:]
	}
	s.endEntry()
	return s.index, s.sawEntries
}

// isLineBreak follows YAML 1.1. Its writers start the next key right after any of these.
func isLineBreak(r rune) bool {
	return r == '\n' || r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029'
}

type indexScanner struct {
	index                 listing
	sawEntries, inEntries bool

	chart string
	// The columns of charts' names, of this chart's dashes, and of this entry's keys. Zero is not yet known.
	chartColumn, dashColumn, keyColumn int

	inEntry bool
	keeping bool
	kept    []byte
	// lineBreak ends the current line. Within a text, its kind matters.
	lineBreak []byte
}

var (
	plainKey  = regexp.MustCompile(`^(\w[\w./+-]*):(?: |$)`)
	chartName = regexp.MustCompile(`^(?:(\w[\w./+-]*)|"([\w./+-]+)"|'([\w./+-]+)'): *(?: (?:\[\]|null))?$`)
	// An alias needs the rest of the document.
	alias = regexp.MustCompile(`[\s\[,]\*`)
)

func (s *indexScanner) line(line []byte) bool {
	text := bytes.TrimLeft(line, " ")
	column := len(line) - len(text)
	switch {
	case len(text) == 0:
		if s.inEntry && s.keeping {
			s.keep(max(column, s.keyColumn), text)
		}
		return true
	case text[0] == '#':
		// Under a key that is kept, this may be the rest of a quoted text.
		return !s.inEntry || !s.keeping || column <= s.keyColumn || s.entryLine(column, text)
	case column == 0:
		return s.topLevel(text)
	case !s.inEntries:
		return true
	case s.inEntry && column > s.dashColumn:
		return s.entryLine(column, text)
	}

	s.endEntry()
	if isDash(text) {
		return s.startEntry(column, text)
	}
	s.chartColumn = cmp.Or(s.chartColumn, column)
	name := chartName.FindSubmatch(text)
	if name == nil || column != s.chartColumn {
		return false
	}
	s.chart, s.dashColumn = string(name[1])+string(name[2])+string(name[3]), 0
	return true
}

func (s *indexScanner) topLevel(text []byte) bool {
	s.endEntry()
	text = bytes.TrimRight(text, " ")
	if string(text) == "---" {
		return !s.sawEntries
	}
	key := plainKey.FindSubmatch(text)
	if key == nil {
		return false
	}
	s.inEntries = string(key[1]) == "entries"
	s.sawEntries = s.sawEntries || s.inEntries
	return !s.inEntries || string(text) == "entries:"
}

func (s *indexScanner) startEntry(column int, text []byte) bool {
	s.dashColumn = cmp.Or(s.dashColumn, column)
	if s.chart == "" || column != s.dashColumn || column < s.chartColumn {
		return false
	}
	s.inEntry, s.keeping, s.keyColumn, s.kept = true, false, 0, s.kept[:0]
	switch rest := bytes.TrimLeft(text[1:], " "); string(rest) {
	case "", "null", "~", "{}":
		return true
	default:
		return rest[0] == '#' || s.entryLine(column+len(text)-len(rest), rest)
	}
}

func (s *indexScanner) entryLine(column int, text []byte) bool {
	s.keyColumn = cmp.Or(s.keyColumn, column)
	if column < s.keyColumn {
		return false
	}
	if column == s.keyColumn && !isDash(text) {
		key := plainKey.FindSubmatch(text)
		if key == nil {
			return false
		}
		s.keeping = slices.Contains([]string{"name", "version", "type", "digest", "urls", "removed"}, string(key[1]))
	}
	if !s.keeping {
		return true
	}
	start := len(s.kept)
	s.keep(column, text)
	return bytes.IndexByte(text, '*') < 0 || (text[0] != '*' && !alias.Match(s.kept[start:]))
}

func (s *indexScanner) keep(column int, text []byte) {
	s.kept = append(s.kept, bytes.Repeat([]byte(" "), column-s.keyColumn)...)
	s.kept = append(append(s.kept, text...), s.lineBreak...)
}

func (s *indexScanner) endEntry() {
	if !s.inEntry {
		return
	}
	s.inEntry = false
	var entry indexEntry
	if yaml.Unmarshal(s.kept, &entry) != nil {
		entry = indexEntry{}
	}
	s.index.add(s.chart, entry)
}

func isDash(text []byte) bool {
	return text[0] == '-' && (len(text) == 1 || text[1] == ' ')
}
