package gitsource

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-io/drover/e2e/gitserver"
)

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return string(data)
}

func fetchPaths(ctx context.Context, t *testing.T, r *Repos, address, commit string, a Access, paths ...string) *Tree {
	t.Helper()
	u, err := ParseURL(address)
	if err != nil {
		t.Fatal(err)
	}
	tree, err := r.Fetch(ctx, u, commit, a, paths...)
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func wantFiles(t *testing.T, tree *Tree, all files, names ...string) {
	t.Helper()
	for _, name := range names {
		if got, err := fs.ReadFile(tree, name); err != nil || string(got) != all[name] {
			t.Fatalf("%s has %d bytes, %v; want its %d", name, len(got), err, len(all[name]))
		}
	}
}

func TestOnlyWhatIsReadIsDownloaded(t *testing.T) {
	inEachVersion(t, func(t *testing.T, s *gitserver.Server) {
		repo := s.Repo("app")
		all := files{"apps/a/x": "a", "apps/b/x": "b", "apps/a/large": noise(2 << 20), "other/small": noise(500_000), "top": "top"}
		var base []string
		for i := range 20 {
			base = append(base, fmt.Sprintf("base/%d/file", i))
			all[base[i]] = base[i]
		}
		commit := repo.Commit(all)
		repo.Git("config", "uploadpack.allowFilter", "true")
		repo.Git("config", "uploadpack.allowAnySHA1InWant", "true")

		for _, address := range []string{repo.URL, repo.SSHURL} {
			before, requests := s.Sent(), 0
			r := New(Options{OnFetch: func(string, error) { requests++ }})
			tree := fetchPaths(t.Context(), t, r, address, commit, sshAccess(s), "/apps/*/")
			if wantFiles(t, tree, all, "apps/a/x", "apps/b/x"); requests != 2 {
				t.Errorf("the paths took %d downloads", requests)
			}
			wantFiles(t, tree, all, append(base, "top")...)
			if _, err := fs.Stat(tree, "other/small"); err != nil || s.Sent()-before > 100_000 || requests > 6 {
				t.Errorf("%d bytes were sent in %d downloads, %v", s.Sent()-before, requests, err)
			}
			wantFiles(t, tree, all, "apps/a/large", "other/small")
		}
	})
}

func TestHostsThatServeLessThanTheyOffer(t *testing.T) {
	inEachVersion(t, func(t *testing.T, s *gitserver.Server) {
		all := files{"app/x": "x", "large": noise(2 << 20), "top": "top"}
		for i, config := range [][]string{
			{},
			{"uploadpackfilter.allow", "false"},
			{"uploadpackfilter.blob:limit.allow", "false"},
		} {
			repo := s.Repo(fmt.Sprint("app", i))
			commit := repo.Commit(all)
			if repo.Git("config", "uploadpack.allowFilter", "true"); len(config) > 0 {
				repo.Git("config", config[0], config[1])
			}
			for _, address := range []string{repo.URL, repo.SSHURL} {
				wantFiles(t, fetchPaths(t.Context(), t, New(Options{}), address, commit, sshAccess(s), "app"), all, "app/x", "top", "large")
			}
		}
	})
}

func TestFailedReadIsNotAMissingFile(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	repo := s.Repo("app")
	all := files{"app/x": "x", "top": "top"}
	commit := repo.Commit(all)
	repo.Git("config", "uploadpack.allowFilter", "true")
	r := New(Options{})
	tree := fetchPaths(t.Context(), t, r, repo.URL, commit, Access{}, "app")
	s.SetLogin("someone", "else")
	if _, err := fs.ReadFile(tree, "top"); err == nil || os.IsNotExist(err) || !strings.Contains(fmt.Sprint(tree.Err()), "401") {
		t.Errorf("the read gave %v, and Err %v", err, tree.Err())
	}
	s.SetLogin("", "")
	wantFiles(t, fetchPaths(t.Context(), t, r, repo.URL, commit, Access{}, "app"), all, "top")
}

// This one measures the process, so it does not run in parallel.
func TestLargeFilesStayOutOfMemoryAndLeaveNothing(t *testing.T) {
	s := gitserver.New(t)
	repo := s.Repo("app")
	random, zeros := noise(12<<20), strings.Repeat("\x00", 40<<20)
	all := files{"app/x": "x", "a/random": random, "b/random": random[1000:] + "changed", "a/zeros": zeros, "b/zeros": zeros + "changed"}
	repo.Git("config", "core.compression", "1")
	commit := repo.Commit(all)
	repo.Git("repack", "-adq")
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)

	r := New(Options{})
	r.keep = 0
	ctx, finish := context.WithCancel(t.Context())
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	tree := fetchPaths(ctx, t, r, repo.URL, commit, Access{}, "app")
	wantFiles(t, tree, all, "app/x")
	runtime.ReadMemStats(&after)
	// The spool grows to smallSize in memory, and the server in this process allocates too.
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 35<<20 || r.space.disk.Load() < 12<<20 {
		t.Errorf("%d MiB were allocated, and %d MiB are on disk", allocated>>20, r.space.disk.Load()>>20)
	}
	if deltas := tree.root.in.packs[0].unnamed; len(deltas) == 0 {
		t.Error("no large delta was sent, or all were built")
	}
	wantFiles(t, tree, all, "a/random", "b/random", "a/zeros", "b/zeros")
	if names, err := os.ReadDir(temporary); err != nil || len(names) > 0 {
		t.Errorf("the temporary directory holds %v, %v", names, err)
	}
	finish()
	if err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return r.space.disk.Load() == 0 && r.space.memory.Load() == 0, nil
	}); err != nil {
		t.Errorf("%d bytes stay on disk, and %d in memory", r.space.disk.Load(), r.space.memory.Load())
	}

	full := New(Options{Limits: Limits{Disk: 5 << 20}})
	if mustFail(t, full, repo.URL, Ref{}, Access{}, "limit of 5 MiB in temporary files"); full.space.disk.Load() != 0 {
		t.Error("a failed download stays on disk")
	}
	t.Setenv("TMPDIR", filepath.Join(temporary, "absent"))
	mustHold(t, repo.URL, Ref{}, Access{}, "app/x", "x")
}

