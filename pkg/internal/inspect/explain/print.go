package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
)

func (r *Report) Print(p *console.Printer) {
	p.Line(console.Bold, "%s: %s, %s", r.Ref, r.State, r.Deployments)
	for _, note := range r.Notes {
		p.Line(console.Yellow, "  %s: %s", note.Type, note.Message)
	}
	for _, unread := range r.Unread {
		p.Line(console.Yellow, "  Could not read %s", unread)
	}
	if len(r.Cases) == 0 && len(r.Unread) == 0 {
		p.Line(console.Plain, "  %s", cmp.Or(r.Message, "There is no Cluster that it could target."))
	}
	for _, c := range r.Cases {
		p.Blank()
		if len(c.Clusters) > 0 {
			heading := "On " + console.Count(len(c.Clusters), "cluster") + ": " + console.Clusters(c.Clusters, r.Namespace, 20)
			if r.Kind == "GitRepo" {
				heading += " (Bundle " + c.Bundle + ")"
			}
			p.Line(console.Bold, "%s", heading)
			c.printTargets(p)
		}
		if c.Release != "" {
			p.Line(console.Cyan, "Release")
			p.Line(console.Plain, "  %s from %s", c.Release, c.Chart)
		}
		if c.Signature != "" {
			p.Line(console.Plain, "  %s", c.Signature)
		}
		c.printValues(p)
		c.printPatchesAndHealth(p)
		c.printCopies(p)
		list(p, "Not known from here", console.Yellow, c.Unknown)
		if c.State != "" && len(c.WaitingFor) == 0 {
			list(p, "Waiting for", console.Green, []string{"nothing: it is " + c.State})
		} else {
			list(p, "Waiting for ("+c.State+")", console.Yellow, c.WaitingFor)
		}
	}
}

func list(p *console.Printer, heading string, colour console.Colour, lines []string) {
	if len(lines) > 0 {
		p.Line(console.Cyan, "%s", heading)
	}
	for _, line := range lines {
		p.Line(colour, "  %s", line)
	}
}

func (c Case) printTargets(p *console.Printer) {
	p.Line(console.Cyan, "Targets")
	var rows []console.Row
	for _, t := range c.Targets {
		// A GitRepo's restrictions repeat its targets, so they say something only when they refuse.
		if t.Role == "restriction" && c.Targeted {
			continue
		}
		name := fmt.Sprintf("%s %s", t.Role, cmp.Or(t.Name, fmt.Sprint(t.Index)))
		row := console.Row{Cells: []string{name, "no match", t.Reason}}
		if t.Matched {
			row.Colour, row.Cells[1] = console.Green, "matched"
			if !t.Applied && t.Reason == "" && c.Targeted {
				row.Cells[2] = "a customization's options are used in place of its own"
			}
		}
		rows = append(rows, row)
	}
	p.Table("  ", rows)
	if !c.Targeted {
		p.Line(console.Plain, "  Not targeted: nothing is deployed there.")
	}
}

func (c Case) printValues(p *console.Printer) {
	if len(c.Values)+c.droppedDefaults == 0 {
		return
	}
	p.Line(console.Cyan, "Values")
	// A long value would push the other column off the screen, so it gets a line to itself.
	const widest = 72
	width := 0
	lines := make([]string, len(c.Values))
	for i, origin := range c.Values {
		lines[i] = origin.Path + " = " + Show(origin.Setting)
		if length := utf8.RuneCountInString(lines[i]); length <= widest {
			width = max(width, length)
		}
	}
	for i, origin := range c.Values {
		from, separator := "from "+origin.Layer, "; overrides"
		for _, lost := range origin.Overrode {
			from += fmt.Sprintf("%s %s (%s)", separator, Show(lost), lost.Layer)
			separator = ","
		}
		if utf8.RuneCountInString(lines[i]) > widest {
			p.Line(console.Plain, "  %s", lines[i])
			lines[i] = ""
		}
		p.Line(console.Plain, "  %-*s   %s", width, lines[i], from)
	}
	if c.droppedDefaults > 0 {
		text := console.Count(c.droppedDefaults, DefaultsLayer)
		if len(c.Values) > 0 {
			text = "and " + text
		}
		p.Line(console.Plain, "  %s, which --all or --key PATH shows", text)
	}
}

// Show returns a value as JSON, unless it is secret.
func Show(setting values.Setting) string {
	if setting.Secret {
		return manifest.Hidden
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	// A tree holds only what JSON can write.
	_ = encoder.Encode(setting.Value)
	return strings.TrimSpace(text.String())
}

func (c Case) printCopies(p *console.Printer) {
	var lines []string
	for _, entry := range c.Copies {
		parts := []string{fmt.Sprintf("%s from %s/%s", entry.Ref, entry.Source.Namespace, entry.Source.Name)}
		parts = append(parts, entry.Text()...)
		details := len(parts)
		if entry.Outdated {
			parts = append(parts, "it has the old content")
		}
		if !entry.Delivered && !entry.deliveryUnknown {
			parts = append(parts, "not delivered yet")
		}
		if entry.Problem != "" {
			parts = append(parts, entry.Problem)
		}
		for _, holder := range entry.AlsoHeldBy {
			parts = append(parts, "also held by "+holder.String())
		}
		if len(parts) == details && !entry.deliveryUnknown {
			parts = append(parts, "no other release holds it")
		}
		lines = append(lines, strings.Join(parts, "; "))
	}
	list(p, "Copies", console.Plain, lines)
}

func (c Case) printPatchesAndHealth(p *console.Printer) {
	list(p, "Patches", console.Plain, c.Patches)
	var lines []string
	for _, rule := range c.Readiness {
		line := fmt.Sprintf("%s %s: ready if %s", rule.APIVersion, rule.Kind, rule.Ready)
		if rule.Failed != "" {
			line += "; failed if " + rule.Failed
		}
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	if c.Test {
		lines = append(lines, "helm.test: the chart's tests must pass after each install and upgrade")
	}
	list(p, "Readiness", console.Plain, lines)
}
