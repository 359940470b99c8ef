package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
)

// thisCluster stands for the cluster of a HelmChart, which has no Cluster object.
const thisCluster = "this cluster"

// Action is what happens to a release on a cluster.
type Action string

// The actions, in the order in which they are shown.
const (
	Remove Action = "remove"
	// Fail means that the server would report an error, and leave the cluster as it is.
	Fail Action = "fail"
	// Move removes the release, and installs it under another name or namespace.
	Move    Action = "move"
	Upgrade Action = "upgrade"
	// Update changes copies or options, and adds no Helm revision.
	Update  Action = "update"
	Install Action = "install"
	// Unknown means that the user may not read what it takes to tell.
	Unknown Action = "unknown"
)

var actions = []Action{Remove, Fail, Move, Upgrade, Update, Install, Unknown}

// Plan is the report of "drover diff".
type Plan struct {
	// Error is the first error. With one that ends the command, there is no plan beside it.
	Error string `json:"error,omitempty"`
	// Changes is false if no cluster would notice, and no Rotation or Notifier changes.
	// What cannot be told counts as a change.
	Changes  bool      `json:"changes"`
	Releases []Release `json:"releases"`
	// Rotations are those that the request changes or starts.
	Rotations []Rotation `json:"rotations,omitempty"`
	Notifiers []Notifier `json:"notifiers,omitempty"`
	Warnings  []string   `json:"warnings,omitempty"`
	// Renders counts the distinct releases that were rendered.
	Renders int `json:"renders"`
	// Brief leaves the diffs out of the text.
	Brief bool `json:"-"`
}

