package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
)

func TestCopyIsSharedUntilItsLastOwnerGoes(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		deliverLogin(w, "", one)
		shared := one.SameUID("Secret", "login", one.UID("Secret", "login"))
		w.HelmOp("second", copying("login"))
		w.HelmOp("third", copying("login"))
		w.Eventually(w.Ready("HelmOp", "second"), w.Ready("HelmOp", "third"), one.Deployed("second", 1), one.Deployed("third", 1))
		w.Now(stagedCopies(w, one, "first", 1))

		w.Delete("HelmOp", "web")
		w.HelmOp("second", "")
		w.Eventually(w.Absent("HelmOp", "web"), w.Ready("HelmOp", "second"))
		w.Consistently(shared)

		w.Delete("HelmOp", "third")
		w.Eventually(one.Absent("Secret", "login"), stagedCopies(w, one, "first", 0))
	})
}

func TestCopyClashIsWonByTheFirstSource(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		deliverLogin(w, "", one)
		first := one.Untouched("Secret", "login")

		// Its name sorts before the first one's, so that no ordering by name can pass for seniority.
		rival := w.Another()
		rival.Set("HOME", w.NS)
		rival.Secret("login", "password", "rival")
		rival.Apply(`
apiVersion: fleet.cattle.io/v1alpha1
kind: BundleNamespaceMapping
metadata: {name: mapping}
bundleSelector: {matchLabels: {fleet.cattle.io/fleet-helm-name: api}}
namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $HOME}}`)
		rival.HelmOp("api", copying("login")+"defaultNamespace: $HOME")
		w.Eventually(rival.NotReady("HelmOp", "api", "one", "login", "$HOME"), rival.Event("HelmOp", "api", "Warning", "login"))
		w.Consistently(first, one.NoRelease("api"), w.Ready("HelmOp", "web"))

		w.Delete("HelmOp", "web")
		w.Eventually(rival.Ready("HelmOp", "api"), one.Deployed("api", 1), one.Data("Secret", "login", "password", "rival"))
	})
}

func TestCopyLeavesAForeignObjectAlone(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one, two := w.Cluster("one"), w.Cluster("two")
		one.Namespace("$NS")
		// Wrangler's apply, left to itself, would delete a Secret of another type.
		one.Apply("{apiVersion: v1, kind: Secret, metadata: {name: login}, type: kubernetes.io/basic-auth, stringData: {password: theirs}}")
		theirs := one.Untouched("Secret", "login")
		w.Secret("login", "password", "ours")
		w.Secret("other", "key", "value")
		w.HelmOp("web", copying("login"))
		w.HelmOp("neighbour", copying("other"))

		w.Eventually(w.NotReady("HelmOp", "web", "$NS/one", "login", "takeOwnership"), w.Event("HelmOp", "web", "Warning", "login"),
			w.Field("HelmOp", "web", ".status.readyClusters", "1"), two.Deployed("web", 1), two.Data("Secret", "login", "password", "ours"),
			w.Ready("HelmOp", "neighbour"), one.Deployed("neighbour", 1))
		w.Consistently(theirs, one.NoRelease("web"))

		// The option is not about an entry that leaves as it comes.
		w.HelmOp("web", copying("other")+"helm: {takeOwnership: true}")
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1))
		w.Now(theirs)

		w.Delete("HelmOp", "web")
		w.Delete("HelmOp", "neighbour")
		w.Eventually(w.Absent("HelmOp", "web"), w.Absent("HelmOp", "neighbour"), nothingLeft(w, two))
		w.Consistently(theirs)
	})
}

