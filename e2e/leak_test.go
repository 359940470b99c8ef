package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const leakMarker = "Xq7plantedSecretMarker9Zk"

// leakyChart puts a value where it belongs, or quotes it in each way that a chart can fail.
var leakyChart = sandbox.Chart{Name: "leaky", Version: "1.0.0", Files: map[string]string{
	"values.schema.json": `{"properties": {"pin": {"pattern": "^[0-9]+$"}}}`,
	"templates/secret.yaml": `apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}-own}
stringData: {password: {{ .Values.password | default "none" | quote }}}
{{- with .Values.fail }}{{ fail (print "cannot use " .) }}{{ end }}
{{- with .Values.name }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ . }}}}
{{- end }}
{{- with .Values.syntax }}
---
{{ . }}: [{{ . }}
{{- end }}
{{- with .Values.unencoded }}
---
{apiVersion: v1, kind: Secret, metadata: {name: {{ $.Release.Name }}-bad}, data: {password: "{{ . }}!"}}
{{- end }}
`}}

func TestSecretValuesStayInSecrets(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		w.Set("MARKER", leakMarker)
		w.Repo.Publish(leakyChart)
		one := w.Cluster("one")
		receivers := leakThroughNotifiers(w)
		leakThroughCopies(w, one)
		leakThroughValues(w, one)
		leakThroughGit(w, one)
		leakThroughRotation(w, one)
		key := leakThroughSOPS(w, one)
		texts := commandOutputs(w, key)
		leakThroughLogins(w)

		forms := leakForms(leakMarker)
		_, secretKey, _ := strings.Cut(key.Identity, "AGE-SECRET-KEY-1")
		forms["the age key"] = secretKey[:16]
		w.Now(noSecretHolds(w.In(one.ClusterNS), secretKey[:16]), noSecretHolds(one.Client, secretKey[:16]))
		maps.Copy(texts, notifications(w, receivers))
		maps.Copy(texts, publicTexts(w, one))
		// What differs with an agent is in the status, which is searched as it is stored.
		if one.Agent == nil {
			maps.Copy(texts, everyPage(w))
		}
		texts["the server's log"] = w.Server.Log()
		if one.Agent != nil {
			texts["the agent's log"] = one.Agent.Log()
		}
		for where, text := range texts {
			for form, needle := range forms {
				if i := strings.Index(text, needle); i >= 0 {
					t.Errorf("%s has the marker (%s): …%s…", where, form, text[max(0, i-200):min(len(text), i+100)])
				}
			}
		}
	})
}

// leakThroughNotifiers returns a receiver of each type. One more Notifier has the marker in an address that fails.
func leakThroughNotifiers(w *framework.Workspace) map[string]*framework.Receiver {
	receivers := map[string]*framework.Receiver{}
	for _, kind := range []string{"webhook", "slack", "teams", "github", "gitlab"} {
		receivers[kind] = w.Notifier("to-"+kind, "{type: "+kind+", "+everyEvent+"}", "token", "$MARKER", "hmac", "$MARKER")
	}
	failing := w.Notifier("failing", "")
	failing.Inject(sandbox.Fault{Status: http.StatusInternalServerError})
	w.Secret("failing", "url", failing.URL+"/$MARKER?key=$MARKER")
	return receivers
}

// notifications returns every message, once the failures that could quote the marker have been reported.
func notifications(w *framework.Workspace, receivers map[string]*framework.Receiver) map[string]string {
	reported := []framework.Check{w.NotReady("Notifier", "failing", "500")}
	for kind, r := range receivers {
		reported = append(reported, r.Got("$NS/quoted"))
		for _, name := range []string{"HelmOp $NS/fails", "HelmChart $NS/fails", "HelmOp $NS/wrong", "Rotation", "Cluster $NS/broken"} {
			if !strings.HasPrefix(kind, "git") {
				reported = append(reported, r.Got(name))
			}
		}
	}
	w.Eventually(reported...)
	texts := map[string]string{}
	for kind, r := range receivers {
		texts["the messages to "+kind] = fmt.Sprint(r.Posts())
	}
	return texts
}

