package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const (
	stateWaitCheckIn    = "WaitCheckIn"
	maxNonReadyClusters = 10
)

// Cluster fills in what a Cluster's status says of its deployments: summary,
// resourceCounts, the counts of HelmOps and GitRepos, display, Imported, Reconciled
// and Ready. Call it last: it reads status.agent and the conditions Reachable, Held
// and Processed. Nothing that the status refers to is written to.
func Cluster(c *fleet.Cluster, bds []*fleet.BundleDeployment) {
	s := &c.Status
	deployments := make([]Deployment, 0, len(bds))
	helmOps, repos := readyByOwner{}, readyByOwner{}
	s.ResourceCounts = fleet.ResourceCounts{}
	for _, bd := range bds {
		if IsFleetAgent(bd.Labels[fleet.LabelBundleName], bd.Labels) {
			continue
		}
		d := Of(bd, c)
		deployments = append(deployments, d)
		s.ResourceCounts = addResources(s.ResourceCounts, viewOf(bd, c).counts())
		helmOps.add(bd, fleet.LabelHelmOp, d.State)
		repos.add(bd, fleet.LabelRepo, d.State)
	}
	s.ReadyHelmOps, s.DesiredReadyHelmOps = helmOps.ready(), len(helmOps)
	s.ReadyGitRepos, s.DesiredReadyGitRepos = repos.ready(), len(repos)
	s.Summary = summarize(deployments, func(d *Deployment) string { return d.Bundle })
	s.Display = fleet.ClusterDisplay{ReadyBundles: Ratio(s.Summary), State: Worst(s.Summary)}

	setClusterWaits(c, bds)
	// The columns are Fleet's, and the one for the status is empty while a Cluster is Ready.
	if marks := slices.DeleteFunc(Marks(c), func(mark string) bool { return mark == MarkUnreachable }); len(marks) > 0 {
		s.Display.ReadyBundles += " (" + strings.Join(marks, ", ") + ")"
	}

	problem := ""
	if processed := Find(s.Conditions, fleet.ConditionProcessed); processed != nil && reportsProblem(*processed) {
		problem = processed.Message
	}
	setFailure(c, fleet.ConditionReconciled, problem)
	problem = cmp.Or(problem, c.Unreachable())
	switch {
	case s.Agent.LastSeen != nil:
		setFailure(c, fleet.ConditionImported, "")
	case problem != "":
		setFailure(c, fleet.ConditionImported, problem)
	default:
		RemoveCondition(&s.Conditions, fleet.ConditionImported)
	}
	failed := problem != "" || anyFailed(deployments)
	if s.Agent.LastSeen == nil {
		s.Display.State, problem = stateWaitCheckIn, cmp.Or(problem, "waiting for the cluster to check in")
	} else if problem != "" {
		s.Display.State = cmp.Or(s.Display.State, string(fleet.NotReady))
	}
	setReady(&s.Conditions, c.Generation, s.Display.State, failed, problem, Message(s.Summary, "Bundle"))
}

func setFailure(c *fleet.Cluster, conditionType, failure string) {
	var err error
	if failure != "" {
		err = errors.New(failure)
	}
	SetError(&c.Status.Conditions, conditionType, c.Generation, err)
}

// IsFleetAgent reports whether a Bundle, by its name and labels, is one that Fleet kept for its own agent.
// Nothing deploys or watches those any more, so their state means nothing.
func IsFleetAgent(bundle string, labels map[string]string) bool {
	return strings.HasPrefix(bundle, "fleet-agent-") && labels[fleet.LabelHelmOp] == "" && labels[fleet.LabelRepo] == ""
}

// readyByOwner holds, for each owner, whether all its deployments are ready.
type readyByOwner map[string]bool

func (t readyByOwner) add(bd *fleet.BundleDeployment, label string, state fleet.BundleState) {
	if name := bd.Labels[label]; name != "" {
		key := bd.Labels[fleet.LabelBundleNamespace] + "/" + name
		ready, seen := t[key]
		t[key] = state == fleet.Ready && (ready || !seen)
	}
}

func (t readyByOwner) ready() (n int) {
	for _, ready := range t {
		if ready {
			n++
		}
	}
	return n
}

func sortedByName[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
}

// Group fills in a ClusterGroup's status from its members, or from the error in its selector.
func Group(s *fleet.ClusterGroupStatus, generation int64, members []*fleet.Cluster, selectorErr error) {
	*s = fleet.ClusterGroupStatus{Conditions: s.Conditions, ClusterCount: len(members)}
	var entries []fleet.NonReadyResource
	var lagging []string
	failed := selectorErr != nil
	for _, c := range sortedByName(members) {
		addCounts(&s.Summary, c.Status.Summary)
		s.ResourceCounts = addResources(s.ResourceCounts, c.Status.ResourceCounts)
		entries = append(entries, c.Status.Summary.NonReadyResources...)
		if !IsTrue(c.Status.Conditions, fleet.ConditionReady) {
			lagging = append(lagging, c.Name)
			ready := Find(c.Status.Conditions, fleet.ConditionReady)
			failed = failed || (ready != nil && reportsProblem(*ready))
		}
	}
	s.Summary.NonReadyResources = chooseEntries(entries)
	s.NonReadyClusterCount, s.NonReadyClusters = len(lagging), lagging[:min(len(lagging), maxNonReadyClusters)]
	s.Display = fleet.ClusterGroupDisplay{
		ReadyClusters: fmt.Sprintf("%d/%d", len(members)-len(lagging), len(members)),
		ReadyBundles:  Ratio(s.Summary),
		State:         Worst(s.Summary),
	}
	text := Message(s.Summary, "Bundle")
	if len(lagging) > 0 {
		names := strings.Join(s.NonReadyClusters, ",")
		s.Display.ReadyClusters += " (" + names + ")"
		s.Display.State = cmp.Or(s.Display.State, string(fleet.NotReady))
		text = cmp.Or(text, "clusters that are not ready: "+names)
	}
	if selectorErr != nil {
		text = selectorErr.Error()
	}
	SetError(&s.Conditions, fleet.ConditionProcessed, generation, selectorErr)
	setReady(&s.Conditions, generation, s.Display.State, failed, text)
}
