package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// What this test spells out is stored in clusters. If it has to change, an upgrade of Drover upgrades or orphans every release.
func TestStoredFormatsStayAsTheyAre(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.Secret("login", "password", "a")
	w.HelmOp("web", "{helm: {values: {a: 1}}, downstreamResources: [{kind: Secret, name: login}]}")
	w.HelmChart("web", "{valuesContent: 'a: 1', set: {b: 2}}")
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmChart", "web"))

	hash := func(parts ...string) string {
		var text string
		for _, part := range parts {
			text += fmt.Sprintf("%d:%s", len(w.Expand(part)), w.Expand(part))
		}
		return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:32]
	}
	stamped := func(at framework.Client, inputs string) framework.Check {
		return framework.Matches(at, "sh.helm.release.v1.web.v1", func(secret *corev1.Secret) error {
			var record struct{ Drover struct{ Inputs string } }
			unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
			if err == nil {
				err = json.NewDecoder(unpacked).Decode(&record)
			}
			return framework.Expect(err == nil && record.Drover.Inputs == "v1:"+hash(inputs), "the record's digest is not that of %s (%v)", inputs, err)
		})
	}
	w.Set("CHART", hash("$REPO", "app", "1.0.0"))
	w.Set("IDENTITY", framework.Get[fleet.Cluster](w, "one").Identity())
	const record, setID = "sh.helm.release.v1.web.v1", `.metadata.annotations.objectset\.rio\.cattle\.io/id`
	const owner, scope = `.metadata.labels.drover\.io/owner`, `.metadata.labels.drover\.io/scope`
	staged := w.In(one.ClusterNS)
	w.Now(
		stamped(one.Client, `{"chart":"$CHART","values":{"a":1},"labels":{"objectset.rio.cattle.io/hash":"46cf28831c23769e4c77405ed05154c0de1e3877"},`+
			`"annotations":{"objectset.rio.cattle.io/id":"default-web"},"annotateCRDs":true,"dns":true}`),
		stamped(w.Client, `{"chart":"$CHART","values":{"secrets":null,"set":["true b=2"],"values":{"a":1}}}`),
		one.Field("Secret", record, owner, "v1-bundle-"+hash("$NS", "web")),
		one.Field("Secret", record, scope, "v1-"+hash("$IDENTITY")),
		w.Field("Secret", record, owner, "v1-helmchart-"+hash("$NS", "web")),
		w.Field("Secret", record, scope, "v1-"+hash("helm.cattle.io")),
		w.Field("Bundle", "web", setID, "drover.v1/bundles/$NS/web/"),
		w.Field("Secret", "chart-values-web", setID, "drover.v1/chart-values/$NS/web/helm-controller"),
		staged.Field("BundleDeployment", "web", setID, "drover.v1/deployments/$NS/web/"),
		staged.Field("Secret", "values-web-"+hash("web")[:16], setID, "drover.v1/deployments/$NS/web/"),
		staged.Field("Secret", "copy-login-"+hash("secret", "$NS", "login")[:16], setID, "drover.v1/staged-copies/$NS/one/"),
		one.Field("Secret", "login", setID, "drover.v1/delivered-copies/$NS/one/$IDENTITY/$NS"),
	)
}
