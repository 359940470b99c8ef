package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

const helmsMark = `.metadata.annotations.meta\.helm\.sh/release-`

func TestReleaseMovesToAnotherNamespace(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		shared := []string{clusterRoleYAML("$NS", "get")}
		r.Declare("web", framework.ReleaseSpec{Objects: shared})
		w.Eventually(r.Running("web", 1))
		survives, there := r.At.Survives("ClusterRole", "$NS"), r.At.In("$NS-new")
		r.Declare("web", framework.ReleaseSpec{Namespace: "$NS-new", Objects: shared})
		w.Eventually(w.Ready(r.Kind, "web"), there.Deployed("web", 1), r.At.NoRelease("web"), r.At.Absent("ConfigMap", "web"))
		w.Now(survives, r.At.Field("ClusterRole", "$NS", helmsMark+"namespace", "$NS-new"))

		w.Delete(r.Kind, "web")
		w.Eventually(w.Absent(r.Kind, "web"), there.NoRelease("web"), r.At.Absent("ClusterRole", "$NS"))
	})
}

func TestReleaseMoveThatFailsGivesObjectsBack(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		home := framework.ReleaseSpec{Objects: []string{clusterRoleYAML("$NS", "get")}}
		r.Declare("web", home)
		w.Eventually(r.Running("web", 1))
		survives := framework.AllOf(r.At.Survives("ClusterRole", "$NS"), r.At.Survives("ConfigMap", "web"))
		r.Declare("web", framework.ReleaseSpec{Namespace: "$NS-new", Objects: []string{clusterRoleYAML("$NS", "list"), invalidService}})
		w.Eventually(r.Fails("web", "broken"), r.At.Field("ClusterRole", "$NS", helmsMark+"namespace", "$NS-new"), survives)

		r.Declare("web", home)
		w.Eventually(r.Running("web", 1), r.At.In("$NS-new").NoRelease("web"))
		w.Now(survives, r.At.Field("ClusterRole", "$NS", helmsMark+"namespace", "$NS"), r.At.Field("ClusterRole", "$NS", ".rules[0].verbs[*]", "get"))
	})
}

func TestReleaseIsRenamed(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		values := framework.ValuesWith(w, "", clusterRoleYAML("$NS", "get"), configMapYAML("fixed", "a"))
		w.HelmOp("web", "helm: {releaseName: old, values: "+values+"}")
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("old", 1))
		survives := framework.AllOf(one.Survives("ClusterRole", "$NS"), one.Survives("ConfigMap", "fixed"))
		w.HelmOp("web", "helm: {releaseName: new, values: "+values+"}")
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("new", 1), one.NoRelease("old"), one.Absent("ConfigMap", "old"), survives)
	})
}

func TestRenamedReleaseKeepsTheNamespaceThatLeavesItsChart(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, own := w.Cluster("one"), w.NS+"-own"
	values := framework.ValuesWith(w, "", "{apiVersion: v1, kind: Namespace, metadata: {name: "+own+"}}")
	w.HelmOp("web", "{defaultNamespace: "+own+", helm: {releaseName: old, values: "+values+"}}")
	w.Eventually(w.Ready("HelmOp", "web"), one.In(own).Deployed("old", 1), one.Field("Namespace", own, helmsMark+"name", "old"))
	survives := framework.AllOf(one.Survives("Namespace", own), one.Field("Namespace", own, ".metadata.deletionTimestamp", ""))

	w.HelmOp("web", "{defaultNamespace: "+own+", helm: {releaseName: new, values: {objects: []}}}")
	w.Eventually(w.Ready("HelmOp", "web"), one.In(own).Deployed("new", 1), one.In(own).NoRelease("old"))
	w.Now(survives)
}

func TestUpgradeRefusesSomeoneElsesObject(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		r.Declare("web", framework.ReleaseSpec{})
		r.Declare("other", framework.ReleaseSpec{Objects: []string{configMapYAML("others", "theirs")}})
		w.Eventually(r.Running("web", 1), r.Running("other", 1))
		r.At.ConfigMap("foreign", "key", "theirs")
		untouched := framework.AllOf(r.At.Untouched("ConfigMap", "foreign"), r.At.Untouched("ConfigMap", "others"), r.At.Revisions("web", "1:deployed"))

		r.Declare("web", framework.ReleaseSpec{Objects: []string{configMapYAML("foreign", "ours")}})
		w.Eventually(r.Fails("web", "ConfigMap $NS/foreign", "takeOwnership"), untouched)
		r.Declare("web", framework.ReleaseSpec{Objects: []string{configMapYAML("others", "ours")}})
		w.Eventually(r.Fails("web", "ConfigMap $NS/others", "release $NS/other"), untouched)

		survives := r.At.Survives("ConfigMap", "foreign")
		r.Declare("web", framework.ReleaseSpec{TakeOwnership: true, Objects: []string{configMapYAML("foreign", "ours"), configMapYAML("others", "ours")}})
		w.Eventually(r.Running("web", 2), survives, r.At.Data("ConfigMap", "foreign", "key", "ours"))

		// An uninstall spares what another release has taken over, and takes what it has adopted itself.
		w.Delete(r.Kind, "other")
		w.Eventually(r.Gone("other"), r.At.Data("ConfigMap", "others", "key", "ours"))
		w.Delete(r.Kind, "web")
		w.Eventually(r.Gone("web"), r.At.Absent("ConfigMap", "foreign"), r.At.Absent("ConfigMap", "others"))
	})
}

