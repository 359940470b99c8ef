package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
)

// TestPackagedChart takes one installation from `scripts/package` to `helm uninstall`.
func TestPackagedChart(t *testing.T) {
	t.Parallel()
	s := newShipment(t)
	s.system(t).Apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + systemNamespace + ", labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	s.install(t, "drover-crd", "")

	t.Run("is stamped and summed", s.isStampedAndSummed)
	t.Run("works with the least rights", s.worksWithLeastRights)
	t.Run("replaces its leader", s.replacesItsLeader)
	t.Run("leaves the CRDs behind", func(t *testing.T) {
		system := s.system(t)
		system.Apply("{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: stays}}")
		system.Helm3("uninstall", "drover", "drover-crd").Output()
		framework.NoError(t, errors.Join(system.Absent("Deployment", "drover")(), system.Exists("HelmChartConfig", "stays")()))
		definitions, err := filepath.Glob("../pkg/crds/*.yaml")
		framework.NoError(t, err)
		for _, file := range definitions {
			group, plural, _ := strings.Cut(strings.TrimSuffix(filepath.Base(file), ".yaml"), "_")
			framework.NoError(t, system.Field("CustomResourceDefinition", plural+"."+group, ".metadata.deletionTimestamp", "")())
		}
	})
}

func (s shipment) isStampedAndSummed(t *testing.T) {
	if version := runProgram(t, s.dir, nil, s.binary(), "version"); !strings.HasPrefix(version, "drover "+packagedVersion+" (") {
		t.Errorf("the version is %q", version)
	}
	sums, err := os.ReadFile(filepath.Join(s.dir, "checksums.txt"))
	framework.NoError(t, err)
	archives, err := filepath.Glob(filepath.Join(s.dir, "*gz"))
	framework.NoError(t, err)
	for _, archive := range archives {
		data, err := os.ReadFile(archive)
		framework.NoError(t, err)
		if line := fmt.Sprintf("%x  %s\n", sha256.Sum256(data), filepath.Base(archive)); !strings.Contains(string(sums), line) {
			t.Errorf("checksums.txt lacks %q", line)
		}
	}
}

func (s shipment) worksWithLeastRights(t *testing.T) {
	s.install(t, "drover", fmt.Sprintf(`
crds: {install: false}
bootstrap: {enabled: false, agentNamespace: cattle-fleet-local-system}
helmchart: {jobClusterRole: admin, controllerName: drover}
apiServerURL: %s
apiServerCA: %q`, s.cluster.URL, s.cluster.CA()))
	framework.NoError(t, s.admitPod(t))
	w := s.replica(t).Workspace(t)
	for _, resource := range []string{"pods", "nodes", "persistentvolumes"} {
		review, err := s.cluster.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + systemNamespace + ":drover", ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "create", Resource: resource},
		}}, metav1.CreateOptions{})
		framework.NoError(t, err)
		w.Now(func() error { return framework.Expect(!review.Status.Allowed, "the server may create %s", resource) })
	}

	// The first scenario.
	const op, config, optIn = "democratic-nfs", "dev-nfs-driver-config", "fleet.application.deploy/democratic-nfs"
	w.Repo.Publish(sandbox.App("democratic-csi", "0.15.1"))
	dev, prod := w.Cluster("dev", "env=dev", optIn+"=true"), w.Cluster("prod", "env=prod", optIn+"=true")
	w.Apply(scenarioFile(t, "1-secret-per-target.yaml", "https://democratic-csi.github.io/charts/", "$REPO/", "defaultNamespace: democratic-nfs", "defaultNamespace: $NS"))
	w.Eventually(w.Ready("HelmOp", op), dev.Deployed(op, 1), dev.Data("Secret", config, "driver-config-file.yaml", "driver: freenas-api-nfs"))
	w.Now(prod.Absent("Secret", config), prod.NoRelease(op), w.Absent("Namespace", "fleet-local"))
	w.Delete("Secret", config)
	w.Apply("{apiVersion: v1, kind: Secret, type: example.com/driver, metadata: {name: " + config + "}, stringData: {key: value}}")
	w.Eventually(dev.Field("Secret", config, ".type", "example.com/driver"))

	// Every other controller, at least once.
	repository := gitserver.New(t).Repo("apps")
	repository.Commit(gitserver.Files{"settings.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"})
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: apps}, spec: {repo: '" + repository.URL + "', targetNamespace: $NS, targets: [{clusterName: prod}]}}")
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterRegistrationToken, metadata: {name: join}}")
	w.HelmChart("addon", "valuesContent: 'colour: red'")
	w.Eventually(w.Ready("GitRepo", "apps"), prod.Exists("ConfigMap", "settings"), w.Ready("HelmChart", "addon"), w.Values("addon", "{colour: red}"), w.Exists("Secret", "join"))
	joinWithToken(w, "join")
	w.Eventually(metricReaches(w, `drover_deployments{state="Ready"}`, 2), metricReaches(w, `drover_helmcharts{state="Ready"}`, 1),
		metricReaches(w, `drover_cluster_reachable{cluster="dev",namespace="$NS"}`, 1))

	w.Label(dev, optIn+"-")
	w.Eventually(dev.NoRelease(op), dev.Absent("Secret", config))
	declared := map[string]string{"HelmOp": op, "GitRepo": "apps", "HelmChart": "addon", "ClusterRegistrationToken": "join", "Cluster.fleet.cattle.io": "dev"}
	for kind, name := range declared {
		w.Delete(kind, name)
	}
	for kind, name := range declared {
		w.Eventually(w.Absent(kind, name))
	}
	w.Eventually(w.NoRelease("addon"), prod.Absent("ConfigMap", "settings"), w.Absent("Secret", "join"))
	showsEveryMetric(w)
	if _, err := w.Server.Fetch(t.Context(), "/debug/pprof/heap"); err == nil || !strings.Contains(err.Error(), "404") {
		t.Errorf("pprof is not off: %v", err)
	}
	w.StopServer()
	if refused := refusals(w.Server.API); len(refused) > 0 {
		t.Errorf("the chart's role lacks a right: %q", refused)
	}
}

