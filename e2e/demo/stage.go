package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover-io/drover/e2e/sandbox"
)

const workspace = "fleet-default"

// start brings up the clusters, the chart servers and Drover, and registers the downstream clusters.
func (d *demo) start() error {
	d.printf("starting a management cluster and two downstream ones (real API servers; no containers run)\n")
	clusters, err := d.box.StartClusters(d.ctx, "management", "downstream1", "downstream2")
	if err != nil {
		return err
	}
	d.management, d.one, d.two = clusters[0], clusters[1], clusters[2]

	d.repository, err = sandbox.NewRepository(sandbox.Access{},
		sandbox.App("democratic-csi", "0.15.1"),
		sandbox.App("orders", "1.0.0").With("templates/deployment.yaml", ordersDeployment),
		sandbox.App("traefik", "34.0.0").With("values.yaml", "logs: {general: {level: INFO}}"))
	if err != nil {
		return err
	}
	d.registry, err = sandbox.NewRegistry(sandbox.Access{Username: "reader", Password: "example", Bearer: true, TLS: true},
		sandbox.App("apache-kafka", "1.3.2").With("values.yaml", "workload: ready"))
	if err != nil {
		return err
	}

	d.printf("starting drover server\n")
	if d.server, err = d.box.Daemon("server", d.binary, d.management.Kubeconfig(), "server", "--leader-elect=false"); err != nil {
		return err
	}
	if err := d.server.Up(d.ctx); err != nil {
		return err
	}
	return d.management.Apply(d.ctx, workspace, "{apiVersion: v1, kind: Namespace, metadata: {name: "+workspace+"}}"+
		registration(d.one, "dev")+registration(d.two, "prod")+trust(d.registry.CA()))
}

func registration(cluster *sandbox.Cluster, env string) string {
	return fmt.Sprintf(`
---
apiVersion: v1
kind: Secret
metadata: {name: %[1]s-kubeconfig}
stringData: {value: %[2]q}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata:
  name: %[1]s
  labels: {env: %[3]s, fleet.application.deploy/democratic-nfs: "true"}
spec: {kubeConfigSecret: %[1]s-kubeconfig}`, cluster.Name, cluster.Kubeconfig(), env)
}

// trust adds a private authority where Rancher keeps them, so that the example needs no change for the local registry.
func trust(ca *sandbox.Authority) string {
	return fmt.Sprintf(`
---
{apiVersion: v1, kind: Namespace, metadata: {name: cattle-system}}
---
apiVersion: v1
kind: Secret
metadata: {name: tls-ca-additional, namespace: cattle-system}
stringData: {ca-additional.pem: %q}`, ca.PEM)
}

func (d *demo) close() {
	d.repository.Close()
	d.registry.Close()
}

// example reads a scenario's file and points it at the local chart servers.
func (d *demo) example(name string) (string, error) {
	root, err := sandbox.Root()
	if err != nil {
		return "", err
	}
	data, err := os.ReadFile(filepath.Join(root, "examples", "scenarios", name))
	return strings.NewReplacer(
		"https://democratic-csi.github.io/charts/", d.repository.URL,
		"https://traefik.github.io/charts", d.repository.URL,
		"https://charts.example.com", d.repository.URL,
		"registry.example.com", d.registry.Host,
	).Replace(string(data)), err
}

// local is where the copy of an example that points at the local chart servers is kept.
func (d *demo) local(name string) string { return filepath.Join(d.box.Dir, name) }

func (d *demo) invite() {
	if d.openShop(""); d.err != nil {
		return
	}
	d.printf(`
Everything keeps running until you press Ctrl-C. In another terminal:

  export KUBECONFIG=%[1]s
  ONE=%[2]s
  TWO=%[3]s

Things to try:

  kubectl get helmops,bundles,clusters -n fleet-default
  kubectl get helmcharts -n kube-system
  %[6]s status -A
  %[6]s explain -n fleet-default helmop/kafka-app

  # Rotate a Secret, and see the copy follow with no new Helm revision.
  kubectl patch secret application-collection -n fleet-default -p '{"stringData":{"note":"rotated"}}'
  kubectl --kubeconfig $ONE get secret application-collection -o jsonpath='{.data.note}' | base64 -d

  # Delete a copy, and see it come back.
  kubectl --kubeconfig $ONE delete secret registry-auth
  kubectl --kubeconfig $ONE get secrets

  # Put the first scenario back, and watch its Secret arrive.
  %[6]s diff -f %[4]s
  kubectl apply -f %[4]s
  kubectl --kubeconfig $TWO get secrets -n democratic-nfs

The server's log is %[5]s

The web page has a failure, an approval and a held removal waiting for you:

  %[7]s
`, d.management.KubeconfigFile, d.one.KubeconfigFile, d.two.KubeconfigFile, d.local(perTargetFile), d.server.LogFile(),
		d.binary, d.page.Address)
}
