package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// asHook makes a hook of a manifest in flow style that has no annotations.
func asHook(manifest, annotations string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {annotations: {"+annotations+"}, ", 1)
}

func TestDeleteHooksTimeOutAndAllRunAgain(t *testing.T) {
	w := framework.NewWorkspace(t)
	r := framework.ViaHelmOp(w)
	w.HelmOp("web", "helm: {timeoutSeconds: 1, values: "+framework.ValuesWith(w, "", hookYAML("farewell", "pre-delete", sandbox.Unready),
		asHook(configMapYAML("script", "a"), "helm.sh/hook: pre-delete, helm.sh/hook-weight: '-5', helm.sh/hook-delete-policy: hook-succeeded"))+"}")
	w.Eventually(r.Running("web", 1))
	w.Delete("HelmOp", "web")
	w.Eventually(w.Reports("HelmOp", "web", "timed out after 1s", "Job $NS/farewell"), func() error {
		creations := 0
		for _, request := range r.Proxy.Writes("/namespaces/" + w.NS + "/configmaps") {
			if request.Method == http.MethodPost {
				creations++
			}
		}
		// One is the release's own ConfigMap.
		return framework.Expect(creations >= 3, "the retry did not make the Job's script again")
	})
	r.At.API.SetWorkloads(w.NS, "farewell", sandbox.Ready)
	w.Eventually(r.Gone("web"))
}

func TestDeleteHooksThatCannotBePlaced(t *testing.T) {
	w := framework.NewWorkspace(t)
	r := framework.ViaHelmOp(w)
	role := w.Expand(clusterRoleYAML("$NS", "get"))
	w.HelmOp("web", "{namespace: $NS, helm: {values: "+framework.ValuesWith(w, "", asHook(role, "helm.sh/hook: post-delete"))+"}}")
	w.Eventually(r.Fails("web", "ClusterRole $NS is cluster-scoped"), r.At.NoRelease("web"))

	// A release that is adopted has its hooks already.
	var hooks []string
	for _, manifest := range []string{role, w.Expand(widgetYAML("x", "")), "{apiVersion: rbac.authorization.k8s.io/v1beta1, kind: Role, metadata: {name: old}}"} {
		hooks = append(hooks, asHook(manifest, "helm.sh/hook: pre-delete"))
	}
	r.At.Helm3("install", "web", "app", "--repo=$REPO", "--create-namespace", "--set-json=objects="+framework.ToJSON(hooks)).Output()
	w.HelmOp("web", "{namespace: $NS, helm: {values: "+framework.ValuesWith(w, "", hooks...)+"}}")
	w.Eventually(r.Running("web", 1))
	w.Delete("HelmOp", "web")
	w.Eventually(r.Gone("web"), r.At.Exists("Role", "old"), r.At.Absent("ClusterRole", "$NS"))
}
