package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestCopyEqualsItsSource(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		w.Secret("both", "a", "1", "b", "2")
		w.ConfigMap("both", "c", "3", "d", "4")
		w.HelmOp("web", copying("secret/both", "CONFIGMAP/both", "Secret/both"))
		w.Eventually(one.Deployed("web", 1), one.Data("Secret", "both", "a", "1", "b", "2"), one.Data("ConfigMap", "both", "c", "3", "d", "4"))
		uid := one.UID("Secret", "both")

		w.Secret("both", "a", "changed", "e", "")
		w.ConfigMap("both", "d", "changed")
		w.Eventually(one.Data("Secret", "both", "a", "changed", "e", ""), one.Data("ConfigMap", "both", "d", "changed"))
		w.Secret("both")
		w.Eventually(one.Data("Secret", "both"))
		w.Consistently(one.Deployed("web", 1), one.SameUID("Secret", "both", uid))
	})
}

func TestCopyOfBinaryAndLargeSourcesIsWhole(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		largest, longName := strings.Repeat("x", corev1.MaxSecretSize), strings.Repeat("n.", 126)+"n"
		w.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: mixed}, data: {text: é}, binaryData: {blob: AP/+gA==, plain: dGV4dA==}}")
		w.Secret(longName, "key", largest)
		w.HelmOp("web", copying("ConfigMap/mixed", longName))
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1))
		w.Now(one.Field("ConfigMap", "mixed", ".data", `{"text":"é"}`), one.Field("ConfigMap", "mixed", ".binaryData", `{"blob":"AP/+gA==","plain":"dGV4dA=="}`),
			framework.Matches(one, longName, func(copied *corev1.Secret) error {
				return framework.Expect(string(copied.Data["key"]) == largest, "the copy has %d bytes", len(copied.Data["key"]))
			}))
	})
}

func TestCopyTakesNoMetadataFromItsSource(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		apply := w.Kubectl("apply", "-f", "-")
		apply.Stdin = "apiVersion: v1\nkind: Secret\nmetadata: {name: login, labels: {team: theirs}, annotations: {note: theirs}}\nstringData: {password: theirs}"
		apply.Output()
		if w.Meta("Secret", "login").Annotations[corev1.LastAppliedConfigAnnotation] == "" {
			t.Fatal("kubectl left no annotation on the source")
		}
		w.HelmOp("web", copying("login"))
		w.Eventually(one.Data("Secret", "login", "password", "theirs"))
		for _, secret := range append(framework.List[corev1.Secret](w.In(one.ClusterNS)), *framework.Get[corev1.Secret](one, "login")) {
			if metadata := framework.ToJSON(secret.ObjectMeta); strings.Contains(metadata, "theirs") || strings.Contains(metadata, "last-applied") {
				t.Errorf("the source's metadata reached %s", metadata)
			}
		}
	})
}

func TestCopyIsRestoredAfterAnEditOrDeletion(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		w.Secret("both", "key", "value")
		w.ConfigMap("both", "key", "value")
		w.HelmOp("web", copying("both", "ConfigMap/both"))
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1))
		for _, kind := range []string{"Secret", "ConfigMap"} {
			restored := one.Data(kind, "both", "key", "value")
			for _, edit := range []string{"data: {key: ZWRpdGVk}", "data: {added: ZWRpdGVk}", "data: null",
				"{immutable: true, data: {key: ZWRpdGVk}}", "{metadata: {labels: null, annotations: null}, data: {key: ZWRpdGVk}}"} {
				one.Patch(kind, "both", edit)
				w.Eventually(restored)
			}
			one.Delete(kind, "both")
			w.Eventually(restored)

			// Others may mark a copy, as backup and reloader tools do.
			one.Patch(kind, "both", "{metadata: {labels: {backup: daily}, annotations: {reload: auto}}, data: {key: ZWRpdGVk}}")
			w.Eventually(restored)
			w.Now(one.Field(kind, "both", ".metadata.labels.backup", "daily"), one.Field(kind, "both", ".metadata.annotations.reload", "auto"))
		}

		// The staged copies are restored as well, and their absence is no reason to prune.
		stays := one.Untouched("Secret", "both")
		for _, staged := range framework.List[corev1.Secret](w.In(one.ClusterNS), "drover.io/set") {
			w.Delete("Secret", one.ClusterNS+"/"+staged.Name)
		}
		w.Eventually(stagedCopies(w, one, "value", 2), w.Ready("HelmOp", "web"))
		w.Consistently(stays, one.Deployed("web", 1))
	})
}

