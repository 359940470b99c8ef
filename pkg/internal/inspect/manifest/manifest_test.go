package manifest

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"github.com/google/go-cmp/cmp"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

func parse(t *testing.T, text string) []Object {
	t.Helper()
	documents, err := values.Documents("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	var objects []Object
	for _, document := range documents {
		objects = append(objects, New(document.(values.Tree), "apps"))
	}
	return objects
}

// hidden renders a template in which every value is a secret.
func hidden(t *testing.T, text string, secret values.Tree) []Object {
	t.Helper()
	render := func(tree values.Tree) []Object {
		var out strings.Builder
		if err := template.Must(template.New("").Funcs(sprig.TxtFuncMap()).Parse(text)).Execute(&out, tree); err != nil {
			t.Fatal(err)
		}
		return parse(t, out.String())
	}
	objects := render(secret)
	same, other := Decoy(secret, false).(values.Tree), Decoy(secret, true).(values.Tree)
	Hide(objects, render(same), render(other))
	return objects
}

func shown(objects []Object) string {
	var out strings.Builder
	for _, object := range objects {
		fmt.Fprintf(&out, "# %s\n%s", object.Ref(), object.YAML())
	}
	return out.String()
}

func TestWhatASecretFeedsIsHidden(t *testing.T) {
	got := shown(hidden(t, `
kind: ConfigMap
metadata: {name: plain}
data:
  public: stays
  encoded: {{ .password | b64enc }}
  hashed: {{ .password | sha256sum }}
  initial: {{ .password | trunc 1 | upper }}
  port: {{ .port }}
  tls: {{ .tls }}
  {{ .password }}: as a key
  json: '{"user":"admin","password":"{{ .password }}","tls":{{ .tls }}}'
  file: |
    user = admin
    password = {{ .password }}
{{- if .tls }}
  block: is no secret
{{- end }}
---
kind: ConfigMap
metadata: {name: for-{{ .password }}}
data: {a: b}
{{- if eq .password "hunter2" }}
---
kind: Job
metadata: {name: only-for-hunter2}
{{- end }}
---
kind: Secret
metadata: {name: own}
stringData: {literal: in the chart}
`, values.Tree{"password": "hunter2", "port": int64(1), "tls": true}))
	want := `# ConfigMap apps/plain
data:
  (hidden): (hidden)
  block: is no secret
  encoded: (hidden)
  file: |
    user = admin
    password = (hidden)
  hashed: (hidden)
  initial: (hidden)
  json: '{"user":"admin","password":"(hidden)","tls":(hidden)}'
  port: (hidden)
  public: stays
  tls: (hidden)
kind: ConfigMap
metadata:
  name: plain
# ConfigMap apps/(hidden)
data:
  a: b
kind: ConfigMap
metadata:
  name: (hidden)
# Job apps/(hidden)
(hidden): (hidden)
apiVersion: null
kind: Job
metadata:
  name: (hidden)
# Secret apps/own
kind: Secret
metadata:
  name: own
stringData:
  literal: (hidden)
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestNoPartOfASecretSurvives(t *testing.T) {
	const text = `
kind: ConfigMap
metadata: {name: a}
data:
  quoted: {{ toJson .secret }}
  nested: {{ dict "k" .secret "on" .on | toJson | toJson }}
  encoded: {{ printf "user:%s" .secret | b64enc }}
  parts: {{ splitList " " .secret | toJson }}
  file: {{ printf "a\n%s\n%s" .secret (ternary "more\nlines" "" .on) | toJson }}
`
	r := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"XKCD", "wxvj", "9418", "q", "Z", "7", "ßß", "!?!", "$$$"}
	glue := []string{"", " ", "\n", ":", ",", "\"", "=", "-", "/"}
	for range 300 {
		secret := ""
		for range 1 + r.IntN(5) {
			secret += pieces[r.IntN(len(pieces))] + glue[r.IntN(len(glue))]
		}
		got := shown(hidden(t, text, values.Tree{"secret": secret, "on": r.IntN(2) == 0}))
		for _, trace := range []string{"XKCD", "wxvj", "9418", "ßß", "!?!", "$$$", base64.StdEncoding.EncodeToString([]byte("user:" + secret))} {
			if strings.Contains(got, trace) {
				t.Fatalf("%q shows through for %q:\n%s", trace, secret, got)
			}
		}
	}
}

func TestCompare(t *testing.T) {
	const before = `
{kind: ConfigMap, metadata: {name: same}}
---
{kind: ConfigMap, metadata: {name: gone}}
---
{kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
---
{kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {a: b}}
---
{kind: CustomResourceDefinition, metadata: {name: crd}}
---
{kind: Secret, metadata: {name: login}, data: {a: b2xk, b: c2FtZQ==}}
---
{kind: Secret, metadata: {name: typed}}
---
{kind: Deployment, apiVersion: apps/v1beta1, metadata: {name: web}, spec: {selector: a}}
---
{kind: PersistentVolumeClaim, apiVersion: v1, metadata: {name: disk}, spec: {storageClassName: a}}
`
	const after = `
{kind: ConfigMap, metadata: {name: same}}
---
{kind: ConfigMap, metadata: {name: new, namespace: other}}
---
{kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {a: c}}
---
{kind: Secret, metadata: {name: login}, data: {a: bmV3, b: c2FtZQ==}}
---
{kind: Secret, metadata: {name: typed}, type: kubernetes.io/tls}
---
{kind: Deployment, apiVersion: apps/v1, metadata: {name: web}, spec: {selector: b}}
---
{kind: PersistentVolumeClaim, apiVersion: v1, metadata: {name: disk}, spec: {storageClassName: b}}
---
{kind: Job, metadata: {name: hook, annotations: {helm.sh/hook: post-install}}}
`
	for rules, want := range map[Rules]string{
		{}:                                 "prune gone, recreate frozen, recreate typed, refuse web, refuse disk, keep kept, keep crd, change login, create new",
		{Recreate: true, DeleteCRDs: true}: "prune gone, prune crd, recreate frozen, recreate web, recreate typed, refuse disk, keep kept, change login, create new",
	} {
		var got []string
		for _, change := range Compare(parse(t, before), parse(t, after), rules) {
			got = append(got, string(change.Action)+" "+change.Name)
			if change.Name == "login" && !strings.Contains(change.Diff, "-  a: (hidden)\n+  a: (hidden, changed)\n   b: (hidden)\n") {
				t.Errorf("the Secret's diff is\n%s", change.Diff)
			}
		}
		if diff := cmp.Diff(want, strings.Join(got, ", ")); diff != "" {
			t.Errorf("%+v: %s", rules, diff)
		}
	}
}
