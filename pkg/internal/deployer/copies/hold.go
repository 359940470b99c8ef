package copies

import (
	"cmp"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// Hold is what a freeze or a Schedule means for one deployment's copies.
type Hold struct {
	// Hold is nil if they may be written.
	*fleet.Hold
	// RollingBack lets the deployment have a copy that is missing, or is of another source than it asks for.
	RollingBack bool
}

// hold returns what keeps a copy as it is, or nil. One claimant's hold is enough, whoever else shares the copy.
func (d destination) hold(options *Options, source desired.CopySource) (h *fleet.Hold) {
	for _, c := range d.claimants {
		// A rollback passes its own hold, and not that of a release with which it shares a copy that is there.
		switch held := options.HoldOf(c.deployment); {
		case held.RollingBack && d.live == nil:
			return nil
		case held.RollingBack && desired.SourceOfCopy(d.live) != source:
		case h == nil:
			h = held.Hold
		}
	}
	return h
}

// withhold turns the result of declare into one that leaves a copy's content as it is, if a hold asks for that.
func withhold(options *Options, d destination, member *applyset.Member, o outcome) (*applyset.Member, outcome) {
	if member == nil || member.Hold {
		return member, o
	}
	h := d.hold(options, o.source)
	if h == nil {
		return member, o
	}
	untouched := &applyset.Member{Object: desired.BlankCopy(d.Kind, d.namespace, d.Name), Hold: true}
	if d.live == nil {
		if d.last.borrowed {
			// It is another Cluster's to write.
			return untouched, d.last
		}
		o.withheld = h
		return untouched, o
	}

	present := desired.SourceOfCopy(d.live)
	if digestOf(member.Object) != digestOf(d.live) || present != o.source {
		o.withheld, o.version = h, d.last.version
	}
	o.delivered = cmp.Or(present, o.source)
	keepers := keepersOf(member.Object)
	if slices.Equal(keepers, keepersOf(d.live)) {
		return untouched, o.withContent(d.live, d.live.GetUID())
	}
	// A release that shares the copy has changed its keepResources, or leaves with it. That must not be forgotten.
	obj, annotations := desired.SameContent(d.live), present.Annotations()
	if len(keepers) > 0 {
		annotations[annotationKeptBy] = strings.Join(keepers, ",")
	}
	obj.SetAnnotations(annotations)
	obj.SetLabels(member.Object.GetLabels())
	return &applyset.Member{Object: obj, Exact: true}, o
}

// Waiting returns the deployment's copies whose new content a hold keeps back.
func (h Holder) Waiting() (writes []fleet.WaitingWrite) {
	h.manager.ledger.each(h.bd.Name, func(namespace string, c *claim) {
		for id, claimed := range c.copies {
			if claimed.withheld != nil {
				write := fleet.WaitingWrite{
					Write: fleet.WriteCopy, Object: id.in(namespace).String(), Hold: *claimed.withheld,
				}
				writes = append(writes, write)
			}
		}
	})
	slices.SortFunc(writes, func(a, b fleet.WaitingWrite) int { return strings.Compare(a.Object, b.Object) })
	return writes
}
