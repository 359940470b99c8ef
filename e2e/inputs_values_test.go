package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestValuesAsPeopleSaveThem(t *testing.T) {
	const clean = "a:\n  x: 1\nb:\n  x: 1\n  text: |\n    one\n    two\n"
	forms := map[string]string{
		"windows":   "\ufeff---\r\n# comment\r\n" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"anchors":   "a: &base {x: 1}\nb:\n  <<: *base\n  text: \"one\\ntwo\\n\"\n",
		"json":      "{\n\t\"a\": {\"x\": 1},\n\t\"b\": {\"x\": 1, \"text\": \"one\\ntwo\\n\"}\n}",
		"documents": "a: {x: 0}\nb: {x: 1}\n---\n# nothing\n---\na: {x: 1}\nb: {text: \"one\\ntwo\\n\"}\n",
		"comments":  "# nothing at all\n",
	}
	throughEitherAPI(t, func(_ *testing.T, api eitherAPI) {
		var checks []framework.Check
		for name, text := range forms {
			want := clean
			if name == "comments" {
				want = "{}"
			}
			api.ValuesFile(name, text)
			api.Declare(name, declaration{ValuesSecret: name})
			checks = append(checks, api.Target.Values(name, want))
			if api.Kind == "HelmChart" {
				api.HelmChart("inline-"+name, fmt.Sprintf("valuesContent: %q", text))
				checks = append(checks, api.Values("inline-"+name, want))
			}
		}
		api.Eventually(checks...)
	})
}

func TestValueEditedToNull(t *testing.T) {
	throughEitherAPI(t, func(_ *testing.T, api eitherAPI) {
		api.Repo.Publish(sandbox.App("app", "1.0.0").With("values.yaml", "probe: {path: /, port: 80}"))
		api.Declare("web", declaration{Values: "{probe: {path: /healthz}}"})
		api.Eventually(api.Target.Values("web", "probe: {path: /healthz, port: 80}"))
		api.Declare("web", declaration{Values: "{probe: {path: null}}"})
		api.Eventually(api.Target.Values("web", "probe: {port: 80}"))
		api.Declare("web", declaration{})
		api.Eventually(api.Target.Values("web", "probe: {path: /, port: 80}"))
	})
}

func TestValuesRenderAsWithTheHelmCLI(t *testing.T) {
	const file = "v: {flag: yes, octal: 0755, large: 10000000, ratio: 1.50, zero: 0, date: 2030-01-01, text: '007', 8080: port}\nbig: 9007199254740993\n"
	chart := sandbox.Chart{Name: "typed", Version: "1.0.0"}.With("templates/a.yaml", `
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  big: "{{ .Values.big }}"
  compared: "{{ gt .Values.v.large 1.5 }}"
  {{- range $key, $value := .Values.v }}
  {{ quote $key }}: "{{ kindOf $value }} {{ $value }}"
  {{- end }}
`)
	throughEitherAPI(t, func(t *testing.T, api eitherAPI) {
		archive := filepath.Join(t.TempDir(), "typed.tgz")
		framework.NoError(t, os.WriteFile(archive, chart.Archive(), 0o600))
		helm := api.Helm3("template", archive, "--values=-")
		helm.Stdin = file
		var rendered corev1.ConfigMap
		framework.NoError(t, yaml.Unmarshal([]byte(helm.Output()), &rendered))
		rendered.Data["big"] = "9007199254740993"
		var want []string
		for key, value := range rendered.Data {
			want = append(want, key, value)
		}

		api.Repo.Publish(chart)
		api.ValuesFile("values", file)
		api.Declare("web", declaration{Chart: "typed", ValuesSecret: "values"})
		api.Eventually(api.Target.Data("ConfigMap", "web", want...))
	})
}

