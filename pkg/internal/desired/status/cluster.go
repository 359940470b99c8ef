package status

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const stateWaitCheckIn = "WaitCheckIn"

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
		s.ResourceCounts = addResources(s.ResourceCounts, viewOf(bd, c).counts(), 1)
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
	text := message(s.Summary, "Bundle", s.Summary.NonReadyResources, nil)
	setReady(&s.Conditions, c.Generation, s.Display.State, failed, problem, text)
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
