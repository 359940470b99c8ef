package e2e

import (
	"testing"

	"github.com/drover-io/drover/e2e/framework"
)

func TestPodSecurityLabelsAreSetWithTheDeploymentsAccount(t *testing.T) {
	framework.InEachPlacement(t, podSecurityLabelsNeedTheAccountsRight)
}

func podSecurityLabelsNeedTheAccountsRight(_ *testing.T, w *framework.Workspace) {
	one := w.Cluster("one")
	one.Namespace("$NS")
	one.Namespace("cattle-fleet-system")
	one.Apply(`
{apiVersion: v1, kind: ServiceAccount, metadata: {name: $NS, namespace: cattle-fleet-system}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: admin},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin},
  subjects: [{kind: ServiceAccount, name: $NS, namespace: cattle-fleet-system}]}`)
	enforces := func(level string) framework.Check {
		return one.Field("Namespace", "$NS", `.metadata.labels.pod-security\.kubernetes\.io/enforce`, level)
	}
	w.HelmOp("web", "namespaceLabels: {pod-security.kubernetes.io/enforce: restricted}")
	w.Eventually(w.Ready("HelmOp", "web"), enforces("restricted"), w.LacksCondition("HelmOp", "web", "Unsupported"))
	one.Patch("Namespace", "$NS", "metadata: {labels: {pod-security.kubernetes.io/enforce: null}}")
	w.Eventually(enforces("restricted"))
	w.HelmOp("web", "")
	w.Eventually(w.Ready("HelmOp", "web"), enforces(""))

	w.HelmOp("tenant", "{serviceAccount: $NS, namespaceLabels: {pod-security.kubernetes.io/enforce: privileged}}")
	w.Eventually(w.NotReady("HelmOp", "tenant", "forbidden", "namespace $NS"))
	w.Now(enforces(""))
}
