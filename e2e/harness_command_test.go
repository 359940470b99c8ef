package e2e

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/sandbox"
)

// A command is a program to run once, with an empty home folder.
type command struct {
	// Dir, Stdin and Env (added to the environment) may be set before Run.
	Dir, Stdin string
	Env        []string

	t    *testing.T
	path string
	args []string
}

// A commandResult is how a command ended.
type commandResult struct {
	Stdout, Stderr string
	Code           int
}

// droverCommand prepares the binary under test with no cluster to talk to.
func droverCommand(t *testing.T, args ...string) *command {
	t.Helper()
	return &command{t: t, path: theBinary(t), args: args}
}

// Drover prepares the binary under test, with this cluster as its KUBECONFIG.
func (p place) Drover(args ...string) *command {
	p.t.Helper()
	return p.command(theBinary(p.t), args)
}

// Kubectl prepares kubectl for this cluster and namespace.
func (p place) Kubectl(args ...string) *command {
	p.t.Helper()
	return p.tool(sandbox.Kubectl, args)
}

// Helm3 prepares the Helm 3 CLI for this cluster and namespace.
func (p place) Helm3(args ...string) *command {
	p.t.Helper()
	return p.tool(sandbox.Helm3, args)
}

// Helm4 prepares the Helm 4 CLI for this cluster and namespace.
func (p place) Helm4(args ...string) *command {
	p.t.Helper()
	return p.tool(sandbox.Helm4, args)
}

func (p place) tool(program sandbox.Program, args []string) *command {
	p.t.Helper()
	path, err := program.Find(p.t.Context(), os.Stderr)
	noError(p.t, err)
	return p.command(path, append([]string{"--namespace=" + p.NS}, args...))
}

func (p place) command(path string, args []string) *command {
	c := &command{t: p.t, path: path, Env: []string{"KUBECONFIG=" + p.API.KubeconfigFile}}
	for _, arg := range args {
		c.args = append(c.args, p.Expand(arg))
	}
	return c
}

// Run runs the command to its end, whatever its exit code.
func (c *command) Run() commandResult {
	c.t.Helper()
	cmd := exec.CommandContext(c.t.Context(), c.path, c.args...)
	cmd.Dir, cmd.Stdin = c.Dir, strings.NewReader(c.Stdin)
	// Nothing is inherited that could lead to the user's own clusters or logins.
	cmd.Env = append([]string{"HOME=" + c.t.TempDir(), "PATH=" + os.Getenv("PATH")}, c.Env...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		noError(c.t, err)
	}
	return commandResult{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Output runs the command, fails the test unless it succeeds, and returns its standard output.
func (c *command) Output() string {
	c.t.Helper()
	result := c.Run()
	if result.Code != 0 {
		c.t.Fatalf("%s %q exited with %d:\n%s%s", c.path, c.args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
