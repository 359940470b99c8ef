package e2e

import (
	"fmt"
	"testing"
	"time"

	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestReleaseSurvivesAFailedUpgrade(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.Declare("web", framework.ReleaseSpec{Values: "workload: ready"})
		w.Eventually(r.Running("web", 1))
		survives := framework.AllOf(r.At.Survives("Deployment", "web"), r.At.Survives("ConfigMap", "web"))

		r.Declare("web", framework.ReleaseSpec{Values: "workload: ready", Objects: []string{configMapYAML("stray", "a"), invalidService}})
		w.Eventually(r.Fails("web", "Service $NS/broken", "spec.ports[0].port"), w.Event(r.Kind, "web", "Warning", "Service $NS/broken"))
		w.Consistently(survives, r.At.Revisions("web", "1:deployed 2:failed"), r.At.Exists("ConfigMap", "stray"))

		// What only the failed revision made goes with the next that works.
		r.Declare("web", framework.ReleaseSpec{Values: "{workload: ready, mended: true}"})
		w.Eventually(r.Running("web", 3), w.Silent(r.Kind, "web", "broken"))
		w.Now(survives, r.At.Absent("ConfigMap", "stray"))
	})
}

func TestReleaseThatCannotRenderCostsNoRevision(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.Declare("web", framework.ReleaseSpec{})
		w.Eventually(r.Running("web", 1))
		untouched := r.At.Untouched("ConfigMap", "web")
		for manifest, complaint := range map[string]string{
			`{{ fail "give a host" }}`: "give a host",
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: x, labels: {tier: 1}}}": "metadata.labels.tier of ConfigMap x is not a string",
			"{apiVersion: nowhere.example.com/v1, kind: Gadget, metadata: {name: x}}":   "does not serve Gadget",
		} {
			r.Declare("web", framework.ReleaseSpec{Objects: []string{manifest}})
			w.Eventually(r.Fails("web", complaint))
			w.Now(untouched, r.At.Revisions("web", "1:deployed"))
		}
		r.Declare("web", framework.ReleaseSpec{})
		w.Eventually(r.Running("web", 1))
	})
}

func TestReleaseRetriesUnderOneRevisionNumber(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.Declare("web", framework.ReleaseSpec{})
		w.Eventually(r.Running("web", 1))
		// A HelmOp keeps two revisions, so the one before the retried one is trimmed.
		r.Declare("web", framework.ReleaseSpec{Objects: []string{invalidService}})
		w.Eventually(r.Fails("web", "broken"))

		path := w.Expand("/namespaces/$NS/configmaps/web")
		mend := r.Proxy.Inject(sandbox.Fault{Method: "PATCH", Path: path, Status: 500})
		defer mend()
		r.Declare("web", framework.ReleaseSpec{Objects: []string{configMapYAML("revision", "{{ .Release.Revision }}")}})
		w.Eventually(r.Fails("web", "ConfigMap $NS/web"), func() error {
			return framework.Expect(len(r.Proxy.Writes(path)) >= 4, "the upgrade was not tried three times")
		})
		mend()
		w.Eventually(r.Running("web", 3), r.At.Data("ConfigMap", "revision", "key", "3"))
	})
}

func TestReleaseIsMendedAfterAFailedInstall(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		// The hook that would run on the way out is as broken as the rest.
		r.Declare("web", framework.ReleaseSpec{Objects: []string{configMapYAML("stray", "a"), invalidService, hookYAML("farewell", "pre-delete", sandbox.Failed)}})
		w.Eventually(r.Fails("web", "broken"))
		r.Declare("web", framework.ReleaseSpec{Objects: []string{hookYAML("welcome", "post-install", sandbox.Ready)}})
		w.Eventually(r.Running("web", 0), r.At.Exists("Job", "welcome"), r.At.Absent("ConfigMap", "stray"))
	})
}

func TestReleaseThatAnotherHelmWorksOnIsLeftAlone(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.Declare("web", framework.ReleaseSpec{Values: "a: 1"})
		w.Eventually(r.Running("web", 1))
		pending := r.At.LastRevision("web")
		pending.Version, pending.Info.Status, pending.Info.LastDeployed = 2, release.StatusPendingUpgrade, helmtime.Now()
		framework.NoError(w.T, r.At.HelmStorage().Create(pending))
		r.Declare("web", framework.ReleaseSpec{Values: "a: 2"})
		w.Eventually(r.Fails("web", "pending-upgrade by another Helm"))
		w.Consistently(r.At.Revisions("web", "1:deployed 2:pending-upgrade"), r.At.Values("web", "a: 1"))

		pending.Info.LastDeployed = helmtime.Now().Add(-time.Hour)
		framework.NoError(w.T, r.At.HelmStorage().Update(pending))
		w.Eventually(r.Running("web", 3), r.At.Values("web", "a: 2"))
	})
}

