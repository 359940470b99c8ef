package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// A forecast is what "drover diff -o json" prints.
type forecast struct {
	Releases []struct {
		Outcomes []struct {
			Action, Release string
			Clusters        []string
			Changes         []struct{ Action, Kind, Namespace, Name, Diff string }
		}
	}
}

// events lists what is to happen as "cluster: action Kind namespace/name".
func (f forecast) events() (events []string) {
	for _, release := range f.Releases {
		for _, outcome := range release.Outcomes {
			for _, id := range outcome.Clusters {
				cluster := id[strings.Index(id, "/")+1:]
				if outcome.Action == "upgrade" {
					events = append(events, fmt.Sprintf("%s: upgrade %s", cluster, outcome.Release))
				}
				for _, c := range outcome.Changes {
					if c.Action != "keep" {
						events = append(events, fmt.Sprintf("%s: %s %s %s/%s", cluster, c.Action, c.Kind, c.Namespace, c.Name))
					}
				}
			}
		}
	}
	slices.Sort(events)
	return slices.Compact(events)
}

var addedEntry = regexp.MustCompile(`(?m)^\+(  (?:values|version|values\.yaml): .*)$`)

// contents checks that each entry that a diff adds to a ConfigMap is there as shown.
func (f forecast) contents(t *testing.T, places map[string]framework.Client) (checks []framework.Check) {
	for _, release := range f.Releases {
		for _, outcome := range release.Outcomes {
			for _, c := range outcome.Changes {
				for _, line := range addedEntry.FindAllStringSubmatch(c.Diff, -1) {
					var entry map[string]string
					framework.NoError(t, yaml.Unmarshal([]byte(line[1]), &entry))
					for key, value := range entry {
						for _, id := range outcome.Clusters {
							checks = append(checks, framework.Matches(places[id[strings.Index(id, "/")+1:]].In(c.Namespace), c.Name, func(got *corev1.ConfigMap) error {
								return framework.Expect(got.Data[key] == value, "%s is %q, and the diff showed %q", key, got.Data[key], value)
							}))
						}
					}
				}
			}
		}
	}
	return checks
}

// A census is the identity and content of each object on some clusters.
type census map[[2]string]struct{ uid, content string }

func takeCensus(t *testing.T, places map[string]framework.Client) census {
	t.Helper()
	all := census{}
	for cluster, p := range places {
		for _, namespace := range []string{p.NS, p.NS + "-b"} {
			for _, kind := range []string{"ConfigMap", "Secret", "Deployment"} {
				client, err := p.API.Resource(kind, namespace)
				framework.NoError(t, err)
				found, err := client.List(t.Context(), metav1.ListOptions{})
				framework.NoError(t, err)
				for _, o := range found.Items {
					name, content := kind+" "+namespace+"/"+o.GetName(), framework.ToJSON([]any{o.Object["data"], o.Object["spec"]})
					switch labels := o.GetLabels(); {
					case labels["owner"] == "helm" && labels["status"] == "deployed":
						all[[2]string{cluster, "release " + namespace + "/" + labels["name"]}] = struct{ uid, content string }{"", labels["version"]}
					case labels["owner"] != "helm" && o.GetName() != "kube-root-ca.crt" && !strings.HasPrefix(o.GetName(), "chart-values-"):
						all[[2]string{cluster, name}] = struct{ uid, content string }{string(o.GetUID()), content}
					}
				}
			}
		}
	}
	return all
}

func (before census) eventsUntil(after census) (events []string) {
	note := func(key [2]string, action string) {
		if release, isRelease := strings.CutPrefix(key[1], "release "); !isRelease {
			events = append(events, fmt.Sprintf("%s: %s %s", key[0], action, key[1]))
		} else if action == "change" {
			events = append(events, fmt.Sprintf("%s: upgrade %s", key[0], release))
		}
	}
	for key, now := range after {
		switch was, existed := before[key]; {
		case !existed:
			note(key, "create")
		case was.uid != now.uid:
			note(key, "recreate")
		case was.content != now.content:
			note(key, "change")
		}
	}
	for key := range before {
		if _, remains := after[key]; !remains {
			note(key, "prune")
		}
	}
	slices.Sort(events)
	return events
}

