package e2e

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// workloadWith returns a workload's manifest, with further fields for its container and for its pod.
func workloadWith(kind, name, container, pod string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}, annotations: null},
    spec: {containers: [{name: app, image: "example.invalid/app:{{ .Values.tag | default 1 }}", %s}], %s}}}}`,
		kind, name, container, pod)
}

func setRestartOnChange(w *framework.Workspace, name, value string) {
	w.T.Helper()
	w.Patch("HelmOp", name, "metadata: {annotations: {drover.io/restart-on-change: "+value+"}}")
}

// generations checks how often the spec of each workload, given as "Kind/name", has been written.
func generations(at *framework.Cluster, want map[string]int) framework.Check {
	var checks []framework.Check
	for workload, generation := range want {
		kind, name, _ := strings.Cut(workload, "/")
		checks = append(checks, at.Field(kind, name, ".metadata.generation", fmt.Sprint(generation)))
	}
	return framework.AllOf(checks...)
}

// followsCopies checks for how many copies a Deployment says which content it was started with.
func followsCopies(at *framework.Cluster, name string, want int) framework.Check {
	return framework.Matches(at, name, func(d *appsv1.Deployment) error {
		got := strings.Count(fmt.Sprint(d.Labels), "started-with.drover.io/")
		return framework.Expect(got == want, "Deployment %s has the labels %v", name, d.Labels)
	})
}

func TestNewContentRestartsTheWorkloadsThatUseIt(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		change := func(content string) {
			w.Secret("db", "password", content)
			w.Secret("pull", "password", content)
			w.ConfigMap("settings", "level", content)
		}
		declare := func(values string) {
			w.HelmOp("web", copying("db", "pull", "ConfigMap/settings")+"correctDrift: {enabled: true, force: true}\n"+
				"helm: {force: true, values: "+framework.ValuesWith(w, values,
				workloadWith("Deployment", "both", "envFrom: [{secretRef: {name: db}}, {configMapRef: {name: settings}}]", ""),
				workloadWith("StatefulSet", "env", "env: [{name: A, valueFrom: {secretKeyRef: {name: db, key: password}}}]", ""),
				workloadWith("DaemonSet", "volume", "", "volumes: [{name: a, configMap: {name: settings}}]"),
				workloadWith("Deployment", "pull", "", "imagePullSecrets: [{name: pull}]"))+"}")
		}
		rolled := func(times int) framework.Check {
			return generations(one, map[string]int{"Deployment/both": 1 + times, "StatefulSet/env": 1 + times})
		}
		change("first")
		declare("")
		w.Eventually(w.Ready("HelmOp", "web"))

		// What changed before it was turned on restarts nothing, and neither does a copy that is restored.
		change("second")
		w.Eventually(one.Data("Secret", "db", "password", "second"), one.Data("ConfigMap", "settings", "level", "second"))
		w.Consistently(rolled(0), followsCopies(one, "both", 0))
		setRestartOnChange(w, "web", "'true'")
		w.Eventually(followsCopies(one, "both", 2))
		one.Delete("Secret", "db")
		w.Eventually(one.Data("Secret", "db", "password", "second"))
		w.Consistently(rolled(0), one.Deployed("web", 1))

		bystander := one.Untouched("Deployment", "pull")
		change("third")
		w.Eventually(rolled(1), generations(one, map[string]int{"DaemonSet/volume": 2}), w.Ready("HelmOp", "web"),
			w.Event("HelmOp", "web", "Restarted Deployment $NS/both", "Secret db and ConfigMap settings"))
		w.Consistently(rolled(1), bystander, one.Deployed("web", 1), modified(w, one, "web"))

		// An upgrade and a correction both write whole objects here.
		const restartedAt = `.spec.template.metadata.annotations.drover\.io/restarted-at`
		stamp := framework.Get[appsv1.StatefulSet](one, "env").Spec.Template.Annotations["drover.io/restarted-at"]
		declare("unused: 1")
		w.Eventually(one.Deployed("web", 2), w.Ready("HelmOp", "web"))
		one.Patch("StatefulSet", "env", "metadata: {annotations: {objectset.rio.cattle.io/id: edited}}")
		w.Eventually(w.Event("HelmOp", "web", "DriftCorrected"))
		w.Consistently(rolled(1), one.Field("StatefulSet", "env", restartedAt, stamp), followsCopies(one, "both", 2))

		// A restart that is due goes into an upgrade's own write.
		refuse := one.Proxy.Inject(sandbox.Fault{Method: "PATCH", Path: "/apis/apps/", Status: 403})
		w.Secret("db", "password", "fourth")
		w.Eventually(w.NotReady("HelmOp", "web", "restarting Deployment $NS/both", "Secret db"))
		declare("tag: 2")
		w.Eventually(one.Deployed("web", 3), w.Ready("HelmOp", "web"))
		refuse()
		w.Consistently(rolled(2))

		setRestartOnChange(w, "web", "always")
		w.Eventually(w.NotReady("HelmOp", "web", "drover.io/restart-on-change", "always"))
		setRestartOnChange(w, "web", "null")
		w.Eventually(followsCopies(one, "both", 0), w.Ready("HelmOp", "web"))
		w.Now(rolled(2), one.Deployed("web", 3))
	})
}

func TestKillNeitherLosesNorRepeatsARestart(t *testing.T) {
	w := framework.SerialWorkspace(t)
	one := w.Cluster("one")
	tenantAccount(one)
	one.Patch("Role", "tenant", `rules: [{apiGroups: ["", apps], resources: ["*"], verbs: ["*"]}]`)
	w.Secret("db", "password", "first")
	const usesDB = "envFrom: [{secretRef: {name: db}}]"
	w.HelmOp("web", copying("db")+"serviceAccount: $NS\nhelm: {values: "+framework.ValuesWith(w, "",
		workloadWith("Deployment", "a", usesDB, ""), workloadWith("Deployment", "b", usesDB, ""))+"}")
	setRestartOnChange(w, "web", "'true'")
	w.Eventually(w.Ready("HelmOp", "web"), followsCopies(one, "a", 1), followsCopies(one, "b", 1))

	// The server dies when the copy is written and one of the two workloads is restarted.
	killed := make(chan struct{})
	one.Proxy.Inject(sandbox.Fault{Method: "PATCH", Path: "/deployments/", Times: 1, After: true, Do: func(sandbox.Request) {
		w.KillServer()
		close(killed)
	}})
	w.Secret("db", "password", "second")
	w.Eventually(func() error {
		select {
		case <-killed:
			return generations(one, map[string]int{"Deployment/a": 2, "Deployment/b": 1})()
		default:
			return framework.Expect(false, "no restart has been written")
		}
	})
	w.StartServer()
	once := generations(one, map[string]int{"Deployment/a": 2, "Deployment/b": 2})
	w.Eventually(once, w.Ready("HelmOp", "web"))
	w.Consistently(once, one.Deployed("web", 1))

	// The restart is the account's to write, also during a pause.
	w.Patch("HelmOp", "web", "spec: {paused: true}")
	one.Patch("Role", "tenant", `rules: [{apiGroups: [""], resources: ["*"], verbs: ["*"]}]`)
	w.Secret("db", "password", "third")
	w.Eventually(w.NotReady("HelmOp", "web", "restarting Deployment $NS/a", "forbidden"))
	w.Now(once)
}

// reportsProgress checks what a deployment tells a Rotation of its only copy: whether the version that the copy has is
// ready, and what the messages hold.
func reportsProgress(w *framework.Workspace, at *framework.Cluster, name string, ready bool, texts ...string) framework.Check {
	return framework.Matches(w.In(at.ClusterNS), name, func(bd *fleet.BundleDeployment) error {
		if len(bd.Status.Copies) != 1 {
			return fmt.Errorf("%s holds %+v", name, bd.Status.Copies)
		}
		c := bd.Status.Copies[0]
		holds := c.Version != "" && (c.ReadyVersion == c.Version) == ready && w.Mentions(c.Waiting+c.Failure, texts)
		return framework.Expect(holds, "%s reports %+v", name, c.CopyProgress)
	})
}

func TestRotationIsToldWhatHoldsItsContentUp(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	const usesDB = "envFrom: [{secretRef: {name: db}}]"
	w.Secret("db", "values.yaml", "tag: 1")
	for name, helm := range map[string]string{
		"values": "valuesFrom: [{secretKeyRef: {name: db}}], ",
		"paused": "valuesFrom: [{secretKeyRef: {name: db}}], ",
		"slow":   "",
	} {
		values := framework.ValuesWith(w, "", workloadWith("Deployment", name, usesDB, ""))
		w.HelmOp(name, copying("db")+"helm: {"+helm+"values: "+values+"}")
		w.Eventually(w.Ready("HelmOp", name))
	}
	w.Patch("HelmOp", "paused", "spec: {paused: true}")
	w.Eventually(w.In(one.ClusterNS).Field("BundleDeployment", "paused", ".spec.paused", "true"))
	w.Now(w.In(one.ClusterNS).Field("BundleDeployment", "slow", ".status.copies[0].version", ""))

	w.Apply("{apiVersion: drover.io/v1alpha1, kind: Rotation, metadata: {name: db}, " +
		"spec: {source: {kind: Secret, name: db}, restart: true}}")
	w.Eventually(reportsProgress(w, one, "values", true), reportsProgress(w, one, "paused", true),
		reportsProgress(w, one, "slow", true), w.Ready("Rotation", "db"))

	// The sandbox no longer reports on this one, so its status stays that of before the restart.
	one.API.SetWorkloads(w.NS, "slow", sandbox.Manual)
	w.Secret("db", "values.yaml", "tag: 2")
	w.Eventually(one.Deployed("values", 2), reportsProgress(w, one, "values", true),
		reportsProgress(w, one, "paused", false, "upgraded", "paused"),
		reportsProgress(w, one, "slow", false, "Deployment $NS/slow is not ready"))
	w.Now(generations(one, map[string]int{"Deployment/values": 2, "Deployment/slow": 2}), one.Deployed("paused", 1))

	one.API.SetWorkloads(w.NS, "slow", sandbox.Failed)
	w.Eventually(reportsProgress(w, one, "slow", false, "Deployment $NS/slow has failed"))
}
