package e2e

import (
	"encoding/base64"
	"regexp"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
)

// encryptedFiles has one directory for each way in which a file is read. Every secret starts with sops-.
func encryptedFiles(w *framework.Workspace, key framework.AgeKey, password string) framework.GitFiles {
	const chart = "{apiVersion: v2, name: local, version: 1.0.0}"
	return framework.GitFiles{
		"raw/fleet.yaml": inNS,
		"raw/login.yaml": w.Encrypt(key, "a.yaml",
			"apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: "+password+"}\n",
			"--encrypted-regex=^stringData$"),
		"raw/settings.yaml": w.Encrypt(key, "a.yaml", framework.GitConfigMap("settings", "sops-setting1")),

		"generator/fleet.yaml": inNS,
		"generator/kustomization.yaml": "secretGenerator: [{name: hashed, envs: [a.env]}]\nconfigMapGenerator: " +
			"[{name: generated, envs: [a.env], files: [key.pem], options: {disableNameSuffixHash: true}}]",
		"generator/a.env":   w.Encrypt(key, "a.env", "TOKEN=sops-token2\n"),
		"generator/key.pem": w.Encrypt(key, "key.pem", "sops-pem3"),

		"chart/fleet.yaml":   inNS + "helm: {values: {open: visible}, valuesFiles: [secrets.yaml]}",
		"chart/Chart.yaml":   chart,
		"chart/values.yaml":  w.Encrypt(key, "a.yaml", "byDefault: sops-default4"),
		"chart/secrets.yaml": w.Encrypt(key, "a.yaml", "given: sops-given5"),
		"chart/templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {" +
			"open: {{ .Values.open }}, given: {{ .Values.given | b64enc }}, " +
			"byDefault: {{ .Values.byDefault | upper }} } }",
	}
}

var decryptedText = regexp.MustCompile(`(?i)sops-[a-z]+\d|c29wcy[01]|AGE-SECRET-KEY-1|hashed-\w{10}`)

func mustHideDecrypted(t *testing.T, where, text string) {
	t.Helper()
	if found := decryptedText.FindStringIndex(text); found != nil {
		t.Errorf("%s shows plain text: %s", where, text[max(found[0]-200, 0):found[1]])
	}
}

func TestSOPSFilesAreDecrypted(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one, git := w.Cluster("one"), w.Git()
		key, next := framework.NewAgeKey(t), framework.NewAgeKey(t)
		files := encryptedFiles(w, key, "sops-first0")
		commit := git.Push(files)
		w.DecryptingGitRepo("apps", "age", "")
		w.Eventually(w.NotReady("GitRepo", "apps", "drover.io/decryption-secret", `Secret "age" not found`))

		w.Secret("age", "first.agekey", key.Identity)
		given := base64.StdEncoding.EncodeToString([]byte("sops-given5"))
		running := framework.AllOf(
			one.Data("Secret", "login", "password", "sops-first0"),
			one.Data("ConfigMap", "settings", "v", "sops-setting1"),
			one.Data("ConfigMap", "generated", "TOKEN", "sops-token2", "key.pem", "sops-pem3"),
			one.Data("ConfigMap", "values", "open", "visible", "given", given, "byDefault", "SOPS-DEFAULT4"),
			one.Deployed("apps-raw", 1), one.Deployed("apps-generator", 1), one.Deployed("apps-chart", 1))
		// kustomize gives the Secret this name.
		const hashed = "hashed-hdf2cf25fb"
		w.Eventually(w.Synced("apps", commit), running, one.Data("Secret", hashed, "TOKEN", "sops-token2"))

		// The same plain text for a key that the server does not have yet.
		files = encryptedFiles(w, next, "sops-first0")
		commit = git.Push(files)
		w.Eventually(w.NotReady("GitRepo", "apps", "raw/login.yaml", "chart/secrets.yaml", `no key in Secret "age"`))
		w.Now(running)
		w.Secret("age", "first.agekey", key.Identity, "next.agekey", strings.ReplaceAll(next.Identity, "\n", "\r\n"))
		w.Eventually(w.Synced("apps", commit))

		edited := strings.Replace(files["raw/login.yaml"], "name: login", "name: other", 1)
		git.Push(framework.GitFiles{"raw/login.yaml": edited})
		w.Eventually(w.NotReady("GitRepo", "apps", "raw/login.yaml", "MAC"))
		w.Consistently(running, one.Absent("Secret", "other"))

		// The cluster and a template quote what they refuse, and drift has the values of its fields.
		one.Patch("ConfigMap", "generated", "{data: {TOKEN: edited}}")
		one.Delete("Secret", hashed)
		w.Eventually(w.NotReady("Bundle", "apps-generator", "generated", "hashed-[redacted]"))
		git.Push(framework.GitFiles{
			"raw/login.yaml":         encryptedFiles(w, key, "sops-second0")["raw/login.yaml"],
			"chart/templates/b.yaml": `{{ fail (.Values.given | b64enc) }}`,
			"refused/fleet.yaml":     inNS,
			"refused/a.yaml": w.Encrypt(key, "a.yaml",
				"{apiVersion: v1, kind: ConfigMap, metadata: {name: refused, labels: {a: 'sops-label6!'}}}"),
		})
		w.Eventually(one.Data("Secret", "login", "password", "sops-second0"), one.Deployed("apps-raw", 2),
			w.NotReady("Bundle", "apps-chart", "templates/b.yaml"),
			w.NotReady("Bundle", "apps-refused", "metadata.labels"))
		mustHideDecrypted(t, "the server's log", strings.Join(w.Log(), "\n"))
		if one.Agent != nil {
			mustHideDecrypted(t, "the agent's log", one.Agent.Log())
		}
		for where, text := range publicTexts(w, one) {
			if !strings.Contains(strings.ToLower(where), "configmap") && !strings.Contains(where, hashed) {
				mustHideDecrypted(t, where, text)
			}
		}
	})
}

