package gitsource

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/source"
)

type files = gitserver.Files

func get(r *Repos, address string, ref Ref, a Access) (*Tree, error) {
	u, err := ParseURL(address)
	if err != nil {
		return nil, err
	}
	head, err := r.Resolve(context.Background(), u, ref, a, time.Now())
	if err != nil {
		return nil, err
	}
	tree, err := r.Fetch(context.Background(), u, head.Commit, a)
	if err != nil {
		return nil, err
	}
	_ = fs.WalkDir(tree, ".", func(string, fs.DirEntry, error) error { return nil }) // fetches the submodules
	return tree, tree.Err()
}

func mustHold(t *testing.T, address string, ref Ref, a Access, name, want string) *Tree {
	t.Helper()
	tree, err := get(New(Options{}), address, ref, a)
	if err != nil {
		t.Fatalf("%s %+v: %v", address, ref, err)
	}
	if got, err := fs.ReadFile(tree, name); err != nil || string(got) != want {
		t.Fatalf("%s %+v: %s is %q, %v; want %q", address, ref, name, got, err, want)
	}
	return tree
}

func mustFail(t *testing.T, r *Repos, address string, ref Ref, a Access, want string) {
	t.Helper()
	_ = failure(t, r, address, ref, a, want)
}

// failure is mustFail for a caller that checks more.
func failure(t *testing.T, r *Repos, address string, ref Ref, a Access, want string) error {
	t.Helper()
	_, err := get(r, address, ref, a)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("%s %+v: got %v, want an error with %q", address, ref, err, want)
	}
	return err
}

func sshAccess(s *gitserver.Server) Access {
	return Access{SSHKey: []byte(s.ClientKey), KnownHosts: []byte(s.KnownHosts), CA: []byte(s.CA)}
}

// inEachVersion runs a test against a server of each version of Git's protocol.
func inEachVersion(t *testing.T, test func(*testing.T, *gitserver.Server)) {
	t.Parallel()
	for _, version := range []string{"v0", "v2"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s := gitserver.New(t)
			s.SpeakVersion0(version == "v0")
			test(t, s)
		})
	}
}

func TestBranchesTagsAndCommits(t *testing.T) { inEachVersion(t, testBranchesTagsAndCommits) }

func testBranchesTagsAndCommits(t *testing.T, s *gitserver.Server) {
	repo := s.Repo("it's here!")
	padding := strings.Repeat("a line that makes Git store deltas\n", 100)
	commit := func(v string) string { return repo.Commit(files{"v": v, "big": padding + v}) }
	first := commit("1")
	commit("2")
	repo.Git("tag", "light")
	commit("3")
	repo.Git("tag", "-a", "-m", "annotated", "v3")
	repo.Git("checkout", "-q", "-b", "feature/x")
	commit("4")
	repo.Git("checkout", "-q", "master")
	last := commit("5")

	for _, address := range []string{repo.URL, repo.TLSURL + "/", repo.SSHURL} {
		for ref, want := range map[Ref]string{
			{}: "5", {Branch: "master"}: "5", {Branch: "feature/x"}: "4", {Revision: "feature/x"}: "4",
			{Revision: "light", Branch: "master"}: "2", {Revision: "v3"}: "3", {Revision: "refs/tags/v3"}: "3",
			{Revision: last}: "5", {Revision: strings.ToUpper(first)}: "1", {Revision: first[:8]}: "1",
		} {
			if tree := mustHold(t, address, ref, sshAccess(s), "big", padding+want); len(tree.Commit) != 40 {
				t.Errorf("commit %q is not whole", tree.Commit)
			}
		}
	}
	repo.Git("config", "uploadpack.allowReachableSHA1InWant", "true")
	mustHold(t, repo.URL, Ref{Revision: first}, Access{}, "v", "1")

	r := New(Options{})
	mustFail(t, r, repo.URL, Ref{Branch: "main"}, Access{}, `default branch is "master"`)
	mustFail(t, r, repo.URL, Ref{Branch: "v3"}, Access{}, "give it as the revision")
	mustFail(t, r, repo.URL, Ref{Revision: "v9"}, Access{}, `revision "v9" not found`)
	mustFail(t, r, repo.URL, Ref{Revision: "0123456789"}, Access{}, "not found on any branch")
	mustFail(t, r, repo.URL, Ref{Revision: strings.Repeat("ab", 20)}, Access{}, "abababababab")
	mustFail(t, r, s.URL+"/absent.git", Ref{}, Access{}, "repository not found")
	mustFail(t, r, "ssh://git@"+s.SSHAddress+"/absent.git", Ref{}, sshAccess(s), "does not appear to be a git repository")
	mustFail(t, r, repo.TLSURL, Ref{}, Access{}, "caBundle")
	mustHold(t, repo.TLSURL, Ref{}, Access{InsecureSkipTLSVerify: true}, "v", "5")
	empty := s.Repo("empty")
	mustFail(t, r, empty.URL, Ref{}, Access{}, "is empty")
	mustFail(t, r, empty.SSHURL, Ref{}, sshAccess(s), "is empty")
}

