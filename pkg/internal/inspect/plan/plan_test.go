package plan

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

func bundle(t testing.TB, spec string) *fleet.Bundle {
	t.Helper()
	b := &fleet.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: "web"}}
	if err := yaml.UnmarshalStrict([]byte(spec), &b.Spec); err != nil {
		t.Fatal(err)
	}
	b.Spec.Resources = []fleet.BundleResource{
		{Name: "Chart.yaml", Content: "{apiVersion: v2, name: web, version: 1.0.0}"},
		{Name: "templates/a.yaml", Content: "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {size: {{ quote .Values.size }} }}"},
	}
	return b
}

// planFor plans a change to a Bundle that runs on a thousand clusters in four zones.
func planFor(t testing.TB, before, after *fleet.Bundle) *Plan {
	t.Helper()
	base := live.NewView(t.Context(), nil)
	content, err := bundledir.Pack(before.Spec.Resources)
	if err != nil {
		t.Fatal(err)
	}
	base.Put(content)
	base.Put(before)
	for i := range 1000 {
		cluster := &fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: fmt.Sprintf("c%03d", i), Labels: map[string]string{"zone": fmt.Sprint("z", i%4)}}}
		outcome, err := target.Resolve(&before.Spec, cluster, nil)
		if err != nil {
			t.Fatal(err)
		}
		base.Put(cluster)
		base.Put(&fleet.BundleDeployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Name, Name: "web", Labels: map[string]string{
				fleet.LabelBundleNamespace: "ws", fleet.LabelBundleName: "web", fleet.LabelClusterNamespace: "ws", fleet.LabelCluster: cluster.Name,
			}},
			Spec:   fleet.BundleDeploymentSpec{DeploymentID: content.Name + ":a", Options: outcome.Options},
			Status: fleet.BundleDeploymentStatus{AppliedDeploymentID: content.Name + ":a"},
		})
	}
	view := base.Fork()
	view.Put(after)
	plan, err := Make(preview.New(view, base), Request{Objects: []metav1.Object{after}})
	if err != nil || plan.Err() != nil {
		t.Fatal(err, plan.Err())
	}
	return plan
}

const running = "{helm: {values: {size: 1}}, targets: [{clusterSelector: {}}]}"

func TestEachDistinctOutcomeIsRenderedAndShownOnce(t *testing.T) {
	after := bundle(t, `
helm: {values: {size: 1}}
targets:
- {clusterSelector: {matchLabels: {zone: z0}}}
- {clusterSelector: {matchLabels: {zone: z3}}, doNotDeploy: true}
- {clusterSelector: {}, helm: {values: {size: "${ .ClusterLabels.zone }"}}}`)
	after.Annotations = map[string]string{fleet.AnnotationMaxRemovals: "10%"}
	plan := planFor(t, bundle(t, running), after)
	r := plan.Releases[0]
	var got []string
	for _, o := range r.Outcomes {
		got = append(got, fmt.Sprint(o.Action, " ", len(o.Clusters)))
	}
	if text := strings.Join(got, ", "); text != "remove 250, upgrade 250, upgrade 250" || len(r.Unchanged) != 250 || plan.Renders != 3 {
		t.Errorf("%s; %d unchanged; %d renders", text, len(r.Unchanged), plan.Renders)
	}
	if len(r.Notes) != 1 || !strings.Contains(r.Notes[0], "allows 100, and these are 250") {
		t.Errorf("the removal limit's note is %q", r.Notes)
	}
}

func TestValuesThatChangeNoObjectAreOneOutcome(t *testing.T) {
	plan := planFor(t, bundle(t, running), bundle(t, "{helm: {values: {size: 1, unused: '${ .ClusterLabels.zone }'}}, targets: [{clusterSelector: {}}]}"))
	if outcomes := plan.Releases[0].Outcomes; len(outcomes) != 1 || outcomes[0].Action != Upgrade || len(outcomes[0].Changes) > 0 {
		t.Errorf("%+v", outcomes)
	}
}

func BenchmarkThousandClusters(b *testing.B) {
	for name, size := range map[string]string{"alike": "2", "distinct": "'${ .ClusterName }'"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				planFor(b, bundle(b, running), bundle(b, "{helm: {values: {size: "+size+"}}, targets: [{clusterSelector: {}}]}"))
			}
		})
	}
}

func TestAChangeThatAFreezeHoldsSaysSo(t *testing.T) {
	before := bundle(t, "{targets: [{clusterSelector: {}}], helm: {values: {size: 1}}}")
	after := bundle(t, "{targets: [{clusterSelector: {}}], helm: {values: {size: 2}}}")
	after.Annotations = map[string]string{fleet.AnnotationFreeze: "incident 42"}
	var out strings.Builder
	planFor(t, before, after).Print(console.New(&out))
	const want = "nothing is written there for now, because Bundle ws/web is frozen (incident 42), " +
		"until: drover unfreeze -n ws bundle/web"
	if !strings.Contains(out.String(), want) {
		t.Errorf("%q is missing in:\n%s", want, &out)
	}
}
