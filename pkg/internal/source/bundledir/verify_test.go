package bundledir

import (
	"cmp"
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
	"github.com/drover-io/drover/e2e/signer"
	"github.com/drover-io/drover/pkg/internal/desired/signature"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

// expectSigned builds a revision, or the default branch, and wants success if refusal is empty.
func expectSigned(t *testing.T, repo *gitserver.Repo, revision string, keys map[string][]byte, refusal string) {
	t.Helper()
	trusted, keysErr := signature.NewKeys("keys", "uid", keys)
	url, urlErr := gitsource.ParseURL(repo.URL)
	repos := gitsource.New(gitsource.Options{})
	head, err := repos.Resolve(t.Context(), url, gitsource.Ref{Revision: revision}, gitsource.Access{}, time.Now())
	if err := cmp.Or(keysErr, urlErr, err); err != nil {
		t.Fatal(err)
	}
	options := Options{Name: "repo", Revision: revision, Downloads: Downloads{Repos: repos, Keys: trusted}}
	_, result, err := BuildCommit(t.Context(), url, head.Commit, gitsource.Access{}, options)
	if err = cmp.Or(err, result.Err()); (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
		t.Errorf("got %v, want %q", err, refusal)
	}
	if refusal != "" && len(result.Bundles) > 0 {
		t.Errorf("a Bundle was built in spite of %q", refusal)
	}
}

func TestSignedCommitsAndTags(t *testing.T) {
	t.Parallel()
	server, stranger := gitserver.New(t), signer.NewSSH(t, "ed25519")
	files := gitserver.Files{"map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"}
	for name, key := range map[string]signer.GitKey{
		"pgp.asc": signer.NewOpenPGP(t).GitKey, "ed25519.pub": signer.NewSSH(t, "ed25519"),
		"ecdsa.pub": signer.NewSSH(t, "ecdsa"), "rsa.pub": signer.NewSSH(t, "rsa"),
	} {
		repo, keys := server.Repo(name), map[string][]byte{name: []byte(key.Public)}
		signed := key.Commit(repo, files)
		expectSigned(t, repo, "", keys, "")
		expectSigned(t, repo, "", map[string][]byte{"a.pub": []byte(stranger.Public)}, "it is wrongly signed")
		repo.Git("tag", "--annotate", "--message=plain", "of-signed")
		expectSigned(t, repo, "of-signed", keys, "")

		repo.Commit(gitserver.Files{"more.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}"})
		expectSigned(t, repo, "", keys, "it is unsigned")
		expectSigned(t, repo, signed, keys, "")
		key.Tag(repo, "v1")
		expectSigned(t, repo, "v1", keys, "")
		expectSigned(t, repo, "refs/tags/v1", keys, "")
		expectSigned(t, repo, "master", keys, "it is unsigned")
		repo.Git("update-ref", "refs/tags/v2", "refs/tags/v1")
		expectSigned(t, repo, "v2", keys, "wrongly signed: its signature is for a tag of another name")
		stranger.Tag(repo, "v3")
		expectSigned(t, repo, "v3", keys, `wrongly signed: no key in Secret "keys" made its SSH signature`)
		repo.Git("tag", "light")
		expectSigned(t, repo, "light", keys, "it is unsigned")

		// The signed commit, with other files.
		tree := func(commit string) string { return repo.Git("rev-parse", commit+"^{tree}") }
		object := strings.Replace(repo.Git("cat-file", "commit", signed)+"\n", tree(signed), tree("HEAD"), 1)
		if err := (gitserver.Files{".git/tampered": object}).Write(repo.Dir); err != nil {
			t.Fatal(err)
		}
		repo.Git("branch", "tampered", repo.Git("hash-object", "-w", "-t", "commit", ".git/tampered"))
		expectSigned(t, repo, "tampered", keys, "signature does not match its content")
	}
}

func TestWhatASignedCommitNames(t *testing.T) {
	t.Parallel()
	key, server := signer.NewOpenPGP(t), gitserver.New(t)
	plain := sandbox.App("plain", "1.0.0")
	charts, err := sandbox.NewRepository(sandbox.Access{}, plain)
	if err != nil {
		t.Fatal(err)
	}
	defer charts.Close()
	key.Publish(charts, sandbox.App("signed", "1.0.0"))
	const metadata = "apiVersion: v2\nname: app\nversion: 1.0.0\n"
	library := server.Repo("library")
	unsigned := library.Commit(gitserver.Files{"Chart.yaml": metadata})
	library.Git("branch", "unsigned")
	key.Commit(library, nil)

	repo, keys := server.Repo("app"), map[string][]byte{"a.asc": []byte(key.Public)}
	inGit, archive := "helm: {chart: 'git::"+library.URL, "helm: {chart: '"+charts.ArchiveURL(plain)
	const refused = "it is unsigned"
	for options, refusal := range map[string]string{
		"helm: {repo: $REPO, chart: signed}": "",
		"helm: {repo: $REPO, chart: plain}":  refused,
		"{helm: {repo: $REPO, chart: signed}, targetCustomizations: [{clusterName: a, helm: {chart: plain}}]}": refused,
		archive + "'}": refused,
		fmt.Sprintf("%s?checksum=sha256:%x'}", archive, sha256.Sum256(plain.Archive())): "",
		fmt.Sprintf("%s?checksum=md5:%x'}", archive, md5.Sum(plain.Archive())):          refused,
		inGit + "'}":                           "",
		inGit + "?ref=unsigned'}":              refused,
		inGit + "?ref=" + unsigned + "'}":      "",
		inGit + "?ref=" + unsigned[:12] + "'}": refused,
	} {
		key.Commit(repo, gitserver.Files{"fleet.yaml": strings.ReplaceAll(options, "$REPO", "'"+charts.URL+"'")})
		expectSigned(t, repo, "", keys, refusal)
	}
	for dependency, refusal := range map[string]string{"signed": "", "plain": refused} {
		key.Commit(repo, gitserver.Files{
			"fleet.yaml": "{}",
			"Chart.yaml": fmt.Sprintf("%sdependencies: [{name: %s, version: 1.0.0, repository: %q}]", metadata, dependency, charts.URL),
		})
		expectSigned(t, repo, "", keys, refusal)
	}
}
