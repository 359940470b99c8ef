package e2e

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestErrorsQuoteNoSecretInput(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		one.Namespace("$NS")
		one.Secret("values", "values.yaml", "{pin: Q7z, password: correct horse}")
		one.Secret("found", "token", "Looked Up")
		const lookup = `(lookup "v1" "Secret" .Release.Namespace "found").data.token`
		labelled := func(value string) string {
			return `{apiVersion: v1, kind: ConfigMap, metadata: {name: labelled, labels: {a: "{{ ` + value + ` }}"}}}`
		}
		cases := map[string]struct {
			template string
			says     []string
		}{
			"short":    {`{{ fail (printf "the pin %s is weak" .Values.pin) }}`, []string{"templates/bad.yaml:1:3", "the pin [redacted] is weak"}},
			"encoded":  {`{{ fail (.Values.password | b64enc | b64enc) }}`, []string{"templates/bad.yaml:1:3"}},
			"ranged":   {`{{ range .Values.pin }}{{ end }}`, []string{"templates/bad.yaml:1:", "<.Values.pin>"}},
			"required": {`{{ required "give a host" .Values.host }}`, []string{"give a host"}},
			"label":    {labelled(`.Values.pin }}!{{ .Values.password | b64enc | b64enc`), []string{"metadata.labels", "Invalid value", "a valid label"}},
			"lookup":   {`{{ fail (` + lookup + ` | b64dec) }}`, []string{"templates/bad.yaml:1:3"}},
			"refused":  {labelled(lookup + ` | b64dec`), []string{"metadata.labels", "Invalid value"}},
		}
		var failures []framework.Check
		for name, c := range cases {
			w.Repo.Publish(sandbox.Chart{Name: name, Version: "1.0.0", Files: map[string]string{"templates/bad.yaml": c.template}})
			from := ", valuesFrom: [{secretKeyRef: {name: values}}]"
			if strings.Contains(c.template, lookup) {
				from = ""
			}
			w.HelmOp(name, "helm: {chart: "+name+from+"}")
			failures = append(failures, w.NotReady("HelmOp", name, c.says...))
		}
		w.Eventually(failures...)

		shown := w.Kubectl("get", "helmops,bundles,events", "-o", "json").Output() + strings.Join(w.Log(), "\n")
		encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
		for _, secret := range []string{"Q7z", encode(encode("correct horse")), "Looked Up"} {
			if at := strings.Index(shown, secret); at >= 0 {
				t.Errorf("%q is shown in: %s", secret, shown[max(at-200, 0):at+len(secret)])
			}
		}
	})
}