func TestCopyReturnsWithItsDeletedNamespace(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		deliverLogin(w, "", one)
		uid := one.UID("Namespace", "$NS")
		one.Delete("Namespace", "$NS")
		w.Eventually(func() error {
			return framework.Expect(one.SameUID("Namespace", "$NS", uid)() != nil, "the namespace is still terminating")
		})
		w.Eventually(one.Data("Secret", "login", "password", "first"), one.Deployed("web", 0), w.Ready("HelmOp", "web"))
	})
}

func TestCopyIsRecreatedOnce(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, kind, before, after, path, want string }{
		{"type", "Secret", "stringData: {password: a}", "type: kubernetes.io/basic-auth, stringData: {password: a}", ".type", "kubernetes.io/basic-auth"},
		{"immutable Secret", "Secret", "immutable: true, data: {key: YQ==}", "immutable: true, data: {key: Yg==}", ".data.key", "Yg=="},
		{"immutable ConfigMap", "ConfigMap", "immutable: true, data: {key: a}", "immutable: true, data: {key: b}", ".data.key", "b"},
		{"mutable again", "ConfigMap", "immutable: true, data: {key: a}", "data: {key: a}", ".immutable", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
				one := w.Cluster("one")
				source := func(content string) {
					w.Apply("{apiVersion: v1, kind: " + c.kind + ", metadata: {name: source}, " + content + "}")
				}
				source(c.before)
				w.HelmOp("web", copying(c.kind+"/source"))
				w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1))
				old := one.UID(c.kind, "source")

				w.Delete(c.kind, "source")
				source(c.after)
				w.Eventually(one.Field(c.kind, "source", c.path, c.want), w.Event("HelmOp", "web", "Recreated", "source", "one"), w.Ready("HelmOp", "web"))
				w.Consistently(one.Untouched(c.kind, "source"), one.Deployed("web", 1))
				if writes := one.Proxy.Writes("/source"); one.UID(c.kind, "source") == old || len(writes) != 1 || writes[0].Method != http.MethodDelete {
					t.Errorf("the writes to the copy were %v, want one deletion", writes)
				}
			})
		})
	}
}

func retypeLogin(w *framework.Workspace) {
	w.T.Helper()
	w.Delete("Secret", "login")
	w.Apply("{apiVersion: v1, kind: Secret, metadata: {name: login}, type: kubernetes.io/basic-auth, stringData: {password: second}}")
}

func TestCopyStaysWhileItsReplacementWouldBeRefused(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		deliverLogin(w, "", one)
		stays := one.Untouched("Secret", "login")
		allow := refuseSecrets(w, one.Client, "object.type == 'kubernetes.io/basic-auth'", "'no logins here'",
			&corev1.Secret{Type: corev1.SecretTypeBasicAuth, StringData: map[string]string{"password": "probe"}})

		retypeLogin(w)
		w.Eventually(w.NotReady("HelmOp", "web", "one", "login", "no logins here"))
		w.Consistently(stays)
		allow()
		w.Eventually(one.Data("Secret", "login", "password", "second"), w.Ready("HelmOp", "web"))
	})
}

func TestRotationThatIsRefusedIsReportedEvenWhilePaused(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	deliverLogin(w, "", one)
	w.Patch("HelmOp", "web", "spec: {paused: true}")
	w.Eventually(w.Field("BundleDeployment", one.ClusterNS+"/web", ".spec.paused", "true"))
	refuse := func(at framework.Client, message string) func() {
		return refuseSecrets(w, at, "has(object.data) && 'extra' in object.data", "'"+message+"'", &corev1.Secret{StringData: map[string]string{"extra": "probe"}})
	}
	allowStaging, allowDelivery := refuse(w.In(one.ClusterNS), "not staged here"), refuse(one.Client, "not delivered here")

	w.Secret("login", "password", "second", "extra", "added")
	w.Eventually(w.NotReady("HelmOp", "web", "$NS/one", "$NS/login", "not staged here"))
	allowStaging()
	w.Eventually(w.NotReady("HelmOp", "web", "$NS/one", "$NS/login", "not delivered here"))
	allowDelivery()
	w.Eventually(one.Data("Secret", "login", "password", "second", "extra", "added"), w.Ready("HelmOp", "web"))
}

