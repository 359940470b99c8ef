package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/framework"
	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// waitsFor checks that a HelmOp lists some writes as waiting for one reason.
func waitsFor(w *framework.Workspace, name string, reason fleet.HoldReason, writes ...fleet.Write) framework.Check {
	return framework.Matches(w, name, func(op *fleet.HelmOp) error {
		missing := slices.DeleteFunc(slices.Clone(writes), func(write fleet.Write) bool {
			return slices.ContainsFunc(op.Status.Waits.Waiting, func(listed fleet.WaitingWrite) bool {
				return listed.Write == write && listed.Reason == reason
			})
		})
		return framework.Expect(len(missing) == 0, "HelmOp %s does not list %v as %s: %s",
			name, missing, reason, framework.ToJSON(op.Status.Waits))
	})
}

func runsValue(at framework.Client, name string, value int) framework.Check {
	return at.Data("ConfigMap", name, "version", "1.0.0", "values", fmt.Sprintf(`{"value":%d}`, value))
}

// declareSchedule applies a Schedule for one Cluster, whose daily window of two hours opens at a given moment.
func declareSchedule(w *framework.Workspace, name, cluster string, opens time.Time) {
	w.T.Helper()
	zone, err := time.LoadLocation("Asia/Kathmandu")
	framework.NoError(w.T, err)
	w.Apply(fmt.Sprintf(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Schedule, metadata: {name: %s}, spec:
  {schedule: "%s * * ?", duration: 2h, location: %s, targets: {clusters: [{clusterName: %s}]}}}`,
		name, opens.In(zone).Format("5 4 15"), zone, cluster))
}

func TestNothingIsWrittenToAFrozenRelease(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one", "env=prod")
		elsewhere := one.In("$NS-other")
		declare := func(tag string) {
			w.HelmOp("web", copying("db")+"correctDrift: {enabled: true}\nhelm: {values: "+framework.ValuesWith(w,
				"tag: "+tag,
				workloadWith("Deployment", "user", "envFrom: [{secretRef: {name: db}}]", ""))+"}")
		}
		w.Secret("db", "password", "first")
		declare("1")
		setRestartOnChange(w, "web", "'true'")
		w.HelmOp("sharing", copying("db"))
		w.HelmOp("apart", copying("db")+"defaultNamespace: $NS-other")
		w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmOp", "sharing"), w.Ready("HelmOp", "apart"),
			followsCopies(one, "user", 1))

		w.Drover("freeze", "-n", "$NS", "web", "--reason", "incident 42").Output()
		w.Eventually(w.Condition("HelmOp", "web", "Frozen", "True", "incident 42"),
			w.Event("HelmOp", "web", "incident 42"))
		declare("2")
		w.Secret("db", "password", "second")
		one.Delete("ConfigMap", "web")
		w.Eventually(waitsFor(w, "web", fleet.HoldFrozen, fleet.WriteUpdate, fleet.WriteCopy, fleet.WriteCorrection),
			w.Condition("HelmOp", "sharing", "Frozen", "True", "Secret $NS/db", "HelmOp $NS/web"),
			w.Ready("HelmOp", "sharing"),
			elsewhere.Data("Secret", "db", "password", "second"))
		w.Consistently(one.Deployed("web", 1), one.Data("Secret", "db", "password", "first"),
			one.Absent("ConfigMap", "web"),
			generations(one, map[string]int{"Deployment/user": 1}))
		w.Drover("unfreeze", "-n", "$NS", "helmop/web").Output()
		w.Eventually(w.Ready("HelmOp", "web"), one.Exists("ConfigMap", "web"),
			one.Data("Secret", "db", "password", "second"),
			w.LacksCondition("HelmOp", "web", "Frozen"), w.LacksCondition("HelmOp", "sharing", "Frozen"))

		// A group's freeze stops an installation, and the removal of what is deleted or no longer targeted.
		w.ClusterGroup("prod", "{matchLabels: {env: prod}}")
		w.Annotate("ClusterGroup", "prod", fleet.AnnotationFreeze, "year end")
		w.Eventually(w.Field(framework.FleetCluster, "one", ".status.hold.by", "ClusterGroup $NS/prod"))
		w.Delete("HelmOp", "sharing")
		w.Patch("HelmOp", "apart", "spec: {targets: [{clusterName: none}]}")
		w.HelmOp("new", "")
		w.Eventually(waitsFor(w, "sharing", fleet.HoldFrozen, fleet.WriteRemoval),
			waitsFor(w, "apart", fleet.HoldFrozen, fleet.WriteRemoval),
			waitsFor(w, "new", fleet.HoldFrozen, fleet.WriteInstall),
			w.Field(framework.FleetCluster, "one", ".status.waits.waiting[*].write", "Removal Install Removal"),
			w.Condition("ClusterGroup", "prod", "Frozen", "True", "year end", "the installation for Bundle new"))
		w.Consistently(one.Deployed("sharing", 1), elsewhere.Deployed("apart", 1), one.NoRelease("new"))
		w.Patch("ClusterGroup", "prod", "metadata: {annotations: {drover.io/freeze: null}}")
		w.Eventually(w.Absent("HelmOp", "sharing"), one.NoRelease("sharing"), elsewhere.NoRelease("apart"),
			one.Deployed("new", 1))
	})
}

func TestUnfreezingRemovesWhatAForcedDeletionLeftBehind(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	commit := w.Git().Push(framework.GitFiles{"app/fleet.yaml": inNS, "app/a.yaml": framework.GitConfigMap("a", "1")})
	w.GitRepo("shop", "{}")
	w.Eventually(w.Synced("shop", commit), one.Exists("ConfigMap", "a"))
	w.Patch("GitRepo", "shop",
		"metadata: {annotations: {drover.io/freeze: audit}, finalizers: [drover.io/cleanup, example.com/hold]}")
	w.Eventually(w.Condition("Bundle", "shop-app", "Frozen", "True", "audit"))
	w.Delete("GitRepo", "shop")
	w.Eventually(w.Condition("Bundle", "shop-app", "RemovalHeld", "True", "audit"))
	w.Patch("Bundle", "shop-app", "metadata: {finalizers: null}")
	w.Consistently(one.Exists("ConfigMap", "a"))

	w.Patch("GitRepo", "shop", "metadata: {annotations: {drover.io/freeze: null}}")
	w.Eventually(one.Absent("ConfigMap", "a"))
	w.Patch("GitRepo", "shop", "metadata: {finalizers: null}")
}

func TestSchedulesOpenTheirClustersByTheClock(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		later := time.Now().Add(12 * time.Hour).Truncate(time.Second)
		stamp := later.UTC().Format(time.RFC3339)
		declareSchedule(w, "nights", "one", later)
		w.Eventually(w.Field("Schedule", "nights", ".status.nextStartTime", stamp),
			w.Field("Schedule", "nights", ".status.matchingClusters[*]", "one"),
			w.Field(framework.FleetCluster, "one", ".status.scheduled", "true"))
		w.Secret("db", "password", "first")
		w.HelmOp("web", copying("db"))
		w.Eventually(waitsFor(w, "web", fleet.HoldOffSchedule, fleet.WriteInstall),
			w.NotReady("HelmOp", "web", "$NS/nights"),
			w.Field("HelmOp", "web", ".status.waits.nextWindow", stamp),
			w.In(one.ClusterNS).Field("BundleDeployment", "web", ".spec.offSchedule", "true"))
		w.Now(one.NoRelease("web"))

		// A Schedule that is made inside its window is open, and so is the cluster, whatever the other one says.
		declareSchedule(w, "days", "one", time.Now().Add(-time.Hour))
		declareRotation(w, "db", "Secret/db")
		w.Eventually(w.Ready("HelmOp", "web"), w.Field("Schedule", "days", ".status.active", "true"),
			w.Field(framework.FleetCluster, "one", ".status.activeSchedule", "true"), inPhase(w, "db", drover.Complete))

		// The clock alone closes a window, and opens the next.
		declareSchedule(w, "days", "one", time.Now().Add(2*time.Second-2*time.Hour))
		w.Eventually(w.Field(framework.FleetCluster, "one", ".status.hold.reason", "OffSchedule"))
		w.Secret("db", "password", "second")
		w.Eventually(inPhase(w, "db", drover.Progressing),
			w.Field("Rotation", "db", ".status.waitingFor[0].hold.reason", "OffSchedule"))
		w.Consistently(one.Data("Secret", "db", "password", "first"))
		declareSchedule(w, "days", "one", time.Now().Add(2*time.Second))
		w.Eventually(inPhase(w, "db", drover.Complete), one.Data("Secret", "db", "password", "second"))

		w.Patch("Schedule", "days", "spec: {location: Mars/Olympus}")
		w.Eventually(w.NotReady("Schedule", "days", "spec.location"),
			w.Condition("HelmOp", "web", "OffSchedule", "True"))
		w.Delete("Schedule", "days")
		w.Delete("Schedule", "nights")
		w.Eventually(w.LacksCondition("HelmOp", "web", "OffSchedule"), one.Deployed("web", 1))
	})
}

func TestPartitionsWaitForSoakAndApproval(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	declare := func(value int, soak string) {
		w.HelmOp("web", fmt.Sprintf("helm: {values: {value: %d}}\nrolloutStrategy: {partitions: "+
			"[{name: canary, clusterName: one, soak: %s}, {name: prod, clusterName: two, approval: true}]}", value,
			soak))
	}
	awaitsApproval := func(value int) {
		w.Eventually(runsValue(one.Client, "web", value), framework.Matches(w, "web", func(op *fleet.HelmOp) error {
			due := len(op.Status.Waits.Approvals) == 1 && op.Status.Waits.Approvals[0].Due
			return framework.Expect(due && op.Status.ObservedGeneration == op.Generation, "no approval is due: %s",
				framework.ToJSON(op.Status.Waits))
		}))
	}
	declare(1, "1h")
	w.Eventually(runsValue(one.Client, "web", 1), waitsFor(w, "web", fleet.HoldSoak, fleet.WriteInstall),
		w.Field("Bundle", "web", ".status.partitions[*].phase", "Soaking Pending"))
	declare(1, "1s")
	awaitsApproval(1)
	w.Now(two.NoRelease("web"), w.Condition("HelmOp", "web", "RolloutHeld", "True", "drover approve -n $NS helmop/web"))
	w.Drover("approve", "-n", "$NS", "web").Output()
	w.Eventually(w.Ready("HelmOp", "web"), runsValue(two.Client, "web", 1),
		w.Event("HelmOp", "web", "prod is approved"))

	// The approval stays on the object, and lets no later change pass.
	declare(2, "1s")
	awaitsApproval(2)
	w.Consistently(runsValue(two.Client, "web", 1))
	w.Drover("approve", "-n", "$NS", "helmop/web", "--partition", "prod").Output()
	w.Eventually(w.Ready("HelmOp", "web"), runsValue(two.Client, "web", 2))
}
