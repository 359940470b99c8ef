// Package signer makes keys and signatures for tests with the real cosign, helm, gpg and ssh-keygen.
package signer

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
)

// workdir is where one key lies, and the home folder of the programs that use it.
type workdir struct {
	t   *testing.T
	dir string
	env []string
}

func newWorkdir(t *testing.T) workdir {
	// The folders of t.TempDir can be too long for the socket of gpg's agent.
	dir, err := os.MkdirTemp("", "signer-")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return workdir{t: t, dir: dir, env: []string{"HOME=" + dir, "GNUPGHOME=" + dir, "PATH=" + os.Getenv("PATH")}}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w workdir) run(program string, args ...string) string {
	w.t.Helper()
	command, stderr := exec.Command(program, args...), &bytes.Buffer{}
	command.Dir, command.Env, command.Stderr = w.dir, w.env, stderr
	output, err := command.Output()
	if err != nil {
		w.t.Fatalf("%s %q: %v\n%s", program, args, err, stderr)
	}
	return string(output)
}

func (w workdir) find(program sandbox.Program) string {
	path, err := program.Find(w.t.Context(), os.Stderr)
	check(w.t, err)
	return path
}

func (w workdir) read(name string) []byte {
	data, err := os.ReadFile(filepath.Join(w.dir, name))
	check(w.t, err)
	return data
}

// Format is one of the two ways in which cosign stores a signature.
type Format string

// The formats, as cosign's flag for each.
const (
	TagFormat    Format = "--new-bundle-format=false"
	BundleFormat Format = "--new-bundle-format=true"
)

// Cosign is a key pair of cosign's. It uses no transparency log, and no other service.
type Cosign struct {
	workdir
	// Public is cosign.pub.
	Public string
}

// NewCosign generates a key pair, or imports a private key in PEM.
func NewCosign(t *testing.T, private ...byte) Cosign {
	t.Helper()
	// Requests to loopback addresses use no proxy, so this one gets whatever else cosign might ask for.
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("cosign asked for %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(outside.Close)
	w := newWorkdir(t)
	w.env = append(w.env, "COSIGN_PASSWORD=", "HTTPS_PROXY="+outside.URL, "HTTP_PROXY="+outside.URL)
	if len(private) == 0 {
		w.run(w.find(sandbox.Cosign), "generate-key-pair")
	} else {
		check(t, os.WriteFile(filepath.Join(w.dir, "private.pem"), private, 0o600))
		w.run(w.find(sandbox.Cosign), "import-key-pair", "--key=private.pem", "--output-key-prefix=cosign")
	}
	return Cosign{w, string(w.read("cosign.pub"))}
}

// Sign signs the manifest with that digest, of an oci:// reference in a registry that takes plain HTTP from anyone.
func (c Cosign) Sign(ref, digest string, format Format) {
	c.t.Helper()
	c.push(ref, digest, "sign", string(format))
}

// Attest is Sign for an attestation, which is no signature.
func (c Cosign) Attest(ref, digest string) {
	c.t.Helper()
	check(c.t, os.WriteFile(filepath.Join(c.dir, "predicate.json"), []byte(`{"scanned": false}`), 0o600))
	c.push(ref, digest, "attest", string(BundleFormat), "--predicate=predicate.json", "--type=https://example.com/scan")
}

func (c Cosign) push(ref, digest string, args ...string) {
	c.t.Helper()
	c.run(c.find(sandbox.Cosign), append(args, "--yes", "--key=cosign.key", "--use-signing-config=false",
		"--tlog-upload=false", "--allow-http-registry", strings.TrimPrefix(ref, "oci://")+"@"+digest)...)
}

// GitKey is a key with which Git signs.
type GitKey struct {
	workdir
	// Public is as its owner would export it.
	Public string
	config []string
}

// Commit commits files with a signature, and returns the commit's ID.
func (k GitKey) Commit(repo *gitserver.Repo, files gitserver.Files) string {
	k.t.Helper()
	check(k.t, files.Write(repo.Dir))
	repo.Git("add", "--all")
	repo.Git(append(k.config, "commit", "--quiet", "--allow-empty", "--message=change", "--gpg-sign")...)
	return repo.Git("rev-parse", "HEAD")
}

// Tag gives HEAD a signed tag, in place of any of that name.
func (k GitKey) Tag(repo *gitserver.Repo, name string) {
	repo.Git(append(k.config, "tag", "--force", "--sign", "--message=release", name)...)
}

// NewSSH generates an SSH key of a type that ssh-keygen knows.
func NewSSH(t *testing.T, keyType string) GitKey {
	t.Helper()
	w := newWorkdir(t)
	w.run("ssh-keygen", "-q", "-t", keyType, "-N", "", "-C", "test@example.com", "-f", "id")
	return GitKey{w, string(w.read("id.pub")), []string{"-c", "gpg.format=ssh", "-c", "user.signingKey=" + w.dir + "/id"}}
}

// OpenPGP is a key of gpg's, which signs charts too.
type OpenPGP struct{ GitKey }

// NewOpenPGP generates a key.
func NewOpenPGP(t *testing.T) OpenPGP {
	t.Helper()
	w := newWorkdir(t)
	t.Cleanup(func() { w.run("gpgconf", "--kill", "gpg-agent") })
	w.run("gpg", "--batch", "--passphrase=", "--quick-generate-key", "test@example.com", "ed25519", "sign", "never")
	w.run("gpg", "--batch", "--output=secring.gpg", "--export-secret-keys")
	// Git passes no option to gpg, and runs in an environment that other keys share.
	script := "#!/bin/sh\nexec gpg --homedir " + w.dir + ` "$@"` + "\n"
	check(t, os.WriteFile(filepath.Join(w.dir, "gpg.txt"), []byte(script), 0o600))
	// A file that this process has had open for writing may be busy, if another test forked meanwhile.
	w.run("install", "gpg.txt", "gpg.sh")
	config := []string{"-c", "gpg.program=" + w.dir + "/gpg.sh", "-c", "user.signingKey=test@example.com"}
	return OpenPGP{GitKey{w, w.run("gpg", "--export", "--armor"), config}}
}

// Package returns what helm package --sign makes of a chart.
func (k OpenPGP) Package(chart sandbox.Chart) (archive, prov []byte) {
	k.t.Helper()
	dir := filepath.Join(k.t.TempDir(), chart.Name)
	metadata := "apiVersion: v2\nname: " + chart.Name + "\nversion: " + chart.Version + "\n"
	check(k.t, gitserver.Files(chart.With("Chart.yaml", metadata).Files).Write(dir))
	k.run(k.find(sandbox.Helm3), "package", "--sign", "--key=test@example.com", "--keyring=secring.gpg", dir)
	return k.read(chart.FileName()), k.read(chart.FileName() + ".prov")
}

// Publish puts a signed chart into a repository, and returns the archive.
func (k OpenPGP) Publish(repository *sandbox.Repository, chart sandbox.Chart) []byte {
	k.t.Helper()
	archive, prov := k.Package(chart)
	repository.SetFile("/"+chart.FileName()+".prov", prov)
	repository.PublishArchive(chart, archive)
	return archive
}
