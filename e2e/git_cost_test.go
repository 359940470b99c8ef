package e2e

import (
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
)

var largeFileMiB = flag.Int64("large-file", 64, "the size in MiB of the files in TestGitLargeFileCostsNoMemory")

func TestGitFetchesOnlyWhatIsDeployed(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, git := w.Cluster("one"), w.Git()
	git.Git("config", "uploadpack.allowFilter", "true")
	writeLargeFile(t, filepath.Join(git.Dir, "large.bin"), rand.Reader, 2<<20)
	first := git.Push(framework.GitFiles{
		"app/fleet.yaml": inNS, "app/cm.yaml": gitserver.Link("../shared/cm.yaml"), "shared/cm.yaml": framework.GitConfigMap("a", "1"),
	})
	commit := git.Submodule("vendor/private", "../absent.git", first)
	w.GitRepo("shop", "paths: [app]")
	w.GitRepo("vendored", "paths: [vendor]")
	w.Eventually(w.Synced("shop", commit), one.Data("ConfigMap", "a", "v", "1"), w.NotReady("GitRepo", "vendored", "submodule vendor/private"))
	if sent := git.Server.Sent(); sent > 1<<20 {
		t.Errorf("the host sent %d bytes", sent)
	}
}

func TestGitLargeFileCostsNoMemory(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads the server's peak memory from /proc")
	}
	if os.Getenv("GORACE") != "" {
		t.Skip("the race detector multiplies the server's memory")
	}
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t)).Workspace(t)
	w.Cluster("one")
	// What a small repository takes is the measure for a large one.
	small := w.Git().Push(framework.GitFiles{"fleet.yaml": inNS, "cm.yaml": framework.GitConfigMap("small", "1")})
	w.GitRepo("small", "")
	w.Eventually(w.Synced("small", small))
	limit := min(400, peakMiB(t, w.Server.PID())+*largeFileMiB)
	zeros, err := os.Open("/dev/zero")
	framework.NoError(t, err)
	defer func() { _ = zeros.Close() }()

	git := w.Git()
	git.Git("config", "core.compression", "1")
	writeLargeFile(t, filepath.Join(git.Dir, "random"), rand.Reader, *largeFileMiB<<20)
	writeLargeFile(t, filepath.Join(git.Dir, "a/zeros"), zeros, *largeFileMiB<<20)
	writeLargeFile(t, filepath.Join(git.Dir, "b/zeros"), io.MultiReader(strings.NewReader("a delta"), zeros), *largeFileMiB<<20)
	for _, filter := range []string{"true", "false"} {
		git.Git("config", "uploadpack.allowFilter", filter)
		commit := git.Push(framework.GitFiles{"app/fleet.yaml": inNS, "app/cm.yaml": framework.GitConfigMap("a", filter)})
		git.Git("repack", "-adq")
		w.GitRepo("shop", fmt.Sprintf("{paths: [app], revision: %q}", commit))
		w.Within(5**framework.WaitLimit, w.Synced("shop", commit))

		peak := peakMiB(t, w.Server.PID())
		t.Logf("allowFilter=%s: the host has sent %d KiB, and the server's memory peaked at %d MiB", filter, git.Server.Sent()>>10, peak)
		if peak >= limit {
			t.Errorf("the limit is %d MiB", limit)
		}
	}
}

func peakMiB(t *testing.T, pid int) int64 {
	t.Helper()
	process, err := procfs.NewProc(pid)
	framework.NoError(t, err)
	status, err := process.NewStatus()
	framework.NoError(t, err)
	return int64(status.VmHWM >> 20)
}

func writeLargeFile(t *testing.T, name string, from io.Reader, size int64) {
	t.Helper()
	framework.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
	file, err := os.Create(name)
	framework.NoError(t, err)
	_, err = io.CopyN(file, from, size)
	framework.NoError(t, err)
	framework.NoError(t, file.Close())
}
