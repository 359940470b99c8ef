package e2e

import (
	"testing"

	"github.com/drover-io/drover/e2e/framework"
)

func TestNamespaceIsCreatedOnlyIfAllowed(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	w.HelmOp("web", "targets: [{clusterName: one}, {clusterName: two, createNamespace: false}]")
	w.Eventually(one.Deployed("web", 1), w.NotReady("HelmOp", "web", "$NS/two", "amespace"))
	w.Now(two.Absent("Namespace", "$NS"))
	two.Namespace("$NS")
	w.Eventually(w.Ready("HelmOp", "web"), two.Deployed("web", 0))
}

func TestNamespaceMetadataIsAdditiveAndPruned(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one, two := w.Cluster("one"), w.Cluster("two")
		one.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: {theirs: kept}, annotations: {theirs: kept}}}")
		has := func(s *framework.Cluster, path, want string) framework.Check {
			return s.Field("Namespace", "$NS", ".metadata."+path, want)
		}
		w.HelmOp("other", "namespaceLabels: {shared: x}")
		w.HelmOp("web", `
namespaceLabels: {team: a, shared: x}
namespaceAnnotations: {note: hello}
targets: [{clusterName: one}, {clusterName: two, namespaceLabels: {only: two}}]`)
		w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmOp", "other"))
		w.Now(has(one, "labels.team", "a"), has(one, "annotations.note", "hello"), has(one, "labels.only", ""), has(two, "labels.only", "two"))

		w.HelmOp("web", "namespaceLabels: {team: b}")
		w.Eventually(w.Ready("HelmOp", "web"), has(one, "labels.team", "b"), has(one, "annotations.note", ""), has(two, "labels.only", ""))
		w.Delete("HelmOp", "web")
		w.Eventually(w.Absent("HelmOp", "web"), has(one, "labels.team", ""), has(two, "labels.team", ""))
		w.Now(has(one, "labels.theirs", "kept"), has(one, "annotations.theirs", "kept"), has(one, "labels.shared", "x"))

		// An install that is cut short while Helm waits has written no status.
		w.HelmOp("slow", "{namespaceLabels: {slow: x}, targets: [{clusterName: one}], helm: {timeoutSeconds: 300, values: {workload: unready}}}")
		w.Eventually(has(one, "labels.slow", "x"), one.Exists("Deployment", "slow"))
		w.Delete("HelmOp", "slow")
		w.Eventually(w.Absent("HelmOp", "slow"), has(one, "labels.slow", ""))
	})
}

func TestNamespaceIsDeletedDownstream(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one, two := w.Cluster("one"), w.Cluster("two")
		specs := map[string]string{
			"web":     "{namespace: $NS-web, deleteNamespace: true}",
			"kept":    "{namespace: $NS-kept, deleteNamespace: true, keepResources: true}",
			"unasked": "{namespace: $NS-unasked}",
			"shared":  "{namespace: $NS-shared, deleteNamespace: true}",
		}
		w.Namespace("$NS-web")
		// These never get into the namespace that they ask to delete.
		one.Namespace("$NS-theirs")
		refusals := map[string][2]string{
			"account":  {"serviceAccount: Bad_Name", "Bad_Name"},
			"selector": {"allowedTargetNamespaceSelector: {matchLabels: {open: 'yes'}}", "allowedTargetNamespaceSelector"},
			"waiting":  {"dependsOn: [{name: absent}]", "dependsOn"},
		}
		for name, c := range refusals {
			w.HelmOp(name, "{namespace: $NS-theirs, deleteNamespace: true, helm: {takeOwnership: true}, targets: [{clusterName: one}], "+c[0]+"}")
			w.Eventually(w.NotReady("HelmOp", name, c[1]))
			w.Delete("HelmOp", name)
			w.Eventually(w.Absent("HelmOp", name))
		}
		for name, spec := range specs {
			w.HelmOp(name, spec)
		}
		// Helm's configmap driver keeps another release's record there.
		w.Eventually(w.Ready("HelmOp", "shared"))
		one.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: sh.helm.release.v1.other.v1, namespace: $NS-shared, labels: {owner: helm, name: other}}}")
		for name := range specs {
			w.Eventually(w.Ready("HelmOp", name))
			w.Delete("HelmOp", name)
		}
		for name := range specs {
			w.Eventually(w.Absent("HelmOp", name))
		}
		w.Eventually(one.Absent("Namespace", "$NS-web"), two.Absent("Namespace", "$NS-web"))
		active := func(p framework.Client, name string) framework.Check {
			return p.Field("Namespace", name, ".status.phase", "Active")
		}
		w.Now(active(one.Client, "$NS-shared"), active(one.Client, "$NS-theirs"), active(w.Client, "$NS-web"), active(one.Client, "$NS-kept"), active(two.Client, "$NS-unasked"), one.Exists("ConfigMap", "$NS-kept/kept"))
	})
}
