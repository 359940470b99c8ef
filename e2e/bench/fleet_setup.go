package main

import (
	"fmt"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const (
	systemNamespace = "cattle-fleet-system"
	clusterKind     = "Cluster.fleet.cattle.io"
	regions         = 10
)

// fleetChart makes 30 objects.
func fleetChart() sandbox.Chart {
	return smallChart().With("templates/more.yaml", `{{- range until 27 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ $.Release.Name }}-settings-{{ . }}"}
data: {message: "{{ $.Values.message }}"}
{{- end }}`)
}

// releaseValues are about 1 KiB.
var releaseValues = func() string {
	values := "message: first"
	for i := range 20 {
		values += fmt.Sprintf(", setting%02d: {enabled: true, value: some-text-of-usual-size}", i)
	}
	return "{" + values + "}"
}()

func labelsOf(cluster int) map[string]string {
	return map[string]string{"fleet": "bench", "env": []string{"prod", "dev"}[cluster%2],
		"region": fmt.Sprint("r", cluster%regions)}
}

// startServer applies the chart, and runs the server as its pod would: with its account, arguments and environment.
func (f *fleetBench) startServer(binary string) error {
	helm, err := sandbox.Helm3.Find(f.ctx, f.out)
	if err != nil {
		return err
	}
	root, err := sandbox.Root()
	if err != nil {
		return err
	}
	render := exec.CommandContext(f.ctx, helm, "template", "drover", filepath.Join(root, "charts", "drover"),
		"--namespace", systemNamespace, "--set", "bootstrap.enabled=false,controllers.helmchart=false,pprof=true")
	render.Stderr = os.Stderr
	manifests, err := render.Output()
	if err != nil {
		return fmt.Errorf("rendering the chart: %w", err)
	}
	if err := f.management.Apply(f.ctx, systemNamespace,
		namespaceNamed(systemNamespace)+string(manifests)); err != nil {
		return err
	}
	var deployment appsv1.Deployment
	if err := f.management.Get(f.ctx, "Deployment", systemNamespace, "drover", &deployment); err != nil {
		return err
	}
	pod := deployment.Spec.Template.Spec
	token, err := f.management.AccountToken(f.ctx, systemNamespace, pod.ServiceAccountName)
	if err != nil {
		return err
	}
	kubeconfig := f.management.KubeconfigFor(f.management.URL, token)
	if f.server, err = f.box.Daemon("server", binary, kubeconfig, pod.Containers[0].Args...); err != nil {
		return err
	}
	for _, variable := range pod.Containers[0].Env {
		f.server.Env = append(f.server.Env, variable.Name+"="+variable.Value)
	}
	return f.server.Up(f.ctx)
}

func namespaceNamed(name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n", name)
}

// serveGit serves a repository with a folder for each release that comes from Git.
func (f *fleetBench) serveGit(releases int) (*httptest.Server, error) {
	files := gitserver.Files{"README.md": "The benchmark's releases."}
	for i := range releases {
		folder := fmt.Sprintf("app%02d/", i)
		for name, content := range f.chart.Files {
			files[folder+name] = content
		}
		files[folder+"Chart.yaml"] = "{apiVersion: v2, name: " + chartName + ", version: 1.0.0}"
		files[folder+"fleet.yaml"] = fmt.Sprintf("defaultNamespace: git%02d\nhelm: {values: %s}\n"+
			"targetCustomizations: [{name: prod, clusterGroup: prod, helm: {values: {message: prod}}}]",
			i, releaseValues)
	}
	dir := filepath.Join(f.box.Dir, "git")
	if err := files.Write(dir); err != nil {
		return nil, err
	}
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	env := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	for _, args := range []string{"init -b main", "add .",
		"-c user.name=bench -c user.email=bench@example.com commit -m Releases"} {
		command := exec.CommandContext(f.ctx, git, strings.Fields(args)...)
		command.Dir, command.Env = dir, env
		if output, err := command.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("git %s: %w: %s", args, err, output)
		}
	}
	return httptest.NewServer(&cgi.Handler{
		Path: git, Args: []string{"http-backend"},
		Env: append(env, "GIT_PROJECT_ROOT="+f.box.Dir, "GIT_HTTP_EXPORT_ALL=1"),
	}), nil
}