// joinWithToken runs an agent until its Cluster is reachable, which takes every right that registration needs.
func joinWithToken(w *framework.Workspace, token string) {
	w.T.Helper()
	box := framework.Sandbox(w.T)
	values, err := box.WriteFile("values.yaml", framework.Get[corev1.Secret](w, token).Data["values"])
	framework.NoError(w.T, err)
	agent, err := box.Daemon("agent", framework.Binary(w.T), w.API.Kubeconfig(), "agent", "--values="+values, "--label=joined=true", "--leader-elect=false")
	framework.NoError(w.T, err)
	defer agent.Kill()
	framework.NoError(w.T, agent.Up(w.T.Context()))
	w.Eventually(func() error {
		var joined []metav1.PartialObjectMetadata
		if err := w.API.List(w.T.Context(), "Cluster.fleet.cattle.io", w.NS, "joined=true", &joined); err != nil || len(joined) == 0 {
			return errors.Join(err, errors.New("no Cluster has joined:\n"+agent.Log()))
		}
		return w.Condition("Cluster.fleet.cattle.io", joined[0].Name, "Reachable", corev1.ConditionTrue)()
	})
}

// metricReaches checks that a series is at least this high.
func metricReaches(w *framework.Workspace, series string, least float64) framework.Check {
	return func() error {
		page, err := w.Server.Fetch(w.T.Context(), "/metrics")
		if err != nil {
			return err
		}
		_, after, found := strings.Cut(page, "\n"+w.Expand(series)+" ")
		number, _, _ := strings.Cut(after, "\n")
		value, _ := strconv.ParseFloat(number, 64)
		return framework.Expect(found && value >= least, "%s is %q, want at least %v", series, number, least)
	}
}

func showsEveryMetric(w *framework.Workspace) {
	w.T.Helper()
	w.Eventually(
		metricReaches(w, `drover_helm_operations_total{operation="install",result="success"}`, 3),
		metricReaches(w, `drover_helm_operations_total{operation="uninstall",result="success"}`, 3),
		metricReaches(w, `drover_helm_operations_total{operation="rollback",result="error"}`, 0),
		metricReaches(w, `drover_helm_operation_duration_seconds_count{operation="install"}`, 3),
		metricReaches(w, `drover_pruned_objects_total{kind="Secret"}`, 1),
		metricReaches(w, `drover_recreated_objects_total{kind="Secret"}`, 1),
		metricReaches(w, `drover_source_fetches_total{kind="chart",result="success"}`, 2),
		metricReaches(w, `drover_source_fetches_total{kind="git",result="success"}`, 1),
		metricReaches(w, `drover_queue_depth{queue="releases"}`, 0),
		metricReaches(w, `drover_leader{version="`+packagedVersion+`"}`, 1),
	)
	page, err := w.Server.Fetch(w.T.Context(), "/metrics")
	framework.NoError(w.T, err)
	for _, file := range []string{"../charts/drover/files/alerts.yaml", "../docs/guides/production.md"} {
		text, err := os.ReadFile(file)
		framework.NoError(w.T, err)
		for _, name := range regexp.MustCompile(`drover_[a-z_]+`).FindAllString(string(text), -1) {
			// The objects are gone by now, and drover_ready with them.
			if name != "drover_ready" && !strings.Contains(page, "# TYPE "+name+" ") {
				w.T.Errorf("%s names %s, which /metrics lacks", file, name)
			}
		}
	}
}

