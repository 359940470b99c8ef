package framework

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/sandbox"
)

var shellBlock = regexp.MustCompile("(?ms)^ *```sh\n(.*?)^ *```")

// ManualSection returns the text of a page in docs from one heading up to the next, whatever their levels.
func ManualSection(t *testing.T, page, heading string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "docs", page))
	NoError(t, err)
	_, section, _ := strings.Cut(string(text), "## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	return section
}

// ManualCommands returns the blocks of shell commands under one heading of a page in docs.
func ManualCommands(t *testing.T, page, heading string) (blocks []string) {
	t.Helper()
	for _, match := range shellBlock.FindAllStringSubmatch(ManualSection(t, page, heading), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("docs/%s has no commands under %q", page, heading)
	}
	return blocks
}

// FollowManual runs blocks of commands as they are written, in the checkout and against a cluster, and returns what they print.
func FollowManual(at Client, drover string, blocks ...string) string {
	at.T.Helper()
	bin := at.T.TempDir()
	NoError(at.T, os.Symlink(drover, filepath.Join(bin, "drover")))
	for _, program := range []sandbox.Program{sandbox.Helm3, sandbox.Kubectl} {
		path, err := program.Find(at.T.Context(), os.Stderr)
		NoError(at.T, err)
		NoError(at.T, os.Symlink(path, filepath.Join(bin, filepath.Base(path))))
	}
	shell := at.Command("bash", []string{"-euo", "pipefail"})
	shell.Dir, shell.Stdin = "..", strings.Join(blocks, "")
	shell.Env = append(shell.Env, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	return shell.Output()
}
