package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// threeClusters adds Clusters a, b and c. The third shares a's API server, and so needs targetsOfThree.
func threeClusters(w *framework.Workspace) (a, b, c *framework.Cluster) {
	w.T.Helper()
	a, b, c = w.Cluster("a", "on=yes"), w.Cluster("b", "on=yes"), w.Cluster("c", "on=yes")
	c.Client = c.In("$NS-c")
	return a, b, c
}

const targetsOfThree = `
targets:
  - {clusterName: c, clusterSelector: {matchLabels: {"on": "yes"}}, defaultNamespace: $NS-c}
  - {clusterSelector: {matchLabels: {"on": "yes"}}}
`

// roundValues are those of one revision, whose workload is in the given state.
func roundValues(round int, workload sandbox.State) string {
	return fmt.Sprintf("{round: %d, workload: %s}", round, workload)
}

func withValues(values string) string { return "\nhelm: {values: " + values + "}\n" }

func TestRolloutKeepsToMaxUnavailable(t *testing.T) {
	w := framework.NewWorkspace(t)
	a, b, c := threeClusters(w)
	const strategy = "rolloutStrategy: {maxUnavailable: 1, maxNew: 1}" + targetsOfThree
	first, second := roundValues(1, sandbox.Ready), roundValues(2, sandbox.Unready)
	w.HelmOp("web", strategy+withValues(first))
	w.Eventually(w.Ready("HelmOp", "web"), haveValues("web", first, a, b, c))

	w.HelmOp("web", strategy+withValues(second))
	w.Eventually(a.Values("web", second), w.Condition("HelmOp", "web", "RolloutHeld", "True", "maxUnavailable is 1"),
		w.Field("Bundle", "web", ".status.unavailable", "1"), w.Field("Bundle", "web", ".status.partitions[*].name", "All"))
	w.Consistently(haveValues("web", first, b, c))
	a.API.SetWorkloads(a.NS, "web", sandbox.Ready)
	w.Eventually(b.Values("web", second))
	w.Consistently(c.Values("web", first))

	// A fix reaches the cluster that is down at once, and then the others.
	third := roundValues(3, sandbox.Ready)
	w.HelmOp("web", strategy+withValues(third))
	w.Eventually(w.Ready("HelmOp", "web"), haveValues("web", third, a, b, c), w.LacksCondition("HelmOp", "web", "RolloutHeld"))
	w.Now(c.Deployed("web", 2))
}

func TestRolloutGoesThroughPartitionsThenTheRest(t *testing.T) {
	w := framework.NewWorkspace(t)
	a, b, c := threeClusters(w)
	const strategy = "rolloutStrategy: {partitions: [{name: canary, clusterName: b, maxUnavailable: 0}, {name: next, clusterName: c}]}" + targetsOfThree
	b.API.SetWorkloads(b.NS, "web", sandbox.Unready)
	w.HelmOp("web", strategy+withValues("{workload: ready}"))
	w.Eventually(b.Deployed("web", 1), w.Condition("HelmOp", "web", "RolloutHeld", "True", "canary"),
		helmOpSays(w, "web", func(s fleet.HelmOpStatus) bool { return s.Summary.Pending == 2 && s.Summary.NotReady == 1 }),
		w.Field("Bundle", "web", ".status.partitions[*].name", "canary next Remaining clusters"), w.Field("Bundle", "web", ".status.unavailablePartitions", "1"))
	w.Consistently(a.NoRelease("web"), c.NoRelease("web"))
	b.API.SetWorkloads(b.NS, "web", "")
	w.Eventually(w.Ready("HelmOp", "web"), a.Deployed("web", 1), c.Deployed("web", 1))

	w.HelmOp("web", "rolloutStrategy: {maxUnavailable: half}"+targetsOfThree)
	w.Eventually(w.NotReady("HelmOp", "web", "rolloutStrategy.maxUnavailable", "half"), w.Event("HelmOp", "web", "half"))
	w.Consistently(haveValues("web", "{workload: ready}", a, b, c))
}

const waves = "rolloutStrategy: {partitions: [{name: first, clusterName: a}, {name: second, clusterName: b}]}" + targetsOfThree

// inWaves installs round 1 on three clusters, with wave rollback.
func inWaves(w *framework.Workspace, deadline string) (a, b, c *framework.Cluster) {
	w.T.Helper()
	a, b, c = threeClusters(w)
	w.HelmOp("web", waves+withValues(roundValues(1, sandbox.Ready)))
	w.Eventually(w.Ready("HelmOp", "web"))
	w.Annotate("HelmOp", "web", fleet.AnnotationProgressDeadline, deadline)
	w.Annotate("HelmOp", "web", fleet.AnnotationRollbackOnFailure, "true")
	return a, b, c
}

