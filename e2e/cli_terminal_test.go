package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover-io/drover/e2e/sandbox"
)

var updateGolden = flag.Bool("update-golden", false, "rewrite the files in testdata/cli from what the commands print")

// A terminal runs drover's reading commands for a workspace, and fails the test if one writes.
type terminal struct {
	w          *workspace
	proxy      *sandbox.Proxy
	kubeconfig string
	// dir is the working directory.
	dir string
}

func newTerminal(w *workspace) *terminal {
	w.t.Helper()
	c := &terminal{w: w, proxy: w.NewProxy(w.API, ""), kubeconfig: filepath.Join(w.t.TempDir(), "kubeconfig"), dir: w.t.TempDir()}
	noError(w.t, os.WriteFile(c.kubeconfig, c.proxy.Kubeconfig(), 0o600))
	return c
}

// run runs a command in the workspace's namespace, and checks its exit code.
func (c *terminal) run(code int, stdin string, args ...string) commandResult {
	c.w.t.Helper()
	command := droverCommand(c.w.t, append(args, "--kubeconfig", c.kubeconfig, "-n", c.w.NS)...)
	command.Stdin, command.Dir = c.w.Expand(stdin), c.dir
	result := command.Run()
	if result.Code != code {
		c.w.t.Fatalf("drover %q exited with %d, not %d:\n%s%s", args, result.Code, code, result.Stdout, result.Stderr)
	}
	if writes := c.proxy.Writes(""); len(writes) > 0 {
		c.w.t.Fatalf("drover %q wrote to the cluster: %v", args, writes)
	}
	return result
}

func (c *terminal) write(name, content string) {
	c.w.t.Helper()
	name = filepath.Join(c.dir, name)
	noError(c.w.t, os.MkdirAll(filepath.Dir(name), 0o755))
	noError(c.w.t, os.WriteFile(name, []byte(c.w.Expand(content)), 0o600))
}

// golden compares all that a command printed with a file in testdata/cli.
func (c *terminal) golden(name string, result commandResult) {
	c.w.t.Helper()
	got := strings.NewReplacer(c.w.Repo.URL, "https://charts.example.com", c.w.NS, "shop").Replace(result.Stdout + result.Stderr)
	path := filepath.Join("testdata", "cli", name+".txt")
	if *updateGolden {
		noError(c.w.t, os.MkdirAll(filepath.Dir(path), 0o755))
		noError(c.w.t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	noError(c.w.t, err)
	if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(got, "\n")); diff != "" {
		c.w.t.Errorf("%s differs; -update-golden rewrites it:\n%s", path, diff)
	}
}

func (r commandResult) mustSay(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Errorf("the output lacks %q:\n%s%s", text, r.Stdout, r.Stderr)
		}
	}
}

func (r commandResult) mustNotSay(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(r.Stdout+r.Stderr, text) {
			t.Errorf("the output holds %q:\n%s%s", text, r.Stdout, r.Stderr)
		}
	}
}

func helmOpFile(name, spec string) string {
	return "apiVersion: fleet.cattle.io/v1alpha1\nkind: HelmOp\nmetadata: {name: " + name + "}\nspec: " + spec + "\n"
}