// predict runs diff, makes the change, and checks that exactly what was planned happens.
func predict(c *framework.Terminal, step string, places map[string]framework.Client, change func(), stdin string, args ...string) {
	t := c.Workspace.T
	t.Helper()
	args = append([]string{"diff", "-o", "json"}, args...)
	var f forecast
	framework.NoError(t, json.Unmarshal([]byte(c.Run(1, stdin, args...).Stdout), &f))
	planned, before := f.events(), takeCensus(t, places)
	if len(planned) == 0 {
		t.Fatalf("%s: nothing is planned", step)
	}
	asPlanned := func() error {
		happened := before.eventsUntil(takeCensus(t, places))
		return framework.Expect(slices.Equal(planned, happened), "%s: planned\n  %s\nand saw\n  %s", step, strings.Join(planned, "\n  "), strings.Join(happened, "\n  "))
	}
	change()
	c.Workspace.Eventually(asPlanned)
	c.Workspace.Barrier()
	c.Workspace.Now(append(f.contents(t, places), asPlanned)...)
	c.Run(0, stdin, args...)
}

func TestDiffPredictsWhatTheServerDoes(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one", "env=dev"), w.Cluster("two", "env=prod")
	places := map[string]framework.Client{"one": one.Client, "two": two.Client}
	w.Repo.Publish(sandbox.App("app", "2.0.0"))
	w.Secret("login", "password", "first")
	w.ConfigMap("settings", "values.yaml", "level: 1")
	c := framework.NewTerminal(w)

	const (
		login   = "downstreamResources: [{kind: Secret, name: login}]"
		all     = "targets: [{clusterSelector: {}}]"
		objects = "objects: [{apiVersion: v1, kind: Secret, metadata: {name: own}, type: %s}, {apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}]"
	)
	web := func(namespace, helm string, rest ...string) string {
		return helmOpFile("web", fmt.Sprintf("{defaultNamespace: %s, helm: {repo: $REPO, chart: app, %s}, %s}", namespace, helm, strings.Join(rest, ", ")))
	}
	fed := web("$NS", "version: 2.0.0, valuesFrom: [{configMapKeyRef: {name: settings}}]", "downstreamResources: [{kind: configmap, name: settings}]", "targets: [{clusterGroup: chosen}]")
	group := "apiVersion: fleet.cattle.io/v1alpha1\nkind: ClusterGroup\nmetadata: {name: chosen}\nspec: {selector: {matchLabels: {env: %s}}}\n"
	other := helmOpFile("other", "{defaultNamespace: $NS, helm: {repo: $REPO, chart: app, version: 1.0.0}, "+login+", targets: [{clusterName: one}]}")
	for _, step := range []struct{ name, file string }{
		{"a first install", web("$NS", "version: 1.0.0, values: {workload: ready}", login, "targets: [{clusterName: one}]")},
		{"a cluster is gained", web("$NS", "version: 1.0.0, values: {workload: ready}", login, all)},
		{"values per cluster, and new objects", web("$NS", "version: 1.0.0, values: {name: '${ .ClusterName }', "+fmt.Sprintf(objects, "Opaque", "a")+"}", login, all)},
		{"a constraint, a new type and a new name", web("$NS", "version: '>=1.0.0', values: {"+fmt.Sprintf(objects, "example.com/other", "b")+"}", login, all)},
		{"a forced upgrade", web("$NS", "version: '>=1.0.0', values: {"+fmt.Sprintf(objects, "example.com/other", "b")+"}", login, all, "forceSyncGeneration: 1")},
		{"a second release shares the copy", other},
		{"the source is rotated", "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: second}\n"},
		{"a cluster is lost, and a shared copy let go", fmt.Sprintf(group, "dev") + "---\n" + fed},
		{"a copy that feeds the values changes", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {values.yaml: 'level: 2'}\n"},
		{"the group changes", fmt.Sprintf(group, "prod")},
		{"the namespace moves", strings.Replace(fed, "defaultNamespace: $NS", "defaultNamespace: $NS-b", 1)},
	} {
		predict(c, step.name, places, func() {
			w.Apply(step.file)
			c.Run(0, "", "status", "--wait", "--timeout", "1m")
		}, step.file, "-f", "-")
	}
	for name, file := range map[string]string{"web": fed, "other": other} {
		predict(c, "deleting "+name, places, func() {
			w.Delete("HelmOp", name)
			w.Eventually(w.Absent("HelmOp", name))
		}, file, "--delete", "-f", "-")
	}
}

func TestDiffPredictsHelmChartsAndTheirConfigs(t *testing.T) {
	w := framework.NewWorkspace(t)
	c, places := framework.NewTerminal(w), map[string]framework.Client{"this cluster": w.Client}
	const head = "apiVersion: helm.cattle.io/v1\nmetadata: {name: web}\n"
	chart := head + "kind: HelmChart\nspec: {repo: $REPO, chart: app, set: {replicas: 2}}\n"
	config := head + "kind: HelmChartConfig\nspec: {valuesContent: '{level: DEBUG, workload: ready}'}\n"

	c.Run(0, config, "diff", "-f", "-").MustSay(t, "its HelmChartConfig has no effect")
	predict(c, "the chart", places, func() { w.Apply(chart); w.Eventually(w.Ready("HelmChart", "web")) }, chart, "-f", "-")
	predict(c, "its Config", places, func() { w.Apply(config) }, config, "-f", "-")
	w.Eventually(w.Field("HelmChart", "web", ".status.revision", "2"))
	c.Golden("explain-helmchart", c.Run(0, "", "explain", "hc/web"))
	c.Golden("diff-config-deleted", c.Run(1, config, "diff", "--delete", "-f", "-"))
	predict(c, "deleting the Config", places, func() { w.Delete("HelmChartConfig", "web") }, config, "--delete", "-f", "-")
	// A newer version alone upgrades nothing, and the next upgrade takes it.
	w.Repo.Publish(sandbox.App("app", "1.1.0"))
	c.Run(0, chart, "diff", "-f", "-")
	c.Run(1, config, "diff", "-f", "-").MustSay(t, "+  version: 1.1.0")
	claimed := strings.Replace(chart, "{name: web}", "{name: theirs, annotations: {helmcharts.cattle.io/managed-by: other}}", 1)
	c.Run(0, claimed, "diff", "-f", "-").MustSay(t, `managed by "other"`)
	c.Run(1, claimed, "diff", "-f", "-", "--controller-name", "other").MustSay(t, "install on")
	c.Run(2, strings.Replace(chart, "spec: {", "spec: {targetNamespace: $NS-absent, ", 1), "diff", "-f", "-").MustSay(t, "set createNamespace")

	// What runs under a broken spec is known from Helm's record.
	w.Eventually(w.Field("HelmChart", "web", ".status.revision", "3"))
	w.Patch("HelmChart", "web", `{"spec": {"timeout": "soon"}}`)
	mended := c.Run(1, strings.Replace(chart, "replicas: 2", "replicas: 3", 1), "diff", "-f", "-")
	mended.MustSay(t, "change ConfigMap")
	mended.MustNotSay(t, "create ConfigMap")
	predict(c, "deleting the chart", places, func() {
		w.Delete("HelmChart", "web")
		w.Eventually(w.Absent("HelmChart", "web"))
	}, chart, "--delete", "-f", "-")
}

func TestDiffPredictsAFolder(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one", "env=dev"), w.Cluster("two", "env=prod")
	c, places := framework.NewTerminal(w), map[string]framework.Client{"one": one.Client, "two": two.Client}
	apply := func() {
		command := w.Drover("apply", "-n", "$NS", "shop", ".")
		command.Dir = c.Dir
		command.Output()
		c.Run(0, "", "status", "--wait", "--timeout", "1m")
	}
	const fleetYAML = "defaultNamespace: $NS\nhelm: {values: {kept: open-text, password: %s}}\ntargets: [{clusterName: one, helm: {values: {size: %d}}}, {clusterSelector: {}}]\n"
	c.Write("web/fleet.yaml", fmt.Sprintf(fleetYAML, "stored-before", 1))
	c.Write("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}")
	c.Write("web/templates/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {values: {{ toJson .Values | quote }} }}")
	c.Write("raw/fleet.yaml", "defaultNamespace: $NS\ntargets: [{clusterName: two}]")
	c.Write("raw/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: raw}}")
	predict(c, "new folders", places, apply, "", "--name", "shop", ".")

	// Whether a GitRepo owns the Bundles decides whether they are listed, so a failure to tell must not hide them.
	restore := c.Proxy.Inject(sandbox.Fault{Path: "/gitrepos/shop", Status: 500})
	c.Run(1, "", "status").MustSay(t, "reading GitRepo shop")
	restore()

	c.Run(0, "", "diff", "web")
	c.Run(1, "", "diff", "--name", "shop", "web").MustSay(t, "shop-raw")

	c.Write("web/fleet.yaml", fmt.Sprintf(fleetYAML, "written-now", 2))
	c.Write("raw/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: renamed}}")
	// The Bundle's values are in a Secret, so only what the folder also says is shown.
	shown := c.Run(1, "", "diff", ".")
	shown.MustSay(t, "open-text", "written-now")
	shown.MustNotSay(t, "stored-before")
	c.Run(0, "", "explain", "bundle/shop-web").MustNotSay(t, "stored-before", "open-text")
	predict(c, "edited folders, found by their Bundles", places, apply, "", ".")
}

func TestDiffMergesAsKubectlApplyDoes(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	c := framework.NewTerminal(w)
	file := func(values string) string {
		return helmOpFile("web", "{defaultNamespace: $NS, helm: {repo: $REPO, chart: app, values: "+values+"}, targets: [{clusterName: one}]}")
	}
	// This is what kubectl leaves after an apply, and a patch by someone else.
	last, err := sandbox.Decode(w.Expand(file("{dropped: 1}")))
	framework.NoError(t, err)
	last[0].SetAnnotations(map[string]string{})
	w.Apply(file("{dropped: 1, patched: 1}"))
	w.Patch("HelmOp", "web", framework.ToJSON(map[string]any{"metadata": map[string]any{"annotations": map[string]string{
		"kubectl.kubernetes.io/last-applied-configuration": framework.ToJSON(last[0].Object), "drover.io/max-removals": "0",
	}}}))
	w.Eventually(one.Deployed("web", 1), w.Ready("HelmOp", "web"))

	// The server keeps its version until the spec changes.
	w.Repo.Publish(sandbox.App("app", "1.1.0"))
	c.Run(0, file("{dropped: 1}"), "diff", "-f", "-")
	c.Run(1, file("{added: 1}"), "diff", "-f", "-").MustSay(t, `+  values: '{"added":1,"patched":1}'`, "+  version: 1.1.0")
	c.Run(1, strings.Replace(file("{dropped: 1}"), "clusterName: one", "clusterName: none", 1), "diff", "-f", "-").MustSay(t, "the removal limit holds")
}

func TestDiffErrorsExitWithTwo(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Cluster("one", "zone=a")
	w.Cluster("two")
	c := framework.NewTerminal(w)
	file := func(helm string) string {
		return helmOpFile("web", "{helm: {repo: $REPO, "+helm+"}, targets: [{clusterSelector: {}}]}")
	}
	c.Run(2, file("chart: ap"), "diff", "-f", "-").MustSay(t, "HelmOp "+w.NS+"/web", `"ap"`)
	c.Run(2, file("chart: app, values: {zone: '${ .ClusterLabels.zone }'}"), "diff", "-f", "-").MustSay(t, "fail on 1 cluster: two", "install on 1 cluster: one", "helm.values.zone")
	unresolvable := strings.Replace(file("chart: app"), "targets: [", "targets: [{clusterName: two, helm: {version: 9.x}}, ", 1)
	c.Run(2, unresolvable, "diff", "-f", "-").MustSay(t, "fail on 1 cluster: two", "install on 1 cluster: one", "finding the version")
	c.Run(2, "a: [", "diff", "-f", "-").MustSay(t, "<stdin>: line 1")
	c.Run(2, "", "diff", "--no-such-flag")
	c.Proxy.Cut()
	c.Run(2, file("chart: app"), "diff", "-f", "-").MustSay(t, "cannot reach the cluster", "--kubeconfig")
}
