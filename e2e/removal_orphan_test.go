package e2e

import (
	"errors"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// orphanables are a HelmOp, a GitRepo and a Bundle, each with a release and a copy of its own.
type orphanables struct {
	w   *framework.Workspace
	one *framework.Cluster
	// running checks that what they deployed is there, and has not been deployed again.
	running []framework.Check
}

var orphanableNames = map[string]string{"HelmOp": "op", "GitRepo": "repo", "Bundle": "plain"}

func deployOrphanables(w *framework.Workspace) *orphanables {
	o := &orphanables{w: w, one: w.Cluster("one")}
	w.Git().Push(framework.GitFiles{
		"app/fleet.yaml": inNS + copying("repo-app-login") + "helm: {values: {a: b}}", "app/map.yaml": framework.GitConfigMap("repo-app", "1"),
	})
	releases := []string{"op", "repo-app", "plain"}
	for _, name := range releases {
		w.Secret(name+"-login", "password", "first")
	}
	o.declare()
	for _, name := range releases {
		o.running = append(o.running, o.one.Deployed(name, 1),
			o.one.SameUID("ConfigMap", name, o.one.UID("ConfigMap", name)), o.one.SameUID("Secret", name+"-login", o.one.UID("Secret", name+"-login")))
	}
	return o
}

func (o *orphanables) declare() {
	o.w.HelmOp("op", copying("op-login")+"deleteNamespace: true")
	o.w.GitRepo("repo", "")
	o.w.Apply(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: plain}, spec: {defaultNamespace: $NS,
  targets: [{clusterSelector: {}}], downstreamResources: [{kind: Secret, name: plain-login}],
  resources: [{name: map.yaml, content: ` + framework.ToJSON(framework.GitConfigMap("plain", "1")) + `}]}}`)
	o.w.Eventually(o.each(o.w.Ready), o.w.Exists("Bundle", "repo-app"), o.w.Ready("Bundle", "repo-app"))
}

func (o *orphanables) each(test func(kind, name string) framework.Check) framework.Check {
	return func() (err error) {
		for kind, name := range orphanableNames {
			err = errors.Join(err, test(kind, name)())
		}
		return err
	}
}

func (o *orphanables) do(act func(kind, name string)) {
	for kind, name := range orphanableNames {
		act(kind, name)
	}
}

func TestOrphaningLeavesWhatWasDeployed(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		o := deployOrphanables(w)
		o.do(w.DeleteOrphaning)
		w.Eventually(o.each(w.Absent))
		w.Consistently(o.running...)
		w.Secret("plain-login", "password", "second")
		w.Eventually(o.one.Data("Secret", "plain-login", "password", "second"))

		o.declare()
		w.Now(o.running...)
		o.do(w.Delete)
		w.Eventually(o.each(w.Absent), o.one.NoRelease("op"), o.one.NoRelease("repo-app"), o.one.NoRelease("plain"))
	})
}

func TestOrphaningWhileTheServerIsDown(t *testing.T) {
	w := framework.SerialWorkspace(t)
	o := deployOrphanables(w)
	w.HelmOp("removed", "")
	w.Eventually(w.Ready("HelmOp", "removed"))
	w.WhileDown(func() {
		// An edit by server-side apply must not spoil the trace that the deletion leaves.
		w.HelmOp("op", copying("op-login"))
		o.do(w.DeleteOrphaning)
		w.Delete("HelmOp", "removed")
		w.Eventually(o.each(func(kind, name string) framework.Check {
			return w.Field(kind, name, ".metadata.finalizers[*]", fleet.Finalizer)
		}))
	})
	w.Eventually(o.each(w.Absent), w.Absent("HelmOp", "removed"), o.one.NoRelease("removed"))
	w.RestartServer()
	w.Consistently(o.running...)

	// Once they are taken back, they go with their new owners, even if those are forced away.
	o.declare()
	w.Eventually(w.Field("Bundle", "op", `.metadata.annotations.drover\.io/orphaned`, ""),
		w.In(o.one.ClusterNS).Field("BundleDeployment", "plain", `.metadata.annotations.drover\.io/orphaned`, ""))
	w.Now(o.running...)
	w.WhileDown(func() { forceAway(w.Client, "Bundle", "plain") })
	w.Eventually(o.one.NoRelease("plain"))
}