// leakThroughCopies has a copy created, repaired, recreated, refused and blocked.
func leakThroughCopies(w *framework.Workspace, one *framework.Cluster) {
	w.Secret("login", "password", "$MARKER")
	w.HelmOp("web", copying("login"))
	w.Eventually(w.Ready("HelmOp", "web"), one.Data("Secret", "login", "password", "$MARKER"))
	one.Patch("Secret", "login", "stringData: {password: $MARKER-edited}")
	w.Eventually(one.Data("Secret", "login", "password", "$MARKER"))
	w.Delete("Secret", "login")
	w.Apply("{apiVersion: v1, kind: Secret, metadata: {name: login}, type: kubernetes.io/basic-auth, immutable: true, stringData: {password: $MARKER}}")
	w.Eventually(one.Field("Secret", "login", ".type", "kubernetes.io/basic-auth"))

	refuseSecrets(w, one.Client, "has(object.data) && 'banned' in object.data", "'will not take ' + string(object.data.banned)",
		&corev1.Secret{StringData: map[string]string{"banned": "probe"}})
	w.Secret("banned", "banned", "$MARKER")
	w.HelmOp("banned", copying("banned"))
	one.Secret("taken", "password", "$MARKER-theirs")
	w.Secret("taken", "password", "$MARKER")
	w.HelmOp("taken", copying("taken"))
	w.Eventually(w.NotReady("HelmOp", "banned", "will not take"), w.NotReady("HelmOp", "taken", "taken"))
}

// leakThroughValues feeds the marker to releases of both APIs that work, drift and fail.
func leakThroughValues(w *framework.Workspace, one *framework.Cluster) {
	var reported []framework.Check
	for name, values := range map[string]string{
		"works": "password: $MARKER", "fails": "fail: $MARKER", "named": "name: $MARKER", "schema": "pin: $MARKER",
		"syntax": "syntax: $MARKER", "unencoded": "unencoded: $MARKER",
		"unparsed": "password: [$MARKER", "alias": "password: *$MARKER", "scalar": "$MARKER", "tagged": "password: !!int $MARKER",
	} {
		w.Secret(name, "values.yaml", values)
		w.HelmOp(name, copying(name)+"helm: {chart: leaky, valuesFrom: [{secretKeyRef: {name: "+name+"}}]}")
		w.HelmChart(name, "{chart: leaky, valuesSecrets: [{name: "+name+", keys: [values.yaml]}]}")
		if name == "works" {
			reported = append(reported, w.Ready("HelmOp", name), w.Ready("HelmChart", name))
		} else {
			reported = append(reported, w.Event("HelmOp", name, "Warning"), w.Event("HelmChart", name, "Warning"))
		}
	}
	w.Eventually(reported...)
	one.Patch("Secret", "works-own", "stringData: {password: $MARKER-drifted}")
	w.Eventually(w.NotReady("HelmOp", "works", "works-own"))
}

// leakThroughGit has the marker in Git, as a Secret's data in each style of directory, and in values files. It is a Git login too.
func leakThroughGit(w *framework.Workspace, one *framework.Cluster) {
	secret := func(name string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}, stringData: {password: $MARKER}}"
	}
	git := w.Git()
	commit := git.Push(framework.GitFiles{
		"raw/fleet.yaml": inNS, "raw/secret.yaml": secret("raw"), "raw/plain.yaml": framework.GitConfigMap("plain", "1"),
		"raw/nested/fleet.yaml":  inNS + "helm: {repo: $REPO, chart: leaky, version: 1.0.0, valuesFiles: [values.yaml]}",
		"raw/nested/values.yaml": "password: $MARKER",

		"generated/fleet.yaml": inNS, "generated/login.env": "password=$MARKER\n",
		"generated/kustomization.yaml": "secretGenerator: [{name: generated, envs: [login.env], options: {disableNameSuffixHash: true}}]",

		"chart/fleet.yaml": inNS, "chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}", "chart/templates/secret.yaml": secret("templated"),
	})
	w.GitRepo("shop", "paths: [raw, generated, chart]")
	w.Eventually(w.Synced("shop", commit))
	for _, name := range []string{"raw", "generated", "templated", "shop-raw-nested-own"} {
		w.Now(one.Data("Secret", name, "password", "$MARKER"))
	}

	private := w.Git()
	private.Server.SetLogin("u", "right")
	w.Apply("{apiVersion: v1, kind: Secret, metadata: {name: git}, type: kubernetes.io/basic-auth, stringData: {username: u, password: $MARKER}}")
	w.GitRepo("private", "clientSecretName: git")
	w.Eventually(w.Event("GitRepo", "private", "Warning"))
}

