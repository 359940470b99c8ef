package e2e

import (
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestVersionIsResolvedOnceForAllClusters(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.Repo.Publish(sandbox.App("app", "1.1.0"), sandbox.App("app", "2.0.0"), sandbox.App("app", "3.0.0-rc.1"))
	// The target has a helm block, which in Fleet lets it escape the pin.
	w.HelmOp("web", "{helm: {version: ^1.0.0}, targets: [{clusterSelector: {}, helm: {values: {a: 1}}}]}")
	w.HelmOp("latest", "helm: {version: null}")
	w.Eventually(w.Ready("HelmOp", "web"), runVersion("web", "1.1.0", one), w.Field("HelmOp", "web", ".status.version", "1.1.0"), runVersion("latest", "2.0.0", one))

	w.Repo.Publish(sandbox.App("app", "1.2.0"))
	two := w.Cluster("two")
	w.Eventually(runVersion("web", "1.1.0", one, two))

	w.Patch("HelmOp", "web", "spec: {forceSyncGeneration: 1}")
	w.Eventually(w.Ready("HelmOp", "web"), runVersion("web", "1.2.0", one, two))
}

func TestVersionOfATargetIsResolvedApart(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	w.Repo.Publish(sandbox.App("app", "1.1.0"))
	w.HelmOp("web", "{helm: {version: 1.x}, targets: [{clusterName: one}, {clusterName: two, helm: {version: 2.x}}]}")
	w.Eventually(runVersion("web", "1.1.0", one), w.NotReady("HelmOp", "web", "$NS/two", "2.x"), w.Condition("HelmOp", "web", "Polled", "False", "2.x"))

	w.Repo.Publish(sandbox.App("app", "1.2.0"), sandbox.App("app", "2.3.0"))
	w.Eventually(w.Ready("HelmOp", "web"), runVersion("web", "2.3.0", two), w.Field("Bundle", "web", ".spec.targets[1].helm.version", "2.3.0"), w.LacksCondition("HelmOp", "web", "Polled"))
	w.Now(runVersion("web", "1.1.0", one))
}

func TestVersionIsPolled(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	registry := w.NewRegistry(sandbox.Access{Username: "reader", Password: "right"}, sandbox.App("app", "1.0.0"))
	w.Set("OCI", registry.Ref("app"))
	w.HelmOp("web", "{pollingInterval: 1s, helmSecretName: login, helm: {repo: $OCI, chart: null, version: null}}")
	w.Eventually(w.Condition("HelmOp", "web", "Accepted", "False", "login", "$NS"))
	w.Secret("login", "username", "reader", "password", "right", "basicHTTP", "true")
	w.Eventually(w.Ready("HelmOp", "web"), w.Condition("HelmOp", "web", "Polled", "True"), runVersion("web", "1.0.0", one, two),
		helmOpSays(w, "web", func(s fleet.HelmOpStatus) bool { return s.LastPollingTriggered != nil && len(s.Resources) == 1 }))

	quiet, polls := w.Untouched("HelmOp", "web"), len(registry.Requests("/tags/list"))
	w.Eventually(func() error { return framework.Expect(len(registry.Requests("/tags/list")) > polls+3, "too few polls") })
	w.Now(quiet)

	_, err := registry.Publish(sandbox.App("app", "1.1.0"))
	framework.NoError(t, err)
	w.Eventually(runVersion("web", "1.1.0", one, two), w.Field("HelmOp", "web", ".status.version", "1.1.0"))

	registry.SetLogin("reader", "rotated")
	w.Eventually(w.Condition("HelmOp", "web", "Polled", "False"), w.Condition("HelmOp", "web", "Stalled", "True"), w.Event("HelmOp", "web", "finding the version"))
	w.Secret("login", "username", "reader", "password", "rotated", "basicHTTP", "true")
	w.Eventually(w.Condition("HelmOp", "web", "Polled", "True"), stagedCopies(w, one, "rotated", 1), stagedCopies(w, one, "right", 0))
	w.Now(one.Deployed("web", 2))
}

func TestVersionStaysThroughARestartAndAnOutage(t *testing.T) {
	w := framework.SerialWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	w.HelmOp("web", "helm: {version: 1.x}")
	w.HelmOp("hourly", "{pollingInterval: 1h, helm: {version: 1.x}}")
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmOp", "hourly"))

	w.WhileDown(func() { w.Repo.Publish(sandbox.App("app", "1.1.0")) })
	w.Consistently(w.Ready("HelmOp", "web"), w.Field("Bundle", "web", ".spec.helm.version", "1.0.0"), w.Field("Bundle", "hourly", ".spec.helm.version", "1.0.0"))

	remove := w.Repo.Inject(sandbox.Fault{Path: "index.yaml", Status: 503})
	w.HelmOp("web", "{labels: {edited: 'yes'}, helm: {version: 1.x}}")
	w.Eventually(w.Field("Bundle", "web", ".metadata.labels.edited", "yes"), w.Condition("HelmOp", "web", "Polled", "False", "503"), w.Ready("HelmOp", "web"))
	w.Now(runVersion("web", "1.0.0", one, two), w.Field("HelmOp", "web", ".status.version", "1.0.0"))
	remove()
	w.Eventually(w.LacksCondition("HelmOp", "web", "Polled"))
}

func TestRepositoryThatHangsDelaysNothingElse(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	slow := w.NewRepository(sandbox.Access{}, sandbox.App("app", "1.0.0"))
	slow.Hang()
	w.Set("SLOW", slow.URL)
	w.HelmOp("stuck", "helm: {repo: $SLOW, version: 1.x}")
	w.HelmOp("web", "helm: {version: 1.x}")
	w.Eventually(w.Ready("HelmOp", "web"), w.NotReady("HelmOp", "stuck", "version"))
	w.HelmOp("stuck", "helm: {version: 1.x}")
	w.Eventually(w.Ready("HelmOp", "stuck"), one.Deployed("stuck", 1))
}

func TestOnlyTheSpecTurnsVerificationOff(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.Set("PRIVATE", w.NewRepository(sandbox.Access{TLS: true}, sandbox.App("app", "1.0.0")).URL)
	w.Secret("login", "insecureSkipVerify", "true")
	for name, version := range map[string]string{"exact": "1.0.0", "range": "1.x"} {
		spec := "{helmSecretName: login, helm: {repo: $PRIVATE, version: " + version + "}"
		w.HelmOp(name, spec+"}")
		w.Eventually(w.NotReady("HelmOp", name, "certificate"))
		w.HelmOp(name, spec+", insecureSkipTLSVerify: true}")
		w.Eventually(w.Ready("HelmOp", name), one.Deployed(name, 1))
	}
}

func TestVersionIsLookedUpWithAPolicysDefaultLogin(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Set("PRIVATE", w.NewRepository(sandbox.Access{Username: "reader", Password: "right-password"}, sandbox.App("app", "1.0.0")).URL)
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Policy, metadata: {name: logins}, helmOp: {defaultHelmSecretName: shared}}")
	w.HelmOp("web", "helm: {repo: $PRIVATE, version: 1.x}")
	w.Eventually(w.NotReady("HelmOp", "web", "shared"))
	w.Secret("shared", "username", "reader", "password", "right-password")
	w.Eventually(w.Field("HelmOp", "web", ".status.version", "1.0.0"))
}

func TestLoginStaysWithItsRepositoryWhileAnUpdateIsHeld(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	for _, name := range []string{"OLD", "NEW"} {
		w.Set(name, w.NewRepository(sandbox.Access{Username: "reader", Password: name + "-password"}, sandbox.App("app", "1.0.0")).URL)
	}
	w.Secret("old", "username", "reader", "password", "OLD-password")
	w.Secret("new", "username", "reader", "password", "NEW-password")
	w.HelmOp("web", "{helmSecretName: old, helm: {repo: $OLD}}")
	w.Eventually(w.Ready("HelmOp", "web"))

	w.Patch("Cluster.fleet.cattle.io", "two", "spec: {paused: true}")
	w.Eventually(w.In(two.ClusterNS).Field("BundleDeployment", "web", ".spec.paused", "true"))
	w.HelmOp("web", "{helmSecretName: new, helm: {repo: $NEW}}")
	w.Eventually(stagedCopies(w, one, "NEW-password", 1), w.Condition("HelmOp", "web", "RolloutHeld", "True", "$NS/two"))
	w.Now(stagedCopies(w, two, "OLD-password", 1), stagedCopies(w, two, "NEW-password", 0))
}
