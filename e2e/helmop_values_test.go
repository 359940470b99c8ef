package e2e

import (
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestValuesAreTemplatedPerCluster(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one", "env=dev"), w.Cluster("two")
	w.Patch("Cluster.fleet.cattle.io", "one", "spec: {templateValues: {size: 3}}")
	w.Patch("Cluster.fleet.cattle.io", "two", "spec: {templateValues: {size: 5}}")
	w.HelmOp("web", `
helm:
  values: {name: "${ .ClusterName }", env: global.fleet.clusterLabels.env, pool: {replaced: true}}
  templateValues: {pool: "size: ${ .ClusterValues.size }"}`)
	w.Eventually(w.Ready("HelmOp", "web"), one.Values("web", "{name: one, env: dev, pool: {size: 3}}"), two.Values("web", `{name: two, env: "", pool: {size: 5}}`))

	untouched := w.In(one.ClusterNS).Field("BundleDeployment", "web", ".spec.deploymentID", framework.Get[fleet.BundleDeployment](w.In(one.ClusterNS), "web").Spec.DeploymentID)
	w.Patch("Cluster.fleet.cattle.io", "two", "spec: {templateValues: {size: 7}}")
	w.Eventually(two.Values("web", `{name: two, env: "", pool: {size: 7}}`))
	w.Now(untouched)
}

func TestTemplateErrorHoldsItsClusterAlone(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one", "zone=a"), w.Cluster("two", "zone=b")
	w.HelmOp("web", `helm: {values: {zone: "${ .ClusterLabels.zone }"}}`)
	w.Eventually(w.Ready("HelmOp", "web"))

	w.Label(one, "zone-")
	w.HelmOp("web", `helm: {values: {zone: "${ .ClusterLabels.zone }", round: 2}}`)
	w.Eventually(two.Values("web", "{zone: b, round: 2}"), w.NotReady("HelmOp", "web", "$NS/one", "zone"), w.Event("HelmOp", "web", "$NS/one", "zone"),
		helmOpSays(w, "web", func(s fleet.HelmOpStatus) bool {
			return s.Summary.ErrApplied == 1 && s.Summary.Ready == 1 && s.ReadyClusters == 1 && s.Summary.NonReadyResources[0].State == fleet.ErrApplied
		}))
	w.Now(one.Values("web", "{zone: a}"))

	w.Label(one, "zone=c")
	w.Eventually(w.Ready("HelmOp", "web"), one.Values("web", "{zone: c, round: 2}"))
}

func TestValuesFromIsLayeredAndWatched(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one, two := w.Cluster("one"), w.Cluster("two")
		for _, s := range []*framework.Cluster{one, two} {
			s.Namespace("$NS")
			s.Namespace("$NS-config")
			s.ConfigMap("settings", "values.yaml", "{b: map, c: map, raw: '${ .ClusterName }'}")
		}
		one.Secret("$NS-config/private", "extra", "c: secret")
		w.HelmOp("web", `
helm:
  values: {a: inline, b: inline, c: inline}
  valuesFrom:
    - {configMapKeyRef: {name: settings}, secretKeyRef: {name: private, namespace: $NS-config, key: extra}}`)
		w.Eventually(one.Values("web", "{a: inline, b: map, c: secret, raw: '${ .ClusterName }'}"), w.NotReady("HelmOp", "web", "$NS/two", "private"))
		w.Now(two.NoRelease("web"))

		two.Secret("$NS-config/private", "extra", "c: other")
		one.ConfigMap("settings", "values.yaml", "b: changed")
		w.Eventually(w.Ready("HelmOp", "web"), one.Values("web", "{a: inline, b: changed, c: secret}"), two.Values("web", "{a: inline, b: map, c: other, raw: '${ .ClusterName }'}"))

		one.Delete("ConfigMap", "settings")
		w.Eventually(w.NotReady("HelmOp", "web", "$NS/one", "settings"))
		w.Now(one.Deployed("web", 2))
	})
}

func TestValuesThatGoTakeTheirSecretAlong(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.HelmOp("web", "helm: {values: {colour: red}}")
	w.Eventually(w.Ready("HelmOp", "web"), stagedCopies(w, one, `{"colour":"red"}`, 1))
	w.HelmOp("web", "")
	w.Eventually(w.Ready("HelmOp", "web"), one.Values("web", "{}"), stagedCopies(w, one, `{"colour":"red"}`, 0))
}

func TestEditsToDeploymentsAreUndone(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.HelmOp("web", "helm: {values: {colour: red}}")
	w.Eventually(w.Ready("HelmOp", "web"))
	at := w.In(one.ClusterNS)
	at.Kubectl("delete", "secret", "--field-selector=type="+string(fleet.SecretTypeDeployment), "-n", one.ClusterNS).Output()
	at.Patch("BundleDeployment", "web", "spec: {paused: true}")
	w.Patch("Bundle", "web", "spec: {dependsOn: [{name: other}]}")
	w.Eventually(stagedCopies(w, one, `{"colour":"red"}`, 1), at.Field("BundleDeployment", "web", ".spec.paused", ""), w.Field("Bundle", "web", ".spec.dependsOn", ""), w.Ready("HelmOp", "web"))
	w.Consistently(one.Deployed("web", 1))
}
