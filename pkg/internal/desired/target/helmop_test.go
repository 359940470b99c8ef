package target

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestBundleOf(t *testing.T) {
	got := BundleOf(decode[fleet.HelmOp](t, `
metadata: {name: app, namespace: ws, labels: {not: copied}, annotations: {not: copied, drover.io/recreate: "true", drover.io/retiring: "true"}}
spec: {labels: {team: a}, helmSecretName: login, insecureSkipTLSVerify: true, resources: [{name: x}], targets: [{name: a}, {}]}`))
	want := decode[fleet.Bundle](t, `
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata: {name: app, namespace: ws, labels: {team: a, fleet.cattle.io/fleet-helm-name: app}, annotations: {drover.io/recreate: "true"}}
spec: {helmOpOptions: {helmOpSecretName: login, helmOpInsecureSkipTLSVerify: true}, targets: [{name: a}, {name: target001}]}`)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(*decode[[]fleet.BundleTarget](t, `[{name: default, clusterGroup: default}]`), BundleOf(&fleet.HelmOp{}).Spec.Targets); diff != "" {
		t.Error(diff)
	}
}

func TestEveryTargetIsPinned(t *testing.T) {
	spec := decode[fleet.BundleSpec](t, `
helm: {repo: r, chart: a, version: ^1}
targets: [{helm: {atomic: true}}, {helm: {version: ^2}}, {helm: {chart: b}}, {helm: {version: ^1}}, {}, {doNotDeploy: true, helm: {chart: c}}]`)
	uses := []ChartUse{{"r", "a", "^1"}, {"r", "a", "^2"}, {"r", "b", "^1"}}
	if diff := cmp.Diff(uses, Charts(spec)); diff != "" {
		t.Fatal(diff)
	}
	Pin(spec, map[ChartUse]string{uses[0]: "1.1.0", uses[1]: "2.2.0", uses[2]: "1.3.0"})
	if diff := cmp.Diff([]ChartUse{{"r", "a", "1.1.0"}, {"r", "a", "2.2.0"}, {"r", "b", "1.3.0"}}, Charts(spec)); diff != "" {
		t.Error(diff)
	}
}

func TestValuesSurviveTheSecret(t *testing.T) {
	spec := decode[fleet.BundleSpec](t, `
helm: {values: {a: null}}
targets:
- {name: unique, helm: {values: {a: 1}}}
- {name: twice, helm: {values: {a: 2}}}
- {name: twice}
- {name: salt, helm: {values: {a: 3}}}
- {name: values.yaml}
- {name: "not a key", helm: {values: {a: 4}}}
- {name: target-index.1}`)
	split := spec.DeepCopy()
	data, err := SplitValues(split)
	if err != nil || string(data["unique"]) != `{"a":1}` || split.Helm.Values != nil || split.Targets[0].Helm.Values != nil {
		t.Fatalf("%q, %v", data, err)
	}
	data[fleet.KeySalt] = []byte("\x00random")
	joined, err := WithValues(split, data)
	if diff := cmp.Diff(spec, joined); diff != "" || err != nil {
		t.Error(diff, err)
	}
	if _, err := WithValues(split, map[string][]byte{"unique": []byte("hunter2")}); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestUnsupported(t *testing.T) {
	spec := decode[fleet.BundleSpec](t, `
valuesHash: x
helm: {waitForJobs: true, values: {a: "${ now }"}}
targets: [{kustomize: {dir: a}, helm: {valuesFiles: [a], disablePreProcess: true, templateValues: {a: b}}}]`)
	for fromHelmOp, want := range map[bool]string{
		false: "helm.waitForJobs helm.values targets[0].helm.templateValues",
		true:  "valuesHash helm.waitForJobs helm.values targets[0].kustomize.dir targets[0].helm.valuesFiles targets[0].helm.templateValues",
	} {
		var paths []string
		for _, sentence := range Unsupported(spec, fromHelmOp) {
			paths = append(paths, strings.Fields(sentence)[0])
		}
		if got := strings.Join(paths, " "); got != want {
			t.Errorf("from a HelmOp %v: %s", fromHelmOp, got)
		}
	}
}

func TestAFieldThatWouldChangeNothingIsNotReported(t *testing.T) {
	op := decode[fleet.HelmOpSpec](t, `
helmSecretName: login
insecureSkipTLSVerify: true
helmOpOptions: {helmOpSecretName: login, helmOpInsecureSkipTLSVerify: true}
correctDrift: {keepFailHistory: true}
overwrites: [{kind: ConfigMap, name: a}]
targetCustomizationMode: AllMatches
helm: {takeOwnership: true, disableDependencyUpdate: true, values: {a: "${ uuidv4 }"}}`)
	if notes := append(Notes(&op.BundleSpec, true), Overwritten(op)...); len(notes) > 0 {
		t.Errorf("got %v", notes)
	}
	op.HelmSecretName, op.InsecureSkipTLSVerify, op.CorrectDrift.Enabled, op.Helm = "", false, true, nil
	op.Targets = make([]fleet.BundleTarget, 2)
	if notes := append(Notes(&op.BundleSpec, true), Overwritten(op)...); len(notes) != 5 {
		t.Errorf("got %v", notes)
	}
}

func TestKeeps(t *testing.T) {
	cluster := decode[fleet.Cluster](t, `metadata: {name: a}`)
	for spec, want := range map[string]bool{
		`{targets: [{clusterName: a}]}`:                                                                            false,
		`{keepResources: true, targets: [{clusterName: b}]}`:                                                       true,
		`{targets: [{clusterName: a, keepResources: true}]}`:                                                       true,
		`{targets: [{clusterName: b, keepResources: true}, {clusterName: a}]}`:                                     false,
		`{helm: {values: {a: "${ broken"}}, targets: [{clusterName: b, keepResources: true}, {clusterName: a}]}`:   false,
		`{helm: {values: {a: "${ broken"}}, targets: [{clusterName: a, keepResources: true}]}`:                     true,
		`{targets: [{clusterSelector: {matchExpressions: [{key: a, operator: Sometimes}]}, keepResources: true}]}`: true,
	} {
		if got := KeepsResources(decode[fleet.BundleSpec](t, spec), cluster, nil); got != want {
			t.Errorf("%s: got %v", spec, got)
		}
	}
}