func TestInvalidValuesKeepTheRelease(t *testing.T) {
	const secret = "never-to-be-quoted"
	throughEitherAPI(t, func(_ *testing.T, api eitherAPI) {
		api.Repo.Publish(sandbox.App("app", "1.0.0").With("values.schema.json", `{"properties": {"db": {"properties": {"password": {"pattern": "^[0-9]+$"}}}}}`))
		api.ValuesFile("values", "db: {password: '1'}")
		api.Declare("web", declaration{ValuesSecret: "values"})
		api.Eventually(api.Runs("web", "1.0.0"))

		api.ValuesFile("values", "db:\n  user: a\n  password: *"+secret+"\n")
		api.Eventually(api.Refused("web", "values.yaml", "line 3"), api.Event(api.Kind, "web", "Warning", "line 3"))
		api.ValuesFile("values", "db: {password: "+secret+"}")
		api.Eventually(api.Refused("web", "password", "pattern"))
		api.Now(api.Keeps("web", secret), api.Target.Deployed("web", 1))

		api.ValuesFile("values", "db: {password: '2'}")
		api.Eventually(api.Runs("web", "1.0.0"), api.Target.Deployed("web", 2), api.Silent(api.Kind, "web", "password"))
	})
}

func TestInputsPastTheirLimits(t *testing.T) {
	aliases := "l0: &l0 [text]\n"
	for i := 1; i <= 12; i++ {
		aliases += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 9))
	}
	throughEitherAPI(t, func(_ *testing.T, api eitherAPI) {
		api.Repo.Publish(
			sandbox.App("archive", "1.0.0").With("zeros", strings.Repeat("0", 6<<20)),
			sandbox.App("manifest", "1.0.0").With("templates/a.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: "{{ repeat 34000000 "x" }}"}}`))
		api.ValuesFile("deep", "a: "+strings.Repeat("[", 1000)+strings.Repeat("]", 1000))
		api.ValuesFile("aliases", aliases)
		cases := map[string]declaration{"archive": {Chart: "archive"}, "manifest": {Chart: "manifest"}, "deep": {ValuesSecret: "deep"}, "aliases": {ValuesSecret: "aliases"}}
		for name, d := range cases {
			api.Declare(name, d)
		}
		for name := range cases {
			api.Eventually(api.Refused(name, "limit"), api.Target.NoRelease(name))
		}
	})
}

func TestTheServersDiskIsNotRead(t *testing.T) {
	throughEitherAPI(t, func(t *testing.T, api eitherAPI) {
		dir := t.TempDir()
		archive, schema := filepath.Join(dir, "app.tgz"), filepath.Join(dir, "schema.json")
		framework.NoError(t, os.WriteFile(archive, sandbox.App("app", "1.0.0").Archive(), 0o600))
		framework.NoError(t, os.WriteFile(schema, []byte("{}"), 0o600))
		api.Repo.Publish(sandbox.App("schema", "1.0.0").With("values.schema.json", `{"$ref": "file://`+schema+`"}`))
		linking := api.NewRepository(sandbox.Access{})
		linking.SetFile("/index.yaml", []byte("entries: {app: [{name: app, version: 1.0.0, urls: ['file://"+archive+"']}]}"))

		for name, c := range map[string]struct {
			declaration
			says string
		}{
			"path":   {declaration{Archive: archive}, "disk"},
			"url":    {declaration{Archive: "file://" + archive}, "disk"},
			"repo":   {declaration{Repo: "file://" + dir}, "disk"},
			"index":  {declaration{Repo: linking.URL}, "disk"},
			"schema": {declaration{Chart: "schema"}, "$ref"},
		} {
			api.Declare(name, c.declaration)
			api.Eventually(api.Refused(name, c.says), api.Target.NoRelease(name))
		}
	})
}

func TestKubeconfigThatReachesIntoTheServer(t *testing.T) {
	w := framework.NewWorkspace(t)
	marker := filepath.Join(t.TempDir(), "ran")
	target := w.NewProxy(w.API, "")
	for name, user := range map[string]string{
		"exec":               "exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: touch, args: [" + marker + "]}",
		"auth-provider":      "auth-provider: {name: oidc}",
		"tokenFile":          "tokenFile: " + marker,
		"client-certificate": "client-certificate: " + marker,
	} {
		cluster := strings.ToLower(name)
		w.Secret(cluster, "value", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q}}], users: [{name: u, user: {%s}}]}`, target.URL, user))
		w.Apply(fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: %s}, spec: {kubeConfigSecret: %[1]s}}", cluster))
		w.Eventually(w.Reports("Cluster.fleet.cattle.io", cluster, "kubeconfig", name))
	}
	if _, err := os.Stat(marker); err == nil || len(target.Requests("")) > 0 {
		t.Errorf("a refused kubeconfig was used: %v", target.Requests(""))
	}
}
