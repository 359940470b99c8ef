package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestCredentialProviders(t *testing.T) {
	t.Parallel()
	w, dir := framework.NewInstallation(t, framework.NewCluster(t)).Workspace(t), t.TempDir()
	write := func(name, content string) string {
		// A program that reads the file meanwhile sees all of it or none.
		path := filepath.Join(dir, name)
		framework.NoError(t, os.WriteFile(path+".new", []byte(w.Expand(content)), 0o600))
		framework.NoError(t, os.Rename(path+".new", path))
		return path
	}
	registry := w.NewRegistry(sandbox.Access{Username: "cloud", Password: "first-password", Bearer: true, TLS: true},
		sandbox.App("app", "1.0.0"), sandbox.App("app", "2.0.0"))
	downstream := framework.SharedCluster(t, 0)
	listed, unlisted, pushed := w.NewProxy(downstream, ""), w.NewProxy(downstream, ""), w.On(downstream)
	for name, value := range map[string]string{"DIR": dir, "API": listed.URL, "HOST": registry.Host, "OCI": registry.Ref("app")} {
		w.Set(name, value)
	}
	write("login", `{"Username": "cloud", "Secret": "first-password"}`)
	write("token", `{"kind": "ExecCredential", "status": {"token": "`+downstream.Token+`"}}`)
	file := write("providers.yaml", `
credentialProviders:
  - {name: cluster, protocol: ExecCredential, command: cat, args: [$DIR/token], workspaces: [$NS], addresses: ["$API"]}
  - {name: hangs, protocol: ExecCredential, command: sleep, args: ["60"], timeout: 100ms, workspaces: [$NS], addresses: ["$API"]}
  - {name: theirs, protocol: ExecCredential, command: cat, args: [$DIR/token], workspaces: [other], addresses: ["$API"]}
  - name: registry
    protocol: DockerCredentialHelper
    command: sh
    args: [-c, "cat $DIR/login"]
    workspaces: [$NS]
    addresses: ["oci://$HOST/charts"]
`)
	framework.DroverCommand(t, "check", "-f", file).Output()
	w.Server.Args = append(w.Server.Args, "--credential-providers="+file)
	w.RestartServer()

	for name, c := range map[string]struct{ provider, url, says string }{
		"pushed":   {"cluster", listed.URL, ""},
		"hangs":    {"hangs", listed.URL, `credential provider "hangs" failed: it did not end within its timeout`},
		"theirs":   {"theirs", listed.URL, `no credential provider "theirs" is listed for namespace "$NS"`},
		"unlisted": {"cluster", unlisted.URL, "does not list " + unlisted.URL},
	} {
		w.Secret(name, "value", string(downstream.KubeconfigFor(c.url, "")))
		w.Apply(fmt.Sprintf(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster,
  metadata: {name: %s, annotations: {%s: %s}}, spec: {kubeConfigSecret: %[1]s}}`, name, fleet.AnnotationCredentialProvider, c.provider))
		if c.says != "" {
			w.Eventually(w.Condition(framework.FleetCluster, name, fleet.ConditionReachable, corev1.ConditionFalse, c.says))
			w.Delete(framework.FleetCluster, name)
		}
	}
	if requests := unlisted.Requests(""); len(requests) > 0 {
		t.Errorf("an address that is not listed was asked: %v", requests)
	}

	w.Placement = framework.Pulled
	pulled := w.ClusterOn(framework.SharedCluster(t, 1), "pulled")
	w.Secret("login", fleet.KeyCredentialProvider, "registry", "cacerts", string(registry.CA().PEM))
	deploy := func(version string) {
		w.HelmOp("web", `{helmSecretName: login, helm: {repo: "$OCI", chart: null, version: "`+version+`"}}`)
	}
	deploy("<2")
	w.HelmChart("chart", fmt.Sprintf(`{repo: null, chart: "$OCI", dockerRegistrySecret: {name: login}, repoCA: %q}`, registry.CA().PEM))
	w.Eventually(pushed.Deployed("web", 1), w.Ready("HelmChart", "chart"),
		w.NotReady("HelmOp", "web", "pulled", "the agent's --credential-providers"))
	pulled.Agent.Args = append(pulled.Agent.Args, "--credential-providers="+file)
	pulled.Agent.Launch()
	w.Eventually(w.Ready("HelmOp", "web"), pulled.Deployed("web", 1))

	// The login ends early, and the next is fetched with no change to any object.
	write("login", `{"Username": "cloud", "Secret": "second-password"}`)
	registry.SetLogin("cloud", "second-password")
	deploy("2.0.0")
	w.Eventually(w.Ready("HelmOp", "web"), pushed.Deployed("web", 2), pulled.Deployed("web", 2))

	render := w.Drover("render", "-n", "$NS", "-f", "-", "--cluster", "pushed")
	render.Stdin = w.Kubectl("get", "helmop/web", "-o", "yaml").Output()
	if result := render.Run(); result.Code == 0 || !strings.Contains(result.Stdout+result.Stderr, "$DROVER_CREDENTIAL_PROVIDERS") {
		t.Errorf("render without providers: %+v", result)
	}
	render.Env = append(render.Env, "DROVER_CREDENTIAL_PROVIDERS="+file)
	render.Output()

	var stored string
	for _, secret := range framework.List[corev1.Secret](w.In(pulled.ClusterNS)) {
		stored += fmt.Sprintf("%s", secret.Data)
	}
	for _, secret := range []string{"first-password", "second-password", downstream.Token} {
		if strings.Contains(w.Server.Log()+pulled.Agent.Log()+stored, secret) {
			t.Error("a provider's login is in a log or in the cluster namespace")
		}
	}
}

func TestChartsMountCredentialPrograms(t *testing.T) {
	t.Parallel()
	helm, err := sandbox.Helm3.Find(t.Context(), os.Stderr)
	framework.NoError(t, err)
	const values = `
credentialProviders: [{name: a, protocol: ExecCredential, command: /providers/a, workspaces: ["*"], addresses: [example.com]}]
credentialPrograms: {initContainers: [{name: copy, image: example.com/programs}]}
`
	for _, chart := range []string{"drover", "drover-agent"} {
		args := []string{"template", "drover", "../charts/" + chart, "--kube-version=1.34.0", "--values=-"}
		rendered := (&framework.Command{T: t, Path: helm, Args: args, Stdin: values}).Output()
		var pod corev1.PodSpec
		var config corev1.ConfigMap
		for document := range strings.SplitSeq(rendered, "\n---\n") {
			if strings.Contains(document, "\nkind: Deployment\n") {
				var deployment appsv1.Deployment
				framework.NoError(t, yaml.UnmarshalStrict([]byte(document), &deployment))
				pod = deployment.Spec.Template.Spec
			} else if strings.Contains(document, "templates/providers.yaml") {
				framework.NoError(t, yaml.UnmarshalStrict([]byte(document), &config))
			}
		}
		check := framework.DroverCommand(t, "check", "-f", "-")
		check.Stdin = config.Data["providers.yaml"]
		for _, c := range []struct{ in, want string }{
			{check.Output(), "1 document checked"},
			{framework.ToJSON(pod.Volumes), `"configMap":{"name":"` + config.Name + `"}`},
			{framework.ToJSON(pod.Volumes), `{"name":"credential-programs","emptyDir":{}}`},
			{framework.ToJSON(pod.Containers), `"--credential-providers=/etc/drover/providers.yaml"`},
			{framework.ToJSON(pod.Containers), `"readOnly":true,"mountPath":"/providers"`},
			{framework.ToJSON(pod.InitContainers), `{"name":"credential-programs","mountPath":"/providers"}`},
			{framework.ToJSON(pod.InitContainers), `"readOnlyRootFilesystem":true`},
		} {
			if !strings.Contains(c.in, c.want) {
				t.Errorf("%s: %s lacks %s", chart, c.in, c.want)
			}
		}
	}
}
