package gitserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Files maps paths to contents, or to Removed or a Link.
type Files map[string]string

// Removed deletes a file or a directory.
const Removed = "\x00removed"

const linkMark = "\x00link:"

// Link is the content of a symbolic link.
func Link(destination string) string { return linkMark + destination }

// Write puts files under dir.
func (f Files) Write(dir string) error {
	for name, content := range f {
		if content == Removed {
			if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	for name, content := range f {
		if content == Removed {
			continue
		}
		file := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(file), 0o755)
		if err != nil {
			return err
		}
		if destination, isLink := strings.CutPrefix(content, linkMark); isLink {
			err = os.Symlink(destination, file)
		} else {
			err = os.WriteFile(file, []byte(content), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Repo is one repository, on the branch master until told otherwise.
type Repo struct {
	// Dir is its working tree.
	Dir string
	// URL, TLSURL and SSHURL are its addresses.
	URL, TLSURL, SSHURL string

	server *Server
}

// Repo creates an empty repository.
func (s *Server) Repo(name string) *Repo {
	s.t.Helper()
	name += ".git"
	r := &Repo{
		server: s, Dir: filepath.Join(s.root, name),
		URL: s.URL + "/" + name, TLSURL: s.TLSURL + "/" + name, SSHURL: "ssh://git@" + s.SSHAddress + "/" + name,
	}
	check(s.t, os.MkdirAll(r.Dir, 0o755))
	r.Git("init", "--quiet", "--initial-branch=master", "--template=")
	return r
}

// Git runs a command in the repository and returns its output.
func (r *Repo) Git(args ...string) string {
	r.server.t.Helper()
	command := exec.Command(r.server.git, append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"}, args...)...)
	command.Dir, command.Env = r.Dir, append(os.Environ(), isolated...)
	output, err := command.CombinedOutput()
	if err != nil {
		r.server.t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return strings.TrimSpace(string(output))
}

// Commit commits the files, and whatever else has changed in Dir, and returns the commit's ID.
func (r *Repo) Commit(files Files) string {
	r.server.t.Helper()
	check(r.server.t, files.Write(r.Dir))
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message=change")
	return r.Git("rev-parse", "HEAD")
}

// Submodule commits a submodule at dir, and returns the commit's ID.
func (r *Repo) Submodule(dir, url, commit string) string {
	r.server.t.Helper()
	check(r.server.t, os.MkdirAll(filepath.Join(r.Dir, dir), 0o755))
	r.Git("config", "--file=.gitmodules", "submodule."+dir+".path", dir)
	r.Git("config", "--file=.gitmodules", "submodule."+dir+".url", url)
	r.Git("update-index", "--add", "--cacheinfo", "160000,"+commit+","+dir)
	return r.Commit(nil)
}
