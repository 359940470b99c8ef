package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

// comparer renders each distinct release once, and compares each distinct pair once.
type comparer struct {
	// before sees the management cluster as it is.
	before      *preview.Previewer
	holders     holders
	kubeVersion string
	// uses counts the comparisons that still need a rendering, so that a thousand
	// different ones are not all held at once.
	uses       map[string]int
	renderings map[string]rendered
	outcomes   map[string]Outcome
	lookups    map[string]bool
	renders    int
}

type rendered struct {
	*preview.Rendering
	err error
}

// compare turns the releases of a request into a Plan.
func compare(before *preview.Previewer, subjects []*subject, kubeVersion string) (*Plan, error) {
	holders, err := readHolders(before.View, subjects)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Releases: []Release{}}
	for _, s := range subjects {
		c := comparer{
			before: before, holders: holders, kubeVersion: kubeVersion,
			uses: map[string]int{}, renderings: map[string]rendered{},
			outcomes: map[string]Outcome{}, lookups: map[string]bool{},
		}
		r, err := c.release(s)
		if err != nil {
			return nil, err
		}
		plan.Renders += c.renders
		if !s.indirect || len(r.Outcomes)+len(r.Notes) > 0 || r.Error != "" || r.unread {
			plan.Releases = append(plan.Releases, r)
		}
	}
	slices.SortStableFunc(plan.Releases, func(a, b Release) int { return cmp.Compare(a.urgency(), b.urgency()) })
	return plan, nil
}

// keys identify a pair's renderings, and the comparison of the two.
type keys struct{ before, after, both string }

func keysOf(p *pair) keys {
	k := keys{before: p.before.Key(), after: p.after.Key()}
	parts := []string{k.before, k.after, p.before.Revision(), p.after.Revision()}
	for _, r := range []*preview.Release{p.before, p.after} {
		if r != nil {
			parts = append(parts, fmt.Sprint(r.Rules, r.Unknown, r.Chart), string(r.Settings))
		}
	}
	if p.beforeUnknown {
		parts = append(parts, p.cluster, "blind")
	}
	k.both = naming.Hash(parts...)
	return k
}

func (c *comparer) release(s *subject) (Release, error) {
	r := Release{Ref: s.ref, Notes: s.notes, Unknown: s.unknown, unread: live.IsUnread(s.err)}
	if r.unread {
		r.Unknown = append(r.Unknown, fmt.Sprintf("what would change, since an input could not be read: %v", s.err))
	} else if s.err != nil {
		r.Error = s.err.Error()
	}
	all := make([]keys, len(s.pairs))
	counted := map[string]bool{}
	for i, p := range s.pairs {
		if all[i] = keysOf(p); !counted[all[i].both] {
			counted[all[i].both] = true
			c.uses[all[i].before]++
			c.uses[all[i].after]++
		}
	}
	indexOf := map[string]int{}
	for i, p := range s.pairs {
		o, err := c.outcome(p, all[i])
		if err != nil {
			return r, err
		}
		if o.Action == "" {
			r.Unchanged = append(r.Unchanged, cmp.Or(p.cluster, thisCluster))
			r.Unknown = status.AppendNew(r.Unknown, o.Unknown...)
			continue
		}
		content, _ := json.Marshal(o)
		key := naming.Hash(string(content))
		if _, known := indexOf[key]; !known {
			indexOf[key], r.Outcomes = len(r.Outcomes), append(r.Outcomes, o)
		}
		group := &r.Outcomes[indexOf[key]]
		group.Clusters = append(group.Clusters, cmp.Or(p.cluster, thisCluster))
	}
	slices.SortStableFunc(r.Outcomes, func(a, b Outcome) int {
		return cmp.Or(cmp.Compare(a.urgency(), b.urgency()), cmp.Compare(a.wave, b.wave))
	})
	return r, nil
}

