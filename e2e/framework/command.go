package framework

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/sandbox"
)

// A Command is a program to run once, with an empty home folder.
type Command struct {
	// Dir, Stdin and Env (added to the environment) may be set before Run.
	Dir, Stdin string
	Env        []string

	T    *testing.T
	Path string
	Args []string
}

// A CommandResult is how a command ended.
type CommandResult struct {
	Stdout, Stderr string
	Code           int
}

// DroverCommand prepares the binary under test with no cluster to talk to.
func DroverCommand(t *testing.T, args ...string) *Command {
	t.Helper()
	return &Command{T: t, Path: Binary(t), Args: args}
}

// Drover prepares the binary under test, with this cluster as its KUBECONFIG.
func (p Client) Drover(args ...string) *Command {
	p.T.Helper()
	return p.Command(Binary(p.T), args)
}

// Kubectl prepares kubectl for this cluster and namespace.
func (p Client) Kubectl(args ...string) *Command {
	p.T.Helper()
	return p.tool(sandbox.Kubectl, args)
}

// Helm3 prepares the Helm 3 CLI for this cluster and namespace.
func (p Client) Helm3(args ...string) *Command {
	p.T.Helper()
	return p.tool(sandbox.Helm3, args)
}

// Helm4 prepares the Helm 4 CLI for this cluster and namespace.
func (p Client) Helm4(args ...string) *Command {
	p.T.Helper()
	return p.tool(sandbox.Helm4, args)
}

func (p Client) tool(program sandbox.Program, args []string) *Command {
	p.T.Helper()
	path, err := program.Find(p.T.Context(), os.Stderr)
	NoError(p.T, err)
	return p.Command(path, append([]string{"--namespace=" + p.NS}, args...))
}

func (p Client) Command(path string, args []string) *Command {
	c := &Command{T: p.T, Path: path, Env: []string{"KUBECONFIG=" + p.API.KubeconfigFile}}
	for _, arg := range args {
		c.Args = append(c.Args, p.Expand(arg))
	}
	return c
}

// Run runs the command to its end, whatever its exit code.
func (c *Command) Run() CommandResult {
	c.T.Helper()
	cmd := exec.CommandContext(c.T.Context(), c.Path, c.Args...)
	cmd.Dir, cmd.Stdin = c.Dir, strings.NewReader(c.Stdin)
	// Nothing is inherited that could lead to the user's own clusters or logins.
	cmd.Env = append([]string{"HOME=" + c.T.TempDir(), "PATH=" + os.Getenv("PATH")}, c.Env...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		NoError(c.T, err)
	}
	return CommandResult{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Output runs the command, fails the test unless it succeeds, and returns its standard output.
func (c *Command) Output() string {
	c.T.Helper()
	result := c.Run()
	if result.Code != 0 {
		c.T.Fatalf("%s %q exited with %d:\n%s%s", c.Path, c.Args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
