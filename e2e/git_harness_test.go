package e2e

import (
	"fmt"

	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
)

type gitFiles = gitserver.Files

// A gitRemote is a repository, $GIT in YAML, on a Git server of its own.
type gitRemote struct {
	*gitserver.Repo
	Server *gitserver.Server
	w      *workspace
}

func (w *workspace) Git() *gitRemote {
	w.t.Helper()
	server := gitserver.New(w.t)
	// Webhooks match by host and path, whatever the port, so each test has its own path.
	remote := &gitRemote{Repo: server.Repo(w.NS), Server: server, w: w}
	w.Set("GIT", remote.URL)
	return remote
}

// Push commits files, in which $NS and the like are replaced, and returns the commit.
func (r *gitRemote) Push(files gitFiles) string {
	r.w.t.Helper()
	return r.Commit(r.w.expandFiles(files))
}

func (w *workspace) expandFiles(files gitFiles) gitFiles {
	expanded := gitFiles{}
	for name, content := range files {
		expanded[name] = w.Expand(content)
	}
	return expanded
}

// GitRepo applies a GitRepo that deploys $GIT to every Cluster and polls each second. Spec is YAML that merges over that.
func (w *workspace) GitRepo(name, spec string) {
	w.t.Helper()
	w.applyMerged("fleet.cattle.io/v1alpha1", "GitRepo", name, "{repo: $GIT, pollingInterval: 1s, targets: [{clusterSelector: {}}]}", spec)
}

// synced checks that a GitRepo is Ready at a commit.
func (w *workspace) synced(name, commit string) check {
	return func() error {
		if err := w.Field("GitRepo", name, ".status.commit", commit)(); err != nil {
			return err
		}
		return w.Ready("GitRepo", name)()
	}
}

// polled checks that the server has been asked for its branches a few times more, from now on.
func (r *gitRemote) polled(times int) check {
	want := len(r.Server.Requests("/info/refs")) + times
	return func() error {
		got := len(r.Server.Requests("/info/refs"))
		return expect(got >= want, "the Git server was asked %d times, want %d", got, want)
	}
}

const inNS = "defaultNamespace: $NS\n"

func gitConfigMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  v: %q\n", name, value)
}

// withChart adds the sandbox's App chart to files, under dir.
func withChart(files gitFiles, dir string) gitFiles {
	files[dir+"/Chart.yaml"] = "apiVersion: v2\nname: local\nversion: 0.1.0\n"
	for name, content := range sandbox.App("local", "0.1.0").Files {
		files[dir+"/"+name] = content
	}
	return files
}