func TestTwoObjectsClaimOneRelease(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, first *framework.Releaser) {
		first.Declare("web", framework.ReleaseSpec{Values: "from: first"})
		w.Eventually(first.Running("web", 1))
		second, name := w.Another(), "web"
		second.Set("TARGET", w.NS)
		if first.Kind == "HelmOp" {
			second, name = w, "second"
			w.HelmOp(name, "helm: {releaseName: web, takeOwnership: true, values: {from: second}}")
		} else {
			second.HelmChart(name, "{targetNamespace: $TARGET, takeOwnership: true, valuesContent: 'from: second'}")
		}
		w.Eventually(second.NotReady(first.Kind, name), second.Reports(first.Kind, name, "already belongs to", w.NS+"/web"))
		w.Consistently(first.Running("web", 1), first.At.Values("web", "from: first"))

		w.Delete(first.Kind, "web")
		w.Eventually(w.Absent(first.Kind, "web"), second.Ready(first.Kind, name), first.At.Values("web", "from: second"))
	})
}

func TestHelmOpAndHelmChartClaimOneRelease(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.ClusterOn(w.API, "local")
	w.HelmChart("web", "valuesContent: 'from: chart'")
	w.Eventually(w.Ready("HelmChart", "web"))
	w.HelmOp("web", "helm: {values: {from: op}}")
	w.Eventually(w.NotReady("HelmOp", "web", "already belongs to HelmChart $NS/web"),
		w.Field("Bundle", "web", ".status.summary.nonReadyResources[0].blockedBy", w.NS+"/web"))
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"))
	w.Now(w.Deployed("web", 1), w.Values("web", "from: chart"))
}

func TestReleaseThatWasRefusedLendsNoObjects(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	one.Namespace("$NS")
	one.Helm3("install", "theirs", "app", "--repo=$REPO", "--set-json=objects="+framework.ToJSON([]string{configMapYAML("fixed", "theirs")})).Output()
	untouched, values := one.Untouched("ConfigMap", "fixed"), framework.ValuesWith(w, "", configMapYAML("fixed", "ours"))
	w.HelmOp("web", "helm: {releaseName: theirs, values: "+values+"}")
	w.Eventually(w.NotReady("HelmOp", "web", "was not installed for this object"))
	w.HelmOp("web", "helm: {releaseName: ours, values: "+values+"}")
	w.Eventually(w.NotReady("HelmOp", "web", "belongs to release $NS/theirs"),
		w.Field("Bundle", "web", ".status.summary.nonReadyResources[0].blockedBy", w.NS+"/theirs"))
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), untouched, one.Deployed("theirs", 1))
}

func TestHelmCLIsWorkOnReleases(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		prints := func(c *framework.Command, want string) {
			w.T.Helper()
			if got := c.Output(); !strings.Contains(got, w.Expand(want)) {
				w.T.Fatalf("helm %q prints %q, want %q in it", c.Args, got, want)
			}
		}
		r.Declare("web", framework.ReleaseSpec{Values: "a: 1"})
		w.Eventually(r.Running("web", 1))
		r.Declare("web", framework.ReleaseSpec{Values: "a: 2"})
		w.Eventually(r.Running("web", 2))
		for round, helm := range []func(...string) *framework.Command{r.At.Helm3, r.At.Helm4} {
			prints(helm("list", "-o=json"), `"status":"deployed","chart":"app-1.0.0"`)
			prints(helm("get", "all", "web"), "a: 2")
			prints(helm("history", "web"), "superseded")

			// Without a revision it goes back one, to the values that were declared before.
			survives := r.At.Survives("ConfigMap", "web")
			prints(helm("rollback", "web"), "Rollback was a success")
			w.Eventually(r.Running("web", 4+2*round), r.At.Values("web", "a: 2"), survives, w.Event(r.Kind, "web", "ReleaseRestored"))
		}
		for _, uninstall := range []*framework.Command{r.At.Helm4("uninstall", "web", "--keep-history"), r.At.Helm3("uninstall", "web")} {
			replaced := r.At.Replaced("ConfigMap", "web")
			uninstall.Output()
			w.Eventually(r.Running("web", 0), replaced, r.At.Values("web", "a: 2"))
		}
	})
}

