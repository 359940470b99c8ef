package main

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/sandbox"
)

const (
	orders       = "orders"
	ordersSecret = "orders-db"

	ordersDeployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: orders}
spec:
  selector: {matchLabels: {app: orders}}
  template:
    metadata: {labels: {app: orders}}
    spec:
      containers:
        - {name: orders, image: "example.invalid/orders:1", envFrom: [{secretRef: {name: orders-db}}]}
`
)

func (d *demo) badRotation() {
	const first, second, mistyped = "first-password", "second-password", "secnod-password"
	status := []string{"status", "-n", workspace, "rotation/" + ordersSecret}
	d.title("4. A mistyped password stops at the canary, and is rolled back")
	d.printf("No containers run here, so the demo fails each Deployment that starts with a wrong password.\n")
	for _, c := range []*sandbox.Cluster{d.one, d.two} {
		c.SetWorkloadsFunc(orders, orders, func() sandbox.State {
			if password, _ := d.password(c).read(); slices.Contains([]string{first, second}, password) {
				return sandbox.Ready
			}
			return sandbox.Failed
		})
	}
	secret := func(password string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s}, stringData: {PASSWORD: %s}}",
			ordersSecret, workspace, password)
	}
	setPassword := func(password string) {
		d.change("set the password to "+password, func() error { return d.management.Apply(d.ctx, "", secret(password)) })
	}

	d.applyExample(rotationFile)
	d.see(d.helmOp(orders), "2/2 clusters, Ready=True")
	d.drover("", append(status, "--wait"), 0, "Complete")

	d.printf("\nWhat a new password would do:\n")
	d.drover(secret(mistyped), []string{"diff", "-f", "-"}, changesFound, "canary", "restart", "Deployment")

	setPassword(mistyped)
	d.see(d.restarts(d.one), "restarted 2 times, Ready")
	d.see(d.password(d.one), first)
	d.see(d.restarts(d.two), "restarted 0 times, Ready")
	d.see(d.password(d.two), first)
	d.drover("", status, 0, "RolledBack", d.one.Name)

	setPassword(second)
	d.drover("", append(status, "--wait"), 0, "Complete")
	d.see(d.password(d.one), second)
	d.see(d.password(d.two), second)
	d.see(d.restarts(d.two), "restarted 1 time, Ready")
	d.see(d.release(d.two, orders, orders), "revision 1, deployed")
	d.printf("\nNo copy has the first password any more, so it is safe to revoke.\n")
}

func (d *demo) password(c *sandbox.Cluster) reading {
	return reading{c, "the password in its copy", func() (string, error) {
		var secret corev1.Secret
		err := c.Get(d.ctx, "Secret", orders, ordersSecret, &secret)
		return string(secret.Data["PASSWORD"]), err
	}}
}

// restarts counts the changes of the Deployment, which nothing but a restart changes here.
func (d *demo) restarts(c *sandbox.Cluster) reading {
	return reading{c, "Deployment " + orders + "/" + orders, func() (string, error) {
		var deployment appsv1.Deployment
		err := c.Get(d.ctx, "Deployment", orders, orders, &deployment)
		times, state := "times", "not Ready"
		if deployment.Generation == 2 {
			times = "time"
		}
		if deployment.Status.ObservedGeneration == deployment.Generation && deployment.Status.ReadyReplicas > 0 {
			state = "Ready"
		}
		return fmt.Sprintf("restarted %d %s, %s", deployment.Generation-1, times, state), err
	}}
}