// declare creates the workspace with its token, its groups, the GitRepo and the HelmOps.
// Every release goes to every cluster: half of the HelmOps by a selector, and all others by ClusterGroups.
func (f *fleetBench) declare(gitURL string, helmOps int) error {
	documents := []string{login("first")}
	add := func(kind, name, spec string) {
		documents = append(documents,
			fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: %s, metadata: {name: %s}, spec: %s}", kind, name,
				spec))
	}
	add("ClusterRegistrationToken", "join", "{}")
	for _, env := range []string{"prod", "dev"} {
		add("ClusterGroup", env, "{selector: {matchLabels: {env: "+env+"}}}")
	}
	for i := range regions {
		add("ClusterGroup", fmt.Sprint("r", i), fmt.Sprintf("{selector: {matchLabels: {region: r%d}}}", i))
	}
	add("GitRepo", "git",
		fmt.Sprintf("{repo: %q, branch: main, targets: [{clusterGroup: prod}, {clusterGroup: dev}]}", gitURL))
	for i := range helmOps {
		targets := []string{
			"{clusterSelector: {matchLabels: {fleet: bench}}}",
			"{clusterGroup: prod, helm: {values: {message: prod}}}, {clusterGroup: dev}",
		}[i%2]
		name := fmt.Sprintf("app%02d", i)
		add("HelmOp", name,
			fmt.Sprintf("{defaultNamespace: %s, helm: {repo: %q, chart: %s, version: 1.0.0, values: %s}, "+
				"downstreamResources: [{kind: Secret, name: login}], targets: [%s]}",
				name, f.repository.URL, chartName, releaseValues, targets))
	}
	if err := f.management.Apply(f.ctx, workspace,
		namespaceNamed(workspace)+strings.Join(documents, "\n---\n")); err != nil {
		return err
	}
	if err := f.await(f.management, query{kind: "Secret", namespace: workspace, fields: "metadata.name=join"}, 1,
		exists); err != nil {
		return err
	}
	var secret corev1.Secret
	if err := f.management.Get(f.ctx, "Secret", workspace, "join", &secret); err != nil {
		return err
	}
	return yaml.Unmarshal(secret.Data["values"], &f.values)
}

// startRealAgents runs an agent for each downstream API server, behind a proxy that counts its requests.
func (f *fleetBench) startRealAgents(binary string) error {
	for i, cluster := range f.servers {
		proxy, err := f.management.NewProxy("")
		if err != nil {
			return err
		}
		f.proxies = append(f.proxies, proxy)
		values := f.values
		values.URL = proxy.URL
		data, err := yaml.Marshal(values)
		if err != nil {
			return err
		}
		file, err := f.box.WriteFile("values.yaml", data)
		if err != nil {
			return err
		}
		args := []string{"agent", "--leader-elect=false", "--values=" + file}
		for key, value := range labelsOf(i) {
			args = append(args, "--label="+key+"="+value)
		}
		agent, err := f.box.Daemon("agent", binary, cluster.Kubeconfig(), append(args, "--label=real=true")...)
		if err != nil {
			return err
		}
		if err := agent.Up(f.ctx); err != nil {
			return err
		}
	}
	return f.awaitRealAgents()
}

func (f *fleetBench) awaitRealAgents() error {
	real := query{kind: clusterKind, namespace: workspace, labels: "real"}
	return f.await(f.management, real, len(f.servers), func(cluster *unstructured.Unstructured) bool {
		ready, _, _ := unstructured.NestedInt64(cluster.Object, "status", "summary", "ready")
		return isReady(cluster) && ready == int64(f.releases)
	})
}

// record keeps what the first real agent has reported.
func (f *fleetBench) record() error {
	var clusters []fleet.Cluster
	if err := f.management.List(f.ctx, clusterKind, workspace, "real", &clusters); err != nil {
		return err
	}
	var deployments []fleet.BundleDeployment
	if err := f.management.List(f.ctx, "BundleDeployment", clusters[0].Status.Namespace, "", &deployments); err != nil {
		return err
	}
	f.recorded = &recording{agent: clusters[0].Status.Agent, statuses: map[string]fleet.BundleDeploymentStatus{}}
	for _, bd := range deployments {
		f.recorded.statuses[bd.Name] = bd.Status
	}
	return nil
}
