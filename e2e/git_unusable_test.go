package e2e

import (
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
)

const (
	sopsCiphertext = "ENC[AES256_GCM,data:Tr7oAQ==,iv:1vFxmJ0bCk8=,tag:kPqXRw==,type:str]"
	sopsTrailer    = "sops:\n  lastmodified: \"2026-01-01T00:00:00Z\"\n  mac: ENC[AES256_GCM,data:bWFj,iv:aXY=,tag:dGFn,type:str]\n  version: 3.9.0\n"
	sopsValues     = "password: " + sopsCiphertext + "\n" + sopsTrailer
	sopsManifest   = "apiVersion: v1\nkind: Secret\nmetadata: {name: encrypted}\nstringData:\n  password: " + sopsCiphertext + "\n" + sopsTrailer
	lfsPointerFile = "version https://git-lfs.github.com/spec/v1\n" +
		"oid sha256:4d7a214614ab2935c943f9e0ff69d22eadbb8f32b1258daaa5e2ca24d17e2393\nsize 12345\n"
)

func TestFilesThatStandForTheirContentAreRefused(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, git := w.Cluster("one"), w.Git()
	const reader = "{apiVersion: v1, kind: ConfigMap, metadata: {name: logo}, binaryData: {a: '{{ .Files.Get \"files/logo.png\" | b64enc }}'}}"
	files := framework.GitFiles{
		"raw/secret.yaml":              sopsManifest,
		"values/fleet.yaml":            inNS + "helm: {repo: $REPO, chart: app, valuesFiles: [secrets.yaml]}",
		"values/secrets.yaml":          sopsValues,
		"generator/kustomization.yaml": "secretGenerator: [{name: generated, envs: [.env]}]",
		"generator/.env":               "PASSWORD=" + sopsCiphertext + "\nsops_mac=" + sopsCiphertext + "\nsops_version=3.9.0\n",
		"defaults/values.yaml":         sopsValues,
		"pointer/kustomization.yaml":   "configMapGenerator: [{name: generated, files: [data.bin]}]",
		"pointer/data.bin":             lfsPointerFile,
		"read/fleet.yaml":              inNS,
		"read/templates/logo.yaml":     reader,
		"read/files/logo.png":          lfsPointerFile,

		// Neither is deployed here, and a text that speaks of SOPS is no ciphertext.
		"unread/fleet.yaml":          inNS,
		"unread/docs/diagram.png":    lfsPointerFile,
		"unread/secrets.yaml":        sopsValues,
		"unread/templates/note.yaml": framework.GitConfigMap("note", sopsValues),
	}
	for _, chart := range []string{"defaults", "read", "unread"} {
		files[chart+"/Chart.yaml"] = "{apiVersion: v2, name: local, version: 1.0.0}"
	}
	git.Push(files)
	refusals := map[string][]string{
		"raw": {"raw/secret.yaml", "SOPS"}, "values": {"values/secrets.yaml", "SOPS"}, "generator": {"generator/.env", "SOPS"},
		"defaults": {"defaults/values.yaml", "SOPS"}, "pointer": {"pointer/data.bin", "Git LFS"}, "read": {"files/logo.png", "Git LFS"},
	}
	for name := range refusals {
		w.GitRepo(name, "paths: ["+name+"]")
	}
	w.GitRepo("unread", "paths: [unread]")
	w.Eventually(w.Ready("GitRepo", "unread"), one.Exists("ConfigMap", "note"))
	for name, texts := range refusals {
		w.Eventually(w.NotReady("GitRepo", name, texts...))
	}
	w.Now(one.Absent("ConfigMap", "logo"), one.Absent("Secret", "default/encrypted"))
}

func TestEncryptedValuesAreRefusedWhereverTheyComeFrom(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		w.Secret("encrypted", "values.yaml", sopsValues)
		w.HelmOp("from", "{downstreamResources: [{kind: Secret, name: encrypted}], helm: {valuesFrom: [{secretKeyRef: {name: encrypted}}]}}")
		w.HelmOp("inline", "helm:\n  values:\n    "+strings.ReplaceAll(sopsValues, "\n", "\n    "))
		w.HelmChart("content", "valuesContent: "+framework.ToJSON(sopsValues))
		w.Apply(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: written},
  spec: {defaultNamespace: $NS, targets: [{clusterSelector: {}}], resources: [{name: secret.yaml, content: ` + framework.ToJSON(sopsManifest) + `}]}}`)
		w.Eventually(w.NotReady("HelmOp", "from", "Secret $NS/encrypted", "SOPS"), w.Reports("HelmOp", "inline", "SOPS"),
			w.Reports("HelmChart", "content", "valuesContent", "SOPS"), w.NotReady("Bundle", "written", "secret.yaml", "SOPS"))
		w.Now(one.NoRelease("from"), one.NoRelease("inline"), w.NoRelease("content"), one.NoRelease("written"))
	})
}

func TestSkippedDocumentPrunesNothing(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, git := w.Cluster("one"), w.Git()
	first, second := framework.GitConfigMap("first", "1"), framework.GitConfigMap("second", "1")
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {a: b}\n"
	w.GitRepo("apps", "")
	w.Eventually(w.Synced("apps", git.Push(framework.GitFiles{
		"fleet.yaml": inNS, "both.yaml": first + "---\n" + second, "secret.yaml": secret, "settings.json": `{"not": "a manifest"}`,
	})))
	kept := []framework.Check{one.Untouched("ConfigMap", "first"), one.Untouched("ConfigMap", "second"), one.Untouched("Secret", "login")}
	untyped := func(text string) string { return strings.TrimPrefix(text, "apiVersion: v1\n") }

	for _, step := range []struct {
		files framework.GitFiles
		texts []string
	}{
		{framework.GitFiles{"both.yaml": lfsPointerFile}, []string{"both.yaml", "Git LFS"}},
		{framework.GitFiles{"both.yaml": first + "---\n" + untyped(second)}, []string{"both.yaml", "ConfigMap second", "apiVersion"}},
		{framework.GitFiles{"both.yaml": first + "---\n" + second, "secret.yaml": gitserver.Removed, "moved.yaml": untyped(secret)}, []string{"moved.yaml", "Secret login"}},
		{framework.GitFiles{"moved.yaml": secret, "fleet.yaml": inNS + "yaml: {overlays: [a]}", "overlays/a/both_patch.yaml": "data: {v: '2'}"},
			[]string{"both.yaml", "ConfigMap second", "overlay"}},
	} {
		commit := git.Push(step.files)
		w.Eventually(w.NotReady("GitRepo", "apps", append(step.texts, commit[:12])...))
		w.Now(kept...)
		diff := w.Drover("diff", "-n", "$NS", "--name", "apps", ".")
		diff.Dir = git.Dir
		if result := diff.Run(); result.Code != 2 || !strings.Contains(result.Stderr, step.texts[1]) {
			t.Errorf("drover diff exits with %d, and does not foresee the refusal:\n%s%s", result.Code, result.Stdout, result.Stderr)
		}
	}

	// Taking the document out is how an object is removed.
	w.Eventually(w.Synced("apps", git.Push(framework.GitFiles{"both.yaml": first + "---\n# second is gone\n"})),
		one.Absent("ConfigMap", "second"), one.Data("ConfigMap", "first", "v", "2"))
}