func TestCopyThatSomeoneClonesLeavesTheCloneAlone(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	deliverLogin(w, "", one)
	one.Namespace("$NS-other")
	original := framework.Get[corev1.Secret](one, "login")
	var clones []framework.Check
	for _, meta := range []metav1.ObjectMeta{
		{Namespace: w.NS, Name: "clone", Labels: original.Labels, Annotations: original.Annotations},
		{Namespace: w.NS + "-other", Name: "login", Labels: original.Labels},
	} {
		_, err := one.API.Client.CoreV1().Secrets(meta.Namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: meta, Data: original.Data}, metav1.CreateOptions{})
		framework.NoError(t, err)
		clones = append(clones, one.In(meta.Namespace).Untouched("Secret", meta.Name))
	}

	// The deployer has seen the clones once it has seen a later deletion.
	one.Delete("Secret", "login")
	w.Eventually(one.Exists("Secret", "login"))
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), one.Absent("Secret", "login"))
	w.Now(clones...)
}

func TestCopyIntoItsOwnNamespaceLeavesTheSourceAlone(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.ClusterOn(w.API, "local")
	// Fleet leaves its label on a source that it has copied onto itself.
	w.Apply("{apiVersion: v1, kind: Secret, metadata: {name: login, labels: {fleet.cattle.io/bundledeployment: web}}, stringData: {password: first}}")
	w.Secret("brief", "key", "value")
	source := w.Untouched("Secret", "login")
	w.HelmOp("plain", copying("brief"))
	w.HelmOp("web", copying("login")+"helm: {takeOwnership: true}")
	w.Eventually(w.Ready("HelmOp", "plain"), w.Deployed("plain", 1), w.Ready("HelmOp", "web"), w.Deployed("web", 1))

	// A deleted source is not put back as if it were a copy.
	w.Delete("Secret", "brief")
	w.Eventually(w.NotReady("HelmOp", "plain", "brief"))
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"))
	w.Consistently(source, w.Absent("Secret", "brief"))
}

func TestCopyArrivesOnceTheForeignObjectIsGone(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		one.Namespace("$NS")
		one.ConfigMap("settings", "key", "theirs")
		w.ConfigMap("settings", "key", "ours")
		w.HelmOp("web", copying("ConfigMap/settings"))
		w.Eventually(w.NotReady("HelmOp", "web", "settings"))
		one.Delete("ConfigMap", "settings")
		w.Eventually(w.Ready("HelmOp", "web"), one.Data("ConfigMap", "settings", "key", "ours"))
	})
}

func TestCopyAdoptsWithTakeOwnership(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		one.Namespace("$NS")
		one.Secret("login", "password", "theirs", "extra", "theirs")
		one.Secret("unlisted", "key", "theirs")
		uid, unlisted := one.UID("Secret", "login"), one.Untouched("Secret", "unlisted")
		deliverLogin(w, "helm: {takeOwnership: true}", one)
		w.Now(one.SameUID("Secret", "login", uid))

		// Adopted for good: it is pruned like any copy, also without the option.
		w.HelmOp("web", "")
		w.Eventually(one.Absent("Secret", "login"))
		w.Now(unlisted)
	})
}

func TestCopyThatFleetMadeForOurDeploymentIsOurs(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		one.Namespace("$NS")
		for name, deployment := range map[string]string{"login": "web", "stranger": "unknown"} {
			one.Apply("{apiVersion: v1, kind: Secret, metadata: {name: " + name + ", labels: {fleet.cattle.io/bundledeployment: " + deployment + "}}, stringData: {password: stale}}")
		}
		uid, stranger := one.UID("Secret", "login"), one.Untouched("Secret", "stranger")
		deliverLogin(w, "", one)
		w.Now(one.SameUID("Secret", "login", uid))

		w.Secret("stranger", "password", "ours")
		w.HelmOp("web", copying("login", "stranger"))
		w.Eventually(w.NotReady("HelmOp", "web", "stranger"))
		w.Delete("HelmOp", "web")
		w.Eventually(w.Absent("HelmOp", "web"), one.Absent("Secret", "login"))
		w.Now(stranger)
	})
}