// leakThroughRotation has the marker as the old and the new content of a Rotation that is rolled back and then waits
// for approval, and in a key that a shaped copy leaves out.
func leakThroughRotation(w *framework.Workspace, one *framework.Cluster) {
	rotation := func(approval bool) {
		w.Apply(fmt.Sprintf(`{apiVersion: drover.io/v1alpha1, kind: Rotation, metadata: {name: rotated}, spec: {
source: {kind: Secret, name: db-one}, waves: [{clusterName: one, approval: %t}], restart: true, onFailure: Rollback}}`, approval))
	}
	w.Secret("db-one", "password", "$MARKER", "root", "$MARKER-root")
	w.HelmOp("rotated", `downstreamResources: [{kind: Secret, name: "db-${ .ClusterName }", as: db, keys: [password]}]
helm: {values: `+framework.ValuesWith(w, "", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: rotated}, spec: {
selector: {matchLabels: {app: rotated}}, template: {metadata: {labels: {app: rotated}},
spec: {containers: [{name: app, image: app, envFrom: [{secretRef: {name: db}}]}]}}}}`)+"}")
	w.HelmOp("keyless", "downstreamResources: [{kind: Secret, name: db-one, as: keyless, keys: [absent]}]")
	w.Eventually(w.Ready("HelmOp", "rotated"), w.NotReady("HelmOp", "keyless", "absent"))
	w.Delete("HelmOp", "keyless")
	rotation(false)
	w.Eventually(w.Absent("HelmOp", "keyless"), w.Ready("Rotation", "rotated"))

	one.API.SetWorkloadsFunc(w.NS, "rotated", func() sandbox.State {
		if one.Data("Secret", "db", "password", "$MARKER")() != nil {
			return sandbox.Failed
		}
		return sandbox.Ready
	})
	w.Secret("db-one", "password", "$MARKER-wrong", "root", "$MARKER-root")
	w.Eventually(w.Field("Rotation", "rotated", ".status.phase", "RolledBack"), one.Data("Secret", "db", "password", "$MARKER"))
	rotation(true)
	w.Eventually(w.NotReady("Rotation", "rotated"))
	w.Secret("db-one", "password", "$MARKER-next", "root", "$MARKER-root")
	w.Eventually(w.Field("Rotation", "rotated", ".status.phase", "AwaitingApproval"))
	rootKey := w.Expand("$MARKER-root")
	w.Now(noSecretHolds(w.In(one.ClusterNS), rootKey), noSecretHolds(one.Client, rootKey))
}

// leakThroughSOPS has the marker encrypted in a manifest, a values file and a generator's input, in values that
// a chart quotes as it fails, and in a file whose MAC is wrong. It returns the key.
func leakThroughSOPS(w *framework.Workspace, one *framework.Cluster) framework.AgeKey {
	key := framework.NewAgeKey(w.T)
	w.Secret("age", "key.agekey", key.Identity)
	secret := w.Encrypt(key, "secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: sealed}\nstringData: {password: $MARKER}\n",
		"--encrypted-regex=^stringData$")
	const leaky = inNS + "helm: {repo: $REPO, chart: leaky, version: 1.0.0, valuesFiles: [values.yaml]}"
	commit := w.Git().Push(framework.GitFiles{
		"raw/fleet.yaml": inNS, "raw/secret.yaml": secret,
		"values/fleet.yaml": leaky, "values/values.yaml": w.Encrypt(key, "values.yaml", "password: $MARKER\n"),

		"generated/fleet.yaml": inNS, "generated/login.env": w.Encrypt(key, "login.env", "password=$MARKER\n"),
		"generated/kustomization.yaml": "secretGenerator: [{name: unsealed, envs: [login.env], options: {disableNameSuffixHash: true}}]",

		"fails/fleet.yaml": leaky, "fails/values.yaml": w.Encrypt(key, "values.yaml", "fail: $MARKER\n"),
		"edited/fleet.yaml": inNS, "edited/secret.yaml": strings.Replace(secret, "name: sealed", "name: edited", 1),
	})
	w.DecryptingGitRepo("sealed", "age", "paths: [raw, values, generated]")
	w.DecryptingGitRepo("quoted", "age", "paths: [fails]")
	w.DecryptingGitRepo("edited", "age", "paths: [edited]")
	w.Eventually(w.Synced("sealed", commit), w.Event("GitRepo", "quoted", "Warning"), w.Reports("GitRepo", "edited", "MAC"))
	for _, name := range []string{"sealed", "unsealed", "sealed-values-own"} {
		w.Now(one.Data("Secret", name, "password", "$MARKER"))
	}
	return key
}

// noSecretHolds checks the data of a namespace's Secrets, also what is packed there.
func noSecretHolds(at framework.Client, text string) framework.Check {
	return func() error {
		for _, secret := range framework.List[corev1.Secret](at) {
			for key, data := range secret.Data {
				unpacked := withUnpacked(string(data) + "\n" + base64.StdEncoding.EncodeToString(data))
				if strings.Contains(unpacked, text) {
					return fmt.Errorf("%s holds %q under %s", at.Title("Secret", secret.Name), text, key)
				}
			}
		}
		return nil
	}
}

// commandOutputs returns what each command that reads prints of the workspace, by command line.
func commandOutputs(w *framework.Workspace, key framework.AgeKey) map[string]string {
	outputs := map[string]string{}
	run := func(stdin string, args ...string) {
		command := w.Drover(append(args, "-n", w.NS)...)
		command.Stdin, command.Env = stdin, append(command.Env, key.Env())
		result := command.Run()
		if result.Stdout+result.Stderr == "" || strings.Contains(result.Stderr, "unknown ") {
			w.T.Errorf("drover %q did not get to its work: %+v", args, result)
		}
		outputs[fmt.Sprintf("the output of drover %q, run %d", args, len(outputs))] = result.Stdout + result.Stderr
	}
	run("", "status")
	run("", "status", "-o", "json")
	run("", "check")
	run("", "status", "rotation/rotated")
	run("", "status", "rotation/rotated", "-o", "json")
	run(w.Expand("{apiVersion: v1, kind: Secret, metadata: {name: db-one}, stringData: {password: $MARKER-planned}}"), "diff", "-f", "-")
	var everything []string
	for _, object := range backUp(w.Client, "HelmOp", "GitRepo", "HelmChart") {
		kind, name := object.GetKind(), object.GetName()
		// With another namespace, diff shows each object both as pruned and as added.
		field := map[string]string{"HelmOp": "defaultNamespace", "GitRepo": "targetNamespace", "HelmChart": "targetNamespace"}[kind]
		framework.NoError(w.T, unstructured.SetNestedField(object.Object, w.NS+"-moved", "spec", field))
		everything = append(everything, framework.ToJSON(object.Object))
		if slices.Contains([]string{"works", "fails", "unparsed", "shop", "rotated", "sealed", "quoted"}, name) {
			run("", "status", kind+"/"+name)
			run("", "explain", kind+"/"+name, "-o", "json")
			run(framework.ToJSON(object.Object), "render", "-f", "-", "--cluster", "one")
		}
	}
	run(strings.Join(everything, "\n---\n"), "diff", "-f", "-")
	run(strings.Join(everything, "\n---\n"), "diff", "-f", "-", "-o", "markdown")
	run(strings.Join(everything, "\n---\n"), "check", "-f", "-")
	return outputs
}

// everyPage returns all that "drover ui" shows of the workspace to someone who may read its Secrets, by path.
func everyPage(w *framework.Workspace) map[string]string {
	pages := w.Page(w.API.Kubeconfig(), "-n", w.NS).Crawl()
	for path, text := range map[string]string{
		"/releases/$NS/helmop/works/values": "password", "/releases/$NS/helmchart/works/history": "leaky",
		"/releases/$NS/helmop/works/objects": "Drifted", "/secrets/$NS/secret/db-one": "Deployment",
	} {
		if page := pages[w.Expand(path)]; !strings.Contains(page, text) {
			w.T.Errorf("the page %s did not get as far as %q:\n%s", path, text, page)
		}
	}
	return pages
}

// leakThroughLogins has the marker refused as a password, and unreadable as a Docker configuration and a kubeconfig.
func leakThroughLogins(w *framework.Workspace) {
	w.Set("PRIVATE", w.NewRepository(sandbox.Access{Username: "u", Password: "right"}, leakyChart).URL)
	w.Secret("wrong", "username", "u", "password", "$MARKER")
	w.Secret("docker", ".dockerconfigjson", `{"auths": {"registry.invalid": {"auth": $MARKER}}}`)
	w.Secret("kubeconfig", "value", "users: $MARKER")
	w.HelmOp("wrong", "{helmSecretName: wrong, helm: {repo: $PRIVATE, chart: leaky}}")
	w.HelmOp("docker", "{helmSecretName: docker, helm: {repo: $PRIVATE, chart: leaky}}")
	w.HelmChart("wrong", "{repo: $PRIVATE, chart: leaky, authSecret: {name: wrong}}")
	w.Eventually(w.Event("HelmOp", "wrong", "Warning"), w.Event("HelmOp", "docker", "Warning"), w.Event("HelmChart", "wrong", "Warning"))
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: broken}, spec: {kubeConfigSecret: kubeconfig}}")
	w.Eventually(w.Condition("Cluster", "broken", "Reachable", corev1.ConditionFalse))
}

// leakForms returns the ways in which a value could be recognised or guessed, by name.
func leakForms(value string) map[string]string {
	sum256, sum1, sum5 := sha256.Sum256([]byte(value)), sha1.Sum([]byte(value)), md5.Sum([]byte(value))
	forms := map[string]string{
		// Some libraries quote only the start of what they refuse.
		"plain": value[:7], "lower case": strings.ToLower(value[:12]), "hex": hex.EncodeToString([]byte(value[:7])),
		"SHA-256": hex.EncodeToString(sum256[:6]), "SHA-1": hex.EncodeToString(sum1[:6]), "MD5": hex.EncodeToString(sum5[:6]),
	}
	// Inside a longer text, base64 reads differently at each of three offsets.
	for offset := range 3 {
		forms["base64 +"+string(rune('0'+offset))] = base64.StdEncoding.EncodeToString([]byte(value[offset : offset+12]))
	}
	return forms
}

// publicTexts returns everything about a workspace that can be read without the right to read Secrets' data.
func publicTexts(w *framework.Workspace, one *framework.Cluster) map[string]string {
	texts := map[string]string{}
	collect := func(at framework.Client, kinds ...string) {
		for _, object := range backUp(at, kinds...) {
			where := at.Title(object.GetKind(), object.GetName())
			if object.GetKind() == "Secret" {
				unstructured.RemoveNestedField(object.Object, "data")
			}
			texts[where] = withUnpacked(framework.ToJSON(object.Object))
			for key, value := range object.GetAnnotations() {
				texts[where+" annotation "+key] = decompressed(value)
			}
		}
	}
	collect(w.Client, "HelmOp", "GitRepo", "Bundle", "Cluster", "HelmChart", "Rotation", "Notifier", "Event", "Secret", "ConfigMap")
	for _, bd := range framework.List[fleet.BundleDeployment](w.In(one.ClusterNS)) {
		if name := bd.Labels[fleet.LabelContent]; name != "" {
			texts["Content "+name] = withUnpacked(framework.ToJSON(framework.Get[fleet.Content](w, name)))
		}
	}
	// A Content may also belong to a Bundle and to no deployment.
	for _, content := range framework.List[fleet.Content](w.In("")) {
		if text := withUnpacked(framework.ToJSON(content)); strings.Contains(text, w.NS) || strings.Contains(text, leakMarker) {
			texts["Content "+content.Name] = text
		}
	}
	collect(w.In(one.ClusterNS), "BundleDeployment", "Event", "Secret", "ConfigMap")
	collect(one.Client, "Event", "Secret", "ConfigMap", "Deployment")
	return texts
}

var packedPattern = regexp.MustCompile(`H4sI[A-Za-z0-9+/]+`)

// withUnpacked adds to a text what is packed inside it with gzip and base64, at any depth.
func withUnpacked(text string) string {
	for _, packed := range packedPattern.FindAllString(text, -1) {
		if plain := decompressed(packed); plain != packed {
			text += "\n" + withUnpacked(plain)
		}
	}
	return text
}

// decompressed undoes the packing of Wrangler's annotations.
func decompressed(text string) string {
	packed, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return text
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return string(packed)
	}
	plain, _ := io.ReadAll(reader) // what a damaged stream yields still counts
	return string(plain)
}

// A digest that depends on a password alone, or on it and public names, comes out
// the same when everything is made anew. Anyone could then test guesses against it.
func TestDigestsOfSecretsCannotBeReproduced(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Repo.Publish(leakyChart)
	one := w.Cluster("one")
	digestPattern := regexp.MustCompile(`[0-9a-fA-F]{16,}`)
	digestsWith := func(password string) map[string]string {
		w.Secret("settings", "values.yaml", "password: "+password, "username", "u", "password", password)
		w.HelmOp("web", copying("settings")+"helmSecretName: settings\nhelm: {chart: leaky, valuesFrom: [{secretKeyRef: {name: settings}}]}")
		w.HelmChart("web", "{chart: leaky, valuesSecrets: [{name: settings, keys: [values.yaml]}]}")
		w.Apply(`{apiVersion: drover.io/v1alpha1, kind: Rotation, metadata: {name: web},
spec: {source: {kind: Secret, name: settings}, restart: true}}`)
		w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmChart", "web"), w.Ready("Rotation", "web"), one.Data("Secret", "web-own", "password", password))
		digests := map[string]string{}
		for where, text := range publicTexts(w, one) {
			// Whoever reads a Secret's metadata can read its data.
			if !strings.Contains(where, ": Secret ") {
				for _, digest := range digestPattern.FindAllString(text, -1) {
					digests[digest] = where
				}
			}
		}
		for _, kind := range []string{"HelmOp", "HelmChart", "Rotation"} {
			w.Delete(kind, "web")
		}
		w.Delete("Secret", "settings")
		w.Eventually(w.Absent("HelmOp", "web"), w.Absent("HelmChart", "web"), nothingLeft(w, one), noSecretHolds(w.Client, password))
		return digests
	}

	first, unrelated, again := digestsWith("hunter2"), digestsWith("another"), digestsWith("hunter2")
	if len(first) == 0 {
		t.Fatal("no digest was found at all, not even a deployment ID")
	}
	maps.DeleteFunc(first, func(digest, _ string) bool { return unrelated[digest] != "" || again[digest] == "" })
	for digest, where := range first {
		t.Errorf("%s in %s follows from the password", digest, where)
	}
}
