package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func withTTL(job string) string {
	return strings.Replace(job, "spec: {template", "spec: {ttlSecondsAfterFinished: 0, template", 1)
}

// finishJob ends a Job in a state and deletes it, as the controllers of Jobs and of their TTLs would.
func finishJob(w *framework.Workspace, at framework.Client, name string, state sandbox.State) {
	w.T.Helper()
	at.API.SetWorkloads(w.NS, name, state)
	w.Eventually(framework.Matches(at, name, func(job *batchv1.Job) error {
		return framework.Expect(len(job.Status.Conditions) > 0, "Job %s runs", name)
	}))
	at.Kubectl("delete", "job", name).Output()
	at.API.SetWorkloads(w.NS, name, "")
}

// podOf makes a pod that a workload selects, with the given status.
func podOf(at framework.Client, name string, labels map[string]string, status string) {
	at.T.Helper()
	at.Apply(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: %s, annotations: {%s: %s}}, spec: {containers: [{name: app, image: app}]}}",
		name, framework.ToJSON(labels), sandbox.StateAnnotation, sandbox.Manual))
	at.Patch("Pod", name, "status: "+status, "status")
}

func containerStatus(state string) string {
	return "{containerStatuses: [{name: app, image: app, imageID: '', ready: false, restartCount: 0, state: " + state + "}]}"
}

func TestHookThatVanishesHasTheOutcomeThatWasSeen(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		outcomes := map[string]sandbox.State{"failed": sandbox.Failed, "succeeded": sandbox.Ready, "deleted": ""}
		for name := range outcomes {
			r.Declare(name, framework.ReleaseSpec{})
		}
		for name, state := range outcomes {
			w.Eventually(r.Running(name, 1))
			// Drover's reads are held from the Job's creation to its deletion, so that none of them sees it end.
			gone := make(chan struct{})
			release := sync.OnceFunc(func() { close(gone) })
			w.T.Cleanup(release)
			r.Proxy.Inject(sandbox.Fault{Method: http.MethodPost, Path: "/namespaces/" + w.NS + "/jobs", Times: 1, After: true,
				Do: func(sandbox.Request) { <-gone }})
			r.Declare(name, framework.ReleaseSpec{Values: "a: 2", Objects: []string{withTTL(hookYAML(name, "pre-upgrade", sandbox.Unready))}})
			if w.Eventually(r.At.Exists("Job", name)); state == "" {
				r.At.Kubectl("delete", "job", name).Output()
			} else {
				finishJob(w, r.At, name, state)
			}
			release()
			w.Eventually(map[string]framework.Check{
				"failed":    framework.AllOf(r.Fails(name, "Job $NS/failed failed", "BackoffLimitExceeded"), r.At.Field("ConfigMap", name, ".data.values", "{}")),
				"deleted":   framework.AllOf(r.Fails(name, "Job $NS/deleted", "has not succeeded"), r.At.Field("ConfigMap", name, ".data.values", "{}")),
				"succeeded": r.Running(name, 2),
			}[name])
			// A HelmChart would try again, and meet the fault that is meant for the next.
			w.Delete(r.Kind, name)
		}
	})
}

