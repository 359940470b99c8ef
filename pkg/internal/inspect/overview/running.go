package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Mark is something that keeps changes from an object, or from some of its clusters, even while it is Ready.
type Mark struct {
	// Text is such as "frozen" or "rolled back to 3".
	Text string `json:"text"`
	// Clusters are namespace/name. There are none for a mark of the object itself.
	Clusters []string `json:"clusters,omitempty"`
}

func (m Mark) String() string {
	if len(m.Clusters) == 0 {
		return m.Text
	}
	return fmt.Sprintf("%d %s", len(m.Clusters), m.Text)
}

// markedState is such as "Ready (paused, 2 frozen)".
func (item Item) markedState() string {
	if len(item.Marks) == 0 {
		return item.State
	}
	texts := make([]string, len(item.Marks))
	for i, mark := range item.Marks {
		texts[i] = mark.String()
	}
	return item.State + " (" + strings.Join(texts, ", ") + ")"
}

// addHolds marks the item, and fails it for a rollback that was asked for and refused.
func (item *Item) addHolds(c live.Common) {
	if c.Rollback != nil {
		item.Marks = append(item.Marks, Mark{Text: fmt.Sprintf("rolled back to %d", c.Rollback.To)})
		item.setRunning(cmp.Or(shortCommit(c.Rollback.Commit), c.Rollback.Version, item.Version))
	}
	if c.Waits.Freeze != nil {
		item.Marks = append(item.Marks, Mark{Text: status.MarkFrozen})
	}
	if c.Paused {
		item.Marks = append(item.Marks, Mark{Text: status.MarkPaused})
	}
	refusal := status.Find(c.Conditions, fleet.ConditionHistory)
	if refusal != nil && c.RollbackRequest != "" && c.RollbackRequest == c.ObservedRollback && c.Rollback == nil {
		item.Ready, item.Failed, item.final, item.State, item.Message = false, true, true, "Failed", refusal.Message
		item.aboutClusters = false
	}
}

func (item *Item) setRunning(version string) {
	if version != item.Version {
		item.DeclaredVersion, item.Version = cmp.Or(item.DeclaredVersion, item.Version), version
	}
}

// addRunning gives an item the versions that its clusters run, and their marks.
func (item *Item) addRunning(bundles []*fleet.Bundle, clusters *live.ClusterIndex) {
	var versions []string
	marked, unknown := map[string][]string{}, &fleet.Cluster{}
	for _, b := range bundles {
		for _, group := range b.Status.Running {
			if version := cmp.Or(shortCommit(group.Commit), group.Version); !group.NotInstalled && version != "" {
				versions = append(versions, version)
			}
			for _, name := range group.Clusters {
				id := live.ClusterID(item.Namespace, name)
				for _, mark := range status.Marks(cmp.Or(clusters.Get(id), unknown)) {
					marked[mark] = append(marked[mark], id)
				}
			}
		}
	}
	for _, mark := range status.AllMarks {
		// An unreachable cluster shows as a failure.
		if slices.Sort(marked[mark]); len(marked[mark]) > 0 && mark != status.MarkUnreachable {
			item.Marks = append(item.Marks, Mark{Text: mark, Clusters: slices.Compact(marked[mark])})
		}
	}
	// A Ready HelmOp's own version runs nowhere if every target has another.
	overridden := item.Kind == "HelmOp" && item.Version != "" && !slices.Contains(versions, item.Version)
	// While nothing is installed yet, the declared version says more than none.
	if item.Ready && !overridden || len(versions) == 0 && item.State != fleet.ConditionRolledBack {
		return
	}
	const few = 3
	slices.Sort(versions)
	if versions = slices.Compact(versions); len(versions) > few {
		versions = append(versions[:few], "...")
	}
	item.setRunning(strings.Join(versions, ","))
}

// readBundles returns the Bundles of each object. It goes without those that the user may not list.
func readBundles(view *live.View, objects []metav1.Object, byName bool) map[live.Ref][]*fleet.Bundle {
	bundlesOf, listed := map[live.Ref][]*fleet.Bundle{}, map[string]bool{}
	for _, object := range objects {
		switch ref := live.RefOf(object); {
		case live.KindOf(object).Group != fleet.GroupVersion.Group:
		case byName || ref.Kind == "Bundle":
			bundlesOf[ref], _ = view.Bundles(object)
		case !listed[ref.Namespace]:
			// One list serves all the owners of a namespace.
			listed[ref.Namespace] = true
			bundles, _ := live.List[fleet.Bundle](view, ref.Namespace)
			for _, b := range bundles {
				if owner := live.OwnerOf(b); owner.Kind != "Bundle" {
					bundlesOf[owner] = append(bundlesOf[owner], b)
				}
			}
		}
	}
	return bundlesOf
}
