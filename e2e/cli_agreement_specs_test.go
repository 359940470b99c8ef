package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// A randomSpec is one generated object, with any that belong to it.
type randomSpec struct {
	kind, name, file string
	// failure is what the server is to report, and is empty for a valid spec.
	failure string
}

// specInputs are what the specs refer to. $CA is the authority of $PRIVATE, and $OTHER_CA is not.
const specInputs = `
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: reader, password: chart-password, cacerts: $CA}}
---
{apiVersion: v1, kind: Secret, metadata: {name: other-ca}, stringData: {username: reader, password: chart-password, cacerts: $OTHER_CA}}
---
{apiVersion: v1, kind: Secret, metadata: {name: unlisted}, stringData: {username: reader, password: chart-password}}
---
{apiVersion: v1, kind: Secret, metadata: {name: private}, stringData: {values.yaml: "token: kept-private"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {values.yaml: "{size: 9, nested: {from: settings}}"}}
---
{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: prod}, spec: {selector: {matchLabels: {env: prod}}}}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Policy
metadata: {name: rules}
allowedServiceAccounts: [$NS, Not_A_Name]
helmOp:
  defaultServiceAccount: "$DEFAULT_ACCOUNT"
  allowedHelmSecretNames: [login, other-ca, one-kubeconfig, absent]
  allowedChartPatterns: [app]
`

// A specMistake makes a HelmOp fail, at its top level or in a target for the cluster "two".
type specMistake struct{ top, target, failure string }

var specMistakes = []specMistake{
	{target: "serviceAccount: Not_A_Name", failure: "is not a name"},
	{target: "serviceAccount: unlisted", failure: "is not allowed by Policy"},
	{target: "helm: {version: 9.x}", failure: "no exact version"},
	{target: "helm: {values: {zone: '${ .ClusterLabels.absent }'}}", failure: "helm.values.zone"},
	{target: "downstreamResources: [{kind: Secret, name: one-kubeconfig}]", failure: "refusing to copy"},
	{top: "helmSecretName: one-kubeconfig", failure: "a Cluster's kubeconfig"},
	{top: "helmSecretName: unlisted", failure: "is not allowed by Policy"},
	{top: "helmSecretName: absent", failure: `"absent" not found`},
}

type specGenerator struct {
	*rand.Rand
	specs []randomSpec
}

// randomSpecs returns some valid HelmOps, one with each mistake, and a few objects of the other kinds.
func randomSpecs(random *rand.Rand) []randomSpec {
	g := &specGenerator{Rand: random}
	for range 8 {
		g.helmOp(specMistake{})
	}
	for _, mistake := range specMistakes {
		g.helmOp(mistake)
	}
	// Only a Bundle that is written by hand can have a CA bundle, or a login that no HelmOp's Policy check has seen.
	g.bundle("helmOpSecretName: other-ca, helmOpCABundle: $ENCODED_CA", "")
	g.bundle("helmOpSecretName: unlisted, helmOpCABundle: $ENCODED_CA", "is not allowed by Policy")
	g.helmChart("", "")
	g.helmChart("", "")
	g.helmChart("timeout: soon", "timeout")
	g.add("GitRepo", "repo: $GIT, targets: ["+g.pick("{clusterSelector: {}}", "{clusterGroup: prod}")+"]", "")
	return g.specs
}

func (g *specGenerator) add(kind, spec, failure string) *randomSpec {
	apiVersion, name := "fleet.cattle.io/v1alpha1", fmt.Sprintf("spec-%02d", len(g.specs))
	if kind == "HelmChart" {
		apiVersion = "helm.cattle.io/v1"
	}
	file := fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}}\n", apiVersion, kind, name, spec)
	g.specs = append(g.specs, randomSpec{kind: kind, name: name, file: file, failure: failure})
	return &g.specs[len(g.specs)-1]
}

func (g *specGenerator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// joinFields makes the inside of a YAML map or list from the parts that are not empty.
func joinFields(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func (g *specGenerator) values(more ...string) string {
	return "{" + joinFields(append(more,
		fmt.Sprint("size: ", g.IntN(5)),
		g.pick("", "nested: {a: 1}", "nested: {b: [x, z]}", "nested: null"),
		g.pick("", "", "big: 9007199254740993", "text: '1.10'"),
		g.pick("", "", "objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}-extra'}}]"),
	)...) + "}"
}

func (g *specGenerator) version() string {
	return g.pick("version: 1.0.0", "version: 1.x", "version: '<1.1'", "version: '>=1.0.0'", "")
}

func (g *specGenerator) target(matcher string) string {
	return "{" + joinFields(
		matcher,
		g.pick("", "helm: {values: "+g.values()+"}", "helm: {"+g.version()+"}"),
		g.pick("", "", "serviceAccount: $NS"),
	) + "}"
}

func (g *specGenerator) helmOp(mistake specMistake) {
	repo, login := "repo: $REPO", mistake.top
	if login == "" && g.IntN(3) == 0 {
		repo, login = "repo: $PRIVATE", "helmSecretName: login"
	}
	var copies, valuesFrom []string
	if g.IntN(2) == 0 {
		copies = append(copies, "{kind: ConfigMap, name: settings}")
		valuesFrom = append(valuesFrom, g.pick("", "{configMapKeyRef: {name: settings}}"))
	}
	if g.IntN(3) == 0 {
		copies = append(copies, "{kind: secret, name: private}")
		valuesFrom = append(valuesFrom, g.pick("", "{secretKeyRef: {name: private}}"))
	}
	first := g.pick("", g.target("clusterName: one"), "{clusterName: one, doNotDeploy: true}")
	if mistake.target != "" {
		first = "{clusterName: two, " + mistake.target + "}"
	}
	last := g.target(g.pick("clusterSelector: {}", "clusterSelector: {matchLabels: {env: prod}}", "clusterGroup: prod"))
	helm := joinFields(repo, "chart: app", g.version(), "valuesFrom: ["+joinFields(valuesFrom...)+"]",
		"values: "+g.values(g.pick("", "where: '${ .ClusterName }'", "env: '${ .ClusterLabels.env }'")))
	g.add("HelmOp", joinFields(
		"defaultNamespace: $NS", login, "helm: {"+helm+"}",
		"downstreamResources: ["+joinFields(copies...)+"]", "targets: ["+joinFields(first, last)+"]",
	), mistake.failure)
}

func (g *specGenerator) bundle(download, failure string) {
	g.add("Bundle", joinFields(
		"defaultNamespace: $NS", "helmOpOptions: {"+download+"}", "targets: [{clusterSelector: {}}]",
		"helm: {repo: $PRIVATE, chart: app, version: 1.0.0, values: "+g.values()+"}",
	), failure)
}

// helmChart names an exact version, since "drover render" shows the one that a HelmChart's next upgrade would take.
func (g *specGenerator) helmChart(mistake, failure string) {
	spec := g.add("HelmChart", joinFields(
		"repo: $REPO, chart: app", g.pick("version: 1.0.0", "version: 1.1.0"), mistake, "values: "+g.values(),
		g.pick("", "set: {size: 7}", "set: {nested.c: 'true'}"),
		g.pick("", "valuesSecrets: [{name: private, keys: [values.yaml]}]"),
	), failure)
	if g.IntN(2) == 0 {
		spec.file += fmt.Sprintf("---\n{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: %s}, spec: {values: %s}}\n",
			spec.name, g.values())
	}
}
