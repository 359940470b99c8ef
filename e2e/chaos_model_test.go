package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// A chaosRelease is one HelmOp or HelmChart, as it is declared now.
type chaosRelease struct {
	kind, name string
	// targets has a bit for each Cluster that a HelmOp targets.
	targets, version, round              int
	oci, atomic, endless                 bool
	workload, hook, login, moved, broken bool
}

// A chaosObject is an object that a release makes, or a release itself.
type chaosObject struct {
	at         framework.Client
	kind, name string
}

func (o chaosObject) String() string { return o.at.Title(o.kind, o.name) }

func (c *chaos) newRelease(slot int) *chaosRelease {
	c.created++
	r := &chaosRelease{kind: "HelmOp", name: fmt.Sprintf("r%d", c.created), targets: 1<<len(c.targets) - 1, version: 1, oci: slot%2 == 1, atomic: slot%4 == 0}
	if r.workload, r.hook, r.login = c.random.Intn(2) == 0, c.random.Intn(2) == 0, c.random.Intn(2) == 0; slot%3 == 2 {
		r.kind = "HelmChart"
	}
	return r
}

// places returns the namespaces that a release goes to.
func (c *chaos) places(r *chaosRelease) (places []framework.Client) {
	suffix := map[bool]string{false: "-a", true: "-b"}[r.moved]
	if r.kind == "HelmChart" {
		return []framework.Client{c.w.In("$NS-chart" + suffix)}
	}
	for n, s := range c.targets {
		if r.targets&(1<<n) != 0 {
			places = append(places, s.In("$NS-"+s.Name+suffix))
		}
	}
	return places
}

func (c *chaos) allPlaces() (places []framework.Client) {
	for _, kind := range []string{"HelmOp", "HelmChart"} {
		for _, moved := range []bool{false, true} {
			places = append(places, c.places(&chaosRelease{kind: kind, targets: -1, moved: moved})...)
		}
	}
	return places
}

func (c *chaos) values(r *chaosRelease) string {
	// Each round of values brings one object and drops another.
	objects, values := []string{configMapYAML(fmt.Sprintf("%s-%d", r.name, r.round), "a")}, fmt.Sprintf("round: %d", r.round)
	if r.workload {
		values += "\nworkload: ready"
	}
	if r.hook {
		objects = append(objects, hookYAML(r.name, "pre-install,pre-upgrade,pre-delete", sandbox.Ready))
	}
	if r.broken {
		objects = append(objects, invalidService)
	}
	if r.endless {
		objects = append(objects, "{{ $many := until 100000 }}{{ range $many }}{{ range $many }}{{ range $many }}{{ end }}{{ end }}{{ end }}")
	}
	return framework.ValuesWith(c.w, values, objects...)
}

func (c *chaos) declare(r *chaosRelease) {
	c.w.T.Helper()
	version := fmt.Sprintf("version: %d.0.0", r.version)
	if r.kind == "HelmChart" {
		if r.oci {
			version += ", repo: null, insecureSkipTLSVerify: true, chart: " + framework.ToJSON(c.registry.Ref("app"))
		}
		c.w.HelmChart(r.name, fmt.Sprintf("{%s, targetNamespace: %s, valuesContent: %s}", version, c.places(r)[0].NS, framework.ToJSON(c.values(r))))
		return
	}
	if r.oci {
		version += ", chart: null, repo: " + framework.ToJSON(c.registry.Ref("app"))
	}
	var entries []string
	for _, at := range c.places(r) {
		cluster := strings.TrimPrefix(at.NS[:len(at.NS)-len("-a")], c.w.NS+"-")
		entries = append(entries, fmt.Sprintf("{clusterName: %s, defaultNamespace: %s}", cluster, at.NS))
	}
	c.w.HelmOp(r.name, fmt.Sprintf("{helm: {%s, atomic: %t, values: %s}, targets: [%s], downstreamResources: [%s], insecureSkipTLSVerify: true, correctDrift: {enabled: true}}",
		version, r.atomic, c.values(r), strings.Join(entries, ", "), map[bool]string{true: "{kind: Secret, name: login}"}[r.login]))
}

// edit makes one random change to what is declared.
func (c *chaos) edit() {
	c.w.T.Helper()
	slot := c.random.Intn(len(c.releases))
	r := c.releases[slot]
	switch c.random.Intn(11) {
	case 0:
		c.w.Delete(r.kind, r.name)
		r = c.newRelease(slot)
		c.releases[slot] = r
	case 1:
		r.targets = 1 + c.random.Intn(1<<len(c.targets)-1)
	case 2:
		r.moved = !r.moved
	case 3:
		r.workload = !r.workload
	case 4:
		r.login, r.hook = !r.login, !r.hook
	case 5:
		r.broken = !r.broken
	case 6:
		c.rotate()
	default:
		r.round++
	}
	c.declare(r)
	c.edits++
	// What leaves the declaration, if only for a moment, may come back as a new object.
	wanted := c.wanted()
	maps.DeleteFunc(c.survivors, func(key string, _ framework.Check) bool { return wanted[key].kind == "" })
}

