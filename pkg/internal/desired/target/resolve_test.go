package target

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

func edge(t testing.TB) *fleet.Cluster {
	return decode[fleet.Cluster](t, `
metadata:
  name: edge
  namespace: ws
  labels: {env: prod, management.cattle.io/cluster-display-name: Edge, provider.cattle.io/x: hidden}
  annotations: {owner: ops, kubectl.kubernetes.io/last-applied-configuration: hidden, fleet.cattle.io/x: hidden}
spec: {templateValues: {replicas: 3}}`)
}

func someGroups(t testing.TB) []*fleet.ClusterGroup {
	return *decode[[]*fleet.ClusterGroup](t, `
- {metadata: {name: prod, namespace: ws, labels: {tier: gold}}, spec: {selector: {matchLabels: {env: prod}}}}
- {metadata: {name: also, namespace: ws, labels: {tier: tin}}, spec: {selector: {matchLabels: {env: prod}}}}
- {metadata: {name: dev, namespace: ws, labels: {tier: iron}}, spec: {selector: {matchLabels: {env: dev}}}}
- {metadata: {name: nobody, namespace: ws}}`)
}

func TestMatchersAndWhyTheyMiss(t *testing.T) {
	for matcher, why := range map[string]string{
		`clusterName: edge`:   "",
		`clusterName: Edge`:   "",
		`clusterSelector: {}`: "",
		`clusterGroup: prod`:  "",
		`{clusterGroup: prod, clusterGroupSelector: {matchLabels: {tier: gold}}}`: "",
		`clusterGroupSelector: {matchLabels: {tier: tin}}`:                        "",

		`{}`:                   "it has no clusterName, clusterSelector, clusterGroup or clusterGroupSelector, so it matches nothing",
		`clusterName: other`:   "clusterName is other",
		`clusterGroup: dev`:    "ClusterGroup dev needs env=dev, and the cluster has env=prod",
		`clusterGroup: nobody`: "ClusterGroup nobody has no selector, so it has no members",
		`clusterGroup: gone`:   "there is no ClusterGroup gone in namespace ws",
		`{clusterName: edge, clusterSelector: {matchLabels: {env: prod, gpu: a}}}`:        "clusterSelector needs gpu=a, and the cluster has no label gpu",
		`{clusterGroup: prod, clusterGroupSelector: {matchLabels: {tier: tin}}}`:          "clusterGroupSelector needs tier=tin, and ClusterGroup prod has tier=gold",
		`clusterGroupSelector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}`: "clusterGroupSelector needs !tier, which none of the cluster's groups (also, prod) has",
	} {
		spec := &fleet.BundleSpec{Targets: []fleet.BundleTarget{{ClusterMatcher: *decode[fleet.ClusterMatcher](t, matcher)}}}
		out, err := Resolve(spec, edge(t), someGroups(t))
		if got := out.Steps[0].Why(edge(t), someGroups(t)); err != nil || out.Deploy != (why == "") || got != why {
			t.Errorf("%s: deploy %v, %v, because %q", matcher, out.Deploy, err, got)
		}
	}
}

func TestAGrouplessClusterHasEmptyGroupLabels(t *testing.T) {
	alone := decode[fleet.Cluster](t, `metadata: {name: alone, namespace: ws}`)
	for matcher, want := range map[string]bool{
		`clusterGroupSelector: {}`: true,
		`clusterGroupSelector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}`: true,
		`clusterGroupSelector: {matchLabels: {tier: gold}}`:                               false,
		`{clusterGroup: prod, clusterGroupSelector: {}}`:                                  false,
	} {
		if got, err := Matches(*decode[fleet.ClusterMatcher](t, matcher), alone, someGroups(t)); got != want || err != nil {
			t.Errorf("%s: %v, %v", matcher, got, err)
		}
	}
}

func TestABrokenSelectorIsAnErrorOnlyWhereItMatters(t *testing.T) {
	groups := append(someGroups(t), decode[fleet.ClusterGroup](t, `{metadata: {name: broken, namespace: ws}, spec: {selector: {matchExpressions: [{key: a, operator: Is}]}}}`))
	for targets, want := range map[string]string{
		`[{clusterGroup: prod}]`:                           "",
		`[{name: a, clusterGroup: broken}]`:                "target a: the selector of ClusterGroup broken is invalid",
		`[{clusterSelector: {matchLabels: {"a b": "c"}}}]`: "target 0: clusterSelector is invalid",
	} {
		_, err := Resolve(decode[fleet.BundleSpec](t, "targets: "+targets), edge(t), groups)
		if (want == "") != (err == nil) || err != nil && (!strings.HasPrefix(err.Error(), want) || !fault.IsPermanent(err)) {
			t.Errorf("%s: %v", targets, err)
		}
	}
}

