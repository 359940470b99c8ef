package policy

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	out := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), out); err != nil {
		t.Fatal(err)
	}
	return out
}

func rulesOf(t *testing.T, policies, restrictions string) Rules {
	return Combine(*decode[[]*fleet.Policy](t, policies), *decode[[]*fleet.GitRepoRestriction](t, restrictions))
}

func expect(t *testing.T, input string, err error, want string) {
	t.Helper()
	if (want == "") != (err == nil) || err != nil && (!strings.Contains(err.Error(), want) || !fault.IsPermanent(err)) {
		t.Errorf("%s: got %v, want %q", input, err, want)
	}
}

func TestHelmOp(t *testing.T) {
	rules := rulesOf(t, `
- {metadata: {name: b}, requireServiceAccount: true, allowedServiceAccounts: [b], helmOp: {allowedChartPatterns: [nginx|redis, '.*/nginx-.*\.tgz']}}
- {metadata: {name: a}, allowedServiceAccounts: [a], helmOp: {allowedHelmSecretNames: [login], allowedHelmRepoPatterns: ['https://ok\.test', 'oci://ok\.test/.*']}}`, "")
	const ok = "serviceAccount: a\nhelm: {repo: 'https://ok.test/', chart: nginx}\n"
	for spec, want := range map[string]string{
		ok:                                    "",
		ok + "helmSecretName: other":          `helmSecretName "other" is not allowed by Policy a: use one of login`,
		ok + "targets: [{serviceAccount: b}]": "",
		ok + "targets: [{serviceAccount: admin}]":               `target target000: serviceAccount "admin" is not allowed by Policy a, Policy b`,
		ok + "targets: [{helm: {chart: nginx2}}]":               `helm.chart "nginx2"`,
		ok + "targets: [{helm: {repo: 'https://ok.test.bad'}}]": `helm.repo "https://ok.test.bad"`,
		ok + "targets: [{helm: {repo: 'https://u:pw@bad'}}]":    `helm.repo "https://bad"`,
		ok + "targets: [{helm: {repo: 'https://u:p w@bad'}}]":   `helm.repo "https://bad"`,
		ok + "targets: [{helm: {repo: 'https://u:p/w@bad'}}]":   `helm.repo "https://bad"`,

		"helm: {repo: 'https://ok.test', chart: nginx}":                                   "Policy b requires a service account",
		"{helm: {repo: 'https://ok.test', chart: nginx}, targets: [{serviceAccount: a}]}": "",
		"{serviceAccount: a, helm: {repo: 'oci://ok.test/charts/redis'}}":                 "",
		"{serviceAccount: a, helm: {repo: 'oci://ok.test/charts/miner'}}":                 `the chart in helm.repo "miner"`,
		"{serviceAccount: a, helm: {repo: 'oci://ok.test/%2e./x/redis'}}":                 "helm.repo holds ..",
		"{serviceAccount: a, helm: {chart: 'https://ok.test/nginx-1.tgz'}}":               "",
		"{serviceAccount: a, helm: {chart: 'https://bad.test/nginx-1.tgz'}}":              "the location of helm.chart",
	} {
		_, err := rules.HelmOp(&fleet.HelmOp{Spec: *decode[fleet.HelmOpSpec](t, spec)})
		expect(t, spec, err, want)
	}
}

func TestDefaults(t *testing.T) {
	rules := rulesOf(t, `
- {metadata: {name: b}, helmOp: {defaultServiceAccount: late, defaultHelmSecretName: login}}
- {metadata: {name: a}, allowedServiceAccounts: [x], helmOp: {defaultServiceAccount: early}, gitRepo: {defaultServiceAccount: policy, defaultClientSecretName: key}}`,
		`[{metadata: {name: z}, defaultServiceAccount: restriction}]`)
	original := &fleet.HelmOp{}
	op, err := rules.HelmOp(original)
	if err != nil || op.Spec.ServiceAccount != "early" || op.Spec.HelmSecretName != "login" || original.Spec.ServiceAccount != "" {
		t.Errorf("%+v, %v", op, err)
	}
	repo, err := rules.GitRepo(&fleet.GitRepo{})
	if err != nil || repo.Spec.ServiceAccount != "restriction" || repo.Spec.ClientSecretName != "key" {
		t.Errorf("%+v, %v", repo, err)
	}
}

func TestGitRepo(t *testing.T) {
	rules := rulesOf(t, `[{metadata: {name: p}, gitRepo: {allowedRepoPatterns: [whole, "a)|(b"]}}]`,
		`[{metadata: {name: r}, allowedRepoPatterns: [part], allowedTargetNamespaces: [apps], allowedClientSecretNames: [key]}]`)
	for spec, want := range map[string]string{
		"{repo: whole, targetNamespace: apps}":                          "",
		"{repo: in-part-only, targetNamespace: apps}":                   "",
		"{repo: a-whole, targetNamespace: apps}":                        "a pattern of Policy p is invalid",
		"{repo: whole}":                                                 "GitRepoRestriction r limits target namespaces",
		"{repo: whole, targetNamespace: kube-system}":                   `targetNamespace "kube-system"`,
		"{repo: whole, targetNamespace: apps, clientSecretName: other}": `clientSecretName "other"`,
	} {
		_, err := rules.GitRepo(&fleet.GitRepo{Spec: *decode[fleet.GitRepoSpec](t, spec)})
		expect(t, spec, err, want)
	}
}

func TestOptions(t *testing.T) {
	rules := rulesOf(t, `[{metadata: {name: p}, requireServiceAccount: true}]`,
		`[{metadata: {name: r}, allowedServiceAccounts: [a], allowedTargetNamespaceSelector: {matchLabels: {team: a}}}]`)
	fromGit := rules.For(decode[fleet.Bundle](t, `metadata: {labels: {fleet.cattle.io/repo-name: repo}}`))
	options := decode[fleet.BundleDeploymentOptions](t, `{serviceAccount: a, namespace: apps, createNamespace: true}`)
	expect(t, "allowed", fromGit.Options(options, false), "")
	want := decode[fleet.BundleDeploymentOptions](t, `{serviceAccount: a, namespace: apps, createNamespace: false, allowedTargetNamespaceSelector: {matchLabels: {team: a}}}`)
	if diff := cmp.Diff(want, options); diff != "" {
		t.Error(diff)
	}
	admin := &fleet.BundleDeploymentOptions{ServiceAccount: "admin"}
	expect(t, "an override in fleet.yaml", fromGit.Options(admin, false), `serviceAccount "admin"`)
	expect(t, "a Bundle without a GitRepo", rules.For(&fleet.Bundle{}).Options(admin, false), "")
	expect(t, "no account", rules.Options(&fleet.BundleDeploymentOptions{}, true), "requires a service account")

	untouched := &fleet.BundleDeploymentOptions{}
	expect(t, "no rules", Rules{}.Options(untouched, false), "")
	if diff := cmp.Diff(&fleet.BundleDeploymentOptions{}, untouched); diff != "" {
		t.Error(diff)
	}
}
