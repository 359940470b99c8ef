package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

const rotationInTwoWaves = `apiVersion: drover.io/v1alpha1
kind: Rotation
metadata: {name: db}
spec:
  source: {kind: Secret, name: db}
  restart: true
  onFailure: Rollback
  waves:
    - {name: canary, clusterSelector: {matchLabels: {ring: canary}}}
    - {name: prod, clusterName: prod, approval: true, maxUnavailable: 10%}
`

const releaseUsingLogin = `
downstreamResources: [{kind: Secret, name: db, as: login, keys: [password]}]
helm:
  values:
    workload: ready
    objects:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: api}
        spec:
          selector: {matchLabels: {app: api}}
          template:
            metadata: {labels: {app: api}}
            spec:
              containers: [{name: api, image: example.invalid/api, envFrom: [{secretRef: {name: login}}]}]
`

// droverAs runs drover as an account that has only these rules in the workspace.
func droverAs(w *framework.Workspace, account, rules string) func(args ...string) framework.CommandResult {
	w.T.Helper()
	w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %[1]s}, rules: [%[2]s]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s},
  subjects: [{kind: ServiceAccount, namespace: $NS, name: %[1]s}]}`, account, rules))
	token, err := w.API.AccountToken(w.T.Context(), w.NS, account)
	framework.NoError(w.T, err)
	kubeconfig := filepath.Join(w.T.TempDir(), "kubeconfig")
	framework.NoError(w.T, os.WriteFile(kubeconfig, w.API.KubeconfigFor(w.API.URL, token), 0o600))
	return func(args ...string) framework.CommandResult {
		return w.Drover(append(args, "--kubeconfig", kubeconfig, "-n", w.NS)...).Run()
	}
}

func TestCommandsFollowARotation(t *testing.T) {
	w := framework.NewWorkspace(t)
	c := framework.NewTerminal(w)
	canary, prod := w.Cluster("canary", "ring=canary"), w.Cluster("prod")
	approver := droverAs(w, "approver", "{apiGroups: [drover.io], resources: [rotations], verbs: [get, patch]}")
	viewer := droverAs(w, "viewer", "{apiGroups: [fleet.cattle.io, helm.cattle.io], resources: ['*'], verbs: [get, list]}")
	exits := func(code int, result framework.CommandResult, texts ...string) {
		t.Helper()
		if result.MustSay(t, texts...); result.Code != code {
			t.Fatalf("want exit status %d: %+v", code, result)
		}
	}
	approve := func() framework.CommandResult { return w.Drover("approve", "-n", "$NS", "rotation/db").Run() }
	wait := []string{"status", "rotation/db", "--wait", "--timeout", "90s"}
	w.Secret("db", "password", "first-password", "admin", "unshared")
	w.HelmOp("web", releaseUsingLogin)
	w.Eventually(w.Ready("HelmOp", "web"), canary.Data("Secret", "login", "password", "first-password"), prod.Data("Secret", "login", "password", "first-password"))

	c.Golden("diff-rotation-new", c.Run(1, rotationInTwoWaves, "diff", "-f", "-"))
	w.Apply(rotationInTwoWaves)
	c.Run(0, "", wait...)
	c.Golden("status-rotation-listed", c.Run(0, "", "status", "--wait"))
	exits(1, approve(), "is Complete, and no wave awaits approval")
	unprivileged := viewer("status")
	exits(0, unprivileged, "HelmOp")
	unprivileged.MustNotSay(t, "otation", "Warning")
	exits(0, approver("status", "rotation/db"), "Complete, 2/2", "as the server last saw it")
	exits(1, approver(wait...), "without the right to get Secret")

	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: %s, admin: %s}}"
	c.Golden("diff-rotation", c.Run(1, fmt.Sprintf(secret, "second-password", "unshared"), "diff", "-f", "-"))
	c.Run(0, fmt.Sprintf(secret, "first-password", "changed"), "diff", "-f", "-").MustSay(t, "No changes.")

	// While the server cannot write the status, that says Complete of the earlier content.
	restore := w.Server.API.Inject(sandbox.Fault{Path: "/namespaces/" + w.NS + "/rotations/db/status", Status: 500})
	w.Secret("db", "password", "second-password", "admin", "unshared")
	c.Run(1, "", "status", "rotation/db", "--wait", "--timeout", "0").MustSay(t, "has not yet handled the last change of Secret")
	exits(1, approve(), "out of date")
	w.Now(w.Field("Rotation", "db", ".status.phase", "Complete"))
	restore()

	w.Eventually(w.Field("Rotation", "db", ".status.phase", "AwaitingApproval"))
	c.Golden("status-rotation", c.Run(0, "", "status", "db"))
	c.Golden("status-rotation-json", c.Run(0, "", "status", "rotation/db", "-o", "json"))
	explained := c.Run(0, "", "explain", "helmop/web", "--cluster", "prod")
	explained.MustSay(t, w.Expand("Secret $NS/login from $NS/db; only the keys password; in wave prod of Rotation db; "+
		"new content restarts Deployment $NS/api; it has the old content"))
	exits(1, viewer("approve", "db"), "forbidden")
	exits(0, approver("approve", "db"), "wave prod is approved")
	var report struct {
		Items []struct {
			Rotation struct{ UpdatedClusters, OutdatedClusters int }
		}
	}
	framework.NoError(t, json.Unmarshal([]byte(c.Run(0, "", append(wait, "-o", "json")...).Stdout), &report))
	if counts := report.Items[0].Rotation; counts.UpdatedClusters != 2 || counts.OutdatedClusters != 0 {
		t.Errorf("the wait ended with %+v", counts)
	}
	w.Now(prod.Data("Secret", "login", "password", "second-password"))
	w.Eventually(w.Event("Rotation", "db", "Approved"))

	// The canary's workload does not come up with this content.
	w.Patch("Rotation", "db", "spec: {progressDeadline: 3s}")
	canary.Proxy.Inject(sandbox.Fault{Method: "PATCH", Path: "/deployments/api", Status: 403})
	w.Secret("db", "password", "third-password", "admin", "unshared")
	failed := c.Run(1, "", wait...)
	failed.MustSay(t, "is RolledBack", "canary")
	failed.MustNotSay(t, "timed out", "-password")
	exits(1, approve(), "is RolledBack")

	w.Apply(strings.Replace(rotationInTwoWaves, "metadata: {name: db}", "metadata: {name: second}", 1))
	w.Apply("{apiVersion: drover.io/v1alpha1, kind: Rotation, metadata: {name: typo}, spec: {source: {kind: Secret, name: bd}}}")
	c.Run(1, "", "check").MustSay(t, "second: Rotation db acts on", "typo: no release lists", "/bd, does not exist")
}