func TestWhichTargetsApply(t *testing.T) {
	const (
		a          = `{name: a, clusterGroup: prod, yaml: {overlays: [a]}, namespaceLabels: {a: a}}`
		b          = `{name: b, clusterName: edge, yaml: {overlays: [b]}, namespaceLabels: {b: b}}`
		all        = `{name: all, clusterSelector: {}, yaml: {overlays: [all]}, namespaceLabels: {all: all}}`
		miss       = `{name: miss, clusterGroup: dev, yaml: {overlays: [miss]}, namespaceLabels: {miss: miss}}`
		skip       = `{name: skip, clusterName: edge, doNotDeploy: true}`
		restricted = "targetRestrictions: [{clusterSelector: {}}]\n"
		allMatches = "targetCustomizationMode: AllMatches\n"
	)
	for name, c := range map[string]struct {
		head          string
		targets, want []string
	}{
		"no targets":                        {"", nil, nil},
		"the first match":                   {"", []string{miss, a, b}, []string{"a"}},
		"AllMatches needs restrictions":     {allMatches, []string{a, b}, []string{"a"}},
		"doNotDeploy first":                 {"", []string{skip, a}, nil},
		"doNotDeploy later":                 {"", []string{a, skip}, []string{"a"}},
		"a customization replaces":          {restricted, []string{miss, a, b, all}, []string{"a"}},
		"no customization matches":          {restricted, []string{miss, all}, []string{"all"}},
		"customizations select nothing":     {restricted, []string{a, miss}, nil},
		"a restriction must match":          {"targetRestrictions: [{clusterGroup: dev}]\n", []string{all}, nil},
		"all customizations, in order":      {restricted + allMatches, []string{b, miss, a, all}, []string{"all", "b", "a"}},
		"an applied customization excludes": {restricted + allMatches, []string{a, skip, all}, nil},
		"an unapplied one does not":         {restricted, []string{a, skip, all}, []string{"a"}},
		"the selected target excludes":      {restricted, []string{a, skip}, nil},
		"more restrictions than targets":    {"targetRestrictions: [{clusterGroup: dev}, {clusterGroup: prod}]\n", []string{a}, []string{"a"}},
	} {
		out, err := Resolve(decode[fleet.BundleSpec](t, c.head+"targets: ["+strings.Join(c.targets, ",")+"]"), edge(t), someGroups(t))
		if err != nil || out.Deploy != (c.want != nil) {
			t.Errorf("%s: deploy %v, %v", name, out.Deploy, err)
		} else if out.Deploy && (!slices.Equal(out.Options.YAML.Overlays, c.want) || len(out.Options.NamespaceLabels) != len(c.want)) {
			t.Errorf("%s: got %v and %v, want %v", name, out.Options.YAML.Overlays, out.Options.NamespaceLabels, c.want)
		}
	}
}

const layered = `
helm:
  values: {env: global.fleet.clusterLabels.env, name: "${ .ClusterName }", db: {host: a, port: 1}, low: 1}
  valuesFiles: [folded.yaml]
  templateValues: {db: "replicas: ${ .ClusterValues.replicas }", seen: "${ keys .ClusterLabels .ClusterAnnotations | toJson }"}
targets:
- {name: all, clusterSelector: {}, helm: {values: {low: null}}}`

