package notification

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// OfCluster says whether a Cluster can be reached.
func OfCluster(c *fleet.Cluster) *Subject {
	s := newSubject("Cluster", c, c.Status.Conditions)
	f := fact{clusters: []string{c.Name}, count: 1}
	switch {
	case c.DeletionTimestamp != nil:
	case c.Unreachable() != "":
		f.keys, f.event = []string{"down"}, drover.EventClusterUnreachable
		f.text = "is unreachable" + because(c.Unreachable())
		s.facts[reachability] = f
	case status.IsTrue(c.Status.Conditions, fleet.ConditionReachable):
		f.event, f.text = drover.EventRecovered, "is reachable again"
		s.facts[reachability] = f
	}
	return s
}

// OfHelmChart says nothing of a HelmChart that helm-controller serves.
func OfHelmChart(chart *helmv1.HelmChart) *Subject {
	s := newSubject("HelmChart", chart, nil, strconv.FormatInt(chart.Generation, 10))
	undated := isUndated(chart)
	for _, c := range chart.Status.Conditions {
		switch {
		case c.ObservedGeneration != chart.Generation && !undated || c.Status != corev1.ConditionTrue:
		case c.Type == "Failed":
			s.fail(fact{event: drover.EventFailed, text: "failed" + because(c.Message)})
		case c.Type != fleet.ConditionReady || chart.DeletionTimestamp != nil:
		case undated:
			// The revision is dropped too, so nothing tells one deployment from the next.
			s.succeed("", fact{})
			delete(s.facts, deployed)
		default:
			// A revision also stands for new values in a Config or a Secret.
			s.change = short("revision", strconv.Itoa(chart.Status.Revision))
			at := fmt.Sprintf(" at version %s, as revision %d", chart.Status.Version, chart.Status.Revision)
			s.succeed(at, fact{})
		}
	}
	return s
}

// isUndated reports whether Drover serves a HelmChart whose CRD drops the generation from its conditions, as that of
// k3s does. helm-controller writes no generation either, but sets no Ready.
func isUndated(chart *helmv1.HelmChart) bool {
	conditions := chart.Status.Conditions
	isHeld := func(c helmv1.Condition) bool { return c.Type == "HelmControllerRunning" }
	return !slices.ContainsFunc(conditions, isHeld) && slices.ContainsFunc(conditions, func(c helmv1.Condition) bool {
		return c.Type == fleet.ConditionReady && c.ObservedGeneration == 0
	})
}

// OfRotation says how far a Rotation's content has come.
func OfRotation(r *drover.Rotation) *Subject {
	at := &r.Status
	s := newSubject("Rotation", r, at.Conditions, at.Version, at.ObservedRetry)
	ready := status.Find(at.Conditions, fleet.ConditionReady)
	if ready == nil || at.ObservedGeneration != r.Generation || r.DeletionTimestamp != nil {
		return s
	}
	var ids []string
	for _, waiting := range at.WaitingFor {
		ids = append(ids, waiting.Cluster)
	}
	failure := fact{event: drover.EventFailed, text: "failed" + because(ready.Message)}
	failure.clusters, failure.count = s.names(ids), len(ids)
	s.facts[approval] = fact{}
	switch {
	case at.Phase == drover.RolledBack:
		failure.event, failure.text = drover.EventRolledBack, "was rolled back"+because(ready.Message)
		s.fail(failure)
	case at.Phase == drover.Halted || ready.Reason == fleet.ReasonError:
		s.fail(failure)
	case at.Phase == drover.Complete && ready.Status == corev1.ConditionTrue:
		s.succeed(onClusters(at.Clusters, nil), fact{count: at.Clusters})
	case at.Phase == drover.AwaitingApproval:
		next := cmp.Or(at.NextApproval, &drover.Approval{})
		s.facts[approval] = fact{
			keys: []string{short(next.Token)}, event: drover.EventAwaitingApproval,
			text: fmt.Sprintf("awaits approval for wave %s%s", next.Wave, howToApprove(s)),
		}
	}
	return s
}

func howToApprove(s *Subject) string {
	return fmt.Sprintf(": run drover approve -n %s %s/%s", s.GetNamespace(), strings.ToLower(s.Kind), s.GetName())
}
