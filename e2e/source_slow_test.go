package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// A tricklingServer answers every request with one byte a second, for ever.
type tricklingServer struct {
	URL  string
	open atomic.Int32
}

func newTricklingServer(t *testing.T) *tricklingServer {
	s := &tricklingServer{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.open.Add(1)
		defer s.open.Add(-1)
		// To Git this is the start of a long packet, and in an index it is a key.
		for part := "ff00"; r.Context().Err() == nil && t.Context().Err() == nil; part = "x" {
			_, _ = fmt.Fprint(w, part)
			w.(http.Flusher).Flush()
			time.Sleep(time.Second)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

func (s *tricklingServer) downloads(want int32) framework.Check {
	return func() error {
		open := s.open.Load()
		return framework.Expect(open == want, "%d downloads are under way, want %d", open, want)
	}
}

func TestEditOrDeletionCancelsASlowDownload(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one, slow := w.Cluster("one"), newTricklingServer(t)
		w.Set("SLOW", slow.URL)
		for _, change := range []string{"edited", "deleted"} {
			w.HelmOp(change, "helm: {repo: $SLOW/pinned-"+change+"}")
			w.HelmOp("lookup-"+change, "helm: {repo: $SLOW/lookup-"+change+", version: 1.x}")
		}
		w.Eventually(slow.downloads(4))
		for _, prefix := range []string{"", "lookup-"} {
			w.Patch("HelmOp", prefix+"edited", "spec: {helm: {repo: $REPO}}")
			w.Delete("HelmOp", prefix+"deleted")
		}
		w.Eventually(slow.downloads(0), one.Deployed("edited", 1), one.Deployed("lookup-edited", 1),
			w.Absent("HelmOp", "deleted"), w.Absent("HelmOp", "lookup-deleted"))
	})
}

func TestEditOrDeletionCancelsASlowHelmChartOrGitRepo(t *testing.T) {
	w := framework.NewWorkspace(t)
	git, slow := w.Git(), newTricklingServer(t)
	commit := git.Push(framework.GitFiles{"cm.yaml": framework.GitConfigMap("a", "1")})
	w.Set("SLOW", slow.URL)
	for _, change := range []string{"edited", "deleted"} {
		w.HelmChart(change, "repo: $SLOW/chart-"+change)
		w.GitRepo("poll-"+change, "repo: $SLOW/poll-"+change)
		w.GitRepo("fetch-"+change, fmt.Sprintf("{repo: $SLOW/fetch-%s, revision: %q}", change, commit))
	}
	w.Eventually(slow.downloads(6))
	w.Patch("HelmChart", "edited", "spec: {repo: $REPO}")
	w.Delete("HelmChart", "deleted")
	for _, prefix := range []string{"poll-", "fetch-"} {
		w.Patch("GitRepo", prefix+"edited", "spec: {repo: $GIT}")
		w.Delete("GitRepo", prefix+"deleted")
	}
	w.Eventually(slow.downloads(0), w.Ready("HelmChart", "edited"), w.Absent("HelmChart", "deleted"),
		w.Synced("poll-edited", commit), w.Synced("fetch-edited", commit))
}

func TestServerThatIsSlowToStartIsWaitedFor(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		const delay = 27 * time.Second
		one, git := w.Cluster("one"), w.Git()
		commit := git.Push(framework.GitFiles{"fleet.yaml": inNS, "cm.yaml": framework.GitConfigMap("a", "1")})
		git.Server.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPost {
				time.Sleep(delay)
			}
			return false
		})
		w.Repo.Inject(sandbox.Fault{Path: ".tgz", Do: func(sandbox.Request) { time.Sleep(delay) }})
		w.HelmOp("web", "")
		w.GitRepo("shop", "revision: "+framework.ToJSON(commit))
		w.Within(delay+*framework.WaitLimit, one.Deployed("web", 1), w.Synced("shop", commit))
	})
}
