package e2e

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// mutateCopies has a webhook give the copied Secret another password at every write.
func (c *chaos) mutateCopies() func() {
	const rules = `[{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE]}]`
	s := c.targets[c.random.Intn(len(c.targets))]
	heal := c.addWebhook(s.API, "MutatingWebhookConfiguration", rules, `request.name == "login"`, func(response *admissionv1.AdmissionResponse) {
		response.Allowed, response.PatchType = true, new(admissionv1.PatchTypeJSONPatch)
		response.Patch = fmt.Appendf(nil, `[{"op": "add", "path": "/data", "value": {"password": %q}}]`, rand.Text()[:24])
	})
	c.rotate()
	return heal
}

// refuseWrites has a webhook refuse what Drover writes to a cluster. The test itself writes none of these.
func (c *chaos) refuseWrites() func() {
	const rules = `[
  {apiGroups: ["", apps, batch], apiVersions: [v1], resources: [configmaps, deployments, jobs], operations: [CREATE, UPDATE, DELETE]},
  {apiGroups: [fleet.cattle.io, helm.cattle.io], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE],
   resources: [bundles, bundles/status, bundledeployments, bundledeployments/status, helmops/status, helmcharts/status]}]`
	return c.addWebhook(c.anyCluster(), "ValidatingWebhookConfiguration", rules, `request.name != "foreign"`, func(response *admissionv1.AdmissionResponse) {
		response.Result = &metav1.Status{Message: "not during the audit"}
	})
}

// syncRefused returns a check that never fails. An atomic upgrade that a webhook has refused is not retried by
// itself, so the check asks for a sync, as an operator would once the webhook is gone.
func (c *chaos) syncRefused() framework.Check {
	asked := map[string]time.Time{}
	return func() error {
		for _, r := range c.releases {
			if r.kind != "HelmOp" || !r.atomic || time.Since(asked[r.name]) < 10*time.Second {
				continue
			}
			if c.w.NotReady(r.kind, r.name, "not during the audit", "since atomic is set")() == nil {
				asked[r.name] = time.Now()
				c.w.T.Logf("syncing %s, whose atomic upgrade was refused", r.name)
				c.w.Patch(r.kind, r.name, fmt.Sprintf("{metadata: {annotations: {drover.io/sync: %q}}}", rand.Text()))
			}
		}
		return nil
	}
}

func (c *chaos) addWebhook(cluster *sandbox.Cluster, kind, rules, condition string, answer func(*admissionv1.AdmissionResponse)) (remove func()) {
	authority := sandbox.NewAuthority()
	pair := authority.Issue("webhook")
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	framework.NoError(c.w.T, err)
	endpoint, err := sandbox.NewEndpoint(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "no review", http.StatusBadRequest)
			return
		}
		c.spoilt.Add(1)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID}
		answer(review.Response)
		_ = json.NewEncoder(w).Encode(review)
	}), &tls.Config{Certificates: []tls.Certificate{certificate}})
	framework.NoError(c.w.T, err)
	c.created++
	at, name := c.w.On(cluster), fmt.Sprintf("chaos-%d", c.created)
	at.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: %s
metadata: {name: %s}
webhooks:
  - name: chaos.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig: {url: "https://%s", caBundle: %s}
    matchConditions: [{name: chosen, expression: %q}]
    rules: %s`, kind, name, endpoint.Host, framework.ToJSON(authority.PEM), condition, rules))
	return func() {
		endpoint.Close()
		// The test's context has ended if this is its clean-up.
		_ = cluster.Delete(context.Background(), kind, "", name)
	}
}
