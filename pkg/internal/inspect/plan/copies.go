package plan

import (
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

// clusterCopy is a copy on one cluster.
type clusterCopy struct {
	cluster string
	copy    live.Ref
}

// holders says which Bundles hold each copy, since a copy stays while any does.
type holders struct{ before, after map[clusterCopy][]string }

func readHolders(base *live.View, subjects []*subject) (holders, error) {
	h := holders{before: map[clusterCopy][]string{}, after: map[clusterCopy][]string{}}
	planned := map[string]bool{}
	for _, s := range subjects {
		for _, p := range s.pairs {
			if p.err != nil {
				continue
			}
			if p.bd != nil && !p.awaitsSource {
				planned[p.bd.Namespace+"/"+p.bd.Name] = true
			}
			for _, c := range copiesOf(p.after) {
				at := clusterCopy{p.cluster, c.Ref}
				h.after[at] = append(h.after[at], s.ref.Name)
			}
		}
	}
	if !slices.ContainsFunc(subjects, (*subject).hasCopies) {
		return h, nil
	}
	all, err := live.List[fleet.BundleDeployment](base, "")
	for _, bd := range all {
		for _, ref := range preview.DeliveredCopies(bd) {
			at, bundle := clusterCopy{status.ClusterID(bd), ref}, bd.Labels[fleet.LabelBundleName]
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

// copyChanges compares one cluster's copies.
func copyChanges(current *preview.Previewer, p *pair, h holders) ([]manifest.Change, error) {
	var before, after []manifest.Object
	var changes []manifest.Change
	for _, c := range copiesOf(p.after) {
		if c.Source == nil {
			// The copy stays as it is, or stays away.
			continue
		}
		after = append(after, c.Object())
		if len(h.before[clusterCopy{p.cluster, c.Ref}]) == 0 {
			continue
		}
		if was := current.ReadCopy(c); was.Source != nil {
			before = append(before, was.Object())
		} else if !fault.IsWaiting(was.Err) && !fault.IsPermanent(was.Err) {
			return nil, was.Err
		}
	}
	keep := func(c preview.Copy, reason string) {
		changes = append(changes, manifest.Change{Action: manifest.Keep, Ref: c.Ref, Reason: reason})
	}
	for _, c := range copiesOf(p.before) {
		at := clusterCopy{p.cluster, c.Ref}
		stillListed := slices.ContainsFunc(copiesOf(p.after), func(kept preview.Copy) bool { return kept.Ref == c.Ref })
		switch {
		case len(h.before[at]) == 0 || stillListed:
		case p.awaitsSource:
			keep(c, "it goes only once the missing source is there")
		case len(h.after[at]) > 0:
			keep(c, "it is still held by "+strings.Join(slices.Compact(slices.Sorted(slices.Values(h.after[at]))), ", "))
		default:
			before = append(before, c.Object())
		}
	}
	rules := manifest.Rules{Keep: p.after == nil && p.before != nil && p.before.Rules.Keep}
	changes = append(changes, manifest.Compare(before, after, rules)...)
	for i := range changes {
		changes[i].Copy = true
	}
	return changes, nil
}

// withCopies returns the chart's changes and those of the copies. An object that one of them
// drops and the other adds is neither pruned nor created: it changes hands, with its UID.
func withCopies(chart, copies []manifest.Change) []manifest.Change {
	changes := slices.Concat(chart, copies)
	for i := 0; i < len(changes); i++ {
		dropped := changes[i]
		added := slices.IndexFunc(changes, func(c manifest.Change) bool {
			return dropped.Action == manifest.Prune && c.Action == manifest.Create && c.Ref == dropped.Ref && c.Copy != dropped.Copy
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
