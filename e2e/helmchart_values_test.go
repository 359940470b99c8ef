package e2e

import (
	"fmt"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestHelmChartValueOrder(t *testing.T) {
	w := framework.NewWorkspace(t)
	// Layer n sets the keys from kn up, so each key shows the last layer that may win it.
	layer := func(n int) string {
		keys := map[string]int{}
		for i := n; i <= 9; i++ {
			keys[fmt.Sprint("k", i)] = n
		}
		return framework.ToJSON(map[string]map[string]int{"m": keys})
	}
	w.Repo.Publish(sandbox.App("app", "1.0.0").With("values.yaml", layer(1)))
	w.Secret("first", "z", layer(4), "a", layer(5))
	w.Secret("second", "v", layer(8))
	w.ChartConfig("web", fmt.Sprintf("{valuesContent: %q, values: %s, valuesSecrets: [{name: second, keys: [v]}]}", layer(6), layer(7)))
	w.HelmChart("web", fmt.Sprintf("{valuesContent: %q, values: %s, valuesSecrets: [{name: first, keys: [z, a]}, {name: chart-values-web, keys: [x]}], set: {m.k9: 9}}", layer(2), layer(3)))
	w.Eventually(w.Ready("HelmChart", "web"), w.Deployed("web", 1),
		w.Values("web", "m: {k1: 1, k2: 2, k3: 3, k4: 4, k5: 5, k6: 6, k7: 7, k8: 8, k9: 9}"),
		w.Field("Secret", "chart-values-web", ".type", "helmcharts.helm.cattle.io/values"))
}

func TestHelmChartSet(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Repo.Publish(sandbox.App("app", "1.0.0").With("values.yaml", "gone: default").
		With("templates/plain.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {number: "{{ .Values.number }}"}}`))
	w.HelmChart("web", `
values: {list: [{a: one}]}
set: {number: 10000000, digits: "123", empty: "", flag: "True", gone: "null", commas: "a,b", braces: "{a,b}", "list[0].b": two, 'a\.b': c}`)
	w.Eventually(w.Data("ConfigMap", "plain", "number", "10000000"),
		w.Values("web", `{number: 10000000, digits: "123", empty: "", flag: true, commas: "a,b", braces: ["a,b"], list: [{a: one, b: two}], a.b: c}`))
}

func TestHelmChartValuesSecrets(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.HelmChart("web", "valuesSecrets: [{name: watched, keys: [v]}, {name: optional, keys: [v], ignoreUpdates: true}]")
	w.Eventually(w.NotReady("HelmChart", "web", `"watched"`, "$NS"), w.Event("HelmChart", "web", "Warning", "watched"), w.NoRelease("web"))
	w.Secret("watched", "other", "x")
	w.Eventually(w.NotReady("HelmChart", "web", `no key "v"`))
	w.Secret("watched", "v", "a: 1")
	w.Eventually(w.Ready("HelmChart", "web"), w.Values("web", "a: 1"), w.Silent("HelmChart", "web", "watched"))

	w.Secret("optional", "v", "b: 1")
	w.Patch("HelmChart", "web", "metadata: {labels: {touched: once}}")
	w.Consistently(w.Deployed("web", 1))
	w.Secret("watched", "v", "a: 1", "unlisted", "x")
	w.Eventually(w.Deployed("web", 2), w.Values("web", "{a: 1, b: 1}"))

	w.Delete("Secret", "watched")
	w.Eventually(w.NotReady("HelmChart", "web", `"watched"`), w.Field("HelmChart", "web", ".status.revision", "2"))
	w.Now(w.Deployed("web", 2), w.Values("web", "{a: 1, b: 1}"))
}

func TestHelmChartConfigErrorsAppearOnTheChart(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.HelmChart("web", "valuesContent: 'a: 1'")
	w.Eventually(w.Ready("HelmChart", "web"))
	w.ChartConfig("web", `valuesContent: "a: 2\nb: [\n"`)
	w.Eventually(w.NotReady("HelmChart", "web", "HelmChartConfig valuesContent", "line"),
		w.Condition("HelmChart", "web", "Failed", "True"), w.Event("HelmChart", "web", "Warning", "HelmChartConfig"))
	w.Now(w.Deployed("web", 1))

	w.ChartConfig("web", "valuesSecrets: [{name: more, keys: [v]}]")
	w.Eventually(w.NotReady("HelmChart", "web", "HelmChartConfig valuesSecrets", `"more"`))
	w.Secret("more", "v", "a: 3")
	w.Eventually(w.Ready("HelmChart", "web"), w.Condition("HelmChart", "web", "Failed", "False"), w.Values("web", "a: 3"))
}

func TestHelmChartValuesMoveWithoutARevision(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.HelmChart("web", "")
	w.ChartConfig("web", "valuesContent: 'level: debug'")
	w.Eventually(w.Ready("HelmChart", "web"), w.Values("web", "level: debug"))
	revision := w.Revision("web")

	w.Delete("HelmChartConfig", "web")
	w.HelmChart("web", "valuesContent: 'level: debug'")
	w.Eventually(w.Ready("HelmChart", "web"), w.Data("Secret", "chart-values-web", "HelmChartValuesContent", "level: debug"))
	w.Now(w.Deployed("web", revision))

	w.ChartConfig("web", "values: {level: debug}")
	w.HelmChart("web", "")
	w.Eventually(w.Ready("HelmChart", "web"), w.Data("Secret", "chart-values-web", "HelmChartConfigValues", "level: debug\n"))
	w.Now(w.Deployed("web", revision))
}

func TestHelmChartValuesSecretIsRestored(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.HelmChart("web", "valuesContent: 'a: 1'")
	intact := w.Data("Secret", "chart-values-web", "HelmChartValuesContent", "a: 1")
	w.Eventually(w.Ready("HelmChart", "web"), intact)
	w.Patch("Secret", "chart-values-web", "stringData: {HelmChartValuesContent: 'a: 2', extra: x}")
	w.Eventually(intact)
	w.Delete("Secret", "chart-values-web")
	w.Eventually(intact)
	w.Now(w.Deployed("web", 1))
}

func TestHelmChartLeavesAForeignValuesSecret(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Secret("chart-values-web", "mine", "x")
	untouched := w.Untouched("Secret", "chart-values-web")
	w.HelmChart("web", "")
	w.Eventually(w.NotReady("HelmChart", "web", "chart-values-web"), w.Deployed("web", 1))
	w.Delete("HelmChart", "web")
	w.Eventually(w.Absent("HelmChart", "web"), w.NoRelease("web"), untouched)
}