func TestLoginsStayApartAndWorkIsShared(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	repo := s.Repo("app")
	commit := repo.Commit(files{"v": "1"})
	s.SetLogin("me", "s3cret")
	r, login := New(Options{}), Access{Username: "me", Password: "s3cret"}
	u, _ := ParseURL(repo.URL)

	start := time.Now()
	var group sync.WaitGroup
	for range 10 {
		group.Go(func() {
			head, err := r.Resolve(t.Context(), u, Ref{}, login, start)
			if err == nil {
				_, err = r.Fetch(t.Context(), u, head.Commit, login)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if lists, packs := len(s.Requests("/info/refs")), len(s.Downloads()); lists != 2 || packs != 1 {
		t.Errorf("ten callers made %d listings and %d downloads, want one to resolve, one to fetch, and one download", lists, packs)
	}

	mustFail(t, r, repo.URL, Ref{Revision: commit}, Access{}, "401")
	inURL := strings.Replace(repo.URL, "://", "://me:wr0ng@", 1)
	if err := failure(t, r, inURL, Ref{}, Access{}, "401"); strings.Contains(err.Error(), "wr0ng") {
		t.Errorf("the password is in %v", err)
	}
	mustHold(t, strings.Replace(inURL, "wr0ng", "s3cret", 1), Ref{}, Access{}, "v", "1")

	moved := repo.Commit(files{"v": "2"})
	if head, err := r.Resolve(t.Context(), u, Ref{}, login, time.Now()); err != nil || head.Commit != moved {
		t.Errorf("a fresh look gave %v, %v; want %s", head, err, moved)
	}
}

func TestCredentialsGoOnlyToTheirOrigin(t *testing.T) {
	t.Parallel()
	home, other := gitserver.New(t), gitserver.New(t)
	home.SetLogin("me", "s3cret")
	login := Access{Username: "me", Password: "s3cret"}
	public, inner, lib, app := other.Repo("public"), home.Repo("inner"), home.Repo("lib"), home.Repo("app")
	pinned := lib.Submodule("inner", inner.URL, inner.Commit(files{"v": "inner"}))
	lib.Commit(files{"later": "not pinned"})
	app.Submodule("vendor/lib", "../lib.git", pinned)
	app.Submodule("public", public.URL, public.Commit(files{"v": "public"}))

	mustHold(t, app.URL, Ref{}, login, "public/v", "public")
	tree := mustHold(t, app.URL, Ref{}, login, "vendor/lib/inner/v", "inner")
	if _, err := fs.Stat(tree, "vendor/lib/later"); err == nil {
		t.Error("the submodule is at its branch, not at its commit")
	}
	narrow := login
	narrow.Logins = source.Rule{ID: "none", Check: func(source.Role, string) error { return errors.New("it is not listed") }}
	mustFail(t, New(Options{}), app.URL, Ref{}, narrow, "submodule vendor/lib ("+lib.URL+", which gets no credentials: it is not listed)")

	home.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		http.Redirect(w, r, public.URL+"/info/refs?service=git-upload-pack", http.StatusFound)
		return true
	})
	mustHold(t, app.URL, Ref{}, login, "v", "public")
	mustFail(t, New(Options{}), app.TLSURL, Ref{}, sshAccess(home), "plain HTTP is refused")
	for _, r := range other.Requests("") {
		if r.Authorization != "" {
			t.Errorf("%s got the credentials", r.Path)
		}
	}
}

func TestSubmodulesNeverReadTheDisk(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	local := s.Repo("local")
	commit := local.Commit(files{"v": "private"})
	for i, address := range []string{local.Dir, "file://" + local.Dir} {
		app := s.Repo(fmt.Sprint("app", i))
		app.Submodule("sub", address, commit)
		if err := failure(t, New(Options{}), app.URL, Ref{}, Access{}, "disk is never read"); !fault.IsPermanent(err) {
			t.Errorf("%v is not permanent", err)
		}
	}
}

func TestHostKeysAreStrict(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	repo := s.Repo("app")
	repo.Commit(files{"v": "1"})
	name, key, _ := strings.Cut(s.KnownHosts, " ")
	strangerKey, stranger := gitserver.NewKey(t)
	wrong := knownhosts.Line([]string{s.SSHAddress}, stranger.PublicKey())
	with := func(knownHosts string) Access {
		return Access{SSHKey: []byte(s.ClientKey), KnownHosts: []byte(knownHosts)}
	}

	for _, good := range []string{
		"\ufeff# comment\r\nnonsense\r\n" + wrong + "\r\n" + s.KnownHosts + "\r\n",
		knownhosts.HashHostname(name) + " " + key,
		"other," + strings.Replace(name, "0.0.1", "*", 1) + " " + key,
	} {
		mustHold(t, repo.SSHURL, Ref{}, with(good), "v", "1")
	}
	for bad, want := range map[string]string{
		"": "is unknown", "127.0.0.1 " + key: "is unknown", "*,!" + name + " " + key: "is unknown",
		wrong: "does not match", s.KnownHosts + "\n@revoked * " + key: "revoked",
	} {
		mustFail(t, New(Options{}), repo.SSHURL, Ref{}, with(bad), want)
	}
	mustHold(t, repo.SSHURL, Ref{}, Access{SSHKey: []byte(strings.ReplaceAll(s.ClientKey, "\n", "\r\n")), InsecureSkipHostKeys: true}, "v", "1")
	mustFail(t, New(Options{}), repo.SSHURL, Ref{}, Access{KnownHosts: []byte(s.KnownHosts)}, "ssh-privatekey")
	mustFail(t, New(Options{}), repo.SSHURL, Ref{}, Access{SSHKey: []byte(strangerKey), KnownHosts: []byte(s.KnownHosts)}, "unable to authenticate")
}

func TestLimits(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	repo := s.Repo("app")
	noise := make([]byte, 200_000)
	_, _ = rand.Read(noise)
	large := repo.Commit(files{"noise": string(noise), "zeros": strings.Repeat("0", 2<<20), "a/b/c": ""})
	repo.Git("tag", "large")
	repo.Commit(files{"noise": gitserver.Removed, "zeros": gitserver.Removed})

	for limits, want := range map[Limits]string{
		{Download: 100_000}: "download exceeds the limit of 100000 bytes",
		{Unpacked: 1 << 20}: "limit of 1 MiB once unpacked",
		{Files: 4}:          "limit of 4 files",
	} {
		r := New(Options{Limits: limits})
		if err := failure(t, r, repo.URL, Ref{Revision: large}, Access{}, want); !fault.IsPermanent(err) {
			t.Errorf("%v is not permanent", err)
		}
		if _, err := get(r, repo.URL, Ref{}, Access{}); err != nil {
			t.Errorf("history was fetched: %v", err)
		}
	}

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = silent.Close() }()
	for _, scheme := range []string{"http", "ssh"} {
		mustFail(t, New(Options{Limits: Limits{Time: 50 * time.Millisecond}}), scheme+"://"+silent.Addr().String()+"/x", Ref{}, sshAccess(s), "timed out")
	}

	s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost {
			_, _ = io.WriteString(w, "00")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
		return r.Method == http.MethodPost
	})
	mustFail(t, New(Options{Limits: Limits{Silence: time.Second}}), repo.URL, Ref{}, Access{}, "sent nothing for 1s")

	s.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Retry-After", "90")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	if err := failure(t, New(Options{}), repo.URL, Ref{}, Access{}, "429"); fault.Delay(err) != 90*time.Second {
		t.Errorf("the delay is %s", fault.Delay(err))
	}
}

