package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// pageChart has a default to override, and a workload that uses the Secret db.
func pageChart(version string) sandbox.Chart {
	return sandbox.App("shop", version).With("values.yaml", "{color: grey, size: small}").
		With("templates/api.yaml", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: api}, spec: {
selector: {matchLabels: {app: api}}, template: {metadata: {labels: {app: api}},
spec: {containers: [{name: api, image: api, envFrom: [{secretRef: {name: db}}]}]}}}}`)
}

// pageShop declares the HelmOp shop. From version 2 on, the cluster in prod needs an approval.
func pageShop(w *framework.Workspace, major int) {
	w.HelmOp("shop", fmt.Sprintf(`
helm: {chart: shop, version: %d.0.0, values: {color: blue}}
downstreamResources: [{kind: Secret, name: db}]
targets: [{clusterGroup: canary}, {name: production, clusterGroup: prod, helm: {values: {color: green}}}]
rolloutStrategy:
  partitions:
    - {name: first, clusterGroup: canary}
    - {name: second, clusterGroup: prod, approval: %t}`, major, major > 1))
}

// pageFleet has the release shop on two clusters, and a Rotation of its Secret whose second wave needs approval.
func pageFleet(w *framework.Workspace) (one, two *framework.Cluster) {
	one, two = w.Cluster("one", "env=canary"), w.Cluster("two", "env=prod")
	w.ClusterGroup("canary", "{matchLabels: {env: canary}}")
	w.ClusterGroup("prod", "{matchLabels: {env: prod}}")
	w.Repo.Publish(pageChart("1.0.0"))
	w.Repo.Publish(pageChart("2.0.0"))
	w.Secret("db", "password", "old-password")
	pageShop(w, 1)
	w.Eventually(w.Ready("HelmOp", "shop"), w.Field("HelmOp", "shop", ".status.history[0].outcome", "Ready"))
	w.Apply(`{apiVersion: drover.io/v1alpha1, kind: Rotation, metadata: {name: db}, spec: {
source: {kind: Secret, name: db},
waves: [{name: early, clusterGroup: canary}, {name: late, clusterGroup: prod, approval: true}]}}`)
	w.Eventually(w.Ready("Rotation", "db"))
	return one, two
}

// take follows a button to its plan, checks that, and agrees to it.
func take(w *framework.Workspace, b *framework.Window, label string, plan ...string) {
	w.T.Helper()
	b.Follow(label)
	w.Eventually(b.Shows(append(plan, "What will happen")...))
	agree(w, b)
}

// agree sends a plan's form by keyboard. It agrees to the new plan too, if a late status has changed it.
func agree(w *framework.Workspace, b *framework.Window) {
	w.T.Helper()
	left := b.Finds(`location.pathname.startsWith("/actions/")`, "false")
	w.Eventually(func() error {
		// There is no such button while the form is on its way, and after that.
		_ = b.Type(w.T.Context(), "//form[@method='post']//button[not(@disabled)]", sandbox.EnterKey)
		return left()
	})
}

func TestPageShowsEveryViewAndTakesEveryAction(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := pageFleet(w)
	b := w.Page(w.API.Kubeconfig(), "-n", w.NS).Window()
	w.Eventually(b.Shows("All is well: 1 release on 2 clusters"), b.Finds("location.search", ""))

	pageListsWhatNeedsAPerson(w, b)
	pageShowsARelease(w, b, one)
	pageKeepsItsPlace(w, b, two)
	pageStopsAndGoesBack(w, b, two)
	pageShowsAClusterAndASecret(w, b, two)

	framework.NoError(t, b.SetScreen(t.Context(), sandbox.Screen{Width: 360, Height: 700, Scale: 1, Dark: true}))
	for _, path := range []string{"/", "/releases", "/releases/$NS/helmop/shop", "/clusters/$NS/gone", "/secrets"} {
		b.Go(path)
		w.Now(b.Finds("document.documentElement.scrollWidth", "360"))
	}
}

func pageListsWhatNeedsAPerson(w *framework.Workspace, b *framework.Window) {
	const both = "targets: [{clusterGroup: canary}, {clusterGroup: prod}]\n"
	w.Repo.Publish(sandbox.App("broken", "1.0.0").With("templates/fail.yaml", `{{ fail "<img src=x> is no license" }}`))
	w.HelmOp("billing", both+"helm: {chart: broken}")
	w.HelmOp("old", both)
	w.Annotate("HelmOp", "old", fleet.AnnotationMaxRemovals, "1")
	w.Eventually(w.Ready("HelmOp", "old"),
		w.Field("Bundle", "old", `.metadata.annotations.drover\.io/max-removals`, "1"))
	w.HelmOp("old", "targets: [{clusterName: none}]")
	w.Secret("gone", "value", "not a kubeconfig")
	w.Apply(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: gone},
  spec: {kubeConfigSecret: gone}}
---
{apiVersion: fleet.cattle.io/v1alpha1, kind: Schedule, metadata: {name: nights},
  spec: {schedule: "0 0 1 * * ?", duration: 1h, targets: {clusters: [{clusterName: gone}]}}}`)
	pageShop(w, 2)
	w.Eventually(b.Shows("4 things need you", "1 cause", "billing failed on", "<img src=x> is no license",
		"Wave second waits for approval of 2.0.0", "uninstalled from 2 clusters", "Clusters out of reach", "gone"))
	w.Now(b.Finds(`document.querySelectorAll("main img").length`, "0"))

	take(w, b, "Confirm removal", "Confirm 2 removals", "one, two", "kubectl annotate --overwrite -n $NS")
	w.Eventually(b.Shows("The removal is confirmed.", "No clusters"), w.Clusters[0].NoRelease("old"))
}

