package plan

import (
	"fmt"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

type clusterCopy struct {
	cluster string
	copy    live.Ref
}

// holders says which Bundles hold each copy, since a copy stays while any does.
type holders struct{ before, after map[clusterCopy][]holder }

type holder struct {
	bundle string
	source desired.CopySource
}

func bundlesOf(holders []holder) string {
	var names []string
	for _, h := range holders {
		names = append(names, h.bundle)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

func readHolders(base *live.View, subjects []*subject) (holders, error) {
	h := holders{before: map[clusterCopy][]holder{}, after: map[clusterCopy][]holder{}}
	planned := map[string]bool{}
	for _, s := range subjects {
		for _, p := range s.pairs {
			if p.err != nil {
				continue
			}
			if p.bd != nil && !p.awaitsSource {
				planned[p.bd.Namespace+"/"+p.bd.Name] = true
			}
			if s.declaredOnly {
				for _, c := range copiesOf(p.before) {
					at := clusterCopy{p.cluster, c.Ref}
					h.before[at] = append(h.before[at], holder{s.ref.Name, c.From})
				}
			}
			for _, c := range copiesOf(p.after) {
				at := clusterCopy{p.cluster, c.Ref}
				h.after[at] = append(h.after[at], holder{s.ref.Name, c.From})
			}
		}
	}
	if !slices.ContainsFunc(subjects, (*subject).hasCopies) {
		return h, nil
	}
	all, err := live.List[fleet.BundleDeployment](base, "")
	if live.IsUnread(err) {
		// Each subject says so.
		return h, nil
	}
	for _, bd := range all {
		for _, c := range preview.DeliveredCopies(bd) {
			at, bundle := clusterCopy{status.ClusterID(bd), c.Ref}, holder{bd.Labels[fleet.LabelBundleName], c.From}
			h.before[at] = append(h.before[at], bundle)
			if !planned[bd.Namespace+"/"+bd.Name] && bd.DeletionTimestamp == nil {
				h.after[at] = append(h.after[at], bundle)
			}
		}
	}
	return h, err
}

func (s *subject) hasCopies() bool {
	return slices.ContainsFunc(s.pairs, func(p *pair) bool { return len(copiesOf(p.before))+len(copiesOf(p.after)) > 0 })
}

func copiesOf(r *preview.Release) []preview.Copy {
	if r == nil {
		return nil
	}
	return r.Copies
}

// copyChanges compares one cluster's copies. renewed are those that exist, and get other data.
func copyChanges(
	current *preview.Previewer, p *pair, h holders,
) (changes []manifest.Change, renewed []preview.Copy, err error) {
	var before, after []manifest.Object
	keep := func(c preview.Copy, reason string) {
		changes = append(changes, manifest.Change{Action: manifest.Keep, Ref: c.Ref, Reason: reason})
	}
	for _, c := range copiesOf(p.after) {
		if c.Source == nil && c.Unread == nil {
			// The copy stays as it is, or stays away.
			continue
		}
		at, was := clusterCopy{p.cluster, c.Ref}, c
		delivered := len(h.before[at]) > 0
		if delivered {
			was.From = h.before[at][0].source
		}
		others := slices.DeleteFunc(slices.Clone(h.after[at]), func(other holder) bool {
			return other.source == c.From
		})
		if len(others) > 0 && (!delivered || was.From != c.From) {
			same := func(old preview.Copy) bool { return old.Ref == c.Ref && old.From == c.From }
			if !slices.ContainsFunc(copiesOf(p.before), same) {
				keep(c, fmt.Sprintf("it clashes with the copy of %s that %s lists, so one release waits; "+
					"give one of them another name with as", others[0].source, bundlesOf(others)))
			}
			continue
		}
		if !delivered {
			after = append(after, c.Object())
			continue
		}
		if was = current.ReadCopy(was); was.Unread != nil || c.Unread != nil {
			if c.Unread == nil || was.From != c.From {
				changes = append(changes, manifest.Change{
					Action: manifest.Update, Ref: c.Ref,
					Reason: "it may be the same, since its source could not be read",
				})
			}
			continue
		}
		if after = append(after, c.Object()); was.Source != nil {
			before = append(before, was.Object())
		} else if !fault.IsWaiting(was.Err) && !fault.IsPermanent(was.Err) {
			return nil, nil, was.Err
		}
		if c.Renews(was) {
			renewed = append(renewed, c)
		}
	}
	for _, c := range copiesOf(p.before) {
		at := clusterCopy{p.cluster, c.Ref}
		stillListed := slices.ContainsFunc(copiesOf(p.after), func(kept preview.Copy) bool { return kept.Ref == c.Ref })
		switch {
		case len(h.before[at]) == 0 || stillListed:
		case p.awaitsSource:
			keep(c, "it goes only once the missing source is there")
		case len(h.after[at]) > 0:
			keep(c, "it is still held by "+bundlesOf(h.after[at]))
		default:
			before = append(before, c.Object())
		}
	}
	rules := manifest.Rules{Keep: p.after == nil && p.before != nil && p.before.Rules.Keep}
	changes = append(changes, manifest.Compare(before, after, rules)...)
	for i := range changes {
		changes[i].Copy = true
	}
	return changes, renewed, nil
}

// withCopies returns the chart's changes and those of the copies. An object that one of them
// drops and the other adds is neither pruned nor created: it changes hands, with its UID.
func withCopies(chart, copies []manifest.Change) []manifest.Change {
	changes := slices.Concat(chart, copies)
	for i := 0; i < len(changes); i++ {
		dropped := changes[i]
		added := slices.IndexFunc(changes, func(c manifest.Change) bool {
			return dropped.Action == manifest.Prune && c.Action == manifest.Create &&
				c.Ref == dropped.Ref && c.Copy != dropped.Copy
		})
		if added < 0 {
			continue
		}
		changes[added].Action, changes[added].Reason = manifest.Update, "it moves from the chart to downstreamResources"
		if dropped.Copy {
			changes[added].Reason = "it moves from downstreamResources to the chart"
		}
		changes = slices.Delete(changes, i, i+1)
		i--
	}
	return changes
}

// addRenewals says in which waves copies get their new content, and which workloads that restarts.
func (c *comparer) addRenewals(o *Outcome, p *pair, renewed []preview.Copy) {
	for _, entry := range renewed {
		if entry.Rotating {
			o.wave = max(o.wave, entry.Wave)
			o.Waves = status.AppendNew(o.Waves, RotationWave{entry.Rotation.Name, entry.WaveName()})
		}
		restarts, err := c.before.Restarts(p.after, entry, p.bd, c.kubeVersion)
		if err != nil {
			o.Unknown = append(slices.Clip(o.Unknown),
				fmt.Sprintf("which workloads restart for %s: %v", entry.Ref, err))
		}
		o.Restarts = append(o.Restarts, restarts...)
	}
	o.Restarts = distinct(o.Restarts)
}

func distinct(refs []live.Ref) []live.Ref {
	slices.SortFunc(refs, live.Ref.Compare)
	return slices.Compact(refs)
}