// Release is the plan for one HelmOp, Bundle or HelmChart.
type Release struct {
	live.Ref
	// Error says why the server would not accept it.
	Error    string    `json:"error,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
	Outcomes []Outcome `json:"outcomes,omitempty"`
	// Unchanged are the clusters that keep what they have, as far as Unknown lets one tell.
	Unchanged []string `json:"unchanged,omitempty"`
	Unknown   []string `json:"unknown,omitempty"`

	// unread says that nothing could be planned, for lack of a right.
	unread bool
}

// Outcome is what happens on the clusters that have the same result.
type Outcome struct {
	Action   Action   `json:"action"`
	Clusters []string `json:"clusters"`
	// Release is namespace/name. The fields that start with Was are as things are now.
	Release    string `json:"release,omitempty"`
	WasRelease string `json:"wasRelease,omitempty"`
	Chart      string `json:"chart,omitempty"`
	WasChart   string `json:"wasChart,omitempty"`
	Error      string `json:"error,omitempty"`
	// Options is a unified diff of the merged options.
	Options string            `json:"options,omitempty"`
	Changes []manifest.Change `json:"changes,omitempty"`
	// Waves are those in which copies get their new content.
	Waves []RotationWave `json:"waves,omitempty"`
	// Restarts are the workloads that new content in a copy restarts.
	Restarts []live.Ref `json:"restarts,omitempty"`
	Notes    []string   `json:"notes,omitempty"`
	// Unknown lists what cannot be known from the management cluster.
	Unknown []string `json:"unknown,omitempty"`

	// wave is the index of the last of Waves.
	wave int
}

// RotationWave names a wave of a Rotation in the release's namespace.
type RotationWave struct {
	Rotation string `json:"rotation"`
	Wave     string `json:"wave"`
}

func (o Outcome) urgency() int {
	loses := slices.ContainsFunc(o.Changes, func(c manifest.Change) bool {
		return c.Action == manifest.Prune || c.Action == manifest.Recreate
	})
	if o.Action != Remove && !loses {
		return len(actions) + slices.Index(actions, o.Action)
	}
	return slices.Index(actions, o.Action)
}

func (r Release) urgency() int {
	if len(r.Outcomes) == 0 {
		return 2 * len(actions)
	}
	return r.Outcomes[0].urgency()
}

// Err is the first error in the plan, or nil.
func (p *Plan) Err() error {
	for _, r := range p.Rotations {
		if r.Error != "" {
			return fmt.Errorf("%s: %s", r.Ref, r.Error)
		}
	}
	for _, r := range p.Releases {
		if r.Error != "" {
			return fmt.Errorf("%s: %s", r.Ref, r.Error)
		}
		for _, o := range r.Outcomes {
			if o.Action == Fail {
				return fmt.Errorf("%s, on %s: %s", r.Ref, console.Clusters(o.Clusters, r.Namespace, 3), o.Error)
			}
		}
	}
	return nil
}

// Print shows what happens by name, and below each outcome its diffs.
func (p *Plan) Print(out *console.Printer) {
	for _, r := range p.Rotations {
		r.print(out)
	}
	for _, n := range p.Notifiers {
		n.print(out)
	}
	for _, r := range p.Releases {
		if !r.isQuiet() {
			r.print(out, p.Brief)
		}
	}
	if summary := p.summary(); summary != "" {
		out.Line(console.Bold, "Plan: %s.", summary)
	} else if p.Err() == nil {
		out.Line(console.Green, "No changes.")
	}
}

// summary counts what happens, and is empty if nothing does.
func (p *Plan) summary() string {
	counts := map[Action]int{}
	for _, r := range p.Releases {
		for _, o := range r.Outcomes {
			counts[o.Action] += len(o.Clusters)
		}
		if r.unread {
			counts[Unknown]++
		}
	}
	var parts []string
	for _, action := range actions {
		switch {
		case counts[action] == 0:
		case action == Unknown:
			parts = append(parts, fmt.Sprintf("%d unknown", counts[action]))
		default:
			parts = append(parts, fmt.Sprintf("%d to %s", counts[action], action))
		}
	}
	written := slices.DeleteFunc(slices.Clone(p.Rotations), func(r Rotation) bool { return r.Action == "" })
	if len(written) > 0 {
		parts = append(parts, console.Count(len(written), "Rotation")+" to write")
	}
	if len(p.Notifiers) > 0 {
		parts = append(parts, console.Count(len(p.Notifiers), "Notifier")+" to write")
	}
	return strings.Join(parts, ", ")
}

func (r Release) isQuiet() bool {
	return len(r.Outcomes)+len(r.Notes)+len(r.Unknown) == 0 && r.Error == ""
}

func (r Release) print(out *console.Printer, brief bool) {
	out.Line(console.Bold, "%s", r.Ref)
	if r.Error != "" {
		out.Line(console.Red, "  error: %s", r.Error)
	}
	printNotes(out, "  ", r.Notes, r.Unknown)
	if len(r.Unchanged) > 0 && r.Unchanged[0] != thisCluster {
		out.Line(console.Plain, "  unchanged on %s", console.Count(len(r.Unchanged), "cluster"))
	}
	for i, o := range r.Outcomes {
		if o.print(out, r.Namespace, brief) && i < len(r.Outcomes)-1 {
			out.Blank()
		}
	}
	out.Blank()
}

func printNotes(out *console.Printer, indent string, notes, unknown []string) {
	for _, note := range notes {
		out.Line(console.Yellow, "%snote: %s", indent, note)
	}
	for _, note := range unknown {
		out.Line(console.Yellow, "%sunknown: %s", indent, note)
	}
}

var changeStyles = map[manifest.Action]struct {
	sign   string
	colour console.Colour
}{
	manifest.Prune: {"-", console.Red}, manifest.Recreate: {"!", console.Red}, manifest.Refuse: {"!", console.Red},
	manifest.Keep: {"=", console.Plain}, manifest.Update: {"~", console.Yellow}, manifest.Create: {"+", console.Green},
}

func (o Outcome) print(out *console.Printer, namespace string, brief bool) (withDiffs bool) {
	// Whoever loses a release is named, however many they are.
	few, colour := 20, console.Yellow
	switch o.Action {
	case Remove, Fail:
		few, colour = len(o.Clusters), console.Red
	case Install:
		colour = console.Green
	}
	where := thisCluster
	if o.Clusters[0] != thisCluster {
		where = console.Count(len(o.Clusters), "cluster") + ": " + console.Clusters(o.Clusters, namespace, few)
	}
	out.Line(colour, "  %s on %s", o.Action, where)
	if o.Action == Fail {
		out.Line(console.Red, "    %s", o.Error)
		return false
	}
	if release := transition(o.WasRelease, o.Release); release != "" {
		out.Line(console.Plain, "    release %s from %s", release, transition(o.WasChart, o.Chart))
	}
	for _, change := range o.Changes {
		text := fmt.Sprintf("%s %s %s", changeStyles[change.Action].sign, change.Action, change.Ref)
		if change.Copy {
			text += " (copy)"
		}
		out.Line(changeStyles[change.Action].colour, "    %s", strings.TrimSuffix(text+": "+change.Reason, ": "))
	}
	for _, wave := range o.Waves {
		out.Line(console.Plain, "    in wave %s of Rotation %s", wave.Wave, wave.Rotation)
	}
	printRestarts(out, o.Restarts)
	printNotes(out, "    ", o.Notes, o.Unknown)
	// Of a release that goes, the names say all.
	if brief || o.Action == Remove {
		return false
	}
	diffs := []string{o.Options}
	for _, change := range o.Changes {
		diffs = append(diffs, change.Diff)
	}
	for _, diff := range diffs {
		printDiff(out, diff)
	}
	return strings.Join(diffs, "") != ""
}

func printRestarts(out *console.Printer, workloads []live.Ref) {
	const few = 20
	for _, workload := range workloads[:min(len(workloads), few)] {
		out.Line(console.Yellow, "    ~ restart %s", workload)
	}
	if len(workloads) > few {
		out.Line(console.Yellow, "    ~ restart %d more", len(workloads)-few)
	}
}

func transition(was, now string) string {
	if was == "" || now == "" || was == now {
		return cmp.Or(now, was)
	}
	return was + " -> " + now
}

// printDiff starts lines in the first column, where tools and eyes expect the signs.
func printDiff(out *console.Printer, diff string) {
	if diff == "" {
		return
	}
	out.Blank()
	for i, line := range strings.Split(strings.TrimSuffix(diff, "\n"), "\n") {
		colour := map[string]console.Colour{"-": console.Red, "+": console.Green, "@": console.Cyan}[line[:min(1, len(line))]]
		if i < 2 {
			colour = console.Bold
		}
		out.Line(colour, "%s", line)
	}
}