func TestWavesRollBackAFailedUpdate(t *testing.T) {
	w := framework.NewWorkspace(t)
	a, b, c := inWaves(w, "10m")
	first := roundValues(1, sandbox.Ready)
	w.HelmOp("web", waves+withValues(`{round: 2, cluster: "${ .ClusterName }", objects: ['{{ if eq .Values.cluster "b" }}{{ fail "not on b" }}{{ end }}']}`))
	w.Eventually(w.Condition("HelmOp", "web", "RolledBack", "True", "$NS/b", "not on b"), w.Event("HelmOp", "web", "RolledBack", "not on b"),
		a.Deployed("web", 3), haveValues("web", first, a, b, c))
	w.Consistently(a.Deployed("web", 3), c.Deployed("web", 1), w.NotReady("HelmOp", "web", "rolled back"))

	third := roundValues(3, sandbox.Ready)
	w.HelmOp("web", waves+withValues(third))
	w.Eventually(w.Ready("HelmOp", "web"), haveValues("web", third, a, b, c), w.LacksCondition("HelmOp", "web", "RolledBack"))

	// Values that do not render for one cluster stop the rollout before it has split the fleet.
	w.HelmOp("web", waves+withValues(`{round: 4, bad: '${ if eq .ClusterName "c" }${ fail "not for c" }${ end }'}`))
	w.Eventually(w.Condition("HelmOp", "web", "RolledBack", "True", "$NS/c", "not for c"))
	late := w.Cluster("late", "on=yes")
	w.Eventually(w.NotReady("HelmOp", "web", "$NS/late: the rollout is stopped"))
	w.Now(haveValues("web", third, a, b, c))
	w.Label(late, "on-")
	w.Eventually(w.Field("Bundle", "web", ".status.summary.desiredReady", "3"))

	// A rollout that has finished is not undone by a later one, in which a workload fails on another cluster.
	w.HelmOp("web", strings.Replace(waves, "$NS-c}", "$NS-c, helm: {values: {workload: failed}}}", 1)+withValues(third))
	w.Eventually(w.Condition("HelmOp", "web", "RolledBack", "True", "failed on cluster $NS/c", "deployment.apps"), c.Values("web", third))
	w.Consistently(haveValues("web", third, a, b, c))
}

func TestWavesRollBackAtTheDeadlineAcrossRestarts(t *testing.T) {
	w := framework.SerialWorkspace(t)
	a, b, c := inWaves(w, "12s")
	first, second := roundValues(1, sandbox.Ready), roundValues(2, sandbox.Unready)
	a.API.SetWorkloads(a.NS, "web", sandbox.Ready)
	w.HelmOp("web", waves+withValues(second))
	w.Eventually(haveValues("web", second, a, b), b.Deployed("web", 2))

	w.WhileDown(func() {})
	w.Eventually(w.Condition("HelmOp", "web", "RolledBack", "True", "$NS/b", "12s"), haveValues("web", first, a, b), a.Deployed("web", 3), b.Deployed("web", 3))
	w.WhileDown(func() {})
	w.Consistently(w.Condition("HelmOp", "web", "RolledBack", "True", "$NS/b"), a.Deployed("web", 3), b.Deployed("web", 3), c.Deployed("web", 1))
}

func TestWavesRollBackToTheEarlierRepository(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	broken := sandbox.App("app", "2.0.0").With("templates/broken.yaml", `{{ if eq .Values.cluster "two" }}{{ fail "not on two" }}{{ end }}`)
	w.Set("OLD", w.NewRepository(sandbox.Access{Username: "reader", Password: "old-password"}, sandbox.App("app", "1.0.0")).URL)
	w.Set("NEW", w.NewRepository(sandbox.Access{Username: "reader", Password: "new-password"}, broken).URL)
	w.Secret("old", "username", "reader", "password", "old-password")
	w.Secret("new", "username", "reader", "password", "new-password")
	const strategy = "rolloutStrategy: {partitions: [{clusterName: one}]}"
	w.HelmOp("web", "{"+strategy+", helmSecretName: old, helm: {repo: $OLD}}")
	w.Annotate("HelmOp", "web", fleet.AnnotationRollbackOnFailure, "true")
	w.Eventually(w.Ready("HelmOp", "web"))

	w.HelmOp("web", "{"+strategy+`, helmSecretName: new, helm: {repo: $NEW, version: 2.0.0, values: {cluster: "${ .ClusterName }"}}}`)
	w.Eventually(w.Condition("HelmOp", "web", "RolledBack", "True", "not on two"), one.Deployed("web", 3), runVersion("web", "1.0.0", one, two),
		haveValues("web", "{}", one, two), stagedCopies(w, one, "old-password", 1), stagedCopies(w, one, "new-password", 0))

	// Going back to what runs ends it without another revision.
	w.HelmOp("web", "{"+strategy+", helmSecretName: old, helm: {repo: $OLD}}")
	w.Eventually(w.Ready("HelmOp", "web"), w.LacksCondition("HelmOp", "web", "RolledBack"))
	w.Now(one.Deployed("web", 3))
}

