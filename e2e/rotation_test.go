package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
)

// declareRotation applies a Rotation of a source given as "Kind/name", with further lines of its spec.
func declareRotation(w *framework.Workspace, name, source string, spec ...string) {
	w.T.Helper()
	kind, sourceName, _ := strings.Cut(source, "/")
	w.Apply("apiVersion: drover.io/v1alpha1\nkind: Rotation\nmetadata: {name: " + name + "}\nspec:\n" +
		"  source: {kind: " + kind + ", name: " + sourceName + "}\n  " + strings.Join(spec, "\n  "))
}

// inPhase checks a Rotation's phase, and that it is about the content that its source has now.
func inPhase(w *framework.Workspace, name string, phase drover.Phase) framework.Check {
	return framework.Matches(w, name, func(r *drover.Rotation) error {
		source := w.Meta(r.Spec.Source.Kind, r.Spec.Source.Name)
		return framework.Expect(r.Status.Phase == phase && r.Status.SourceResourceVersion == source.ResourceVersion,
			"Rotation %s is not %s for resource version %s: %s", name, phase, source.ResourceVersion, framework.ToJSON(r.Status))
	})
}

func approveNextWave(w *framework.Workspace, name string) {
	w.T.Helper()
	next := framework.Get[drover.Rotation](w, name).Status.NextApproval
	w.Annotate("Rotation", name, drover.AnnotationApprove, next.Token)
}

func rotationSecrets(w *framework.Workspace) []corev1.Secret {
	return framework.List[corev1.Secret](w, "drover.io/set=rotation")
}

// keepsSecrets checks how many Secrets the workspace's Rotations have.
func keepsSecrets(w *framework.Workspace, want int) framework.Check {
	return func() error {
		got := len(rotationSecrets(w))
		return framework.Expect(got == want, "the Rotations have %d Secrets, want %d", got, want)
	}
}

const (
	canaryWave = "{name: canary, clusterSelector: {matchLabels: {ring: canary}}"
	gatedWaves = "waves: [" + canaryWave + "}, {name: prod, clusterSelector: {}, approval: true}]"
)

func TestRotationGoesInWavesAndRollsBack(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one, two := w.Cluster("one", "ring=canary"), w.Cluster("two")
		has := func(at *framework.Cluster, password string, generation int) framework.Check {
			return framework.AllOf(at.Data("Secret", "db", "password", password), at.Deployed("web", 1),
				generations(at, map[string]int{"Deployment/user": generation}))
		}
		w.Secret("db", "password", "first")
		w.HelmOp("web", copying("db")+"helm: {values: "+
			framework.ValuesWith(w, "", workloadWith("Deployment", "user", "envFrom: [{secretRef: {name: db}}]", ""))+"}")
		w.Eventually(w.Ready("HelmOp", "web"))

		// The change follows the Rotation at once, so the server may see them in either order.
		declareRotation(w, "db", "Secret/db", "restart: true", "onFailure: Rollback",
			"waves: ["+canaryWave+", soak: 1s}, {name: prod, clusterName: two, approval: true}]")
		w.Secret("db", "password", "second")
		w.Eventually(inPhase(w, "db", drover.AwaitingApproval), w.Event("Rotation", "db", "AwaitingApproval", "prod"))
		w.Now(has(one, "second", 2), has(two, "first", 1), keepsSecrets(w, 3),
			w.Field("Rotation", "db", ".status.updatedClusters", "1"),
			w.Field("Rotation", "db", ".status.outdatedClusters", "1"))
		approveNextWave(w, "db")
		w.Eventually(inPhase(w, "db", drover.Complete), w.Ready("Rotation", "db"), w.Event("Rotation", "db", "Approved"))
		w.Now(has(two, "second", 2), keepsSecrets(w, 2))

		stop := one.Proxy.Inject(sandbox.Fault{Method: "PATCH", Path: "/deployments/user", Status: 403})
		w.Secret("db", "password", "wrong")
		w.Eventually(inPhase(w, "db", drover.RolledBack), w.NotReady("Rotation", "db", "canary", "$NS/one", "user"),
			w.Event("Rotation", "db", "Warning RolledBack"), one.Data("Secret", "db", "password", "second"))
		stop()
		w.Eventually(w.Ready("HelmOp", "web"), keepsSecrets(w, 2), w.Field("Rotation", "db", ".status.waitingFor", ""))
		w.Now(has(two, "second", 2))

		w.Delete("Rotation", "db")
		w.Eventually(one.Data("Secret", "db", "password", "wrong"), has(two, "wrong", 2), keepsSecrets(w, 0))
	})
}