func TestHookThatNeverEnds(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		for _, name := range []string{"edited", "deleted", "running"} {
			r.Declare(name, framework.ReleaseSpec{Objects: []string{hookYAML(name, "pre-install", sandbox.Unready)}})
		}
		r.Declare("farewell", framework.ReleaseSpec{Objects: []string{hookYAML("farewell", "pre-delete", sandbox.Unready)}})
		w.Eventually(r.At.Exists("Job", "edited"), r.At.Exists("Job", "deleted"), r.At.Exists("Job", "running"), r.Running("farewell", 1))
		labels := func(job string) map[string]string { return framework.Get[batchv1.Job](r.At, job).Spec.Template.Labels }
		podOf(r.At, "edited-a", labels("edited"), containerStatus("{waiting: {reason: ImagePullBackOff}}"))
		podOf(r.At, "running-a", labels("running"), containerStatus("{running: {}}"))
		w.Delete(r.Kind, "farewell")
		w.Eventually(w.NotReady(r.Kind, "edited", "pre-install hook Job $NS/edited", "ImagePullBackOff"),
			w.NotReady(r.Kind, "deleted", "Job $NS/deleted"), w.Reports(r.Kind, "farewell", "kubectl annotate job farewell -n $NS drover.io/skip-hook=true"))

		r.Declare("edited", framework.ReleaseSpec{})
		r.Declare("running", framework.ReleaseSpec{})
		w.Delete(r.Kind, "deleted")
		r.At.Kubectl("annotate", "job", "farewell", "drover.io/skip-hook=true").Output()
		w.Eventually(w.Ready(r.Kind, "edited"), r.At.Absent("Job", "edited"), r.Gone("deleted"), r.Gone("farewell"),
			w.Reports(r.Kind, "running", "a later edit or deletion waits for it", "kubectl delete job running -n $NS"), r.At.Exists("Job", "running"))
		r.At.Kubectl("delete", "job", "running").Output()
		w.Eventually(w.Ready(r.Kind, "running"), w.Silent(r.Kind, "running", "pre-install"))
	})
}

func TestHookWithGenerateName(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		generated := func(job string) string { return strings.Replace(job, "{name: ", "{generateName: ", 1) }
		hooks := []string{
			generated(hookYAML("kept-", "pre-install,pre-upgrade", sandbox.Ready)),
			generated(jobYAML("tidy-", "hook", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded")),
		}
		r.Declare("web", framework.ReleaseSpec{Objects: hooks})
		w.Eventually(r.Running("web", 1))
		r.Declare("web", framework.ReleaseSpec{Values: "a: 2", Objects: hooks})
		w.Eventually(r.Running("web", 2))
		jobs := framework.List[batchv1.Job](r.At)
		w.Now(func() error {
			return framework.Expect(len(jobs) == 2 && jobs[1].GenerateName == "kept-", "%d Jobs are left, want two of kept-", len(jobs))
		})
		r.Declare("web", framework.ReleaseSpec{Objects: append(hooks, generated(hookYAML("broken-", "pre-upgrade", sandbox.Failed)))})
		w.Eventually(r.Fails("web", "Job $NS/broken-", "BackoffLimitExceeded"))
	})
}

func TestObjectChangesBetweenHookAndPlain(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		const events = "helm.sh/hook: 'pre-install,pre-upgrade'"
		plain := []string{configMapYAML("x", "plain"), claimYAML("ReadWriteOnce")}
		hooks := []string{asHook(configMapYAML("x", "hook"), events), asHook(claimYAML("ReadWriteOnce"), "helm.sh/hook: 'pre-install,post-upgrade'")}
		r.Declare("web", framework.ReleaseSpec{Objects: hooks})
		w.Eventually(r.Running("web", 1))
		claim := framework.AllOf(r.At.Survives("PersistentVolumeClaim", "x"), r.At.Field("PersistentVolumeClaim", "x", ".metadata.deletionTimestamp", ""))

		r.Declare("other", framework.ReleaseSpec{Objects: plain[:1]})
		w.Eventually(r.Fails("other", "ConfigMap $NS/x", "not part of this release"))
		w.Delete(r.Kind, "other")

		survives := r.At.Survives("ConfigMap", "x")
		r.Declare("web", framework.ReleaseSpec{Objects: plain})
		w.Eventually(r.Running("web", 2), survives, claim, r.At.Data("ConfigMap", "x", "key", "plain"),
			r.At.Field("ConfigMap", "x", `.metadata.annotations.helm\.sh/hook`, ""))
		r.Declare("web", framework.ReleaseSpec{Objects: hooks})
		w.Eventually(r.Running("web", 3), claim, r.At.Data("ConfigMap", "x", "key", "hook"))
	})
}
