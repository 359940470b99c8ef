package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/drover-io/drover/e2e/sandbox"
	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// shop is the workspace of the fleet that the page shows.
const shop = "shop"

// shopClusters share the two downstream API servers, so each deploys to a namespace of its own name.
var shopClusters = []struct{ name, env string }{
	{"ams-1", "canary"}, {"fra-1", "staging"}, {"fra-2", "staging"},
	{"lon-1", "prod"}, {"nyc-1", "prod"}, {"sin-1", "prod"},
}

// shopRelease is a HelmOp of the shop. Its fields are parts of YAML.
type shopRelease struct {
	name, version string
	// prodValues are for the clusters in prod, and with onlyCanary there is no other cluster.
	prodValues string
	onlyCanary bool
	// staging and prod are the gates of those partitions.
	staging, prod string
	annotations   string
}

func (d *demo) shopHelmOp(r shopRelease) string {
	deployment := strings.NewReplacer(ordersSecret, "shop-db", orders, r.name).Replace(ordersDeployment)
	d.repository.Publish(sandbox.App(r.name, r.version).
		With("values.yaml", "{replicas: 1, logLevel: info}").
		With("templates/deployment.yaml", deployment).
		With("templates/check.yaml",
			`{{ if gt (int .Values.replicas) 8 }}{{ fail "the license allows 8 replicas" }}{{ end }}`))
	var targets string
	for _, c := range shopClusters {
		values := "{}"
		if c.env == "prod" {
			values = cmp.Or(r.prodValues, "{replicas: 6}")
		}
		if c.env == "canary" || !r.onlyCanary {
			targets += fmt.Sprintf(
				"\n    - {name: %[1]s, clusterName: %[1]s, defaultNamespace: %[1]s, helm: {values: %s}}", c.name, values)
		}
	}
	return fmt.Sprintf(`
---
apiVersion: fleet.cattle.io/v1alpha1
kind: HelmOp
metadata: {name: %[1]s, annotations: {%[2]s}}
spec:
  helm: {repo: %[3]q, chart: %[1]s, version: %[4]s, values: {replicas: 2, host: "${ .ClusterName }.example.com"}}
  downstreamResources: [{kind: Secret, name: shop-db}]
  rolloutStrategy:
    partitions:
      - {name: canary, clusterGroup: canary}
      - {name: staging, clusterGroup: staging, %[5]s}
      - {name: prod, clusterGroup: prod, %[6]s}
  targets:%[7]s`, r.name, r.annotations, d.repository.URL, r.version, r.staging, r.prod, targets)
}

func shopCluster(name, env string, on *sandbox.Cluster) string {
	return fmt.Sprintf(`
---
{apiVersion: v1, kind: Secret, metadata: {name: %[1]s}, stringData: {value: %[3]q}}
---
{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: %[1]s, labels: {env: %[2]s}},
  spec: {kubeConfigSecret: %[1]s}}`, name, env, on.Kubeconfig())
}

func shopSecret(password string) string {
	return "\n---\n{apiVersion: v1, kind: Secret, metadata: {name: shop-db}, stringData: {PASSWORD: " + password + "}}"
}

const (
	shopRemovalLimit = fleet.AnnotationMaxRemovals + `: "2"`

	shopRotation = `
---
apiVersion: drover.io/v1alpha1
kind: Rotation
metadata: {name: shop-db}
spec:
  source: {kind: Secret, name: shop-db}
  waves: [{name: canary, clusterGroup: canary}, {name: staging, clusterGroup: staging, soak: 8h}]`
)

// openShop leaves a fleet with something in each state, and serves the page for the given namespace, or for all.
func (d *demo) openShop(namespace string) {
	d.title("A fleet to look at")
	apply := func(what, manifests string) {
		d.change(what, func() error { return d.management.Apply(d.ctx, shop, manifests) })
	}
	manifests := "{apiVersion: v1, kind: Namespace, metadata: {name: " + shop + "}}" + shopSecret("first")
	for i, c := range shopClusters {
		manifests += shopCluster(c.name, c.env, []*sandbox.Cluster{d.one, d.two}[i%2])
	}
	for _, env := range []string{"canary", "staging", "prod"} {
		manifests += fmt.Sprintf("\n---\n{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, "+
			"metadata: {name: %[1]s}, spec: {selector: {matchLabels: {env: %[1]s}}}}", env)
	}
	releases := []shopRelease{
		{name: "checkout", version: "2.4.2"}, {name: "storefront", version: "3.5.2"},
		{name: "search", version: "1.8.0"}, {name: "payments", version: "5.1.0"},
		{name: "wishlist", version: "0.9.1", annotations: shopRemovalLimit},
	}
	for _, r := range releases {
		manifests += d.shopHelmOp(r)
	}
	apply("deploy five releases to six clusters, in the workspace "+shop, manifests+shopRotation)
	for _, r := range releases {
		d.see(d.helmOpIn(shop, r.name), "6/6 clusters, Ready=True")
	}
	d.drover("", []string{"status", "-n", shop, "rotation/shop-db", "--wait"}, 0, "Complete")

	apply("change four of the releases",
		d.shopHelmOp(shopRelease{name: "checkout", version: "2.5.0", prod: "approval: true"})+
			d.shopHelmOp(shopRelease{name: "storefront", version: "3.6.0", staging: "soak: 4h"})+
			d.shopHelmOp(shopRelease{name: "search", version: "1.9.0", prodValues: "{replicas: 12}"})+
			d.shopHelmOp(shopRelease{name: "wishlist", version: "0.9.1", annotations: shopRemovalLimit, onlyCanary: true}))
	d.see(d.helmOpIn(shop, "checkout"), "3/6 clusters")
	d.see(d.helmOpIn(shop, "storefront"), "3/6 clusters")
	d.see(d.helmOpIn(shop, "search"), "3/6 clusters", "ErrApplied(3)")
	d.see(d.helmOpIn(shop, "wishlist"), "5 of 6")
	apply("change the password", shopSecret("second"))
	d.see(reading{d.management, "Rotation shop-db", func() (string, error) {
		var rotation drover.Rotation
		err := d.management.Get(d.ctx, "Rotation", shop, "shop-db", &rotation)
		return fmt.Sprintf("%d of 6 clusters have the new one", rotation.Status.UpdatedClusters), err
	}}, "3 of 6")
	d.drover("", []string{"freeze", "-n", shop, "payments", "--reason", "end of the quarter"}, 0, "frozen")
	d.change("serve the page", func() (err error) {
		d.page, err = d.box.StartPage(d.ctx, d.binary, d.management.Kubeconfig(), "--namespace="+namespace)
		return err
	})
}

// screenshot writes the overview as a PNG.
func (d *demo) screenshot(file string) {
	d.change("write "+file, func() error {
		browser, err := d.box.StartBrowser(d.ctx)
		if err != nil {
			return err
		}
		defer browser.Close()
		if err := browser.SetScreen(d.ctx, sandbox.Screen{Width: 1160, Height: 640, Scale: 1.5}); err != nil {
			return err
		}
		if err := browser.Open(d.ctx, d.page.Address); err != nil {
			return err
		}
		d.see(reading{d.management, "the page", func() (text string, err error) {
			const headings = `[...document.querySelectorAll("h1, h2")].map(h => h.innerText).join(", ")`
			err = browser.Evaluate(d.ctx, headings, &text)
			return text, err
		}}, "3 things need you", "Rolling out", "On hold")
		png, err := browser.Screenshot(d.ctx)
		if err = cmp.Or(d.err, err); err != nil {
			return err
		}
		return os.WriteFile(file, png, 0o644)
	})
}