func TestCopyRefusesKindsAndTypesByName(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.Apply(`
apiVersion: v1
kind: ServiceAccount
metadata: {name: account}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {name: token, annotations: {kubernetes.io/service-account.name: account, drover.io/allow-copy: "true"}}
---
apiVersion: v1
kind: Secret
type: helm.sh/release.v1
metadata: {name: record, annotations: {drover.io/allow-copy: "true"}}
stringData: {release: values}`)
	w.HelmOp("account", copying("ServiceAccount/account"))
	w.HelmOp("token", copying("token"))
	w.HelmOp("record", copying("record"))
	w.Eventually(
		w.NotReady("HelmOp", "account", "ServiceAccount"),
		w.NotReady("HelmOp", "token", "token", "kubernetes.io/service-account-token"),
		w.NotReady("HelmOp", "record", "record", "helm.sh/release.v1"))
	w.Consistently(one.Absent("ServiceAccount", "account"), one.Absent("Secret", "token"), one.Absent("Secret", "record"), stagedCopies(w, one, "values", 0),
		one.NoRelease("account"), one.NoRelease("token"), one.NoRelease("record"))

	// A refused entry does not stand in the way of deletion.
	for _, name := range []string{"account", "token", "record"} {
		w.Delete("HelmOp", name)
	}
	w.Eventually(nothingLeft(w, one))
}

func TestCopyOfACredentialNeedsConsent(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.Apply("{apiVersion: v1, kind: Secret, type: fleet.cattle.io/cluster-registration-values, metadata: {name: join}, stringData: {values: 'token: t'}}")
	for _, source := range []string{"one-kubeconfig", "join"} {
		w.HelmOp(source, copying(source))
		w.Eventually(w.NotReady("HelmOp", source, source, "drover.io/allow-copy"))
		w.Consistently(one.Absent("Secret", source), stagedCopies(w, one, string(one.Proxy.Kubeconfig()), map[string]int{"join": 1}[source]), stagedCopies(w, one, "token: t", 0))

		w.Patch("Secret", source, `metadata: {annotations: {drover.io/allow-copy: "true"}}`)
		w.Eventually(w.Ready("HelmOp", source), one.Exists("Secret", source))
	}
}

func TestCopyStopsFollowingASourceThatBecomesAKubeconfig(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one", "env=dev")
	deliverLogin(w, "targets: [{clusterName: one}]", one)
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: later}, spec: {kubeConfigSecret: login}}")
	w.Eventually(w.NotReady("HelmOp", "web", "login", "drover.io/allow-copy"))
	w.Secret("login", "value", string(w.NewProxy(framework.SharedCluster(t, 1), "").Kubeconfig()))
	w.Consistently(one.Data("Secret", "login", "password", "first"))
}

func TestCopyThatIsKeptOutlivesThoseThatSharedIt(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		deliverLogin(w, "keepResources: true", one)
		kept := one.SameUID("Secret", "login", one.UID("Secret", "login"))
		w.HelmOp("sharer", copying("login"))
		w.Eventually(one.Deployed("sharer", 1))
		for _, name := range []string{"web", "sharer"} {
			w.Delete("HelmOp", name)
			w.Eventually(w.Absent("HelmOp", name))
		}
		w.Consistently(kept, one.Exists("ConfigMap", "web"), one.Absent("ConfigMap", "sharer"))
	})
}

func TestCopyThatTheChartAlsoRendersIsNotFoughtOver(t *testing.T) {
	t.Parallel()
	for _, takeOwnership := range []string{"false", "true"} {
		t.Run("takeOwnership "+takeOwnership, func(t *testing.T) {
			framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
				one := w.Cluster("one")
				w.Secret("login", "password", "first")
				w.HelmOp("web", copying("login")+"correctDrift: {enabled: true}\nhelm: {takeOwnership: "+takeOwnership+
					", values: {objects: [{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: chart}}]}}")
				w.Eventually(w.NotReady("HelmOp", "web", "login"), one.Data("Secret", "login", "password", "first"))
				w.Consistently(one.Untouched("Secret", "login"))
			})
		})
	}
}
