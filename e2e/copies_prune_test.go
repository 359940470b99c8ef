package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// A retargeting starts with Secret "old" and ConfigMap "old" on Cluster one (env=dev), and nothing on two (env=prod).
type retargeting struct {
	name    string
	targets string
	change  func(w *framework.Workspace, one, two *framework.Cluster)
	// arrival is where copies are afterwards, and under which name.
	arrival func(one, two *framework.Cluster) (framework.Client, string)
}

func onTheOtherCluster(_, two *framework.Cluster) (framework.Client, string) {
	return two.Client, "old"
}

func devGroup(w *framework.Workspace, env string) {
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: group}, spec: {selector: {matchLabels: {env: " + env + "}}}}")
}

var retargetings = []retargeting{
	{"entry replaced", "[{clusterName: one}]",
		func(w *framework.Workspace, _, _ *framework.Cluster) { w.Patch("HelmOp", "web", copyingSpec("new")) },
		func(one, _ *framework.Cluster) (framework.Client, string) { return one.Client, "new" }},
	{"target changed", "[{clusterName: one}]",
		func(w *framework.Workspace, _, _ *framework.Cluster) {
			w.Patch("HelmOp", "web", "spec: {targets: [{clusterName: two}]}")
		},
		onTheOtherCluster},
	{"clusters relabelled", "[{clusterSelector: {matchLabels: {env: dev}}}]",
		func(w *framework.Workspace, one, two *framework.Cluster) {
			w.Label(one, "env=prod")
			w.Label(two, "env=dev")
		},
		onTheOtherCluster},
	{"group selector changed", "[{clusterGroup: group}]",
		func(w *framework.Workspace, _, _ *framework.Cluster) { devGroup(w, "prod") },
		onTheOtherCluster},
	{"namespace moved", "[{clusterName: one}]",
		func(w *framework.Workspace, _, _ *framework.Cluster) {
			w.Patch("HelmOp", "web", "spec: {defaultNamespace: $NS-moved}")
		},
		func(one, _ *framework.Cluster) (framework.Client, string) { return one.In("$NS-moved"), "old" }},
}

func copyingSpec(name string) string { return "spec: {" + copying(name, "ConfigMap/"+name) + "}" }

// prepare returns the change to make, and the checks that pass before and after it.
func (r retargeting) prepare(w *framework.Workspace) (change func(), before, after []framework.Check) {
	one, two := w.Cluster("one", "env=dev"), w.Cluster("two", "env=prod")
	devGroup(w, "dev")
	for _, name := range []string{"old", "new"} {
		w.Secret(name, "key", name+" secret")
		w.ConfigMap(name, "key", name+" config")
	}
	w.HelmOp("web", copying("old", "ConfigMap/old")+"targets: "+r.targets)
	before = []framework.Check{w.Ready("HelmOp", "web"), one.Data("Secret", "old", "key", "old secret"), one.Data("ConfigMap", "old", "key", "old config"),
		stagedCopies(w, one, "old secret", 1), stagedCopies(w, one, "old config", 1)}

	at, name := r.arrival(one, two)
	stillStaged := 0
	if at.API == one.API && name == "old" {
		stillStaged = 1
	}
	after = []framework.Check{w.Ready("HelmOp", "web"), at.Deployed("web", 0),
		at.Data("Secret", name, "key", name+" secret"), at.Data("ConfigMap", name, "key", name+" config"),
		one.Absent("Secret", "old"), one.Absent("ConfigMap", "old"),
		stagedCopies(w, one, "old secret", stillStaged), stagedCopies(w, one, "old config", stillStaged)}
	if at.API != one.API {
		after = append(after, nothingLeft(w, one))
	} else if at.NS != one.NS {
		after = append(after, one.NoRelease("web"))
	}
	return func() { r.change(w, one, two) }, before, after
}

func TestCopiesFollowARetargeting(t *testing.T) {
	t.Parallel()
	for _, r := range retargetings {
		t.Run(r.name, func(t *testing.T) {
			framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
				change, before, after := r.prepare(w)
				w.Eventually(before...)
				change()
				w.Eventually(after...)
			})
		})
	}
}

