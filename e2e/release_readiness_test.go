package e2e

import (
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestObjectsAtRestAreReady(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		r, widget := framework.ViaHelmOp(w), w.Expand("Widget.$NS.example.com")
		unready := func(manifest string) string { return asHook(manifest, sandbox.StateAnnotation+": unready") }
		w.HelmOp("web", "helm: {values: "+framework.ValuesWith(w, "",
			strings.Replace(jobYAML("suspended", "job", ""), "spec: {template", "spec: {suspend: true, template", 1),
			unready(workloadYAML("Deployment", "paused", "a", "paused: true")),
			"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/a, volumeBindingMode: WaitForFirstConsumer}",
			unready(strings.Replace(claimYAML("ReadWriteOnce"), "spec: {", "spec: {storageClassName: $NS, ", 1)),
			widgetCRDWith(w, "duration", "size"), widgetYAML("idle", "duration: 720h, size: 1024Mi"), widgetYAML("paused", ""),
		)+"}")
		w.Eventually(r.Running("web", 1))

		r.At.Patch(widget, "idle", "status: {conditions: [{type: Ready, status: 'False'}]}")
		w.Eventually(w.NotReady("HelmOp", "web", "$NS/idle"))
		r.At.Patch(widget, "paused", "status: {conditions: [{type: Paused, status: 'True', reason: Paused}]}")
		r.At.Patch(widget, "idle", `{spec: {duration: 720h0m0s, size: 1Gi},
status: {conditions: [{type: Ready, status: 'True'}, {type: Active, status: 'False'}]}}`)
		w.Eventually(r.Running("web", 1))
		r.At.Patch(widget, "idle", "spec: {duration: 721h0m0s}")
		w.Eventually(w.NotReady("HelmOp", "web", "modified", "720h"))
	})
}

func TestJobThatItsTTLRemovedIsNotRunAgain(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		r := framework.ViaHelmOp(w)
		for _, name := range []string{"succeeded", "failed", "deleted"} {
			job := withTTL(jobYAML(name, "job", sandbox.StateAnnotation+": unready"))
			w.HelmOp(name, "{correctDrift: {enabled: true}, helm: {values: "+framework.ValuesWith(w, "", job)+"}}")
		}
		w.Eventually(r.Running("succeeded", 1), r.Running("failed", 1), r.Running("deleted", 1))
		finishJob(w, r.At, "succeeded", sandbox.Ready)
		finishJob(w, r.At, "failed", sandbox.Failed)
		// One watch shows all three deletions in their order, so the last one's correction shows that the others were seen.
		replaced := r.At.Replaced("Job", "deleted")
		r.At.Kubectl("delete", "job", "deleted").Output()
		w.Eventually(replaced, w.NotReady("HelmOp", "failed", "$NS/failed", "its TTL has removed it"))
		w.Consistently(r.Running("succeeded", 1), r.At.Absent("Job", "succeeded"), r.At.Absent("Job", "failed"))
	})
}

func TestConditionNamesThePodsTrouble(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		r := framework.ViaHelmOp(w)
		w.HelmOp("web", "helm: {values: {workload: unready}}")
		w.HelmOp("waits", "helm: {timeoutSeconds: 600, values: {workload: unready}}")
		w.Eventually(r.At.Exists("Deployment", "web"))
		podOf(r.At, "web-a", map[string]string{"app": "web"}, containerStatus("{waiting: {reason: CrashLoopBackOff}}"))
		podOf(r.At, "waits-a", map[string]string{"app": "waits"},
			"{conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: '3 Insufficient cpu.'}]}")
		w.Eventually(w.NotReady("HelmOp", "web", "pod web-a", "container app", "CrashLoopBackOff"),
			w.NotReady("HelmOp", "waits", "Deployment $NS/waits", "Unschedulable", "Insufficient cpu"))

		r.At.Patch("Pod", "web-a", "status: "+containerStatus("{waiting: {reason: ImagePullBackOff}}"), "status")
		w.Eventually(w.NotReady("HelmOp", "web", "container app", "ImagePullBackOff"))
		r.At.API.SetWorkloads(w.NS, "", sandbox.Ready)
		w.Eventually(r.Running("web", 1), r.Running("waits", 1), w.Silent("HelmOp", "web", "ImagePullBackOff"))
	})
}