func (c *chaos) password() string { return "password-" + strconv.Itoa(c.rotations) }

func (c *chaos) rotate() {
	c.rotations++
	c.w.Secret("login", "password", c.password())
}

// publish moves a release to a chart version that nothing has downloaded yet.
func (c *chaos) publish(r *chaosRelease) {
	c.w.T.Helper()
	c.versions++
	chart := sandbox.App("app", fmt.Sprintf("%d.0.0", c.versions))
	c.w.Repo.Publish(chart)
	_, err := c.registry.Publish(chart)
	framework.NoError(c.w.T, err)
	r.version = c.versions
}

// wanted returns all that must exist in the releases' namespaces, but for hooks, which Helm leaves behind.
func (c *chaos) wanted() map[string]chaosObject {
	wanted := map[string]chaosObject{}
	add := func(at framework.Client, kind, name string) {
		wanted[at.Title(kind, name)] = chaosObject{at, kind, name}
	}
	for _, r := range c.releases {
		for _, at := range c.places(r) {
			add(at, "release", r.name)
			add(at, "ConfigMap", r.name)
			add(at, "ConfigMap", fmt.Sprintf("%s-%d", r.name, r.round))
			if r.workload {
				add(at, "Deployment", r.name)
			}
			if r.login && r.kind == "HelmOp" {
				add(at, "Secret", "login")
			}
		}
	}
	return wanted
}

// plantForeign puts a release of someone else's, and a plain Secret, into every namespace of a cluster.
func (c *chaos) plantForeign(cluster *sandbox.Cluster) {
	c.foreign[cluster] = nil
	for _, at := range c.allPlaces() {
		if at.API != cluster {
			continue
		}
		at.Namespace(at.NS)
		at.Secret("foreign", "password", "theirs")
		at.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: foreign, labels: {app.kubernetes.io/managed-by: Helm},
annotations: {meta.helm.sh/release-name: foreign, meta.helm.sh/release-namespace: %s}}}
---
{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, metadata: {name: sh.helm.release.v1.foreign.v1, labels: {owner: helm, name: foreign, version: '1'}}}`, at.NS))
		c.foreign[cluster] = append(c.foreign[cluster], at.Untouched("Secret", "foreign"), at.Untouched("ConfigMap", "foreign"), at.Untouched("Secret", "sh.helm.release.v1.foreign.v1"))
	}
}

// converged checks that everything is as declared, and that nothing else is left.
func (c *chaos) converged() []framework.Check {
	var checks []framework.Check
	var charts, bundles, deployments []string
	for _, r := range c.releases {
		checks = append(checks, c.w.Ready(r.kind, r.name))
		for _, at := range c.places(r) {
			checks = append(checks, at.Deployed(r.name, 0), at.Values(r.name, c.values(r)), at.Field("ConfigMap", r.name, ".data.version", fmt.Sprintf("%d.0.0", r.version)))
			if r.login && r.kind == "HelmOp" {
				checks = append(checks, at.Data("Secret", "login", "password", c.password()))
			}
			if r.kind == "HelmOp" {
				deployments = append(deployments, r.name)
			}
		}
		if r.kind == "HelmOp" {
			bundles = append(bundles, r.name)
		} else {
			charts = append(charts, r.name)
		}
	}
	return append(checks, c.nothingElseDownstream,
		holdsOnly(c.w.Client, "HelmChart", "", charts), holdsOnly(c.w.Client, "HelmOp", "", bundles), holdsOnly(c.w.Client, "Bundle", "", bundles),
		holdsOnly(c.w.In(""), "BundleDeployment", fleet.LabelBundleNamespace+"="+c.w.NS, deployments))
}

func listed(at framework.Client, kind, selector string) (objects []unstructured.Unstructured, err error) {
	err = at.API.List(at.T.Context(), kind, at.NS, selector, &objects)
	return objects, err
}

func holdsOnly(at framework.Client, kind, selector string, want []string) framework.Check {
	return func() error {
		objects, err := listed(at, kind, selector)
		if err != nil {
			return err
		}
		var got []string
		for _, object := range objects {
			got = append(got, object.GetName())
		}
		slices.Sort(got)
		return framework.Expect(slices.Equal(got, slices.Sorted(slices.Values(want))), "%s holds the %ss %v, want %v", at.API.Name, kind, got, want)
	}
}

func (c *chaos) nothingElseDownstream() error {
	missing, wanted := c.wanted(), c.wanted()
	for _, at := range c.allPlaces() {
		for _, kind := range []string{"ConfigMap", "Secret", "Deployment"} {
			objects, err := listed(at, kind, "")
			if err != nil {
				return err
			}
			for _, object := range objects {
				found := chaosObject{at, kind, object.GetName()}
				if labels := object.GetLabels(); labels["owner"] == "helm" {
					found.kind, found.name = "release", labels["name"]
				}
				if delete(missing, found.String()); wanted[found.String()].kind == "" && found.name != "foreign" {
					return fmt.Errorf("%s is orphaned", found)
				}
			}
		}
	}
	return framework.Expect(len(missing) == 0, "missing: %v", slices.Sorted(maps.Keys(missing)))
}
