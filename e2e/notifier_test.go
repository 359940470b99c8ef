package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const everyEvent = "events: [Deployed, Failed, Recovered, AwaitingApproval, RolledBack, RemovalHeld, Drifted, ClusterUnreachable]"

func TestNotifierReportsEachChangeOnce(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one", "ring=canary")
	w.Placement = framework.Pulled
	two := w.Cluster("two", "ring=prod")
	w.HelmOp("old", copying("absent"))
	// The deployers report some seconds after the server, so the failure is older than the Notifier's first second.
	w.Eventually(w.NotReady("HelmOp", "old", "absent"),
		w.Reports("BundleDeployment", one.ClusterNS+"/old", "absent"), w.Reports("BundleDeployment", two.ClusterNS+"/old", "absent"))

	hook := w.Notifier("hook", everyEvent)
	shop := w.Notifier("shop", "{events: [Failed], selector: {matchLabels: {team: shop}}}")
	hung := w.Notifier("hung", everyEvent)
	hung.Inject(sandbox.Fault{Hang: true})

	// Each of these then comes to another state.
	w.HelmOp("web", copying("login"))
	w.Patch("HelmOp", "web", "metadata: {labels: {team: shop}}")
	w.HelmChart("addon", "valuesSecrets: [{name: login, keys: [values.yaml]}]")
	w.HelmOp("gated", "rolloutStrategy: {partitions: [{name: prod, clusterName: two, approval: true}]}")
	w.HelmOp("limited", "targets: [{clusterName: one}]")
	w.HelmOp("drifts", "targets: [{clusterName: two}]")
	w.HelmOp("undone", "{targets: [{clusterName: one}], helm: {values: {workload: ready}}}")
	w.Patch("HelmOp", "limited", `metadata: {annotations: {drover.io/max-removals: "0"}}`)
	w.Patch("HelmOp", "undone", `metadata: {annotations: {drover.io/rollback-on-failure: "true"}}`)
	w.Eventually(hook.Heard("HelmOp/web", "Failed"), hook.Heard("HelmChart/addon", "Failed"), shop.Heard("HelmOp/web", "Failed"),
		hook.Heard("HelmOp/gated", "AwaitingApproval"), hook.Heard("HelmOp/limited", "Deployed"),
		hook.Heard("HelmOp/drifts", "Deployed"), hook.Heard("HelmOp/undone", "Deployed"))
	failure := shop.Posts()[0]
	if failure.ID == "" || failure.Namespace != w.NS || failure.ClusterCount != 2 ||
		!slices.Equal(failure.Clusters, []string{"one", "two"}) || !w.Mentions(failure.Message, []string{"on 2 clusters", "login"}) {
		t.Errorf("the failure is %+v", failure)
	}

	w.Secret("login", "values.yaml", "round: 1")
	w.Patch("HelmOp", "limited", "spec: {targets: [{clusterName: none}]}")
	two.Patch("ConfigMap", "drifts", "data: {values: edited}")
	w.Patch("HelmOp", "undone", "spec: {helm: {values: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_A_Name}}]}}}")
	w.Apply(`{apiVersion: drover.io/v1alpha1, kind: Rotation, metadata: {name: login},
  spec: {source: {kind: Secret, name: login}, waves: [{name: all, clusterSelector: {}, approval: true}]}}`)
	w.Eventually(hook.Heard("HelmOp/web", "Failed", "Recovered"), hook.Heard("HelmChart/addon", "Failed", "Recovered"),
		hook.Heard("HelmOp/limited", "Deployed", "RemovalHeld"), hook.Heard("HelmOp/drifts", "Deployed", "Drifted"),
		hook.Got(`"RolledBack"`, `"undone"`), w.Ready("Rotation", "login"))
	w.Secret("login", "values.yaml", "round: 2")
	w.Eventually(hook.Got(`"AwaitingApproval"`, `"Rotation"`, "drover approve -n $NS rotation/login"))

	w.Drover("approve", "-n", "$NS", "helmop/gated").Output()
	w.Eventually(hook.Heard("HelmOp/gated", "AwaitingApproval", "Deployed"))
	w.Patch("HelmOp", "gated", "spec: {helm: {values: {round: 2}}}")
	w.Eventually(hook.Heard("HelmOp/gated", "AwaitingApproval", "Deployed", "AwaitingApproval"))
	w.Drover("rollback", "-n", "$NS", "helmop/gated").Output()
	w.Eventually(hook.Heard("HelmOp/gated", "AwaitingApproval", "Deployed", "AwaitingApproval", "RolledBack"))
	w.Drover("status", "-n", "$NS", "helmop/gated", "--wait").Run().MustSay(t, "Ready (rolled back to 1)")

	// The releases of a cluster that is out of reach are not reported one by one.
	one.Link.Cut()
	w.Eventually(hook.Heard("Cluster/one", "ClusterUnreachable"))
	one.Link.Restore()
	w.Eventually(hook.Heard("Cluster/one", "ClusterUnreachable", "Recovered"))
	w.Now(hook.Heard("HelmOp/web", "Failed", "Recovered"), hook.Heard("HelmOp/old"), shop.Heard("HelmChart/addon"))
}

