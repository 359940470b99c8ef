package e2e

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestStatusHasWhatTheDashboardReads(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	id1, id2 := w.NS+"/one", w.NS+"/two"
	w.ClusterGroup("all", "{}")
	two.API.SetWorkloads(w.NS, "web", sandbox.Unready)
	w.HelmOp("web", "helm: {values: {workload: ready}}")
	w.Eventually(w.NotReady("HelmOp", "web", "NotReady(1) [Bundle web", "$NS/two", "deployment.apps $NS/web"), w.NotReady("Bundle", "web", "NotReady(1) [Cluster $NS/two"),
		helmOpSays(w, "web", func(s fleet.HelmOpStatus) bool {
			return s.Version == "1.0.0" && s.ReadyClusters == 1 && s.DesiredReadyClusters == 2 && s.Display.State == "NotReady" && s.Display.ReadyBundleDeployments == "1/2" &&
				s.ResourceCounts == fleet.ResourceCounts{DesiredReady: 4, Ready: 3, NotReady: 1} && s.PerClusterResourceCounts[id2].NotReady == 1 && len(s.Resources) == 2 &&
				s.Resources[0].Type == "apps.deployment" && s.Resources[0].ID == w.NS+"/web" && s.Resources[0].State == "NotReady" &&
				reflect.DeepEqual(s.Resources[0].PerClusterState, fleet.PerClusterState{Ready: []string{id1}, NotReady: []string{id2}}) &&
				s.Resources[1].Type == "configmap" && s.Resources[1].State == "Ready"
		}),
		w.Field("Bundle", "web", ".status.summary.nonReadyResources[*].name", id2), w.Field("Bundle", "web", ".status.display.readyClusters", "1/2"),
		w.In(two.ClusterNS).Field("BundleDeployment", "web", ".status.resources[*].name", "web web"),
		w.Field(framework.FleetCluster, "two", ".status.display.readyBundles", "0/1"), w.Field(framework.FleetCluster, "one", ".status.readyHelmOps", "1"),
		w.Field("ClusterGroup", "all", ".status.nonReadyClusters[*]", "two"), w.Field("ClusterGroup", "all", ".status.resourceCounts.desiredReady", "4"))

	two.API.SetWorkloads(w.NS, "web", "")
	one.Delete("ConfigMap", "web")
	w.Eventually(w.NotReady("HelmOp", "web", "configmap.v1 $NS/web missing"), helmOpSays(w, "web", func(s fleet.HelmOpStatus) bool {
		return s.Summary.Modified == 1 && s.Summary.Ready == 1 && s.ResourceCounts.Missing == 1 && slices.Equal(s.Resources[1].PerClusterState.Missing, []string{id1})
	}))
}

func TestKubectlWaitCanBeTrusted(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	// Each round first goes somewhere else and back, so that the last ID equals one that was Ready.
	for round := range 4 {
		values := fmt.Sprintf("{round: %d}", round/2)
		w.HelmOp("web", withValues("{detour: true}"))
		w.HelmOp("web", withValues(values))
		w.Kubectl("wait", "-n", w.NS, "helmop/web", "--for=condition=Ready", "--timeout="+framework.WaitLimit.String()).Output()
		w.Now(haveValues("web", values, one, two), one.Deployed("web", 0), two.Deployed("web", 0))
	}
}

func TestLikeErrorsAreGroupedAndGoWithTheirCause(t *testing.T) {
	w := framework.NewWorkspace(t)
	const clusters = 14
	for i := range clusters {
		w.Apply(fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: edge-%02d}}", i))
	}
	w.HelmOp("web", withValues(`{a: '${ fail (print .ClusterName " says " (repeat 5000 "no ")) }'}`))
	w.Eventually(w.NotReady("HelmOp", "web", "ErrApplied(14)", "and 11 more"))
	op := framework.Get[fleet.HelmOp](w, "web")
	if size := len(framework.ToJSON(op.Status)); size > 32<<10 || len(op.Status.Summary.NonReadyResources) != 10 {
		t.Errorf("the status has %d bytes and %d entries", size, len(op.Status.Summary.NonReadyResources))
	}
	w.HelmOp("web", "targets: [{clusterName: none}]")
	w.Eventually(w.Ready("HelmOp", "web"), w.Silent("HelmOp", "web", "says"), w.Field("HelmOp", "web", ".status.display.error", ""))
}

func TestManagementWritesAreFewAndNoneAtRest(t *testing.T) {
	w := framework.SerialWorkspace(t)
	a, b, c := threeClusters(w)
	w.ClusterGroup("all", "{}")
	awaitReady := func() {
		t.Helper()
		w.Eventually(w.Ready("HelmOp", "web"), w.Field("ClusterGroup", "all", ".status.display.readyBundles", "3/3"),
			w.Field("ClusterGroup", "all", ".status.resourceCounts.ready", "3"), w.Ready("ClusterGroup", "all"))
	}
	// Clusters' and groups' own status is shared by all that is deployed there.
	writes := func(limit int) framework.Check {
		return func() error {
			seen := slices.DeleteFunc(w.Server.API.Writes(w.NS), func(r sandbox.Request) bool {
				return strings.Contains(r.Path, "/clusters/") || strings.Contains(r.Path, "/clustergroups/")
			})
			return framework.Expect(len(seen) <= limit, "%d writes, want at most %d: %v", len(seen), limit, seen)
		}
	}
	w.Eventually(w.Ready("ClusterGroup", "all"), w.Field("ClusterGroup", "all", ".status.clusterCount", "3"))
	w.Server.API.Forget()
	w.HelmOp("web", targetsOfThree+withValues("{round: 1}"))
	awaitReady()
	w.Now(writes(20))

	w.Server.API.Forget()
	w.HelmOp("web", targetsOfThree+withValues("{round: 2}"))
	awaitReady()
	w.Now(writes(14), haveValues("web", "{round: 2}", a, b, c))

	awaitReady()
	w.StopServer()
	w.Server.API.Forget()
	w.StartServer()
	// Consistently would cause writes of its own.
	w.Barrier()
	w.Barrier()
	w.Now(writes(0))
}