func TestCopiesFollowRetargetingsMadeWhileDown(t *testing.T) {
	w := framework.SerialWorkspace(t)
	var changes []func()
	var before, after []framework.Check
	for _, r := range retargetings {
		change, b, a := r.prepare(w.Another())
		changes, before, after = append(changes, change), append(before, b...), append(after, a...)
	}
	w.Eventually(before...)
	w.WhileDown(func() {
		for _, change := range changes {
			change()
		}
	})
	w.Eventually(after...)
}

// deliverLogin deploys HelmOp "web", with further spec, and a copy of Secret "login" to every cluster.
func deliverLogin(w *framework.Workspace, spec string, clusters ...*framework.Cluster) {
	w.T.Helper()
	w.Secret("login", "password", "first")
	w.HelmOp("web", copying("login")+spec)
	for _, s := range clusters {
		w.Eventually(s.Deployed("web", 1), s.Data("Secret", "login", "password", "first"))
	}
	w.Eventually(w.Ready("HelmOp", "web"))
}

func TestCopyOutlivesItsDeletedSource(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		w.Secret("other", "key", "first")
		w.HelmOp("neighbour", copying("other"))
		deliverLogin(w, "", one)
		copyStays := one.Untouched("Secret", "login")

		w.Delete("Secret", "login")
		w.Eventually(w.NotReady("HelmOp", "web", "login", "$NS"), w.Event("HelmOp", "web", "Warning", "login"))
		// The other members of the same sets go on.
		w.Secret("other", "key", "second")
		w.Eventually(one.Data("Secret", "other", "key", "second"), w.Ready("HelmOp", "neighbour"))
		w.Consistently(copyStays, one.Deployed("web", 1))

		// What is left of the source serves where it has been delivered, and nowhere else.
		w.HelmOp("late", copying("login")+"defaultNamespace: $NS-late")
		w.Eventually(one.Exists("Namespace", "$NS-late"))
		one.Delete("Secret", "login")
		w.Eventually(one.Data("Secret", "login", "password", "first"))
		w.Consistently(one.Absent("Secret", "$NS-late/login"), one.In("$NS-late").NoRelease("late"))

		w.Secret("login", "password", "second")
		w.Eventually(one.Data("Secret", "login", "password", "second"), w.Ready("HelmOp", "web"), w.Silent("HelmOp", "web", "login"),
			one.In("$NS-late").Data("Secret", "login", "password", "second"))
		w.Now(one.Deployed("web", 1))
	})
}

func TestCopyOfADeletedSourceGoesWithItsEntry(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		deliverLogin(w, "", one)
		w.Delete("Secret", "login")
		w.Eventually(w.NotReady("HelmOp", "web", "login"))
		w.HelmOp("web", "")
		w.Eventually(w.Ready("HelmOp", "web"), one.Absent("Secret", "login"), stagedCopies(w, one, "first", 0))
	})
}

func TestCopyStaysUntilTheUpgradeThatDropsItSucceeds(t *testing.T) {
	t.Parallel()
	for name, obstacle := range map[string]string{
		"paused":  "paused: true",
		"failing": `helm: {values: {objects: ['{{ fail "not yet" }}']}}`,
		"refused": "helm: {values: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_Yet}}]}}",
	} {
		t.Run(name, func(t *testing.T) {
			framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
				one := w.Cluster("one")
				deliverLogin(w, "", one)
				uid := one.UID("Secret", "login")

				w.Secret("renamed", "password", "other")
				w.HelmOp("web", copying("renamed")+obstacle)
				w.Eventually(w.NotReady("HelmOp", "web", map[string]string{"failing": "not yet", "refused": "Not_Yet"}[name]))
				if name == "failing" {
					w.Eventually(w.Field("HelmOp", "web", ".status.summary.errApplied", "1"))
				}
				w.Consistently(one.SameUID("Secret", "login", uid))

				// What the release still runs on is still kept current.
				w.Secret("login", "password", "second")
				w.Eventually(one.Data("Secret", "login", "password", "second"))

				w.HelmOp("web", copying("renamed"))
				w.Eventually(w.Ready("HelmOp", "web"), one.Exists("Secret", "renamed"), one.Absent("Secret", "login"), stagedCopies(w, one, "second", 0))
			})
		})
	}
}