func pageShowsARelease(w *framework.Workspace, b *framework.Window, one *framework.Cluster) {
	b.Follow("Releases")
	w.Eventually(b.Shows("canary 1 cluster", "prod 1 cluster", "Awaiting approval 2.0.0 1.0.0 behind on 1"))
	b.Follow("shop")
	w.Eventually(b.Shows("first Complete", "second Awaiting approval", "What waits"),
		b.Finds(`[...document.querySelectorAll(".dots a")].map(a => a.title)`, "one: Ready,two: Waiting"))
	b.Follow("Clusters")
	w.Eventually(b.Shows("two Waiting 1.0.0 behind second", "one Ready 2.0.0 first"))
	b.Go("/releases/$NS/helmop/shop/values?cluster=two")
	w.Eventually(b.Shows(`color "green" target production`, `overrides "blue"`, `"grey" from chart default`))
	b.Follow("Show 1 chart default")
	w.Eventually(b.Shows(`size "small" chart default`))
	b.Follow("Objects")
	one.Patch("ConfigMap", "shop", "data: {values: edited}")
	w.Eventually(b.Shows("shop ConfigMap · $NS Drifted", "on one", "api Deployment"))
	one.Patch("ConfigMap", "shop", "data: {values: "+framework.ToJSON(`{"color":"blue","size":"small"}`)+"}")
	w.Eventually(b.Lacks("Drifted"))
}