func renderChart(t *testing.T, release, values string) framework.CommandResult {
	t.Helper()
	helm, err := sandbox.Helm3.Find(t.Context(), os.Stderr)
	framework.NoError(t, err)
	return (&framework.Command{T: t, Path: helm, Args: []string{"template", release, "../charts/drover", "--namespace=" + systemNamespace, "--values=-"}, Stdin: values}).Run()
}

// rendered returns the chart's objects of one kind.
func rendered[T any](t *testing.T, result framework.CommandResult, kind string) (objects []T) {
	t.Helper()
	if result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	for document := range strings.SplitSeq(result.Stdout, "\n---\n") {
		if strings.Contains(document, "\nkind: "+kind+"\n") {
			var object T
			framework.NoError(t, yaml.UnmarshalStrict([]byte(document), &object))
			objects = append(objects, object)
		}
	}
	return objects
}

func TestChartTakesRanchersValues(t *testing.T) {
	t.Parallel()
	const ranchers = `
apiServerURL: https://rancher.example.com
apiServerCA: ""
agentTLSMode: system-store
global: {cattle: {systemDefaultRegistry: registry.example.com, imagePullSecrets: [one, {name: two}], psp: {enabled: false}}}
bootstrap: {enabled: false, agentNamespace: cattle-fleet-local-system}
gitops: {enabled: false}
proxy: http://proxy.example.com:3128
noProxy: .svc,10.0.0.0/8
priorityClassName: rancher-critical`
	result, fleetOnly := renderChart(t, "fleet", ranchers), renderChart(t, "fleet", ranchers+"\ncontrollers: {helmchart: false}")
	pod := rendered[appsv1.Deployment](t, result, "Deployment")[0].Spec.Template.Spec
	container := pod.Containers[0]
	for _, arg := range []string{"--controllers=fleet,helmchart", "--api-server-url=https://rancher.example.com", "--api-server-ca=", "--skip-local-cluster", "--skip-gitrepos"} {
		framework.NoError(t, framework.Expect(slices.Contains(container.Args, arg), "%q lacks %s", container.Args, arg))
	}
	// Help is printed only once every flag has been understood.
	framework.DroverCommand(t, append(container.Args, "--help")...).Output()
	framework.NoError(t, errors.Join(
		framework.Expect(container.Image == "registry.example.com/drover:dev", "the image is %s", container.Image),
		framework.Expect(slices.Equal(pod.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "one"}, {Name: "two"}}), "the pull Secrets are %v", pod.ImagePullSecrets),
		framework.Expect(pod.PriorityClassName == "rancher-critical", "the priority is %q", pod.PriorityClassName),
		framework.Expect(slices.Contains(container.Env, corev1.EnvVar{Name: "HTTPS_PROXY", Value: "http://proxy.example.com:3128"}) &&
			slices.Contains(container.Env, corev1.EnvVar{Name: "NO_PROXY", Value: ".svc,10.0.0.0/8"}), "the environment is %v", container.Env),
		framework.Expect(strings.Contains(result.Stdout, "name: cluster-admin"), "HelmCharts are served without cluster-admin:\n%s", result.Stdout),
		framework.Expect(fleetOnly.Code == 0 && !strings.Contains(fleetOnly.Stdout, "cluster-admin") && !strings.Contains(fleetOnly.Stdout, "helm.cattle.io"),
			"without HelmCharts there are rights to spare:\n%s%s", fleetOnly.Stdout, fleetOnly.Stderr),
	))
}