func TestValuesPerCluster(t *testing.T) {
	spec := decode[fleet.BundleSpec](t, layered)
	out, err := Resolve(spec, edge(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	want := decode[options](t, `helm: {values: {env: prod, name: edge, db: {replicas: 3}, low: null, seen: [env, management.cattle.io/cluster-display-name, owner]}}`)
	if diff := cmp.Diff(*want, out.Options); diff != "" {
		t.Error(diff)
	}
	origins := map[string]string{}
	for _, origin := range values.Origins(out.Layers) {
		origins[origin.Path] = origin.Layer
	}
	if diff := cmp.Diff(map[string]string{"env": "templating", "name": "templating", "db.replicas": "helm.templateValues", "seen": "helm.templateValues", "low": "target all"}, origins); diff != "" {
		t.Error(diff)
	}

	spec.Targets[0].Helm.DisablePreProcess = true
	out, err = Resolve(spec, edge(t), nil)
	want = decode[options](t, `helm: {disablePreProcess: true, values: {env: prod, name: "${ .ClusterName }", db: {host: a, port: 1}, low: null}}`)
	if diff := cmp.Diff(*want, out.Options); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestOneClustersTemplateErrorIsItsOwn(t *testing.T) {
	resolver := NewResolver(decode[fleet.BundleSpec](t, layered))
	bare := decode[fleet.Cluster](t, `metadata: {name: bare}`)
	if out, err := resolver.Resolve(bare, nil); !out.Deploy || !fault.IsPermanent(err) || !strings.Contains(err.Error(), "helm.templateValues.db") {
		t.Errorf("deploy %v, %v", out.Deploy, err)
	}
	// Having no labels does not turn templating off.
	bare.Spec = edge(t).Spec
	if out, err := resolver.Resolve(bare, nil); err != nil || !strings.Contains(string(out.Options.Helm.Values.Raw), `"env":"","low":null,"name":"bare"`) {
		t.Errorf("%s, %v", out.Options.Helm.Values.Raw, err)
	}
}

func randomMatcher(r *rand.Rand) fleet.ClusterMatcher {
	pick := func(words ...string) string { return words[r.IntN(len(words))] }
	m := fleet.ClusterMatcher{ClusterName: pick("", "", "c0", "c1"), ClusterGroup: pick("", "", "prod", "dev", "gone")}
	if r.IntN(2) == 0 {
		m.ClusterSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"env": pick("prod", "dev")}}
	}
	return m
}

func TestTargetingProperties(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	groups := someGroups(t)
	for range 300 {
		selecting := &fleet.BundleSpec{BundleDeploymentOptions: randomOptions(r)}
		customized := selecting.DeepCopy()
		customized.TargetCustomizationMode = []fleet.TargetCustomizationMode{fleet.FirstMatch, fleet.AllMatches}[r.IntN(2)]
		for range r.IntN(4) {
			customized.Targets = append(customized.Targets, fleet.BundleTarget{ClusterMatcher: randomMatcher(r), BundleDeploymentOptions: randomOptions(r)})
		}
		for range 1 + r.IntN(3) {
			entry := fleet.BundleTarget{ClusterMatcher: randomMatcher(r), BundleDeploymentOptions: randomOptions(r)}
			selecting.Targets, customized.Targets = append(selecting.Targets, entry), append(customized.Targets, entry)
			customized.TargetRestrictions = append(customized.TargetRestrictions, fleet.Selection{ClusterMatcher: entry.ClusterMatcher})
		}
		before, shared := customized.DeepCopy(), NewResolver(customized)
		for i := range 6 {
			c := &fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: fmt.Sprint("c", i%2), Labels: map[string]string{"env": []string{"prod", "dev", "lab"}[i%3]}}}
			plain, errPlain := Resolve(selecting, c, groups)
			fresh, errFresh := Resolve(customized, c, groups)
			cached, errCached := shared.Resolve(c, groups)
			if errPlain != nil || errFresh != nil || errCached != nil {
				t.Fatal(errPlain, errFresh, errCached)
			}
			anyMatch := slices.ContainsFunc(selecting.Targets, func(entry fleet.BundleTarget) bool {
				ok, _ := Matches(entry.ClusterMatcher, c, groups)
				return ok
			})
			if plain.Deploy != anyMatch || fresh.Deploy != anyMatch {
				t.Fatalf("a target matches: %v, but deploy is %v, and %v with customizations", anyMatch, plain.Deploy, fresh.Deploy)
			}
			if !reflect.DeepEqual(fresh, cached) {
				t.Fatalf("a Resolver differs from Resolve: %s", cmp.Diff(fresh.Options, cached.Options))
			}
			clear(cached.Options.NamespaceLabels)
		}
		if !reflect.DeepEqual(before, customized) {
			t.Fatal("resolving changed the spec")
		}
	}
}

func TestNamespaces(t *testing.T) {
	bundle := decode[fleet.Bundle](t, `metadata: {namespace: team, labels: {share: "true"}}`)
	mappings := *decode[[]*fleet.BundleNamespaceMapping](t, `
- {metadata: {namespace: team}, bundleSelector: {matchLabels: {share: "true"}}, namespaceSelector: {matchLabels: {open: "true"}}}
- {metadata: {namespace: team}, bundleSelector: {matchLabels: {share: "false"}}, namespaceSelector: {}}
- {metadata: {namespace: team}, namespaceSelector: {}}
- {metadata: {namespace: team}, bundleSelector: {}}
- {metadata: {namespace: other}, bundleSelector: {}, namespaceSelector: {}}`)
	namespaces := *decode[[]*corev1.Namespace](t, `[{metadata: {name: team, labels: {open: "true"}}}, {metadata: {name: open, labels: {open: "true"}}}, {metadata: {name: closed}}]`)
	if got, err := Namespaces(bundle, mappings, namespaces); err != nil || !slices.Equal(got, []string{"open", "team"}) {
		t.Errorf("%v, %v", got, err)
	}
}

func BenchmarkThousandClusters(b *testing.B) {
	var bulk strings.Builder
	for i := range 100 {
		fmt.Fprintf(&bulk, "key%d: {image: registry.example.com/app, limits: {cpu: 100m, memory: 1Gi}},", i)
	}
	for name, extra := range map[string]string{"plain": "edge", "templated": "${ .ClusterName }"} {
		spec := decode[fleet.BundleSpec](b, fmt.Sprintf("{helm: {values: {app: {%s}, name: %q}}, targets: [{clusterGroup: dev}, {clusterGroup: prod}]}", bulk.String(), extra))
		cluster, groups := edge(b), someGroups(b)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				resolver := NewResolver(spec)
				for range 1000 {
					if _, err := resolver.Resolve(cluster, groups); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
