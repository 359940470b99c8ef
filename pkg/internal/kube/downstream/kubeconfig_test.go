package downstream

import (
	"fmt"
	"strings"
	"testing"
)

func kubeconfig(cluster, user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
clusters: [{name: a, cluster: {%s}}]
users: [{name: a, user: {%s}}]
contexts: [{name: a, context: {cluster: a, user: a}}]
`, cluster, user)
}

const server = "server: 'https://cluster.invalid/k8s'"

var refusedKubeconfigs = map[string]string{
	kubeconfig(server, "exec: {command: hunter2}"):                "uses exec",
	kubeconfig(server, "auth-provider: {name: hunter2}"):          "uses auth-provider",
	kubeconfig(server, "tokenFile: hunter2"):                      "uses tokenFile",
	kubeconfig(server, "client-certificate: hunter2"):             "uses client-certificate",
	kubeconfig(server, "client-key: hunter2"):                     "uses client-key",
	kubeconfig(server+", certificate-authority: hunter2", ""):     "uses certificate-authority",
	kubeconfig("server: 'https://a:hunter2@cluster.invalid'", ""): "holds a login",
	kubeconfig("", "token: hunter2"):                              "no cluster with a server",
	kubeconfig(server, "token: hunter2, username: a"):             "contradicts itself",
	kubeconfig(server, "") + "current-context: hunter2":           "current-context",
	"users: hunter2": "not a kubeconfig",
	"":               "current-context",
}

func TestKubeconfigIsRefusedByNameWithoutQuoting(t *testing.T) {
	for text, want := range refusedKubeconfigs {
		if _, err := ParseKubeconfig([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestKubeconfigAsPeopleSaveIt(t *testing.T) {
	clean := kubeconfig(server, "token: secret")
	for _, text := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "---\n" + clean + "current-context: a"} {
		if config, err := ParseKubeconfig([]byte(text)); err != nil || config.Host != "https://cluster.invalid/k8s" || config.BearerToken != "secret" {
			t.Errorf("%q: got %v, %v", text, config, err)
		}
	}
}

func FuzzKubeconfig(f *testing.F) {
	f.Add(kubeconfig(server+", certificate-authority-data: eA==", "token: secret, as: someone"))
	for text := range refusedKubeconfigs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		config, err := ParseKubeconfig([]byte(text))
		if err == nil && (config.Host == "" || config.ExecProvider != nil || config.AuthProvider != nil ||
			config.BearerTokenFile+config.CAFile+config.CertFile+config.KeyFile != "") {
			t.Errorf("accepted %v", config)
		}
	})
}