// pageKeepsItsPlace approves the wave, and watches from a page that is scrolled and has a search typed.
func pageKeepsItsPlace(w *framework.Workspace, b *framework.Window, two *framework.Cluster) {
	ctx := w.T.Context()
	w.Annotate(framework.FleetCluster, "two", fleet.AnnotationFreeze, "not yet")
	w.Eventually(w.Field(framework.FleetCluster, "two", ".status.hold.reason", "Frozen"))
	b.Go("/")
	take(w, b, "Approve", "Approve partition second", "drover approve -n $NS helmop/shop --partition second")
	w.Eventually(b.Shows("Approved."))

	b.Go("/releases")
	framework.NoError(w.T, b.SetScreen(ctx, sandbox.Screen{Width: 1100, Height: 260, Scale: 1}))
	framework.NoError(w.T, b.Type(ctx, "//body", "/"))
	w.Now(b.Finds("document.activeElement.name", "q"))
	framework.NoError(w.T, b.Type(ctx, "//input[@name='q']", "shop"))
	w.Eventually(b.Finds("location.search", "?q=shop"), b.Lacks("billing"), b.Shows("behind on 1"))
	framework.NoError(w.T, b.Evaluate(ctx, "(window.sameLoad = true) && scrollTo(0, 90)", nil))
	w.Patch(framework.FleetCluster, "two", "metadata: {annotations: {"+fleet.AnnotationFreeze+": null}}")
	w.Eventually(two.Deployed("shop", 2), b.Shows("Ready 2.0.0 2.0.0"))
	w.Now(b.Finds("[window.sameLoad, scrollY, document.activeElement.value]", "true,90,shop"))
	framework.NoError(w.T, b.SetScreen(ctx, sandbox.Screen{Width: 1100, Height: 900, Scale: 1}))
}

func pageStopsAndGoesBack(w *framework.Workspace, b *framework.Window, two *framework.Cluster) {
	b.Follow("shop")
	take(w, b, "Sync", "drover sync -n $NS helmop/shop")
	w.Eventually(w.Event("HelmOp", "shop", "SyncRequested"))
	take(w, b, "Pause", "drover pause -n $NS helmop/shop")
	w.Eventually(w.Field("Bundle", "shop", ".spec.paused", "true"), b.Shows("Paused: changes are staged"))
	take(w, b, "Resume", "drover resume -n $NS helmop/shop")
	w.Eventually(w.Field("HelmOp", "shop", ".spec.paused", ""), w.Ready("HelmOp", "shop"), b.Lacks("Paused"))

	b.Follow("Freeze")
	w.Eventually(b.Shows("--reason TEXT"))
	framework.NoError(w.T, b.Type(w.T.Context(), "//input[@name='reason']", "<b>it's</b> bad"))
	w.Now(b.Shows(`drover freeze -n $NS helmop/shop --reason '<b>it'\''s</b> bad'`))
	agree(w, b)
	w.Eventually(b.Shows("Frozen: <b>it's</b> bad"))

	b.Follow("History")
	w.Eventually(b.Shows("#2 shop 2.0.0 current", "#1 shop 1.0.0"))
	take(w, b, "Roll back to 1", "Undoes entry 2", "drover rollback -n $NS helmop/shop --to 1")
	w.Eventually(two.Deployed("shop", 3), b.Shows("Rolled back to 1"))
	take(w, b, "Unfreeze", "drover unfreeze -n $NS helmop/shop")
	w.Eventually(b.Lacks("Frozen"), w.Ready("HelmOp", "shop"))
	b.Follow("Events")
	w.Eventually(b.Shows("Unfrozen", "RollbackRequested"))
}

func pageShowsAClusterAndASecret(w *framework.Workspace, b *framework.Window, two *framework.Cluster) {
	b.Go("/clusters?state=attention")
	b.Follow("gone")
	w.Eventually(b.Shows("Unreachable", "nights: 0 0 1 * * ? for 1h", "opens next"))
	b.Go("/clusters?group=prod")
	b.Follow("two")
	w.Eventually(b.Shows("Connected", "shop Ready 1.0.0", "billing Failed", "is no license", "Freezes None"))

	w.Secret("db", "password", "new-password")
	b.Follow("Secrets")
	w.Eventually(b.Shows("Awaiting approval 1 of 2"))
	b.Follow("db")
	w.Eventually(b.Shows("Deployment $NS/api"),
		b.Finds(`[...document.querySelectorAll(".dots a")].map(a => a.title)`, "one: New content,two: Old content"))
	take(w, b, "Approve", "drover approve -n $NS rotation/db --wave late")
	w.Eventually(two.Data("Secret", "db", "password", "new-password"), b.Shows("2 on the new content, 0 on the old"))
}

