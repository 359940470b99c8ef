package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/sandbox"
)

var shellBlock = regexp.MustCompile("(?ms)^ *```sh\n(.*?)^ *```")

// manualCommands returns the blocks of shell commands under one heading of a page in docs.
func manualCommands(t *testing.T, page, heading string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "docs", page))
	noError(t, err)
	_, section, _ := strings.Cut(string(text), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range shellBlock.FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("docs/%s has no commands under %q", page, heading)
	}
	return blocks
}

// followManual runs blocks of commands as they are written, in the checkout and against a cluster, and returns what they print.
func followManual(at place, drover string, blocks ...string) string {
	at.t.Helper()
	bin := at.t.TempDir()
	noError(at.t, os.Symlink(drover, filepath.Join(bin, "drover")))
	for _, program := range []sandbox.Program{sandbox.Helm3, sandbox.Kubectl} {
		path, err := program.Find(at.t.Context(), os.Stderr)
		noError(at.t, err)
		noError(at.t, os.Symlink(path, filepath.Join(bin, filepath.Base(path))))
	}
	shell := at.command("bash", []string{"-euo", "pipefail"})
	shell.Dir, shell.Stdin = "..", strings.Join(blocks, "")
	shell.Env = append(shell.Env, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	return shell.Output()
}