func TestNotifierTypesRetriesAndPolicy(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Cluster("one")
	github, gitlab := w.Notifier("github", "type: github", "token", "for-github"), w.Notifier("gitlab", "type: gitlab")
	slack, teams := w.Notifier("slack", "type: slack"), w.Notifier("teams", "type: teams")
	busy := w.Notifier("busy", "")
	busy.Inject(sandbox.Fault{Status: http.StatusTooManyRequests, RetryAfter: 3, Times: 1})

	git := w.Git()
	good := git.Push(framework.GitFiles{"fleet.yaml": inNS, "a.yaml": framework.GitConfigMap("a", "1")})
	w.GitRepo("apps", "")
	w.Eventually(github.Got("/hook-path/repos/$NS/statuses/"+good, `"success"`, "drover/$NS/apps"),
		gitlab.Got("/hook-path/api/v4/projects/$NS/statuses/"+good, `"success"`))
	bad := git.Push(framework.GitFiles{"fleet.yaml": "helm: ["})
	w.Eventually(github.Got(bad, `"failure"`), gitlab.Got(bad, `"failed"`), slack.Got("plain_text", "GitRepo $NS/apps failed"),
		teams.Got("AdaptiveCard", "GitRepo $NS/apps failed"), busy.Heard("GitRepo/apps", "Failed"), w.Ready("Notifier", "busy"))
	if tries := busy.Requests(""); len(tries) != 2 || tries[1].Time.Sub(tries[0].Time) < 3*time.Second {
		t.Errorf("Retry-After is not honoured: %+v", tries)
	}
	w.Eventually(w.Event("Notifier", "busy", "Warning", "429"))

	framework.FollowManual(w.Client, framework.Binary(t), append([]string{"WORKSPACE=" + w.NS + " RECEIVER=" + teams.URL + "\n"},
		framework.ManualCommands(t, "guides/troubleshooting.md", "Add a Notifier")...)...)
	w.Now(teams.Heard("Notifier/on-call", "Test"))

	editor := newPerson(w, "drover-edit")
	editor.runs(0, "notify slack", "was delivered")
	editor.runs(0, "notify notifier/github")
	w.Now(slack.Got("Test: Notifier $NS/slack"), github.Got(good, "drover/test"))
	busy.Inject(sandbox.Fault{Status: http.StatusUnauthorized})
	editor.runs(1, "notify busy", "401").MustNotSay(t, busy.Host, "hook-path")
	w.Eventually(w.NotReady("Notifier", "busy", "401"), editor.says("status", "Notifier busy 0/1 Failed", "Notifier slack 1/1 Ready"))

	w.Apply(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Policy, metadata: {name: receivers},
  notifier: {allowedURLPatterns: ['` + slack.URL + `']}}`)
	w.Eventually(w.Condition("Notifier", "teams", fleet.ConditionAccepted, corev1.ConditionFalse, "Policy receivers"))
	before := len(teams.Requests(""))
	editor.runs(1, "notify teams", "not allowed by Policy receivers").MustNotSay(t, teams.Host, slack.Host)
	w.Drover("check", "-n", "$NS").Run().MustSay(t, w.Expand("Notifier $NS/teams: secretName: "))
	w.Now(w.Ready("Notifier", "slack"), w.Silent("Notifier", "teams", "hook-path"), w.Silent("Notifier", "busy", busy.Host),
		func() error {
			return framework.Expect(len(teams.Requests("")) == before, "a refused address got a request")
		})
}

// TestWhileNoServerRuns covers what commands and Notifiers do across a kill and a stop. Election is off.
func TestWhileNoServerRuns(t *testing.T) {
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t), "--leader-elect-lease-duration=4s",
		"--leader-elect-renew-deadline=3s", "--leader-elect-retry-period=1s").Workspace(t)
	w.Cluster("one")
	viewer, hook := newPerson(w, "drover-view"), w.Notifier("hook", everyEvent)
	w.HelmOp("web", "")
	w.Eventually(hook.Heard("HelmOp/web", "Deployed"), w.Ready("HelmOp", "web"))

	// The receiver takes the message, and the server never learns of it.
	killed := make(chan struct{})
	hook.Inject(sandbox.Fault{Times: 1, After: true, Do: func(sandbox.Request) {
		w.KillServer()
		close(killed)
	}})
	w.HelmOp("mail", copying("absent"))
	w.Eventually(hook.Heard("HelmOp/mail", "Failed"))
	<-killed
	const warning = "no Drover server is running"
	w.Eventually(viewer.says("status", warning))
	viewer.runs(1, "status web --wait --timeout 0", warning)
	for _, line := range []string{"explain helmop/web", "history web", "versions", "status --cluster one"} {
		viewer.runs(0, line, warning)
	}

	w.StartServer()
	viewer.runs(0, "status web --wait")
	w.Eventually(hook.Heard("HelmOp/mail", "Failed", "Failed"), w.Field("Notifier", "hook", ".status.pending", "0"))
	if posts := hook.Posts(`"mail"`); posts[0].Body != posts[1].Body {
		t.Errorf("the repeated message differs: %v", posts)
	}
	w.Secret("absent", "password", "now-there")
	w.Eventually(hook.Heard("HelmOp/mail", "Failed", "Failed", "Recovered"))
	w.Now(hook.Heard("HelmOp/web", "Deployed"))

	w.StopServer()
	w.Eventually(viewer.says("status", warning))
	w.Delete("CustomResourceDefinition", "notifiers.drover.io")
	w.Eventually(w.Absent("CustomResourceDefinition", "notifiers.drover.io"))
	w.Server.Args = append(w.Server.Args, "--skip-crds")
	w.StartServer()
	w.HelmOp("web", "helm: {values: {round: 2}}")
	viewer.runs(0, "status --wait")
	w.Eventually(func() error {
		return framework.Expect(w.Mentions(w.Server.Log(), []string{"Notifiers are not served"}), "the server does not say so")
	})
}