func TestCopyStaysUntilTheUninstallSucceeds(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		deliverLogin(w, "", one)
		allow := one.Proxy.Inject(sandbox.Fault{Method: http.MethodDelete, Path: "/configmaps/web", Status: http.StatusInternalServerError})
		w.Delete("HelmOp", "web")
		w.Eventually(w.Reports("HelmOp", "web", "injected fault"))
		w.Consistently(one.Exists("Secret", "login"))
		allow()
		w.Eventually(w.Absent("HelmOp", "web"), nothingLeft(w, one))
	})
}

func TestCopiesThatAreKeptOutliveDeletionAndSweeps(t *testing.T) {
	w := framework.SerialWorkspace(t)
	one := w.Cluster("one")
	deliverLogin(w, "keepResources: true", one)
	kept := []framework.Check{one.SameUID("Secret", "login", one.UID("Secret", "login")), one.SameUID("ConfigMap", "web", one.UID("ConfigMap", "web"))}
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), stagedCopies(w, one, "first", 0))
	w.Now(kept...)

	// A start sweeps, and a neighbour's coming and going applies the namespace's set.
	abandon, swept := plantOrphan(w, one)
	w.WhileDown(abandon)
	w.Secret("other", "key", "value")
	w.HelmOp("neighbour", copying("other"))
	w.Eventually(one.Deployed("neighbour", 1))
	w.Delete("HelmOp", "neighbour")
	w.Eventually(append(swept, w.Absent("HelmOp", "neighbour"), one.Absent("Secret", "other"))...)
	w.Consistently(kept...)

	// Declared again, they are Drover's again.
	w.Secret("login", "password", "second")
	w.HelmOp("web", copying("login"))
	w.Eventually(w.Ready("HelmOp", "web"), one.Data("Secret", "login", "password", "second"))
	w.Now(kept...)
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), nothingLeft(w, one))
}

func TestCopiesSurviveListsThatFail(t *testing.T) {
	w := framework.SerialWorkspace(t)
	one := w.Cluster("one")
	devGroup(w, "dev")
	w.Label(one, "env=dev")
	deliverLogin(w, "targets: [{clusterGroup: group}]", one)
	untouched := []framework.Check{one.Untouched("Secret", "login"), one.Untouched("ConfigMap", "web"), one.Deployed("web", 1), stagedCopies(w, one, "first", 1),
		w.SameUID("BundleDeployment", one.ClusterNS+"/web", w.UID("BundleDeployment", one.ClusterNS+"/web"))}
	abandon, swept := plantOrphan(w, one)
	one.Proxy.Forget()

	// The caches fill one by one, each refused until the one before it has been let in.
	w.KillServer()
	abandon()
	type refusal struct {
		proxy    *sandbox.Proxy
		resource string
		allow    func()
	}
	var refusals []refusal
	refuse := func(proxy *sandbox.Proxy, resources ...string) {
		for _, resource := range resources {
			allow := proxy.Inject(sandbox.Fault{Method: http.MethodGet, Status: http.StatusInternalServerError,
				Match: func(r sandbox.Request) bool { return strings.HasSuffix(r.Path, "/"+resource) }})
			t.Cleanup(allow)
			refusals = append(refusals, refusal{proxy, resource, allow})
		}
	}
	refuse(w.Server.API, "bundles", "secrets", "helmops", "clustergroups")
	refuse(one.Proxy, "configmaps", "secrets")
	w.Server.API.Forget()
	framework.NoError(t, w.Server.Start())
	for _, r := range refusals {
		w.Eventually(func() error {
			for _, request := range r.proxy.Requests("/" + r.resource) {
				if request.Status == http.StatusInternalServerError {
					return nil
				}
			}
			return framework.Expect(false, "%s have not been asked for", r.resource)
		})
		w.Now(append(untouched, deletedNothing(one.Proxy))...)
		r.allow()
	}
	w.StartServer()
	w.Eventually(append(swept, w.Ready("HelmOp", "web"))...)
	w.Consistently(untouched...)
}