func TestReleaseWhoseUninstallFailsIsReportedAndRetried(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.Declare("web", framework.ReleaseSpec{Objects: []string{hookYAML("farewell", "pre-delete", sandbox.Ready)}})
		w.Eventually(r.Running("web", 1))
		path := w.Expand("/namespaces/$NS/configmaps/web")
		mend := r.Proxy.Inject(sandbox.Fault{Method: "DELETE", Path: path, Status: 500})
		defer mend()
		w.Delete(r.Kind, "web")
		w.Eventually(w.Reports(r.Kind, "web", "deleting ConfigMap $NS/web"))
		w.Now(r.At.Release("web", 1, release.StatusUninstalling))
		ranOnce := r.At.Survives("Job", "farewell")
		mend()
		w.Eventually(r.Gone("web"), ranOnce)
	})
}

func TestReleaseHooks(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		hooks := []string{
			hookYAML("before", "pre-install,pre-upgrade", sandbox.Ready),
			jobYAML("tidy", "hook", "helm.sh/hook: post-install, helm.sh/hook-delete-policy: hook-succeeded"),
			hookYAML("after", "post-delete", sandbox.Ready),
			hookYAML("test", "test", sandbox.Ready),
			asHook(claimYAML("ReadWriteOnce"), "helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-delete-policy: hook-failed, helm.sh/hook-weight: '-1'"),
			"{apiVersion: v1, kind: List, metadata: {annotations: {helm.sh/hook: 'post-install,post-upgrade'}}, items: [" + configMapYAML("listed", "a") + "]}",
		}
		r.At.API.SetWorkloads(w.NS, "before", sandbox.Unready)
		r.Declare("web", framework.ReleaseSpec{Objects: hooks})
		w.Eventually(r.At.Exists("Job", "before"))
		w.Consistently(r.At.Release("web", 1, release.StatusPendingInstall), r.At.Absent("ConfigMap", "web"))
		r.At.API.SetWorkloads(w.NS, "before", "")
		w.Eventually(r.Running("web", 1))
		w.Now(r.At.Absent("Job", "tidy"), r.At.Absent("Job", "after"), r.At.Absent("Job", "test"), r.At.Exists("ConfigMap", "listed"))

		claim := framework.AllOf(r.At.Survives("PersistentVolumeClaim", "x"), r.At.Field("PersistentVolumeClaim", "x", ".metadata.deletionTimestamp", ""))
		ranAgain, survives := r.At.Replaced("Job", "before"), r.At.Survives("ConfigMap", "web")
		r.Declare("web", framework.ReleaseSpec{Values: "a: 2", Objects: hooks})
		w.Eventually(r.Running("web", 2), ranAgain, survives, claim)

		untouched := r.At.Untouched("ConfigMap", "web")
		r.Declare("web", framework.ReleaseSpec{Objects: append(hooks, hookYAML("migrate", "pre-upgrade", sandbox.Failed))})
		w.Eventually(r.Fails("web", "Job $NS/migrate", "BackoffLimitExceeded"), untouched)

		w.Delete(r.Kind, "web")
		w.Eventually(r.Gone("web"), r.At.Exists("Job", "after"))
	})
}

func TestReleaseHookTimesOut(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, values := w.Cluster("one"), framework.ValuesWith(w, "", hookYAML("slow", "pre-install", sandbox.Unready))
	w.HelmOp("op", "helm: {timeoutSeconds: 1, values: "+values+"}")
	w.HelmChart("chart", "{timeout: 1s, valuesContent: "+framework.ToJSON(values)+"}")
	w.Eventually(w.Reports("HelmOp", "op", "timed out after 1s", "Job $NS/slow"), w.Reports("HelmChart", "chart", "timed out after 1s", "Job $NS/slow"))
	w.Now(one.Revisions("op", "1:failed"), one.Absent("ConfigMap", "op"))
}

