package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestRecordIsWhatHelmWouldStore(t *testing.T) {
	w := framework.NewWorkspace(t)
	subchart := sandbox.Chart{Name: "db", Version: "1.0.0", Files: map[string]string{
		"values.yaml":         "image: {tag: 5}\n",
		"templates/NOTES.txt": "not shown",
		"templates/db.yaml":   "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Chart.Name }}}, data: {tag: '{{ .Values.image.tag }}'}}",
	}}
	chart := sandbox.Chart{Name: "app", Version: "3.0.0", Files: map[string]string{
		"Chart.yaml": `{apiVersion: v2, name: app, version: 3.0.0, dependencies: [
			{name: db, version: 1.0.0, alias: first, import-values: [{child: image, parent: imported}]},
			{name: db, version: 1.0.0, alias: second, condition: second.enabled}]}`,
		"values.yaml":         "second: {enabled: false}\nempty: {}\nnothing: null\n",
		"values.schema.json":  `{"type": "object"}`,
		"charts/db-1.0.0.tgz": string(subchart.Archive()),
		"files/note":          "a file",
		"templates/NOTES.txt": "Revision {{ .Release.Revision }}",
		"templates/hook.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "2"}}}`,
		"templates/seen.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data:
  release: {{ list .Release.Revision .Release.IsInstall .Release.IsUpgrade .Release.Service | quote }}
  values: {{ list (kindOf .Values.round) .Values.round .Values.imported.tag (.Files.Get "files/note") | quote }}
  cluster: {{ list .Capabilities.KubeVersion.Version (.Capabilities.APIVersions.Has "apps/v1/Deployment") | quote }}
  found: {{ (lookup "v1" "ConfigMap" "` + w.NS + `" "given").data.key }}
  missing: {{ lookup "v1" "ConfigMap" "` + w.NS + `" "missing" | len | quote }}
  listed: {{ (lookup "apps/v1" "Deployment" "` + w.NS + `" "").items | len | quote }}
`,
	}}
	w.Repo.Publish(chart)
	archive := filepath.Join(t.TempDir(), chart.FileName())
	framework.NoError(t, os.WriteFile(archive, chart.Archive(), 0o644))
	w.ConfigMap("given", "key", "there")
	byHelm := w.In(w.NS + "-helm")
	stored := func(r *release.Release) string {
		for _, hook := range r.Hooks {
			hook.LastRun = release.HookExecution{Phase: hook.LastRun.Phase}
		}
		return framework.ToJSON([]any{r.Chart, r.Config, r.Manifest, r.Hooks, r.Info.Notes, r.Info.Description})
	}

	for n, round := range []string{"1.5", "2.5"} {
		w.HelmChart("web", `{version: 3.0.0, valuesContent: "round: `+round+`"}`)
		w.Helm3("upgrade", "--install", "web", archive, "--namespace", w.NS+"-helm", "--create-namespace", "--set-json", "round="+round).Output()
		w.Eventually(w.Ready("HelmChart", "web"), w.Deployed("web", n+1), w.Data("ConfigMap", "first", "tag", "5"))
		if got, want := stored(w.LastRevision("web")), stored(byHelm.LastRevision("web")); got != want {
			t.Errorf("revision %d is\n%s\nand Helm's is\n%s", n+1, got, want)
		}
	}
}

func TestChartWrittenForHelm4(t *testing.T) {
	w := framework.NewWorkspace(t)
	subchart := sandbox.Chart{Name: "db", Version: "1.0.0", Files: map[string]string{"values.yaml": "a: 1\n---\nb: 2\n"}}
	chart := sandbox.Chart{Name: "four", Version: "1.0.0", Files: map[string]string{
		"values.yaml":         "db: {c: 3}\ntable: {a: 1, b: x}\n---\n# nothing\n---\ntable: {b: z}\nlater: '{{ mustToYaml .Values.db }}'\n",
		"charts/db-1.0.0.tgz": string(subchart.Archive()),
		"templates/a.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: four}
data:
  yaml: {{ mustToYaml .Values.table | quote }}
  toml: {{ .Values.table | mustToToml | quote }}
  tpl: {{ tpl .Values.later . | quote }}
`,
	}}
	w.Repo.Publish(chart)
	w.Repo.Publish(sandbox.App("three", "1.0.0").With("Chart.yaml", "{apiVersion: v3, name: three, version: 1.0.0}"))
	w.HelmChart("four", "chart: four")
	w.HelmChart("three", "chart: three")
	w.Eventually(w.Ready("HelmChart", "four"), w.Reports("HelmChart", "three", "apiVersion: v3"))

	archive := filepath.Join(t.TempDir(), chart.FileName())
	framework.NoError(t, os.WriteFile(archive, chart.Archive(), 0o644))
	want := w.Helm4("template", "four", archive).Output()
	if got := w.LastRevision("four").Manifest; strings.TrimSpace(got) != strings.TrimSpace(want) {
		t.Errorf("the manifest is\n%s\nand Helm 4's is\n%s", got, want)
	}
	if data := framework.Get[corev1.ConfigMap](w, "four").Data; data["yaml"] != "a: 1\nb: z" {
		t.Errorf("the ConfigMap has %q", data)
	}
}
