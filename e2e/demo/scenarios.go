package main

import "strings"

const (
	perTargetFile = "1-secret-per-target.yaml"
	twoUsesFile   = "2-one-secret-two-uses.yaml"
	configFile    = "3-config-deleted.yaml"
	rotationFile  = "4-bad-rotation.yaml"
)

// changesFound is the exit status of a `drover diff` that has something to show.
const changesFound = 1

func (d *demo) secretPerTarget() {
	const name, config = "democratic-nfs", "dev-nfs-driver-config"
	d.title("1. A Secret for the clusters of one target, and no others")
	d.printf("downstream1 is labelled env=dev, and downstream2 env=prod.\n")

	file := d.applyExample(perTargetFile)
	d.see(d.helmOp(name), "1/1 clusters, Ready=True")
	d.see(d.secret(d.one, name, config), "driver-config-file.yaml")
	d.see(d.release(d.one, name, name), "revision 1, deployed")
	d.see(d.values(d.one, name, name), config)
	d.see(d.secret(d.two, name, config), absent)

	d.drover("", []string{"explain", "-n", workspace, "helmop/" + name}, 0, "development", config)

	d.relabel(d.two, "dev")
	d.see(d.secret(d.two, name, config), "driver-config-file.yaml")
	d.see(d.helmOp(name), "2/2 clusters, Ready=True")

	d.relabel(d.one, "prod")
	d.see(d.release(d.one, name, name), absent)
	d.see(d.secret(d.one, name, config), absent)
	d.see(d.helmOp(name), "1/1 clusters, Ready=True")

	d.printf("\nNow the entry leaves the target's downstreamResources. First, what that would do:\n")
	edited := strings.Replace(file, "      downstreamResources:\n        - {kind: Secret, name: "+config+"}\n", "", 1)
	d.drover(edited, []string{"diff", "-f", "-"}, changesFound, "downstream2", config)
	d.change("apply the edited file", func() error { return d.management.Apply(d.ctx, "", edited) })
	d.see(d.secret(d.two, name, config), absent)
	d.see(d.release(d.two, name, name), "deployed")
}

func (d *demo) oneSecretTwoUses() {
	d.title("2. One registry login pulls the chart and, downstream, its images")

	d.applyExample(twoUsesFile)
	d.see(d.helmOp("kafka-app"), "Ready=False", "application-collection", workspace)
	d.see(d.release(d.one, "default", "kafka"), absent)

	d.change("create the missing Secret application-collection", func() error {
		return d.management.Apply(d.ctx, workspace, `
apiVersion: v1
kind: Secret
metadata: {name: application-collection}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths":{}}'}`)
	})
	d.see(d.helmOp("kafka-app"), "1/1 clusters, Ready=True")
	d.see(d.release(d.one, "default", "kafka"), "apache-kafka 1.3.2, revision 1, deployed")
	d.see(d.secret(d.one, "default", "registry-auth"), "type kubernetes.io/dockerconfigjson")
	d.see(d.secret(d.one, "default", "application-collection"), "type kubernetes.io/dockerconfigjson")
}

func (d *demo) configDeleted() {
	const namespace = "kube-system"
	d.title("3. A deleted HelmChartConfig takes its values with it")

	file := d.applyExample(configFile)
	d.see(d.values(d.management, namespace, "traefik"), "DEBUG")
	d.see(d.release(d.management, namespace, "traefik"), "deployed")
	d.see(d.secret(d.management, namespace, "chart-values-traefik"), "HelmChartConfigValuesContent")

	d.printf("\nWhat deleting the HelmChartConfig would do:\n")
	_, config, _ := strings.Cut(file, "\n---\n")
	d.drover(config, []string{"diff", "--delete", "-f", "-"}, changesFound, "DEBUG", "INFO")

	d.change("kill the server, delete the HelmChartConfig, start the server", func() error {
		d.server.Kill()
		if err := d.management.Delete(d.ctx, "HelmChartConfig", namespace, "traefik"); err != nil {
			return err
		}
		return d.server.Up(d.ctx)
	})
	d.see(d.values(d.management, namespace, "traefik"), "INFO")
	d.see(d.release(d.management, namespace, "traefik"), "deployed")
	d.see(d.secret(d.management, namespace, "chart-values-traefik"), "keys []")
	d.printf("\nThe restart added no revision to the other releases:\n")
	d.see(d.release(d.one, "default", "kafka"), "revision 1, deployed")
}
