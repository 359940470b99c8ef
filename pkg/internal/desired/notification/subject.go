// Package notification decides which messages a Notifier sends.
//
// It compares what holds for each object now with what the Notifier has last reported of it. No step
// depends on having seen an event, so a restart neither loses a change nor reports an old one.
package notification

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

const (
	// fewClusters are named in a message, and the rest are counted.
	fewClusters = 5
	maxCause    = 800
)

// Topic is one aspect of an object's state, which changes by itself.
type Topic string

// The topics, in the order in which their messages are sent.
const (
	manualRollback Topic = "rollback"
	health         Topic = "health"
	reachability   Topic = "reachability"
	deployed       Topic = "deployed"
	approval       Topic = "approval"
	removal        Topic = "removal"
	drift          Topic = "drift"
)

var topics = []Topic{manualRollback, health, reachability, deployed, approval, removal, drift}

// Subject is an object as a Notifier sees it.
type Subject struct {
	Kind string
	metav1.Object
	// changed is when it was created, or last became or ceased to be Ready.
	changed time.Time
	// change stands for what it is asked to deploy.
	change string
	// repository is a GitRepo's address.
	repository string
	// facts lacks the topics that are undecided, as health is during a rollout.
	facts map[Topic]fact
}

// fact is what holds for one topic.
type fact struct {
	// keys tell one change from another. There are none while there is nothing to report.
	keys []string
	// event is empty for a fact that is noted and not sent.
	event drover.Event
	// text continues a sentence that starts with the object.
	text string
	// clusters are all that it concerns, if their names are known, and count is their number.
	clusters []string
	count    int
	// growing says that more clusters are on their way, and may join.
	growing bool
	// commit is the one that it is about, if any.
	commit string
}

func newSubject(kind string, object metav1.Object, conditions []fleet.Condition, change ...string) *Subject {
	s := &Subject{
		Kind: kind, Object: object, changed: object.GetCreationTimestamp().Time,
		change: short(change...), facts: map[Topic]fact{},
	}
	if ready := status.Find(conditions, fleet.ConditionReady); ready != nil {
		if t, err := time.Parse(time.RFC3339, ready.LastTransitionTime); err == nil && t.After(s.changed) {
			s.changed = t
		}
	}
	return s
}

// Key is unique within a namespace.
func (s *Subject) Key() string { return s.Kind + "/" + s.GetName() }

func short(parts ...string) string { return naming.Hash(parts...)[:10] }

// fail records a failure of the present change. A rollback is also one, so that it is not reported a second time.
func (s *Subject) fail(f fact) {
	f.keys = []string{s.change}
	if f.event == drover.EventRolledBack {
		f.keys = append(f.keys, s.change+"-back")
	}
	s.facts[health] = f
}

// succeed records that the present change is Ready. where is such as " at version 1.2.3 on 3 clusters".
func (s *Subject) succeed(where string, f fact) {
	f.event, f.text = drover.EventRecovered, "has recovered, and is Ready"+where
	s.facts[health] = f
	f.event, f.text, f.keys = drover.EventDeployed, "is deployed"+where, []string{s.change}
	s.facts[deployed] = f
}

// names returns the names of clusters, which are namespace/name, as they are shown in the subject's namespace.
func (s *Subject) names(ids []string) []string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = strings.TrimPrefix(id, s.GetNamespace()+"/")
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// onClusters is such as " on 12 clusters (a, b, c, d, e and 7 more)".
func onClusters(count int, names []string) string {
	text := fmt.Sprintf(" on %d clusters", count)
	if count == 1 {
		text = " on 1 cluster"
	}
	if len(names) == 0 {
		return text
	}
	return text + " (" + status.ListOf(names[:min(len(names), fewClusters)], count) + ")"
}

func because(cause string) string {
	if cause == "" {
		return ""
	}
	return ": " + status.Clip(cause, maxCause)
}
