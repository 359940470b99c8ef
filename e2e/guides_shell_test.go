package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

const (
	// guidePrelude stops the shell at the first failure, and its background jobs with it.
	guidePrelude = `set -euo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
# The test has built the programs, and has no registry to push an image to.
go() { :; }
scripts/package() { :; }
# "drover diff" exits with 1 when it finds changes.
# A server or agent replaces its subshell, so that stopping the background job stops the program.
drover() {
	if [[ $1 == diff ]]; then
		command drover "$@" || [[ $? == 1 ]]
	elif [[ $1 == server || $1 == agent ]]; then
		exec drover "$@"
	else
		command drover "$@"
	fi
}
`
	guideBlockDone    = "-- end of block --"
	guideBlockTimeout = 2 * time.Minute
)

var guideBlock = regexp.MustCompile("(?ms)^```(sh|text)\n(.*?)^```")

// A guideShell is a reader's terminal: one bash in a stand-in for a clone, which keeps its variables and
// background jobs from one block of commands to the next. The only change to the commands is their ports.
type guideShell struct {
	t      *testing.T
	dir    string
	ports  *strings.Replacer
	input  io.Writer
	output *os.File
}

func newGuideShell(t *testing.T, cluster *sandbox.Cluster, env ...string) *guideShell {
	t.Helper()
	examples := freePort(t)
	s := &guideShell{
		t: t, dir: guideClone(t, examples),
		ports: strings.NewReplacer(":8879", examples, ":8080", freePort(t), ":8081", freePort(t)),
	}
	bash := exec.CommandContext(t.Context(), "bash")
	bash.Dir = s.dir
	bash.Env = append(env, "HOME="+t.TempDir(), "KUBECONFIG="+cluster.KubeconfigFile, "GORACE="+os.Getenv("GORACE"),
		"PATH="+filepath.Join(s.dir, "bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
	// The shell has a process group of its own, so that a command that hangs ends with the test too.
	bash.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	bash.Cancel = func() error { return syscall.Kill(-bash.Process.Pid, syscall.SIGTERM) }
	reader, writer, err := os.Pipe()
	framework.NoError(t, err)
	s.output, bash.Stdout, bash.Stderr = reader, writer, writer
	s.input, err = bash.StdinPipe()
	framework.NoError(t, err)
	framework.NoError(t, bash.Start())
	framework.NoError(t, writer.Close())
	t.Cleanup(func() {
		_ = bash.Wait()
		_ = reader.Close()
		if t.Failed() {
			s.printLogs()
		}
	})
	s.run(guidePrelude)
	return s
}

// freePort returns a port of the loopback interface, with its colon.
func freePort(t *testing.T) string {
	t.Helper()
	address, err := sandbox.FreeAddr()
	framework.NoError(t, err)
	_, port, err := net.SplitHostPort(address)
	framework.NoError(t, err)
	return ":" + port
}

// guideClone returns a directory with what the guides use of a clone, and with every program in bin.
func guideClone(t *testing.T, examplesPort string) string {
	t.Helper()
	dir := t.TempDir()
	bin := filepath.Join(dir, "bin")
	root, err := sandbox.Root()
	framework.NoError(t, err)
	build := exec.CommandContext(t.Context(), "go", "build", "-o", filepath.Join(bin, "example-server"), "../examples/serve")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building examples/serve: %v\n%s", err, output)
	}
	serve := "#!/bin/sh\nexec example-server --listen 127.0.0.1" + examplesPort + "\n"
	framework.NoError(t, os.WriteFile(filepath.Join(bin, "serve"), []byte(serve), 0o755))
	framework.NoError(t, os.Symlink(framework.Binary(t), filepath.Join(bin, "drover")))
	for _, program := range []sandbox.Program{sandbox.Helm3, sandbox.Kubectl} {
		path, err := program.Find(t.Context(), os.Stderr)
		framework.NoError(t, err)
		framework.NoError(t, os.Symlink(path, filepath.Join(bin, filepath.Base(path))))
	}
	for _, name := range []string{"charts", "examples"} {
		framework.NoError(t, os.Symlink(filepath.Join(root, name), filepath.Join(dir, name)))
	}
	return dir
}

// provideSOPS adds the real sops to the shell, and a stand-in for age-keygen that has one key.
func (s *guideShell) provideSOPS() {
	s.t.Helper()
	path, err := sandbox.SOPS.Find(s.t.Context(), os.Stderr)
	framework.NoError(s.t, err)
	framework.NoError(s.t, os.Symlink(path, filepath.Join(s.dir, "bin", "sops")))
	key := framework.NewAgeKey(s.t)
	s.run(fmt.Sprintf(`age-keygen() { if [[ $1 == -o ]]; then cp %q "$2"; else echo %s; fi; }`, key.File, key.Recipient))
}

// follow runs the "sh" blocks under these headings of a page in docs. Each line of a "text" block must
// appear in the output of the block before it.
func (s *guideShell) follow(page string, headings ...string) {
	s.t.Helper()
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, heading := range headings {
		blocks := guideBlock.FindAllStringSubmatch(framework.ManualSection(s.t, page, heading), -1)
		if len(blocks) == 0 {
			s.t.Fatalf("%s has no commands under %q", page, heading)
		}
		var output string
		for _, block := range blocks {
			if block[1] == "sh" {
				output = s.run(block[2])
				continue
			}
			for line := range strings.Lines(block[2]) {
				if !strings.Contains(words(output), words(line)) {
					s.t.Errorf("%s shows %q under %q, and the commands print:\n%s", page, line, heading, output)
				}
			}
		}
	}
}

// run runs commands, fails the test unless they all succeed, and returns what they print.
func (s *guideShell) run(commands string) string {
	s.t.Helper()
	started := time.Now()
	// The commands must not read the shell's own input, which carries the next block.
	_, err := fmt.Fprintf(s.input, "{\n%s\n} </dev/null\necho; echo '%s'\n", s.ports.Replace(commands), guideBlockDone)
	framework.NoError(s.t, err)
	framework.NoError(s.t, s.output.SetReadDeadline(started.Add(guideBlockTimeout)))
	var output strings.Builder
	lines := bufio.NewScanner(s.output)
	for lines.Scan() {
		if lines.Text() == guideBlockDone {
			s.t.Logf("in %s:\n%s\n%s", time.Since(started).Round(time.Millisecond), commands, &output)
			return output.String()
		}
		output.WriteString(lines.Text() + "\n")
	}
	s.t.Fatalf("these commands failed or timed out:\n%s\n%s", commands, &output)
	return ""
}

// on returns a client for the checks.
func (s *guideShell) on(cluster *sandbox.Cluster, namespace string) framework.Client {
	return framework.Client{T: s.t, API: cluster, NS: namespace}
}

// expect checks once and does not wait, because a guide's own commands must wait for its result.
func (s *guideShell) expect(checks ...framework.Check) {
	s.t.Helper()
	framework.NoError(s.t, framework.AllOf(checks...)())
}

func (s *guideShell) printLogs() {
	files, _ := filepath.Glob(filepath.Join(s.dir, "bin", "*.log"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		s.t.Logf("%s ends:\n%s", filepath.Base(file), text[max(0, len(text)-4000):])
	}
}
