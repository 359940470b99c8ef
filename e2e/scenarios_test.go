package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// scenarioFile reads an example, moves it into the test's namespace, and makes further replacements.
func scenarioFile(t *testing.T, name string, oldAndNew ...string) string {
	t.Helper()
	data, err := os.ReadFile("../examples/scenarios/" + name)
	framework.NoError(t, err)
	text := strings.NewReplacer("namespace: fleet-default", "namespace: $NS", "namespace: kube-system", "namespace: $NS").Replace(string(data))
	for pair := range slices.Chunk(oldAndNew, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("%s no longer holds %q", name, pair[0])
		}
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	return text
}

func TestScenarioSecretPerTarget(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		const op, config, optIn = "democratic-nfs", "dev-nfs-driver-config", "fleet.application.deploy/democratic-nfs"
		w.Repo.Publish(sandbox.App("democratic-csi", "0.15.1"))
		dev, prod := w.Cluster("dev", "env=dev", optIn+"=true"), w.Cluster("prod", "env=prod", optIn+"=true")
		file := scenarioFile(t, "1-secret-per-target.yaml",
			"https://democratic-csi.github.io/charts/", "$REPO/", "defaultNamespace: democratic-nfs", "defaultNamespace: $NS")
		copied := func(s *framework.Cluster) framework.Check {
			return s.Data("Secret", config, "driver-config-file.yaml", "driver: freenas-api-nfs")
		}

		w.Apply(file)
		w.Eventually(w.Ready("HelmOp", op), dev.Deployed(op, 1), copied(dev), dev.Values(op,
			"{csiDriver: {name: org.democratic-csi.nfs}, driver: {config: {driver: freenas-api-nfs}, existingConfigSecret: "+config+"}}"))
		w.Consistently(prod.Absent("Secret", config), prod.NoRelease(op), stagedCopies(w, prod, "driver: freenas-api-nfs", 0))
		w.Now(writtenInOrder(dev, "Secret", config, "ConfigMap", op))

		// A second target has a Secret of its own, and neither reaches the other's clusters.
		w.Secret("prod-config", "driver-config-file.yaml", "driver: zfs")
		w.Apply(file + "    - {name: production, clusterName: prod, downstreamResources: [{kind: Secret, name: prod-config}]}\n")
		w.Eventually(w.Ready("HelmOp", op), prod.Deployed(op, 1), prod.Data("Secret", "prod-config", "driver-config-file.yaml", "driver: zfs"))
		w.Now(prod.Absent("Secret", config), dev.Absent("Secret", "prod-config"), dev.Deployed(op, 1))

		// Moving to the first target swaps the Secrets.
		w.Label(prod, "env=dev")
		w.Eventually(copied(prod), prod.Absent("Secret", "prod-config"), stagedCopies(w, prod, "driver: zfs", 0))

		w.Label(dev, optIn+"-")
		w.Eventually(dev.NoRelease(op), dev.Absent("Secret", config), stagedCopies(w, dev, "driver: freenas-api-nfs", 0))
		w.Now(copied(prod))

		w.Apply(strings.Replace(file, "      downstreamResources:\n        - {kind: Secret, name: "+config+"}\n", "", 1))
		w.Eventually(w.Ready("HelmOp", op), prod.Absent("Secret", config), prod.Deployed(op, 0))

		w.Delete("HelmOp", op)
		w.Eventually(w.Absent("HelmOp", op), w.Absent("Bundle", op), nothingLeft(w, dev), nothingLeft(w, prod))
	})
}

// twoUsesDocuments returns the second scenario's login and HelmOp, pointed at a registry with a private certificate.
func twoUsesDocuments(t *testing.T, registry *sandbox.Registry) (login, op string) {
	t.Helper()
	login, op, _ = strings.Cut(scenarioFile(t, "2-one-secret-two-uses.yaml", "registry.example.com", registry.Host,
		"\nspec:\n", "\nspec:\n  defaultNamespace: $NS\n  insecureSkipTLSVerify: true\n"), "\n---\n")
	return login, op
}

const twoUsesCollection = `
apiVersion: v1
kind: Secret
metadata: {name: application-collection}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths":{}}'}`

func TestScenarioOneSecretTwoUses(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		registry := w.NewRegistry(sandbox.Access{Username: "reader", Password: "example", Bearer: true, TLS: true}, sandbox.App("apache-kafka", "1.3.2"))
		first, other := w.Cluster("downstream1"), w.Cluster("downstream2")
		login, op := twoUsesDocuments(t, registry)

		// The same name in another namespace is the user's slip, and must not be found.
		w.Another().Apply(twoUsesCollection)
		w.Apply(login + "\n---\n" + op)
		w.Eventually(w.NotReady("HelmOp", "kafka-app", "application-collection", "$NS"), w.Event("HelmOp", "kafka-app", "Warning", "application-collection"))
		w.Consistently(first.NoRelease("kafka"))

		w.Apply(twoUsesCollection)
		w.Eventually(w.Ready("HelmOp", "kafka-app"), first.Deployed("kafka", 1), w.Silent("HelmOp", "kafka-app", "application-collection"))
		w.Now(
			first.Values("kafka", "global: {imagePullSecrets: [application-collection]}"),
			first.Field("Secret", "registry-auth", ".type", "kubernetes.io/dockerconfigjson"),
			first.Data("Secret", "registry-auth", ".dockerconfigjson", string(framework.Get[corev1.Secret](w, "registry-auth").Data[".dockerconfigjson"])),
			first.Field("Secret", "application-collection", ".type", "kubernetes.io/dockerconfigjson"),
			other.Absent("Secret", "registry-auth"),
			w.Field("HelmOp", "kafka-app", ".status.display.readyBundleDeployments", "1/1"),
		)

		// Two uses of one Secret must not fight over an object.
		writes := len(w.Server.API.Writes(first.ClusterNS + "/secrets"))
		w.Consistently(first.Untouched("Secret", "registry-auth"), func() error {
			return framework.Expect(len(w.Server.API.Writes(first.ClusterNS+"/secrets")) == writes, "Secrets in the cluster namespace are still being written")
		})
	})
}

func TestScenarioOneSecretTwoUsesInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			w := framework.NewWorkspace(t)
			registry := w.NewRegistry(sandbox.Access{Username: "reader", Password: "example", TLS: true}, sandbox.App("apache-kafka", "1.3.2"))
			first := w.Cluster("downstream1")
			login, op := twoUsesDocuments(t, registry)
			for _, i := range order {
				w.Apply([]string{login, twoUsesCollection, op}[i])
				w.Barrier()
			}
			w.Eventually(w.Ready("HelmOp", "kafka-app"), first.Deployed("kafka", 1),
				first.Field("Secret", "registry-auth", ".type", "kubernetes.io/dockerconfigjson"), first.Exists("Secret", "application-collection"))
		})
	}
}

func TestScenarioOneSecretTwoUsesAsksOtherHostsAnonymously(t *testing.T) {
	w := framework.NewWorkspace(t)
	public := w.NewRegistry(sandbox.Access{Bearer: true, TLS: true}, sandbox.App("apache-kafka", "1.3.2"))
	first := w.Cluster("downstream1")
	login, op := twoUsesDocuments(t, public)
	w.Apply(strings.ReplaceAll(login, public.Host, "images.invalid") + "\n---\n" + op + "\n---" + twoUsesCollection)
	w.Eventually(w.Ready("HelmOp", "kafka-app"), first.Deployed("kafka", 1))

	asked := public.Requests("/token")
	if len(asked) == 0 || slices.ContainsFunc(asked, func(r sandbox.Request) bool { return r.Authorization != "" || r.Method != http.MethodGet }) {
		t.Errorf("the requests for a token were %+v, want anonymous ones", asked)
	}
}

// debugTraefik applies the third scenario, and waits until the Config is in force.
func debugTraefik(w *framework.Workspace) (chart string) {
	w.T.Helper()
	w.Repo.Publish(sandbox.App("traefik", "34.0.0").With("values.yaml", "logs: {general: {level: INFO}}"))
	file := scenarioFile(w.T, "3-config-deleted.yaml", "https://traefik.github.io/charts", "$REPO")
	w.Apply(file)
	w.Eventually(w.Ready("HelmChart", "traefik"), traefikAt(w, "DEBUG"), w.Deployed("traefik", 0), traefikLayers(w, "HelmChartConfigValuesContent"))
	w.Now(w.Field("HelmChartConfig", "traefik", ".metadata.finalizers", ""))
	chart, _, _ = strings.Cut(file, "---\n")
	return chart
}

func traefikAt(w *framework.Workspace, level string) framework.Check {
	return w.Values("traefik", "logs: {general: {level: "+level+"}}")
}

func traefikLayers(w *framework.Workspace, want ...string) framework.Check {
	return framework.Matches(w, "chart-values-traefik", func(secret *corev1.Secret) error {
		missing := slices.ContainsFunc(want, func(key string) bool { return secret.Data[key] == nil })
		return framework.Expect(!missing && len(secret.Data) == len(want), "chart-values-traefik holds %q, want keys %q", secret.Data, want)
	})
}

func TestScenarioConfigDeleted(t *testing.T) {
	w := framework.NewWorkspace(t)
	debugTraefik(w)
	w.Delete("HelmChartConfig", "traefik")
	w.Eventually(traefikAt(w, "INFO"), traefikLayers(w), w.Deployed("traefik", 0), w.Ready("HelmChart", "traefik"))

	w.Delete("HelmChart", "traefik")
	w.Eventually(w.Absent("HelmChart", "traefik"), w.NoRelease("traefik"), w.Absent("ConfigMap", "traefik"), w.Absent("Secret", "chart-values-traefik"))
}

func TestScenarioConfigDeletedAsItsValuesMoveIntoTheChart(t *testing.T) {
	w := framework.NewWorkspace(t)
	chart := debugTraefik(w)
	w.Apply(chart + "  valuesContent: 'logs: {general: {level: DEBUG}}'\n")
	w.Delete("HelmChartConfig", "traefik")
	w.Eventually(traefikLayers(w, "HelmChartValuesContent"), traefikAt(w, "DEBUG"), w.Ready("HelmChart", "traefik"))

	// Only with the Config's layer really gone does the chart's own decide.
	w.Apply(chart + "  valuesContent: 'logs: {general: {level: WARN}}'\n")
	w.Eventually(traefikAt(w, "WARN"))
}

func TestScenarioConfigDeletedWhileDown(t *testing.T) {
	w := framework.SerialWorkspace(t)
	moved := w.Another()
	debugTraefik(w)
	chart := debugTraefik(moved)
	revision := moved.Revision("traefik")
	w.WhileDown(func() {
		w.Delete("HelmChartConfig", "traefik")
		moved.Delete("HelmChartConfig", "traefik")
		moved.Apply(chart + "  valuesContent: 'logs: {general: {level: DEBUG}}'\n")
	})
	w.Eventually(traefikAt(w, "INFO"), traefikLayers(w), w.Deployed("traefik", 0),
		traefikLayers(moved, "HelmChartValuesContent"), moved.Ready("HelmChart", "traefik"))
	w.Now(traefikAt(moved, "DEBUG"), moved.Deployed("traefik", revision))
}
