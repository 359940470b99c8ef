// Package console prints the command line's reports: as text with tables, trees
// and colour, or as JSON or YAML.
package console

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// Colour is an ANSI attribute.
type Colour string

const (
	Plain  Colour = ""
	Bold   Colour = "1"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
	Cyan   Colour = "36"
)

// Report is something that a command prints. Its fields are its JSON and YAML form.
type Report interface{ Print(*Printer) }

// Printer writes lines of text. Every line passes through Clean.
type Printer struct {
	out    io.Writer
	colour bool
	err    error
}

// New returns a Printer that uses colour only on a terminal, and without NO_COLOR.
func New(out io.Writer) *Printer {
	file, isFile := out.(*os.File)
	terminal := isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	return &Printer{out: out, colour: terminal && os.Getenv("NO_COLOR") == ""}
}

// Write prints a report as text, or in the format json or yaml.
func (p *Printer) Write(report Report, format string) error {
	if format == "" {
		report.Print(p)
		return p.err
	}
	var data strings.Builder
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(report); err != nil {
		return err
	}
	text := []byte(data.String())
	if format == "yaml" {
		var err error
		if text, err = yaml.JSONToYAML(text); err != nil {
			return err
		}
	}
	p.Raw(string(text))
	return p.err
}

// Next parts a report from the one before it. On a terminal, text is redrawn instead.
func (p *Printer) Next(format string, first bool) {
	switch {
	case format == "" && p.colour:
		p.Raw("\x1b[H\x1b[2J")
	case format == "" && !first:
		p.Blank()
	case format == "yaml" && !first:
		p.Raw("---\n")
	}
}

// Raw writes text as it is.
func (p *Printer) Raw(text string) {
	if p.err == nil {
		_, p.err = io.WriteString(p.out, text)
	}
}

func (p *Printer) Line(colour Colour, format string, args ...any) {
	p.Raw(p.paint(colour, Clean(fmt.Sprintf(format, args...))) + "\n")
}

func (p *Printer) Blank() { p.Raw("\n") }

func (p *Printer) paint(colour Colour, text string) string {
	if !p.colour || colour == Plain {
		return text
	}
	return "\x1b[" + string(colour) + "m" + text + "\x1b[0m"
}

// Clean makes one line of text. Messages come from charts and from other
// clusters, and must not be able to send escape sequences to a terminal.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\r':
			return ' '
		case r != '\t' && unicode.IsControl(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

type Row struct {
	Colour Colour
	Cells  []string
}

func (p *Printer) Table(indent string, rows []Row) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row.Cells {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range rows {
		line := indent
		for i, cell := range row.Cells {
			line += cell + strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell)+3)
		}
		p.Line(row.Colour, "%s", strings.TrimRight(line, " "))
	}
}

type Node struct {
	Colour   Colour
	Text     string
	Children []Node
}

// Add appends a child without children of its own.
func (n *Node) Add(colour Colour, format string, args ...any) {
	n.Children = append(n.Children, Node{Colour: colour, Text: fmt.Sprintf(format, args...)})
}

func (p *Printer) Tree(root Node) { p.branch(root, "", "") }

func (p *Printer) branch(node Node, first, rest string) {
	p.Raw(first)
	p.Line(node.Colour, "%s", node.Text)
	for i, child := range node.Children {
		if i == len(node.Children)-1 {
			p.branch(child, rest+"└─ ", rest+"   ")
		} else {
			p.branch(child, rest+"├─ ", rest+"│  ")
		}
	}
}

// Count is a number with its noun.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Clusters names the first few clusters and counts the rest. Those of namespace
// go without it.
func Clusters(ids []string, namespace string, few int) string {
	names := make([]string, min(len(ids), few))
	for i := range names {
		names[i] = strings.TrimPrefix(ids[i], namespace+"/")
	}
	return status.ListOf(names, len(ids))
}