func TestWavesHoldAFirstInstallThatFails(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	one.API.SetWorkloads(w.NS, "web", sandbox.Unready)
	w.Apply(`
apiVersion: fleet.cattle.io/v1alpha1
kind: HelmOp
metadata: {name: web, annotations: {drover.io/rollback-on-failure: "true", drover.io/progress-deadline: 1ms}}
spec:
  defaultNamespace: $NS
  helm: {repo: $REPO, chart: app, version: 1.0.0, values: {workload: ready}}
  targets: [{clusterSelector: {}}]
  rolloutStrategy: {partitions: [{name: canary, clusterName: one}]}`)
	w.Eventually(one.Deployed("web", 1), w.Condition("HelmOp", "web", "RolloutHeld", "True", "canary", "not wholly Ready"))
	w.Consistently(one.Deployed("web", 1), two.NoRelease("web"))
	one.API.SetWorkloads(w.NS, "web", "")
	w.Eventually(w.Ready("HelmOp", "web"), two.Deployed("web", 1))
}

var confirmCommand = regexp.MustCompile(`kubectl (annotate .* drover\.io/confirm-removal=\S+)$`)

// confirmation returns the arguments of the command that the removal limit asks for.
func confirmation(w *framework.Workspace, texts ...string) []string {
	w.T.Helper()
	w.Eventually(w.Condition("HelmOp", "web", "RemovalHeld", "True", texts...))
	message := conditionOf(framework.Get[fleet.HelmOp](w, "web").Status.Conditions, fleet.ConditionRemovalHeld).Message
	found := confirmCommand.FindStringSubmatch(message)
	if found == nil {
		w.T.Fatalf("no command in %q", message)
	}
	return strings.Fields(found[1])
}

func TestRemovalLimitHoldsRemovalsUntilTheyAreConfirmed(t *testing.T) {
	w := framework.NewWorkspace(t)
	a, b, c := threeClusters(w)
	w.HelmOp("web", targetsOfThree)
	w.Annotate("HelmOp", "web", fleet.AnnotationMaxRemovals, "34%")
	w.Eventually(w.Ready("HelmOp", "web"), w.Field("Bundle", "web", `.metadata.annotations.drover\.io/max-removals`, "34%"))

	w.HelmOp("web", "targets: [{clusterName: c, defaultNamespace: $NS-c}]"+withValues("{round: 2}"))
	forTwo := confirmation(w, "2 of 3", "$NS/a, $NS/b")
	w.Eventually(c.Values("web", "{round: 2}"), w.Event("HelmOp", "web", "RemovalHeld"))

	// The token is for that set alone.
	w.HelmOp("web", "targets: [{clusterName: none}]")
	forAll := confirmation(w, "3 of 3")
	w.Kubectl(forTwo...).Output()
	w.Consistently(a.Deployed("web", 1), b.Deployed("web", 1), c.Deployed("web", 2), w.Condition("HelmOp", "web", "RemovalHeld", "True"))
	w.Kubectl(forAll...).Output()
	w.Eventually(a.NoRelease("web"), b.NoRelease("web"), c.NoRelease("web"), w.Ready("HelmOp", "web"), w.LacksCondition("HelmOp", "web", "RemovalHeld"))

	// Nor does it serve a second time.
	w.HelmOp("web", targetsOfThree)
	w.Eventually(w.Ready("HelmOp", "web"))
	w.HelmOp("web", "targets: [{clusterName: none}]")
	confirmation(w, "3 of 3")
	w.HelmOp("web", targetsOfThree)
	w.Label(b, "on-")
	w.Eventually(b.NoRelease("web"), w.Ready("HelmOp", "web"))
	w.Now(a.Deployed("web", 1), c.Deployed("web", 1))

	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), a.NoRelease("web"), c.NoRelease("web"))
}

func TestRemovalLimitIsNotReleasedByTheAdditionsThatGoOn(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	w.HelmOp("web", "targets: [{clusterName: one}]")
	w.Annotate("HelmOp", "web", fleet.AnnotationMaxRemovals, "50%")
	w.Eventually(w.Ready("HelmOp", "web"), w.Field("Bundle", "web", `.metadata.annotations.drover\.io/max-removals`, "50%"))
	// The deployment itself says that it does not count, so a restart cannot forget it.
	marked := func(want string) framework.Check {
		return w.Field("BundleDeployment", two.ClusterNS+"/web", `.metadata.annotations.drover\.io/added-while-braking`, want)
	}

	w.HelmOp("web", "targets: [{clusterName: two}]")
	w.Eventually(two.Deployed("web", 1), w.Field("HelmOp", "web", ".status.readyClusters", "1"), marked("true"))
	w.Consistently(one.Deployed("web", 1))
	w.Kubectl(confirmation(w, "1 of 1", "$NS/one")...).Output()
	w.Eventually(one.NoRelease("web"), w.Ready("HelmOp", "web"), marked(""))
}

func TestRemovalLimitThatCannotBeReadHoldsEverything(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	w.HelmOp("web", "")
	w.Annotate("HelmOp", "web", fleet.AnnotationMaxRemovals, "a few")
	w.Eventually(one.Deployed("web", 1), two.Deployed("web", 1), w.NotReady("HelmOp", "web", "max-removals", "a few"))
	w.HelmOp("web", "targets: [{clusterName: one}]")
	confirmation(w, "$NS/two")
	w.Annotate("HelmOp", "web", fleet.AnnotationMaxRemovals, "1")
	w.Eventually(two.NoRelease("web"), w.Ready("HelmOp", "web"))
}