// outcome has no Action if nothing happens on the cluster.
func (c *comparer) outcome(p *pair, k keys) (Outcome, error) {
	if live.IsUnread(p.err) {
		unread := "an input could not be read: " + p.err.Error()
		return Outcome{Action: Unknown, Notes: p.notes, Unknown: []string{unread}}, nil
	}
	if p.err != nil {
		return Outcome{Action: Fail, Error: p.err.Error()}, nil
	}
	o, known := c.outcomes[k.both]
	if !known {
		o = c.objects(p, k)
		c.outcomes[k.both] = o
	}
	if o.Action == Fail {
		return o, nil
	}
	copies, renewed, err := copyChanges(c.before, p, c.holders)
	if o.Action == "" && len(copies) > 0 {
		o.Action = Update
	}
	if o.Action == Update && len(copies) > 0 && c.callsLookup(p.after) {
		o.Unknown = append(slices.Clip(o.Unknown),
			"the chart calls lookup, so a changed copy that it reads also upgrades the release")
	}
	if o.Action == Update || o.Action == Upgrade {
		c.addRenewals(&o, p, renewed)
	}
	o.Changes, o.Notes = withCopies(o.Changes, copies), slices.Concat(o.Notes, p.notes)
	manifest.Sort(o.Changes)
	return o, err
}

func (c *comparer) callsLookup(r *preview.Release) bool {
	if _, known := c.lookups[r.ChartID()]; !known {
		c.lookups[r.ChartID()] = r.CallsLookup(c.before.View.Context())
	}
	return c.lookups[r.ChartID()]
}

func (c *comparer) render(r *preview.Release, key string) (*preview.Rendering, error) {
	if r == nil {
		return &preview.Rendering{}, nil
	}
	result, known := c.renderings[key]
	if !known {
		c.renders++
		result.Rendering, result.err = r.Render(c.before.View.Context(), c.kubeVersion)
		c.renderings[key] = result
	}
	if c.uses[key]--; c.uses[key] <= 0 {
		delete(c.renderings, key)
	}
	return result.Rendering, result.err
}

// objects compares the charts' objects, which leaves out the copies.
func (c *comparer) objects(p *pair, k keys) Outcome {
	o := describe(p)
	if o.Action == "" || o.Action == Update {
		// Helm does not run, so a chart that is random or newer since changes nothing.
		o.Chart, o.Unknown = o.WasChart, cmp.Or(p.after, &preview.Release{}).Unknown
		return o
	}
	after, err := c.render(p.after, k.after)
	if uncertain, is := errors.AsType[*preview.UncertainError](err); is {
		o.Unknown = append(slices.Clip(uncertain.Unknown), fmt.Sprintf("its objects, since the chart does not render "+
			"here; if the cluster lacks what it needs too, the release fails: %v", uncertain.Cause))
		return o
	}
	if live.IsUnread(err) {
		o.Unknown = append(slices.Clip(p.after.Unknown),
			fmt.Sprintf("its objects, since the chart could not be read: %v", err))
		return o
	}
	if err != nil {
		return Outcome{Action: Fail, Error: err.Error()}
	}
	o.Chart = after.Chart
	before, err := c.render(p.before, k.before)
	if uncertain, is := errors.AsType[*preview.UncertainError](err); is {
		err = uncertain.Cause
	}
	if err != nil {
		o.Notes = append(o.Notes,
			fmt.Sprintf("what runs now cannot be rendered, so objects are compared by name only: %v", err))
	}
	rules := cmp.Or(p.after, p.before, &preview.Release{}).Rules
	moved := o.Action == Remove || o.Action == Move
	rules.Keep = moved && p.before != nil && p.before.Rules.Keep
	rules.Uninstall = o.Action == Remove
	o.Unknown = slices.Clip(after.Unknown)
	known := manifest.Reported(p.bd)
	wanted := manifest.Disclose(after.Objects, known)
	byName := err != nil || p.beforeUnknown
	if byName && p.bd == nil && p.chart == nil {
		o.Unknown = append(o.Unknown, "which objects are created, changed or pruned")
		return o
	}
	if byName {
		if p.chart != nil {
			if known, err = preview.Recorded(c.before.View, p.chart); err != nil {
				o.Unknown = append(o.Unknown, fmt.Sprintf("which objects are created, changed or pruned: %v", err))
				return o
			}
		}
		o.Changes = byNameOnly(manifest.Compare(known, wanted, rules))
	} else {
		o.Changes = manifest.Compare(manifest.Disclose(before.Objects, known), wanted, rules)
		if failure := refused(o.Changes); failure.Action == Fail {
			return failure
		}
		if before.ChartVersion != after.ChartVersion && o.Action != Remove && o.Action != Install && o.Chart == o.WasChart {
			o.Notes = append(o.Notes,
				fmt.Sprintf("the chart's version goes from %s to %s", before.ChartVersion, after.ChartVersion))
		}
	}
	if o.Action == Remove && p.before != nil && p.before.DeleteNamespace {
		o.Changes = append(o.Changes, manifest.Change{
			Action: manifest.Prune, Ref: live.Ref{Kind: "Namespace", Name: p.before.Namespace},
			Reason: "deleteNamespace is set; " +
				"it goes with all that is in it, unless it is a system namespace or another release uses it",
		})
	}
	o.Notes = slices.Concat(o.Notes, after.Notes, hookNotes(after.Objects))
	if len(o.Changes) == 0 && o.Action == Upgrade && byName {
		o.Unknown = append(o.Unknown, "whether the release gets a new revision; none of its objects changes")
	} else if len(o.Changes) == 0 && o.Action == Upgrade {
		o.Notes = append(o.Notes, "the release gets a new revision, and none of its objects changes")
	}
	return o
}