func TestSOPSOnTheCommandLine(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, git, key := w.Cluster("one"), w.Git(), framework.NewAgeKey(t)
	w.ClusterGroup("default", "{}")
	git.Push(encryptedFiles(w, key, "sops-first0"))
	run := func(code int, env string, args ...string) framework.CommandResult {
		t.Helper()
		command := w.Drover(args...)
		command.Dir, command.Env = git.Dir, append(command.Env, env)
		result := command.Run()
		if result.Code != code {
			t.Errorf("drover %q exits with %d, want %d:\n%s%s", args, result.Code, code, result.Stdout, result.Stderr)
		}
		mustHideDecrypted(t, "drover "+args[0], result.Stdout+result.Stderr)
		return result
	}
	const noKey = "SOPS_AGE_KEY_FILE="
	wrongKey := framework.NewAgeKey(t).Env()

	run(1, noKey, "render", "raw").MustSay(t, "raw/login.yaml", "SOPS_AGE_KEY_FILE")
	run(1, wrongKey, "render", "raw").MustSay(t, "raw/login.yaml", "no key in")
	run(0, key.Env(), "render", ".").MustSay(t, "name: settings", "v: (hidden)", "TOKEN: (hidden)", "open: visible")
	run(1, key.Env(), "apply", "-o", "-", "apps").MustSay(t, "raw/login.yaml", "--output")
	run(0, noKey, "check", "-R", "-f", ".", "-f", "raw/login.yaml")
	run(0, key.Env(), "check", "-R", "-f", ".")
	run(1, wrongKey, "check", "-R", "-f", ".").MustSay(t, "raw/login.yaml", "chart/secrets.yaml", "generator/a.env")

	run(0, key.Env(), "apply", "-n", "$NS", "apps")
	w.Eventually(w.Ready("Bundle", "apps-raw"), w.Ready("Bundle", "apps-chart"), w.Ready("Bundle", "apps-generator"),
		one.Data("Secret", "login", "password", "sops-first0"))
	run(0, noKey, "explain", "-n", "$NS", "bundle/apps-chart", "--all").MustSay(t, "byDefault", "given")
	diff := []string{"diff", "-n", "$NS", "--name", "apps", "."}
	git.Push(encryptedFiles(w, key, "sops-first0"))
	run(0, key.Env(), diff...)
	git.Push(framework.GitFiles{
		"generator/a.env":    w.Encrypt(key, "a.env", "TOKEN=sops-changed7\n"),
		"chart/secrets.yaml": w.Encrypt(key, "a.yaml", "given: sops-changed8"),
	})
	run(1, key.Env(), diff...).MustSay(t, "TOKEN", "given")
	git.Push(framework.GitFiles{"chart/templates/b.yaml": `{{ fail (.Values.byDefault | b64enc) }}`})
	run(1, key.Env(), "render", "chart").MustSay(t, "templates/b.yaml")

	// The GitRepo's Secret is the server's alone, and without the annotation the server would decrypt nothing.
	w.Secret("age", "a.agekey", key.Identity)
	w.DecryptingGitRepo("apps", "age", "{paths: [raw], paused: true}")
	run(2, noKey, diff...).MustSay(t, "raw/login.yaml", "SOPS_AGE_KEY_FILE is not set")
	w.Patch("GitRepo", "apps", "{metadata: {annotations: {drover.io/decryption-secret: null}}}")
	run(2, key.Env(), diff...).MustSay(t, "raw/login.yaml", "drover.io/decryption-secret")
}

func TestDecryptionSecretStaysOnTheServer(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, git := w.Cluster("one"), w.Git()
	w.Secret("age", "a.agekey", framework.NewAgeKey(t).Identity)
	w.DecryptingGitRepo("apps", "age", "")
	commit := git.Push(framework.GitFiles{"fleet.yaml": inNS, "a.yaml": framework.GitConfigMap("a", "1")})
	w.Eventually(w.Synced("apps", commit))

	w.HelmOp("copy", "downstreamResources: [{kind: Secret, name: age}]")
	w.HelmOp("login", "helmSecretName: age")
	w.Eventually(w.Reports("HelmOp", "copy", "refusing to copy", "decryption-secret"),
		w.Reports("HelmOp", "login", "refusing to copy", "decryption-secret"))
	w.Now(one.Absent("Secret", "age"), one.NoRelease("login"))

	// Keys that no GitRepo names may be meant for a tool on the clusters.
	w.Patch("GitRepo", "apps", "{metadata: {annotations: {drover.io/decryption-secret: null}}}")
	w.Eventually(w.Ready("HelmOp", "copy"), w.Ready("HelmOp", "login"), one.Exists("Secret", "age"))
	w.Annotate("GitRepo", "apps", "drover.io/decryption-secret", "age")
	w.Eventually(w.Reports("HelmOp", "copy", "refusing to copy"))
}
