package framework

import (
	"fmt"

	"github.com/drover-io/drover/e2e/gitserver"
)

type GitFiles = gitserver.Files

// A GitRemote is a repository, $GIT in YAML, on a Git server of its own.
type GitRemote struct {
	*gitserver.Repo
	Server *gitserver.Server
	w      *Workspace
}

func (w *Workspace) Git() *GitRemote {
	w.T.Helper()
	server := gitserver.New(w.T)
	// Webhooks match by host and path, whatever the port, so each test has its own path.
	remote := &GitRemote{Repo: server.Repo(w.NS), Server: server, w: w}
	w.Set("GIT", remote.URL)
	return remote
}

// Push commits files, in which $NS and the like are replaced, and returns the commit.
func (r *GitRemote) Push(files GitFiles) string {
	r.w.T.Helper()
	return r.Commit(r.w.ExpandFiles(files))
}

func (w *Workspace) ExpandFiles(files GitFiles) GitFiles {
	expanded := GitFiles{}
	for name, content := range files {
		expanded[name] = w.Expand(content)
	}
	return expanded
}

// GitRepo applies a GitRepo that deploys $GIT to every Cluster and polls each second. Spec is YAML that merges over that.
func (w *Workspace) GitRepo(name, spec string) {
	w.T.Helper()
	w.applyMerged("fleet.cattle.io/v1alpha1", "GitRepo", name, "{repo: $GIT, pollingInterval: 1s, targets: [{clusterSelector: {}}]}", spec)
}

// Synced checks that a GitRepo is Ready at a commit.
func (w *Workspace) Synced(name, commit string) Check {
	return func() error {
		if err := w.Field("GitRepo", name, ".status.commit", commit)(); err != nil {
			return err
		}
		return w.Ready("GitRepo", name)()
	}
}

// Polled checks that the server has been asked for its branches a few times more, from now on.
func (r *GitRemote) Polled(times int) Check {
	want := len(r.Server.Requests("/info/refs")) + times
	return func() error {
		got := len(r.Server.Requests("/info/refs"))
		return Expect(got >= want, "the Git server was asked %d times, want %d", got, want)
	}
}

func GitConfigMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  v: %q\n", name, value)
}