func TestReleaseWaits(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		one.API.SetWorkloads(w.NS, "", sandbox.Unready)
		job := func(name string) string { return framework.ValuesWith(w, "", jobYAML(name, "job", "")) }
		w.HelmOp("waits", "helm: {timeoutSeconds: 600, values: {workload: ready}}")
		w.HelmOp("edited", "helm: {timeoutSeconds: 600, values: {workload: ready}}")
		w.HelmOp("deleted", "helm: {timeoutSeconds: 600, values: {workload: ready}}")
		w.HelmOp("impatient", "helm: {timeoutSeconds: 1, values: {workload: ready}}")
		w.HelmOp("job", "helm: {timeoutSeconds: 600, waitForJobs: true, values: "+job("job")+"}")
		w.HelmOp("nojob", "helm: {timeoutSeconds: 600, values: "+job("nojob")+"}")
		w.Eventually(w.NotReady("HelmOp", "impatient", "timed out after 1s", "Deployment $NS/impatient"), one.Deployed("nojob", 1),
			one.Exists("Job", "job"), one.Exists("Deployment", "waits"), one.Exists("Deployment", "edited"), one.Exists("Deployment", "deleted"))
		w.Consistently(one.Revisions("waits", "1:pending-install"), one.Revisions("job", "1:pending-install"), one.Revisions("impatient", "1:failed"))

		// Neither waits out the ten minutes.
		w.HelmOp("edited", "helm: {timeoutSeconds: 600}")
		w.Delete("HelmOp", "deleted")
		w.Eventually(w.Ready("HelmOp", "edited"), one.Absent("Deployment", "edited"), w.Absent("HelmOp", "deleted"), one.NoRelease("deleted"))

		one.API.SetWorkloads(w.NS, "", "")
		w.HelmOp("impatient", "helm: {timeoutSeconds: 600, values: {workload: ready}}")
		w.Eventually(w.Ready("HelmOp", "waits"), one.Deployed("waits", 1), one.Deployed("job", 1), w.Ready("HelmOp", "impatient"), one.Deployed("impatient", 1))
	})
}

func TestAtomicUndoesAFailure(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		r := framework.ViaHelmOp(w)
		r.Declare("web", framework.ReleaseSpec{Atomic: true, Values: "a: 1"})
		r.Declare("fresh", framework.ReleaseSpec{Atomic: true, Objects: []string{invalidService}})
		w.Eventually(r.Running("web", 1), r.Fails("fresh", "broken", "uninstalled"))
		survives := r.At.Survives("ConfigMap", "web")

		w.HelmOp("web", "helm: {atomic: true, timeoutSeconds: 1, values: {workload: unready}}")
		w.Eventually(r.Fails("web", "timed out", "rolled back to revision 1"))
		r.Proxy.Forget()
		w.Consistently(r.At.Revisions("web", "2:failed 3:deployed"), r.At.Values("web", "a: 1"), r.At.Absent("Deployment", "web"), survives,
			r.At.NoRelease("fresh"), r.At.Absent("ConfigMap", "fresh"),
			func() error {
				return framework.Expect(len(r.Proxy.Writes(w.NS)) == 0, "tried again: %v", r.Proxy.Writes(w.NS))
			})

		r.Declare("web", framework.ReleaseSpec{Atomic: true, Values: "a: 2"})
		r.Declare("fresh", framework.ReleaseSpec{Atomic: true})
		w.Eventually(r.Running("web", 4), r.Running("fresh", 1))
	})
}

func TestAtomicOutlastsAnOutage(t *testing.T) {
	w := framework.NewWorkspace(t)
	r := framework.ViaHelmOp(w)
	r.Declare("web", framework.ReleaseSpec{Atomic: true, Values: "a: 1"})
	w.Eventually(r.Running("web", 1))
	// The upgrade takes effect and its answer is lost. Then the rollback fails once.
	r.Proxy.Inject(sandbox.Fault{Method: "PATCH", Path: "/configmaps/web", Times: 1, After: true, Status: 500})
	r.Proxy.Inject(sandbox.Fault{Method: "PATCH", Path: "/configmaps/web", Times: 1, Status: 500})
	r.Declare("web", framework.ReleaseSpec{Atomic: true, Values: "a: 2"})
	w.Eventually(r.Running("web", 4), r.At.Values("web", "a: 2"))
}

func TestReleaseHistoryIsBounded(t *testing.T) {
	w := framework.NewWorkspace(t)
	r := framework.ViaHelmOp(w)
	for revision := 1; revision <= 4; revision++ {
		w.HelmOp("web", fmt.Sprintf("helm: {maxHistory: 3, values: {a: %d}}", revision))
		w.Eventually(r.Running("web", revision))
	}
	w.Eventually(r.At.Revisions("web", "2:superseded 3:superseded 4:deployed"))
	w.HelmOp("web", "helm: {values: {a: 4}}")
	w.Eventually(r.At.Revisions("web", "3:superseded 4:deployed"))

	// However many fail, the one that runs is kept.
	for revision := 5; revision <= 6; revision++ {
		r.Declare("web", framework.ReleaseSpec{Values: fmt.Sprintf("a: %d", revision), Objects: []string{invalidService}})
		w.Eventually(r.At.Revisions("web", fmt.Sprintf("4:deployed %d:failed", revision)))
	}
}