func TestTree(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	repo := s.Repo("app")
	repo.Commit(files{"a/one": "1", "a/b/two": "1", "link": gitserver.Link("a/b/../one")})
	if err := fstest.TestFS(mustHold(t, repo.URL, Ref{}, Access{}, "link", "1"), "a/one", "a/b/two"); err != nil {
		t.Error(err)
	}
	repo.Commit(files{
		"absolute": gitserver.Link(repo.Dir + "/a/one"), "a/up": gitserver.Link("../../app.git/a/one"),
		"loop": gitserver.Link("loop"), "dir": gitserver.Link("a/b"),
	})
	tree := mustHold(t, repo.URL, Ref{}, Access{}, "dir/two", "1")
	for _, name := range []string{"absolute", "a/up", "loop", "../a/one"} {
		if data, err := fs.ReadFile(tree, name); err == nil {
			t.Errorf("%s gave %q", name, data)
		}
	}
}

func TestGitHubApp(t *testing.T) {
	t.Parallel()
	s := gitserver.New(t)
	repo := s.Repo("app")
	repo.Commit(files{"v": "1"})
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	s.SetLogin("x-access-token", "issued")
	s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/api/v3/app/installations/7/access_tokens" {
			return false
		}
		parts := strings.Split(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), ".")
		digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
		claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
		signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
		if rsa.VerifyPKCS1v15(&key.PublicKey, crypto.SHA256, digest[:], signature) == nil && strings.Contains(string(claims), `"iss":"42"`) {
			_, _ = w.Write([]byte(`{"token": "issued"}`))
		}
		return true
	})
	access, err := AccessFromSecret(map[string][]byte{
		"github_app_id": []byte("42\n"), "github_app_installation_id": []byte("7"),
		"github_app_private_key": pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
	})
	if err != nil {
		t.Fatal(err)
	}
	mustHold(t, repo.URL, Ref{}, access, "v", "1")
	if n := len(s.Requests("access_tokens")); n != 1 {
		t.Errorf("asked for %d tokens", n)
	}
	access.App.ID = "43"
	mustFail(t, New(Options{}), repo.URL, Ref{}, access, "github_app_id")
}
