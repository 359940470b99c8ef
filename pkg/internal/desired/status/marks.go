package status

import (
	"cmp"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// The words for what keeps changes from a cluster.
const (
	MarkDrained     = "drained"
	MarkFrozen      = "frozen"
	MarkOffSchedule = "off schedule"
	MarkPaused      = "paused"
	MarkHeld        = "held"
	MarkUnreachable = "unreachable"
)

// AllMarks are in the order in which they are shown.
var AllMarks = []string{MarkDrained, MarkFrozen, MarkOffSchedule, MarkPaused, MarkHeld, MarkUnreachable}

// Marks returns those that apply to a Cluster, or nil.
func Marks(c *fleet.Cluster) (marks []string) {
	hold := cmp.Or(c.Status.Hold, &fleet.Hold{}).Reason
	applies := map[string]bool{
		MarkDrained: c.IsDrained(), MarkFrozen: hold == fleet.HoldFrozen,
		MarkOffSchedule: hold == fleet.HoldOffSchedule,
		MarkPaused:      c.Spec.Paused, MarkHeld: c.Held() != "", MarkUnreachable: c.Unreachable() != "",
	}
	for _, mark := range AllMarks {
		if applies[mark] {
			marks = append(marks, mark)
		}
	}
	return marks
}
