package plan

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
)

const (
	// maxComment leaves room for a pipeline's own text in a comment on GitHub, which takes 65,536 characters.
	maxComment = 60_000
	// maxSpan bounds one name or message, and maxWarnings their number, so that the plan itself has room.
	maxSpan     = 2000
	maxWarnings = 10
)

// Markdown returns the plan as a comment for a pull request. Whatever comes from a file, a chart or a cluster is
// in a code span or a fenced block, where it can neither format, link, mention nor run a quick action.
//
// What happens comes first. The diffs of as many releases as fit follow, folded.
func (p *Plan) Markdown() string {
	var out strings.Builder
	switch summary := p.summary(); {
	case p.Error != "":
		fmt.Fprintf(&out, "### Drover: the plan failed\n\n%s\n", fenced("text", status.Clip(p.Error, 4*maxSpan)))
	case summary != "":
		fmt.Fprintf(&out, "### Drover: %s\n\n", summary)
	default:
		out.WriteString("### Drover: no changes\n\n")
	}
	for _, warning := range p.Warnings[:min(len(p.Warnings), maxWarnings)] {
		fmt.Fprintf(&out, "**Warning:** %s\n\n", span(warning))
	}
	if more := len(p.Warnings) - maxWarnings; more > 0 {
		fmt.Fprintf(&out, "**Warning:** and %d more\n\n", more)
	}

	var overviews, details []string
	for _, r := range p.Rotations {
		overviews = append(overviews, fenced("text", printed(r.print))+"\n")
	}
	for _, n := range p.Notifiers {
		overviews = append(overviews, fenced("text", printed(n.print))+"\n")
	}
	for _, r := range p.Releases {
		if r.isQuiet() {
			continue
		}
		overviews = append(overviews, r.markdown())
		if len(r.Outcomes) > 0 {
			text := printed(func(out *console.Printer) { r.print(out, p.Brief) })
			// Within an HTML element no code span counts, so the name stays out of the summary.
			details = append(details, fmt.Sprintf(
				"%s\n\n<details><summary>Objects and diffs</summary>\n\n%s\n</details>\n\n",
				span(r.String()), fenced("diff", text)))
		}
	}
	left := 0
	for _, part := range append(overviews, details...) {
		if out.Len()+len(part) > maxComment {
			left++
		} else {
			out.WriteString(part)
		}
	}
	if left > 0 {
		fmt.Fprintf(&out, "**Not shown:** %s too long for a comment. `drover diff` without `-o` prints everything.\n",
			console.Count(left, "part"))
	}
	return out.String()
}

func (r Release) markdown() string {
	var out strings.Builder
	fmt.Fprintf(&out, "#### %s\n\n", span(r.String()))
	list := func(indent, label string, texts ...string) {
		for _, text := range texts {
			if text != "" {
				fmt.Fprintf(&out, "%s- %s: %s\n", indent, label, span(text))
			}
		}
	}
	list("", "**error**", r.Error)
	for _, o := range r.Outcomes {
		where := thisCluster
		if o.Clusters[0] != thisCluster {
			names := span(console.Clusters(o.Clusters, r.Namespace, 20))
			where = console.Count(len(o.Clusters), "cluster") + ": " + names
		}
		fmt.Fprintf(&out, "- **%s** on %s\n", o.Action, where)
		list("  ", "error", o.Error)
		list("  ", "chart", transition(o.WasChart, o.Chart))
		if counts := o.changeCounts(); counts != "" {
			fmt.Fprintf(&out, "  - objects: %s\n", counts)
		}
		list("  ", "note", o.Notes...)
		list("  ", "unknown", o.Unknown...)
	}
	list("", "note", r.Notes...)
	list("", "unknown", r.Unknown...)
	return out.String() + "\n"
}

// changeCounts keeps the order of the changes, in which losses come first.
func (o Outcome) changeCounts() string {
	var order []string
	counts := map[string]int{}
	for _, change := range o.Changes {
		if counts[string(change.Action)]++; counts[string(change.Action)] == 1 {
			order = append(order, string(change.Action))
		}
	}
	for i, action := range order {
		order[i] = fmt.Sprintf("%d to %s", counts[action], action)
	}
	return strings.Join(order, ", ")
}

func printed(write func(*console.Printer)) string {
	var text strings.Builder
	write(console.New(&text))
	return text.String()
}

var backticks = regexp.MustCompile("`+")

// delimiter returns more backticks than text has in a row, so that nothing in it can end a span or a block.
func delimiter(text string, atLeast int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		atLeast = max(atLeast, len(run)+1)
	}
	return strings.Repeat("`", atLeast)
}

func span(text string) string {
	text = console.Clean(status.Clip(text, maxSpan))
	mark := delimiter(text, 1)
	if len(mark) > 1 {
		// One space on each side is dropped, and parts the text's own backticks from ours.
		text = " " + text + " "
	}
	return mark + text + mark
}

func fenced(language, text string) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for i, line := range lines {
		lines[i] = console.Clean(line)
	}
	text = strings.Join(lines, "\n")
	mark := delimiter(text, 3)
	return mark + language + "\n" + text + "\n" + mark + "\n"
}
