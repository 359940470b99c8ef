package e2e

import (
	"fmt"

	"github.com/drover-io/drover/e2e/framework"
)

const (
	// modelSOPSRelease is the name of the GitRepo's one Bundle, and of its deployments and releases.
	modelSOPSRelease   = "git-sealed"
	modelSOPSNamespace = "$NS-git"
)

// A modelGitRepo deploys one Secret, which is encrypted with SOPS, to every cluster.
type modelGitRepo struct {
	remote *framework.GitRemote
	key    framework.AgeKey

	// file is the last good one, and password is what it holds.
	file, password, commit string
	badFile, badKey        bool
}

func (m *model) startGitRepo() {
	m.git = modelGitRepo{remote: m.w.Git(), key: framework.NewAgeKey(m.w.T)}
	m.w.Secret("age", "key.agekey", m.git.key.Identity)
	m.commitPassword()
	m.w.DecryptingGitRepo("git", "age", "paths: [sealed]")
}

func (m *model) encryptedSecret(key framework.AgeKey, password string) string {
	return m.w.Encrypt(key, "secret.yaml",
		"apiVersion: v1\nkind: Secret\nmetadata: {name: sealed}\nstringData: {password: "+password+"}\n")
}

func (m *model) push(file string) {
	m.git.commit = m.git.remote.Push(framework.GitFiles{
		"sealed/fleet.yaml": "defaultNamespace: " + modelSOPSNamespace, "sealed/secret.yaml": file,
	})
}

func (m *model) commitPassword() {
	m.git.password = fmt.Sprint("sealed", m.next())
	m.note("commit the encrypted password %s", m.git.password)
	m.git.file, m.git.badFile, m.touched[modelSOPSRelease] = m.encryptedSecret(m.git.key, m.git.password), false, true
	m.push(m.git.file)
}

// breakDecryption is no reason for a new revision, and neither is its mending.
func (m *model) breakDecryption() {
	if m.random.IntN(2) == 0 {
		m.note("commit a file that is encrypted for another key")
		m.git.badFile = true
		m.push(m.encryptedSecret(framework.NewAgeKey(m.w.T), "unreadable"))
	} else {
		m.note("replace the age key")
		m.git.badKey = true
		m.w.Secret("age", "key.agekey", framework.NewAgeKey(m.w.T).Identity)
	}
}

func (m *model) mendDecryption() {
	if m.git.badFile {
		m.push(m.git.file)
	}
	if m.git.badKey {
		m.w.Secret("age", "key.agekey", m.git.key.Identity)
	}
	m.git.badFile, m.git.badKey = false, false
}

func (m *model) gitRepoAsDeclared() error {
	checks := []framework.Check{m.w.Synced("git", m.git.commit)}
	for _, s := range m.clusters {
		checks = append(checks, s.In(modelSOPSNamespace).Data("Secret", "sealed", "password", m.git.password))
	}
	return framework.AllOf(checks...)()
}
