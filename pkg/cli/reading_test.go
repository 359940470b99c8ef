package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestFlagsChooseClusterAndNamespace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(path, []byte(`
current-context: a
contexts: [{name: a, context: {cluster: a, namespace: first}}, {name: b, context: {cluster: b, namespace: second}}]
clusters: [{name: a, cluster: {server: "https://a.invalid"}}, {name: b, cluster: {server: "https://b.invalid"}}]`), 0o600); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"":                    "https://a.invalid first",
		"--context b":         "https://b.invalid second",
		"--context b -n mine": "https://b.invalid mine",
		"-A -n mine":          "https://a.invalid ",
	} {
		var f readFlags
		cmd := &cobra.Command{}
		f.add(cmd)
		if err := cmd.ParseFlags(append(strings.Fields(args), "--kubeconfig", path)); err != nil {
			t.Fatal(err)
		}
		client, err := f.connect()
		if err != nil {
			t.Fatal(err)
		}
		if got := client.Config.Host + " " + f.scope(); got != want {
			t.Errorf("%q: got %q", args, got)
		}
	}
}