func TestPageServesAViewerOfOneWorkspace(t *testing.T) {
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t)).Workspace(t)
	w.Another().HelmOp("of-another-tenant", "")
	viewer, link := newPerson(w, "drover-view"), w.NewProxy(w.API, "")
	refused := w.Drover("ui", "--kubeconfig", viewer.kubeconfig).Run()
	if refused.Code != 1 || !strings.Contains(refused.Stderr, "name your workspace with -n") {
		t.Errorf("without a workspace: %+v", refused)
	}
	page := w.Page(viewerKubeconfig(w, viewer, link))
	b := page.Window()
	w.Eventually(b.Shows("Nothing is deployed yet", "Add a cluster", "kubectl apply -n $NS"))

	pageFleet(w)
	pageShop(w, 2)
	w.Secret("db", "password", "new-password")
	const reason = "You may not patch helmops in $NS. The role drover-edit allows it."
	w.Eventually(b.Shows("2 things need you", reason, "You may not patch rotations"))
	b.Follow("shop")
	w.Eventually(b.Shows(reason), b.Finds(`[...document.querySelectorAll("button:disabled")].map(b => b.textContent)`,
		"Sync,Pause,Freeze,Roll back,Approve"))

	pages := page.Crawl()
	for path, texts := range map[string][]string{
		"/releases":                          {"behind on 1"},
		"/releases/$NS/helmop/shop":          {"one: Ready", "two: Waiting"},
		"/releases/$NS/helmop/shop/history":  {"shop 1.0.0"},
		"/releases/$NS/helmop/shop/values":   {"blue", "helm.values"},
		"/clusters/$NS/two":                  {"1.0.0", "Connected"},
		"/secrets/$NS/secret/db":             {"one: New content", "two: Old content", "Deployment $NS/api"},
		"/releases/$NS/helmop/shop/objects":  {"api"},
		"/releases/$NS/helmop/shop/clusters": {"second"},
	} {
		if body := pages[w.Expand(path)]; !w.Mentions(body, texts) {
			t.Errorf("%s lacks some of %q:\n%s", path, texts, body)
		}
	}
	for path, body := range pages {
		if strings.Contains(body, "of-another-tenant") || strings.HasPrefix(path, "/actions/") {
			t.Errorf("%s is more than a viewer may see:\n%s", path, body)
		}
	}

	// The API server has the last word, whatever a browser makes of the button.
	b.Go("/actions/pause/$NS/helmop/shop")
	w.Eventually(b.Shows(reason))
	framework.NoError(t, b.Evaluate(t.Context(), "document.forms[0].submit()", nil))
	w.Eventually(b.Shows("is forbidden"))
	w.Now(w.Field("HelmOp", "shop", ".spec.paused", ""))

	b.Go("/")
	w.StopServer()
	w.Eventually(b.Shows("No server is running."))
	link.Cut()
	w.Eventually(b.Shows("Disconnected from the management cluster.", "shop"))
	link.Restore()
	w.Eventually(b.Lacks("Disconnected"))
	framework.NoError(t, page.Stop())
	w.Eventually(b.Shows("Disconnected. drover ui does not answer"))
	w.Page(w.API.Kubeconfig(), "--listen", strings.TrimPrefix(page.URL, "http://"))
	w.Eventually(b.Shows("Open the address that it printed"))
}

// viewerKubeconfig is a person's, by way of a proxy, and with the workspace as its context's namespace.
func viewerKubeconfig(w *framework.Workspace, p person, proxy *sandbox.Proxy) []byte {
	data, err := os.ReadFile(p.kubeconfig)
	framework.NoError(w.T, err)
	config, err := clientcmd.Load(data)
	framework.NoError(w.T, err)
	current := config.Contexts[config.CurrentContext]
	current.Namespace, config.Clusters[current.Cluster].Server = w.NS, proxy.URL
	data, err = clientcmd.Write(*config)
	framework.NoError(w.T, err)
	return data
}