func TestReleaseInConfigMaps(t *testing.T) {
	w := framework.NewWorkspace(t)
	records := func(want int) framework.Check {
		return func() error {
			got := len(framework.List[corev1.ConfigMap](w, "owner=helm"))
			return framework.Expect(got == want, "%d ConfigMaps hold records, want %d", got, want)
		}
	}
	for _, values := range []string{"a: 1", "a: 2"} {
		w.HelmChart("web", "{driver: configmap, valuesContent: '"+values+"'}")
		w.Eventually(w.Ready("HelmChart", "web"), w.Values("web", values))
	}
	w.Now(records(2))
	rollback := w.Helm3("rollback", "web", "1")
	rollback.Env = append(rollback.Env, "HELM_DRIVER=configmap")
	rollback.Output()
	w.Eventually(records(4), w.Ready("HelmChart", "web"), w.Values("web", "a: 2"), func() error {
		return framework.Expect(len(framework.List[corev1.Secret](w, "owner=helm")) == 0, "Secrets hold records too")
	})
	w.Delete("HelmChart", "web")
	w.Eventually(w.Absent("HelmChart", "web"), records(0), w.Absent("ConfigMap", "web"))
}

func TestReleaseOfAChartThatRendersNothing(t *testing.T) {
	framework.ThroughBothAPIs(t, func(w *framework.Workspace, r *framework.Releaser) {
		w.Repo.Publish(sandbox.Chart{Name: "app", Version: "2.0.0", Files: map[string]string{"templates/empty.yaml": "# nothing\n"}})
		r.Declare("web", framework.ReleaseSpec{Version: "2.0.0"})
		w.Eventually(r.Running("web", 1))
		r.Declare("web", framework.ReleaseSpec{})
		w.Eventually(r.Running("web", 2), r.At.Exists("ConfigMap", "web"))
		r.Declare("web", framework.ReleaseSpec{Version: "2.0.0"})
		w.Eventually(r.Running("web", 3), r.At.Absent("ConfigMap", "web"))
		w.Delete(r.Kind, "web")
		w.Eventually(r.Gone("web"))
	})
}

func TestTwoDriversClaimOneRelease(t *testing.T) {
	w := framework.NewWorkspace(t)
	rival := w.Another()
	rival.Set("TARGET", w.NS)
	w.HelmChart("web", "values: {from: secrets}")
	w.Eventually(w.Ready("HelmChart", "web"))
	rival.HelmChart("web", "{driver: configmap, targetNamespace: $TARGET, values: {from: configmaps}}")
	w.Eventually(rival.NotReady("HelmChart", "web", "already belongs to", w.NS+"/web"), w.Values("web", "from: secrets"))

	w.Delete("HelmChart", "web")
	w.Eventually(w.Absent("HelmChart", "web"), rival.Ready("HelmChart", "web"))
	w.HelmChart("web", "values: {from: secrets}")
	w.Eventually(w.NotReady("HelmChart", "web", "already belongs to", rival.NS+"/web"), w.Values("web", "from: configmaps"))
}

func TestReleaseThatWasLetGoCanBeClaimed(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.HelmChart("web", "")
	w.Eventually(w.Ready("HelmChart", "web"))
	survives := w.Survives("ConfigMap", "web")
	w.Patch("HelmChart", "web", "metadata: {annotations: {helmcharts.helm.cattle.io/unmanaged: ''}}")
	w.Delete("HelmChart", "web")
	w.Eventually(w.Absent("HelmChart", "web"))

	heir := w.Another()
	heir.HelmChart("web", w.Expand("{targetNamespace: $NS, repo: $REPO}"))
	w.Eventually(heir.Ready("HelmChart", "web"), w.Deployed("web", 1), survives)
}

func TestRollbackToBeforeAnAdoption(t *testing.T) {
	w := framework.NewWorkspace(t)
	r := framework.ViaHelmOp(w)
	r.At.Namespace("$NS")
	for _, value := range []string{"a=1", "a=2"} {
		r.At.Helm3("upgrade", "--install", "web", "app", "--repo=$REPO", "--set="+value).Output()
	}
	w.HelmOp("web", "helm: {values: {a: 2}}")
	w.Eventually(r.Running("web", 2))
	r.At.Helm3("rollback", "web", "1").Output()
	w.Eventually(r.Running("web", 4), r.At.Values("web", "a: 2"))
}