func TestRotationKeepsEachClustersContent(t *testing.T) {
	w := framework.NewWorkspace(t)
	other := w.Another()
	w.Set("OTHER", other.NS)
	one, two := other.Cluster("one", "ring=canary"), other.Cluster("two")
	w.Apply(`{apiVersion: fleet.cattle.io/v1alpha1, kind: BundleNamespaceMapping, metadata: {name: share},
  bundleSelector: {}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $OTHER}}}`)
	level := func(at *framework.Cluster, want string) framework.Check {
		return at.Data("ConfigMap", w.NS+"/settings", "level", want)
	}
	// The source has the largest size that the API server takes.
	change := func(level string) {
		w.ConfigMap("settings", "level", level, "padding", strings.Repeat("x", corev1.MaxSecretSize-len(level)))
	}

	declareRotation(w, "settings", "ConfigMap/settings", gatedWaves)
	w.Eventually(w.NotReady("Rotation", "settings", `ConfigMap "settings" not found`))
	change("first")
	w.Eventually(w.NotReady("Rotation", "settings", "nothing lists"), w.Event("Rotation", "settings", "NotListed"))
	declareRotation(w, "another", "ConfigMap/settings")
	w.HelmOp("web", "downstreamResources: [{kind: ConfigMap, name: settings, keys: [level]}]")
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("Rotation", "settings"),
		w.NotReady("Rotation", "another", "already has the Rotation settings"))
	w.Delete("Rotation", "another")

	change("second")
	w.Eventually(inPhase(w, "settings", drover.AwaitingApproval), level(one, "second"))
	for _, secret := range rotationSecrets(w) {
		w.Delete("Secret", secret.Name)
	}
	for _, staged := range framework.List[corev1.ConfigMap](w.In(two.ClusterNS), "drover.io/set=staged-copies") {
		w.Delete("ConfigMap", two.ClusterNS+"/"+staged.Name)
	}
	two.Delete("ConfigMap", w.NS+"/settings")
	w.Eventually(keepsSecrets(w, 3), stagedCopies(other, two, "first", 1), level(two, "first"))

	w.HelmOp("thief", copying(rotationSecrets(w)[0].Name))
	w.Delete("ConfigMap", "settings")
	w.Eventually(w.NotReady("HelmOp", "thief", "never copied"), w.NotReady("Rotation", "settings", "not found"))
	change("second")
	w.Eventually(inPhase(w, "settings", drover.AwaitingApproval))
	w.Now(level(one, "second"), level(two, "first"))

	w.ConfigMap("settings", "renamed", "third")
	w.Patch("ConfigMap", "settings", "data: {level: null, padding: null}")
	w.Eventually(inPhase(w, "settings", drover.Halted), w.NotReady("Rotation", "settings", `has no key "level"`))
	w.Now(level(two, "first"))
}

func TestRotationOutlastsAKillAndAServerThatCannotReadIt(t *testing.T) {
	w := framework.SerialWorkspace(t)
	one, two := w.Cluster("one", "ring=canary"), w.Cluster("two")
	has := func(at *framework.Cluster, name, password string) framework.Check {
		return at.Data("Secret", name, "password", password)
	}
	changeAll := func(password string) {
		for _, name := range []string{"db", "late", "ended", "plain"} {
			w.Secret(name, "password", password)
		}
	}
	changeAll("first")
	w.HelmOp("web", copying("db", "late", "ended", "plain"))
	declareRotation(w, "db", "Secret/db", gatedWaves)
	declareRotation(w, "ended", "Secret/ended", gatedWaves)
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("Rotation", "db"), w.Ready("Rotation", "ended"))

	w.KillServer()
	declareRotation(w, "late", "Secret/late", gatedWaves)
	w.Delete("Rotation", "ended")
	changeAll("second")
	w.StartServer()
	w.Eventually(inPhase(w, "db", drover.AwaitingApproval), inPhase(w, "late", drover.AwaitingApproval),
		has(two, "ended", "second"), has(two, "plain", "second"))
	w.Now(has(one, "db", "second"), has(one, "late", "second"), has(two, "db", "first"), has(two, "late", "first"))

	w.KillServer()
	allow := w.Server.API.Inject(sandbox.Fault{Path: "/apis/drover.io/", Status: 403})
	defer allow()
	w.Secret("plain", "password", "third")
	approveNextWave(w, "db")
	w.StartServer()
	w.Eventually(has(two, "plain", "third"), w.NotReady("HelmOp", "web", "Rotation db, which the server cannot read"))
	w.Now(has(two, "db", "first"))

	w.KillServer()
	allow()
	late := framework.AllOf(w.Untouched("Rotation", "late"), has(two, "late", "first"))
	for _, secret := range rotationSecrets(w) {
		if strings.Contains(secret.Name, "-late-") {
			late = framework.AllOf(late, w.Untouched("Secret", secret.Name))
		}
	}
	w.StartServer()
	w.Eventually(inPhase(w, "db", drover.Complete), has(two, "db", "second"), w.Ready("HelmOp", "web"))
	w.Consistently(late)
}