func TestChartRunsBeforeThereIsAPodNetwork(t *testing.T) {
	t.Parallel()
	result := renderChart(t, "drover", "{hostNetwork: true, port: 9440, tolerations: [{key: own, operator: Exists}], controllers: {fleet: false}}")
	spec := rendered[appsv1.Deployment](t, result, "Deployment")[0].Spec
	pod := spec.Template.Spec
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeNetworkUnavailable, "node-role.kubernetes.io/control-plane", "own"} {
		framework.NoError(t, framework.Expect(slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool { return t.Key == taint }), "%s is not tolerated", taint))
	}
	framework.NoError(t, errors.Join(
		framework.Expect(pod.HostNetwork && pod.DNSPolicy == corev1.DNSDefault, "the pod needs the cluster's network: %+v", pod),
		framework.Expect(slices.Contains(pod.Containers[0].Env, corev1.EnvVar{Name: "KUBERNETES_SERVICE_HOST", Value: "127.0.0.1"}), "the environment is %v", pod.Containers[0].Env),
		framework.Expect(slices.Contains(pod.Containers[0].Args, "--listen=:9440") && pod.Containers[0].Ports[0].ContainerPort == 9440, "the port is not 9440: %+v", pod.Containers[0]),
		framework.Expect(spec.Strategy.RollingUpdate.MaxSurge.IntValue() == 0, "a new pod would wait for the old one's port"),
	))
	for affinity, want := range map[string]string{
		"{}":                    "node-role.kubernetes.io/control-plane",
		"{podAntiAffinity: {}}": "node-role.kubernetes.io/control-plane",
		"{nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: own, operator: Exists}]}]}}}": `"own"`,
	} {
		result := renderChart(t, "drover", "{hostNetwork: true, affinity: "+affinity+"}")
		nodes := framework.ToJSON(rendered[appsv1.Deployment](t, result, "Deployment")[0].Spec.Template.Spec.Affinity.NodeAffinity)
		framework.NoError(t, framework.Expect(strings.Contains(nodes, want), "the affinity %s chooses the nodes %s", affinity, nodes))
	}
}

func TestChartShipsAlertRules(t *testing.T) {
	t.Parallel()
	type prometheusRule struct {
		metav1.PartialObjectMetadata
		Spec struct {
			Groups []struct {
				Name  string
				Rules []struct {
					Alert, Expr, For    string
					Labels, Annotations map[string]string
				}
			}
		}
	}
	result := renderChart(t, "drover", "metrics: {prometheusRule: {enabled: true, labels: {release: prometheus}}, serviceMonitor: {enabled: true}}")
	object := rendered[prometheusRule](t, result, "PrometheusRule")[0]
	manual, err := os.ReadFile("../docs/guides/production.md")
	framework.NoError(t, err)
	framework.NoError(t, framework.Expect(object.Labels["release"] == "prometheus" && strings.Contains(result.Stdout, "kind: ServiceMonitor"), "not as asked:\n%s", result.Stdout))
	for _, rule := range object.Spec.Groups[0].Rules {
		framework.NoError(t, framework.Expect(strings.Contains(rule.Expr, "drover_") && strings.Contains(string(manual), "`"+rule.Alert+"`"), "%s is not Drover's, or not in the manual", rule.Alert))
	}
}

func TestChartRefusesMistakenValues(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"replicaCount: 2":   "replicaCount",
		"logFormat: xml":    "logFormat",
		"maxRemovals: many": "maxRemovals",
		"controllers: {fleet: false, helmchart: false}": "no API is served",
	} {
		if result := renderChart(t, "drover", values); result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: exit %d, %s", values, result.Code, result.Stderr)
		}
	}
}

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	t.Parallel()
	help := framework.DroverCommand(t, "--help").Output()
	for _, name := range []string{"server", "agent", "detach", "version"} {
		if text := framework.DroverCommand(t, name, "--help").Output(); !strings.Contains(help, "\n  "+name+" ") || !strings.Contains(text, "Examples:\n") {
			t.Errorf("%s is not listed, or has no examples:\n%s", name, text)
		}
	}
	manual, err := os.ReadFile("../docs/reference/cli.md")
	framework.NoError(t, err)
	for _, flag := range regexp.MustCompile(`(?m)^ {6}(--[a-z-]+)`).FindAllStringSubmatch(framework.DroverCommand(t, "server", "--help").Output(), -1) {
		if !strings.Contains(string(manual), "`"+flag[1]+"`") {
			t.Errorf("docs/reference/cli.md lacks %s", flag[1])
		}
	}
	if version := framework.DroverCommand(t, "version").Output(); !regexp.MustCompile(`^drover \S+ \(go.*\)\n$`).MatchString(version) {
		t.Errorf("the version is %q", version)
	}
}