func TestDeltasThatNameTheirBaseByID(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	repo := s.Repo("app")
	all, text := files{}, noise(20_000)
	var names []string
	for i := range 30 {
		names, text = append(names, fmt.Sprint(i, "/file")), text[200:]+noise(300)
		all[names[i]] = text
	}
	commit := repo.Commit(all)
	s.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		body, _ := io.ReadAll(r.Body)
		body = bytes.Replace(body, []byte(packets("ofs-delta")), nil, 1)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		r.Header.Del("Content-Length")
		return false
	})
	if wantFiles(t, fetchPaths(t.Context(), t, New(Options{}), repo.URL, commit, Access{}), all, names...); s.Sent() > 300_000 {
		t.Errorf("%d bytes were sent, so there were hardly deltas", s.Sent())
	}
}

func TestOnlyNeededSubmodulesAreFetched(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	lib, app := s.Repo("lib"), s.Repo("app")
	pinned := lib.Commit(files{"v": "lib"})
	app.Commit(files{"app/link": gitserver.Link("../vendor/lib")})
	app.Submodule("vendor/lib", "../lib.git", pinned)
	commit := app.Submodule("vendor/private", "../absent.git", pinned)

	tree := fetchPaths(t.Context(), t, New(Options{}), app.URL, commit, Access{}, "app")
	wantFiles(t, tree, files{"app/link/v": "lib"}, "app/link/v")
	if _, err := fs.Stat(tree, "vendor/private"); err != nil || tree.Err() != nil || len(s.Requests("absent.git/info/refs")) > 0 {
		t.Fatalf("a submodule that nothing reads was asked for: %v, %v", err, tree.Err())
	}
	if _, err := fs.ReadDir(tree, "vendor/private"); err == nil || !strings.Contains(fmt.Sprint(tree.Err()), "submodule vendor/private") {
		t.Errorf("reading it gave %v, and Err %v", err, tree.Err())
	}
}

func TestPinnedCommitComesWithoutHistory(t *testing.T) {
	inEachVersion(t, func(t *testing.T, s *gitserver.Server) {
		repo := s.Repo("app")
		repo.Commit(files{"old": noise(500_000)})
		pinned := repo.Commit(files{"old": gitserver.Removed, "v": "pinned"})
		repo.Commit(files{"v": "later"})
		// Over HTTP, Git then behaves as Azure DevOps does: it offers only tips, and serves any commit.
		repo.Git("config", "uploadpack.allowTipSHA1InWant", "true")
		if mustHold(t, repo.URL, Ref{Revision: pinned}, Access{}, "v", "pinned"); s.Sent() > 100_000 {
			t.Errorf("%d bytes were sent", s.Sent())
		}
	})
}

func TestPollListsNoPullRequests(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	repo := s.Repo("app")
	commit := repo.Commit(files{"v": "1"})
	var refs strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&refs, "%s refs/pull/%d/head\n%[1]s refs/tags/build-%[2]d\n", commit, i)
	}
	if err := (files{".git/packed-refs": refs.String()}).Write(repo.Dir); err != nil {
		t.Fatal(err)
	}
	for _, address := range []string{repo.URL, repo.SSHURL} {
		for _, ref := range []Ref{{}, {Branch: "master"}, {Revision: "build-4999"}, {Revision: "pull/77/head"}} {
			mustHold(t, address, ref, sshAccess(s), "v", "1")
		}
	}
	if s.Sent() > 50_000 {
		t.Errorf("%d bytes were sent", s.Sent())
	}
}
