package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

var deploymentStepsLine = regexp.MustCompile(`(?m)^drover_deployment_steps_total\{step="(\w+)"\} (\d+)$`)

// deploymentSteps returns how many deployments the server has read, built, compared and summed so far.
func deploymentSteps(w *framework.Workspace) map[string]int {
	w.T.Helper()
	text, err := w.Server.Fetch(w.T.Context(), "/metrics")
	framework.NoError(w.T, err)
	steps := map[string]int{}
	for _, match := range deploymentStepsLine.FindAllStringSubmatch(text, -1) {
		steps[match[1]], _ = strconv.Atoi(match[2])
	}
	return steps
}

// TestAnEventCostsTheSameInALargeFleet counts the work of single events. Its Clusters wait for agents that never come.
func TestAnEventCostsTheSameInALargeFleet(t *testing.T) {
	t.Parallel()
	// The echoes of an event's own writes are gathered or not as they happen to arrive, so the count has a range.
	const small, large, most = 3, 36, 12
	w := framework.NewInstallation(t, framework.NewCluster(t)).Workspace(t)
	w.HelmOp("web", `helm: {values: {tier: "${ .ClusterLabels.tier }"}}`)
	clusters, edits := 0, 0
	join := func() string {
		clusters++
		name := fmt.Sprint("c", clusters)
		w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: " + name + ", labels: {tier: a}}, spec: {}}")
		return name
	}
	deployment := func(cluster string) (bd *fleet.BundleDeployment) {
		w.Eventually(framework.Matches(w, cluster, func(c *fleet.Cluster) (err error) {
			if c.Status.Namespace == "" {
				return fmt.Errorf("the Cluster %s has no namespace yet", cluster)
			}
			bd, err = framework.TryGet[fleet.BundleDeployment](w.In(c.Status.Namespace), "web")
			return err
		}))
		return bd
	}
	events := []struct {
		name, step string
		cause      func()
	}{
		{"a join", "build", func() { deployment(join()) }},
		{"a label edit", "compare", func() {
			edits++
			before := deployment("c1")
			w.Patch(framework.FleetCluster, "c1", fmt.Sprintf("metadata: {labels: {tier: t%d}}", edits))
			w.Eventually(framework.Matches(w.In(before.Namespace), "web", func(bd *fleet.BundleDeployment) error {
				return framework.Expect(bd.Spec.DeploymentID != before.Spec.DeploymentID, "c1 has its old values")
			}))
		}},
		{"a status change", "sum", func() {
			edits++
			patch := fmt.Sprintf("status: {resourceCounts: {desiredReady: %d}}", edits)
			w.In(deployment("c2").Namespace).Patch("BundleDeployment", "web", patch, "status")
			w.Eventually(w.Field("HelmOp", "web", ".status.resourceCounts.desiredReady", fmt.Sprint(edits)))
		}},
	}
	for _, size := range []int{small, large} {
		for clusters < size {
			join()
		}
		w.Eventually(w.Field("HelmOp", "web", ".status.desiredReadyClusters", fmt.Sprint(clusters)))
		for _, event := range events {
			// Work that was left over from before can only add to a count, so the best of a few tries is taken.
			for try := 1; ; try++ {
				before := deploymentSteps(w)
				event.cause()
				steps, highest := deploymentSteps(w), 0
				for step := range steps {
					steps[step] -= before[step]
					highest = max(highest, steps[step])
				}
				t.Logf("%s among %d clusters: %v", event.name, clusters, steps)
				if highest <= most && steps[event.step] > 0 {
					break
				} else if try == 3 {
					t.Fatalf("want %s for at least one deployment, and no step for more than %d", event.step, most)
				}
			}
		}
	}
}