func hookNotes(objects []manifest.Object) []string {
	var hooks []string
	for _, object := range objects {
		if object.Hook {
			hooks = append(hooks, object.Ref().Kind+" "+object.Ref().Name)
		}
	}
	if len(hooks) == 0 {
		return nil
	}
	return []string{"the chart has hooks, which are not compared: " + strings.Join(hooks, ", ")}
}

// refused is the outcome of changes that cannot all be made. A failed upgrade prunes nothing.
func refused(changes []manifest.Change) (o Outcome) {
	var reasons []string
	for _, change := range changes {
		if change.Action == manifest.Refuse {
			o.Action, o.Changes = Fail, append(o.Changes, change)
			reasons = append(reasons, fmt.Sprintf("%s: %s", change.Ref, change.Reason))
		}
	}
	o.Error = strings.Join(reasons, "; ")
	return o
}

// byNameOnly drops what a comparison with bare names cannot know.
func byNameOnly(changes []manifest.Change) []manifest.Change {
	for i, change := range changes {
		if change.Action == manifest.Recreate || change.Action == manifest.Refuse {
			changes[i].Action, changes[i].Reason = manifest.Update, ""
		}
		if change.Action != manifest.Create {
			changes[i].Diff = ""
		}
	}
	return changes
}

// describe names what happens to the release as a whole.
func describe(p *pair) (o Outcome) {
	if p.before != nil {
		o.WasRelease, o.WasChart = p.before.Namespace+"/"+p.before.Name, p.before.Chart
	}
	if p.after != nil {
		o.Release, o.Chart = p.after.Namespace+"/"+p.after.Name, p.after.Chart
	}
	switch existed := p.before != nil || p.beforeUnknown; {
	case !existed && p.after == nil:
	case !existed:
		o.Action = Install
	case p.after == nil:
		o.Action = Remove
	case p.beforeUnknown:
		o.Action = Upgrade
	case o.Release != o.WasRelease:
		o.Action = Move
	case p.before.Revision() != p.after.Revision():
		o.Action = Upgrade
	case !bytes.Equal(p.before.Settings, p.after.Settings):
		o.Action = Update
	}
	if p.before != nil && p.after != nil {
		// Settings are JSON that was just written.
		before, _ := yaml.JSONToYAML(p.before.Settings)
		after, _ := yaml.JSONToYAML(p.after.Settings)
		o.Options = udiff.Unified("a/options", "b/options", string(before), string(after))
	}
	return o
}