func TestPauseHidesNoMissingValues(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	one.Namespace("$NS")
	one.Secret("settings", "values.yaml", "colour: red")
	w.HelmOp("web", "helm: {valuesFrom: [{secretKeyRef: {name: settings}}]}")
	w.Eventually(w.Ready("HelmOp", "web"))
	one.Delete("Secret", "settings")
	missing := w.NotReady("HelmOp", "web", "valuesFrom", "$NS/settings")
	w.Eventually(missing)

	w.Patch("HelmOp", "web", "spec: {paused: true}")
	w.Eventually(framework.Matches(w, one.ClusterNS+"/web", func(bd *fleet.BundleDeployment) error {
		return framework.Expect(bd.Spec.Paused && bd.Status.ObservedGeneration == bd.Generation, "the deployer has not seen the pause")
	}))
	w.Now(w.Condition("BundleDeployment", one.ClusterNS+"/web", "Ready", "False", "valuesFrom"))
	w.Eventually(missing)
}

func TestCopyThatSomeoneReplacesAtTheLastMomentIsNotDeleted(t *testing.T) {
	t.Parallel()
	for name, cause := range map[string]func(*framework.Workspace){
		"recreation": retypeLogin,
		"pruning":    func(w *framework.Workspace) { w.HelmOp("web", "") },
	} {
		t.Run(name, func(t *testing.T) {
			framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
				one := w.Cluster("one")
				deliverLogin(w, "", one)
				proceed := one.Proxy.Inject(sandbox.Fault{Method: http.MethodDelete, Path: "/secrets/login", Hang: true})
				cause(w)
				w.Eventually(func() error {
					return framework.Expect(len(one.Proxy.Writes("/secrets/login")) > 0, "no deletion was asked for")
				})
				one.Delete("Secret", "login")
				one.Secret("login", "password", "theirs")
				theirs := one.Untouched("Secret", "login")

				proceed()
				w.Eventually(func() error {
					return framework.Expect(one.Proxy.Writes("/secrets/login")[0].Status != 0, "the deletion is not answered")
				})
				w.Consistently(theirs)
			})
		})
	}
}

func TestRotationReachesEveryCopyWithoutARevision(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		clusters := []*framework.Cluster{w.Cluster("one"), w.Cluster("two")}
		w.Secret("login", "password", "first")
		var installed, rotated []framework.Check
		for i := range 10 {
			name, namespace := fmt.Sprint("web", i), fmt.Sprint("$NS-", i/2)
			w.HelmOp(name, copying("login")+"defaultNamespace: "+namespace)
			installed = append(installed, w.Ready("HelmOp", name))
			for _, s := range clusters {
				installed = append(installed, s.In(namespace).Deployed(name, 1))
				rotated = append(rotated, s.In(namespace).Data("Secret", "login", "password", "second"))
			}
		}
		w.Eventually(installed...)
		staging := len(w.Server.API.Writes(clusters[0].ClusterNS + "/secrets"))
		clusters[0].Proxy.Forget()

		w.Secret("login", "password", "second")
		w.Eventually(rotated...)
		w.Barrier()
		w.Now(installed...)
		if writes := w.Server.API.Writes(clusters[0].ClusterNS + "/secrets")[staging:]; len(writes) != 1 {
			t.Errorf("staging took %v, want one write", writes)
		}
		if writes := clusters[0].Proxy.Writes("/namespaces/" + w.NS); len(writes) != 5 {
			t.Errorf("delivery took %v, want one write for each of 5 namespaces", writes)
		}
	})
}

func TestRotationUpgradesOnlyTheReleasesThatItFeeds(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		w.Repo.Publish(sandbox.Chart{Name: "looks", Version: "1.0.0"}.With("templates/seen.yaml", `
apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data:
  seen: {{ index (lookup "v1" "Secret" .Release.Namespace "settings").data "values.yaml" | b64dec | quote }}`))
		w.Secret("settings", "values.yaml", "colour: red")
		w.HelmOp("plain", copying("settings"))
		w.HelmOp("fed", copying("settings")+"helm: {valuesFrom: [{secretKeyRef: {name: settings}}]}")
		w.HelmOp("looks", copying("settings")+"helm: {chart: looks}")
		w.Eventually(one.Deployed("plain", 1), one.Deployed("fed", 1), one.Deployed("looks", 1),
			one.Values("fed", "colour: red"), one.Data("ConfigMap", "seen", "seen", "colour: red"))

		w.Secret("settings", "values.yaml", "colour: blue")
		w.Eventually(one.Values("fed", "colour: blue"), one.Data("ConfigMap", "seen", "seen", "colour: blue"), one.Deployed("fed", 2), one.Deployed("looks", 2))
		w.Consistently(one.Deployed("plain", 1), one.Deployed("fed", 2), one.Deployed("looks", 2))
	})
}
