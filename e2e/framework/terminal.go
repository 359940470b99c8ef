package framework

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

// A Terminal runs drover's reading commands for a workspace, and fails the test if one writes.
type Terminal struct {
	Workspace  *Workspace
	Proxy      *sandbox.Proxy
	Kubeconfig string
	// Dir is the working directory.
	Dir string
}

func NewTerminal(w *Workspace) *Terminal {
	w.T.Helper()
	c := &Terminal{Workspace: w, Proxy: w.NewProxy(w.API, ""), Kubeconfig: filepath.Join(w.T.TempDir(), "kubeconfig"), Dir: w.T.TempDir()}
	NoError(w.T, os.WriteFile(c.Kubeconfig, c.Proxy.Kubeconfig(), 0o600))
	return c
}

// Run runs a command in the workspace's namespace, and checks its exit code.
func (c *Terminal) Run(code int, stdin string, args ...string) CommandResult {
	c.Workspace.T.Helper()
	command := DroverCommand(c.Workspace.T, append(args, "--kubeconfig", c.Kubeconfig, "-n", c.Workspace.NS)...)
	command.Stdin, command.Dir = c.Workspace.Expand(stdin), c.Dir
	result := command.Run()
	if result.Code != code {
		c.Workspace.T.Fatalf("drover %q exited with %d, not %d:\n%s%s", args, result.Code, code, result.Stdout, result.Stderr)
	}
	if writes := c.Proxy.Writes(""); len(writes) > 0 {
		c.Workspace.T.Fatalf("drover %q wrote to the cluster: %v", args, writes)
	}
	return result
}

func (c *Terminal) Write(name, content string) {
	c.Workspace.T.Helper()
	name = filepath.Join(c.Dir, name)
	NoError(c.Workspace.T, os.MkdirAll(filepath.Dir(name), 0o755))
	NoError(c.Workspace.T, os.WriteFile(name, []byte(c.Workspace.Expand(content)), 0o600))
}

// Golden compares all that a command printed with a file in testdata/cli.
func (c *Terminal) Golden(name string, result CommandResult) {
	c.Workspace.T.Helper()
	got := strings.NewReplacer(c.Workspace.Repo.URL, "https://charts.example.com", c.Workspace.NS, "shop").Replace(result.Stdout + result.Stderr)
	path := filepath.Join("testdata", "cli", name+".txt")
	if *updateGolden {
		NoError(c.Workspace.T, os.MkdirAll(filepath.Dir(path), 0o755))
		NoError(c.Workspace.T, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	NoError(c.Workspace.T, err)
	if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(got, "\n")); diff != "" {
		c.Workspace.T.Errorf("%s differs; -update-golden rewrites it:\n%s", path, diff)
	}
}

func (r CommandResult) MustSay(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Errorf("the output lacks %q:\n%s%s", text, r.Stdout, r.Stderr)
		}
	}
}

func (r CommandResult) MustNotSay(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(r.Stdout+r.Stderr, text) {
			t.Errorf("the output holds %q:\n%s%s", text, r.Stdout, r.Stderr)
		}
	}
}
