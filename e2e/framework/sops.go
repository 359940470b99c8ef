package framework

import (
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"

	"github.com/drover-io/drover/e2e/sandbox"
)

// An AgeKey is a new age identity.
type AgeKey struct {
	// Identity is as age-keygen writes it, and File holds that.
	Identity, Recipient, File string
}

// NewAgeKey makes a key that no other test has.
func NewAgeKey(t *testing.T) AgeKey {
	t.Helper()
	identity, err := age.GenerateX25519Identity()
	NoError(t, err)
	key := AgeKey{Recipient: identity.Recipient().String(), File: filepath.Join(t.TempDir(), "keys.txt")}
	key.Identity = "# public key: " + key.Recipient + "\n" + identity.String() + "\n"
	NoError(t, os.WriteFile(key.File, []byte(key.Identity), 0o600))
	return key
}

// Env gives a Command the key.
func (k AgeKey) Env() string { return "SOPS_AGE_KEY_FILE=" + k.File }

// Encrypt returns what the real sops makes of a file, in which $NS and the like are replaced first.
// The name's extension picks the format, and flags are further ones of "sops encrypt".
func (w *Workspace) Encrypt(key AgeKey, name, plain string, flags ...string) string {
	w.T.Helper()
	path, err := sandbox.SOPS.Find(w.T.Context(), os.Stderr)
	NoError(w.T, err)
	args := append([]string{"encrypt", "--age", key.Recipient, "--filename-override", name}, flags...)
	return (&Command{T: w.T, Path: path, Args: args, Dir: w.T.TempDir(), Stdin: w.Expand(plain)}).Output()
}

// DecryptingGitRepo is GitRepo, for one that decrypts with the keys in a Secret.
func (w *Workspace) DecryptingGitRepo(name, secret, spec string) {
	w.T.Helper()
	w.GitRepo(name, spec)
	w.Patch("GitRepo", name, "{metadata: {annotations: {drover.io/decryption-secret: "+secret+"}}}")
}
