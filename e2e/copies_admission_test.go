package e2e

import (
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
)

// stampConfigMaps has a mutating webhook add a key to the ConfigMaps of apply sets in a namespace.
func stampConfigMaps(w *framework.Workspace, at framework.Client, value func() string) (stop func()) {
	w.T.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(in.Body).Decode(&review); err != nil {
			http.Error(out, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: fmt.Appendf(nil, `[{"op": "add", "path": "/data/stamp", "value": %q}]`, value()),
		}
		// The API server reports an answer that it did not get.
		_ = json.NewEncoder(out).Encode(review)
	}))
	w.T.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	at.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: ` + at.NS + `}
webhooks:
  - name: stamp.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "` + server.URL + `", caBundle: ` + framework.ToJSON(ca) + `}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ` + at.NS + `}}
    objectSelector: {matchExpressions: [{key: drover.io/set, operator: Exists}]}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]`)
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{"drover.io/set": "probe"}}, Data: map[string]string{"a": "b"}}
	w.Eventually(func() error {
		got, err := at.API.Client.CoreV1().ConfigMaps(at.NS).Create(w.T.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return framework.Expect(err == nil && got.Data["stamp"] != "", "the webhook is not in force yet: %v", err)
	})
	return func() { at.Delete("MutatingWebhookConfiguration", at.NS) }
}

func TestCopyThatAdmissionChangesOnEveryWrite(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		one.Namespace("$NS")
		stop := stampConfigMaps(w, one.Client, rand.Text)
		w.ConfigMap("settings", "key", "value")
		w.HelmOp("web", copying("ConfigMap/settings"))
		w.Eventually(w.NotReady("HelmOp", "web", "ConfigMap $NS/settings", "mutating"), w.Event("HelmOp", "web", "Warning", "ConfigMap $NS/settings"), one.Deployed("web", 1))
		w.Barrier()
		if writes := one.Proxy.Writes("/configmaps/settings"); len(writes) > 10 {
			t.Errorf("the copy was written %d times", len(writes))
		}
		stop()
		w.Eventually(w.Ready("HelmOp", "web"), one.Data("ConfigMap", "settings", "key", "value"))
	})
}

func TestStagedCopyThatAdmissionChangesOnEveryWrite(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	stop := stampConfigMaps(w, w.In(one.ClusterNS), rand.Text)
	w.ConfigMap("settings", "key", "value")
	w.HelmOp("web", copying("ConfigMap/settings"))
	w.Eventually(w.NotReady("HelmOp", "web", "ConfigMap $NS/settings", "mutating"))
	stop()
	w.Eventually(w.Ready("HelmOp", "web"), one.Data("ConfigMap", "settings", "key", "value"))
}

func TestCopyThatAdmissionAlwaysChangesAlikeIsNotRecreatedInALoop(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	one.Namespace("$NS")
	stampConfigMaps(w, one.Client, func() string { return "injected" })
	w.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, immutable: true, data: {key: value}}")
	w.HelmOp("web", copying("ConfigMap/settings"))
	w.Eventually(w.NotReady("HelmOp", "web", "ConfigMap $NS/settings", "mutating"), one.Deployed("web", 1),
		one.Data("ConfigMap", "settings", "key", "value", "stamp", "injected"))
	w.Consistently(one.Untouched("ConfigMap", "settings"))
}

func TestCopyIsRecreatedInItsOwnSlotOfAQuota(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		deliverLogin(w, "", one)
		old := one.SameUID("Secret", "login", one.UID("Secret", "login"))
		// The sandbox has no quota controller, so the test keeps the count.
		count := func(name string, used, hard int) {
			one.Apply(fmt.Sprintf("{apiVersion: v1, kind: ResourceQuota, metadata: {name: %s}, spec: {hard: {secrets: %d}}}", name, hard))
			one.Patch("ResourceQuota", name, fmt.Sprintf("status: {hard: {secrets: %d}, used: {secrets: %d}}", hard, used), "status")
		}
		count("full", 2, 2)
		count("overdrawn", 2, 1)
		w.Eventually(func() error {
			_, err := one.API.Client.CoreV1().Secrets(w.NS).Create(w.T.Context(),
				&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return framework.Expect(err != nil && strings.Contains(err.Error(), "exceeded quota"), "the quota is not in force yet: %v", err)
		})
		retypeLogin(w)
		w.Eventually(w.NotReady("HelmOp", "web", "login", "stays as it is", "quota"))
		w.Now(old)

		one.Delete("ResourceQuota", "overdrawn")
		w.Eventually(one.Absent("Secret", "login"))
		count("full", 1, 2)
		w.Eventually(one.Field("Secret", "login", ".type", "kubernetes.io/basic-auth"), w.Ready("HelmOp", "web"), w.Event("HelmOp", "web", "Recreated", "login"))
	})
}

func TestCopyIsRecreatedAlikeAfterAFinalizerHeldIt(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		deliverLogin(w, "", one)
		one.Patch("Secret", "login", "metadata: {labels: {theirs: kept}, annotations: {theirs: kept}, finalizers: [example.com/hold]}")
		retypeLogin(w)
		w.Eventually(w.NotReady("HelmOp", "web", "login", "being deleted"))
		one.Patch("Secret", "login", "metadata: {finalizers: null}")
		w.Eventually(one.Field("Secret", "login", ".type", "kubernetes.io/basic-auth"), w.Ready("HelmOp", "web"))
		w.Now(one.Field("Secret", "login", ".metadata.labels.theirs", "kept"), one.Field("Secret", "login", ".metadata.annotations.theirs", "kept"),
			one.Field("Secret", "login", ".metadata.finalizers", ""))
		w.Eventually(w.Event("HelmOp", "web", "Recreated", "login"))
	})
}
