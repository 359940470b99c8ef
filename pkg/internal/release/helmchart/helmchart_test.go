package helmchart

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source"
)

type secrets map[string]map[string]string

// storedSecrets is a Reader that has these Secrets and no ConfigMap.
type storedSecrets struct {
	desired.Reader
	secrets secrets
}

func (storedSecrets) Policies(string) ([]*fleet.Policy, error) { return nil, nil }

func (s storedSecrets) Secret(_, name string) (*corev1.Secret, error) {
	if s.secrets[name] == nil {
		return nil, nil
	}
	secret := &corev1.Secret{Data: map[string][]byte{}}
	for key, value := range s.secrets[name] {
		secret.Data[key] = []byte(value)
	}
	return secret, nil
}

func (storedSecrets) ConfigMap(_, _ string) (*corev1.ConfigMap, error) { return nil, nil }

// inputs takes the specs as YAML. An empty configSpec means that there is no Config.
func inputs(t *testing.T, chartSpec, configSpec string, stored secrets) Inputs {
	t.Helper()
	chart := &helmv1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "app"}}
	must(t, yaml.UnmarshalStrict([]byte(chartSpec), &chart.Spec))
	var config *helmv1.HelmChartConfig
	if configSpec != "" {
		config = &helmv1.HelmChartConfig{}
		must(t, yaml.UnmarshalStrict([]byte(configSpec), &config.Spec))
	}
	in, err := Read(storedSecrets{secrets: stored}, Cluster{APIServer: "[fd00::1]:6443"}, chart, config)
	must(t, err)
	return in
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func valuesOf(t *testing.T, chart, config string, stored secrets) Values {
	t.Helper()
	got, err := inputs(t, chart, config, stored).Values()
	must(t, err)
	return got
}

func TestLaterLayersWin(t *testing.T) {
	from := func(first int) string {
		var keys []string
		for i := first; i <= 8; i++ {
			keys = append(keys, fmt.Sprintf("k%d: l%d", i, first))
		}
		return "{m: {" + strings.Join(keys, ", ") + "}}"
	}
	got := valuesOf(t,
		fmt.Sprintf("{valuesContent: %q, values: %s, valuesSecrets: [{name: a, keys: [z, b]}, {name: keyless}, {name: chart-values-app, keys: [x]}], set: {m.k8: l8}}", from(1), from(2)),
		fmt.Sprintf("{valuesContent: %q, values: %s, valuesSecrets: [{name: c, keys: [v]}]}", from(5), from(6)),
		secrets{"a": {"z": from(3), "b": from(4)}, "c": {"v": from(7)}})

	layers := []string{
		"HelmChart valuesContent", "HelmChart values", "HelmChart valuesSecrets (Secret a, key z)", "HelmChart valuesSecrets (Secret a, key b)",
		"HelmChartConfig valuesContent", "HelmChartConfig values", "HelmChartConfig valuesSecrets (Secret c, key v)", "HelmChart set",
	}
	origins := values.Origins(got.Layers)
	for i, layer := range layers {
		if value := got.Final["m"].(values.Tree)[fmt.Sprint("k", i+1)]; value != fmt.Sprint("l", i+1) || origins[i].Layer != layer {
			t.Errorf("k%d is %v from %s", i+1, value, origins[i].Layer)
		}
	}
}

func TestSet(t *testing.T) {
	got := valuesOf(t, `
values: {file: 5, list: [{a: one, b: two}, three]}
set:
  number: 10000000
  big: 9007199254740993
  digits: "123"
  empty: ""
  flag: "TRUE"
  gone: "Null"
  commas: 'a,b\,c\\,d'
  escape: 'a\bc'
  braces: '{a,b}'
  equals: a=b
  list[0].b: changed
  dotted\.key: x
  order: text
  order.inner: 1
`, "", nil)
	want := values.Tree{
		"file": 5.0, "list": []any{values.Tree{"a": "one", "b": "changed"}, "three"},
		"number": int64(10000000), "big": int64(9007199254740993), "digits": "123", "empty": "", "flag": true, "gone": nil,
		"commas": `a,b,c\,d`, "escape": "abc", "braces": []any{"a,b"}, "equals": "a=b", "dotted.key": "x", "order": "text",
	}
	if diff := cmp.Diff(want, got.Final); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(values.ForHelm(want), values.ForHelm(values.Flatten(got.Layers))); diff != "" {
		t.Errorf("the layers do not add up to the result: %s", diff)
	}
}

func TestSetDoesNotExposeASecretsList(t *testing.T) {
	got := valuesOf(t, `{valuesSecrets: [{name: s, keys: [v]}], set: {"db.users[0].name": admin, db.port: 1}}`, "", secrets{"s": {"v": "db: {users: [{password: hunter2}]}"}})
	shown, err := json.Marshal(values.Origins(got.Layers))
	must(t, err)
	if strings.Contains(string(shown), "hunter2") || !strings.Contains(fmt.Sprint(got.Final), "name:admin password:hunter2") {
		t.Errorf("shown as %s, final %v", shown, got.Final)
	}
}

func TestValuesErrors(t *testing.T) {
	stored := secrets{"s": {"bad": "a: b\npassword: [hunter2"}}
	var manyLists strings.Builder
	for i := range 20 {
		fmt.Fprintf(&manyLists, "  l%d[60000]: x\n", i)
	}
	for _, c := range []struct {
		chart, config, want string
		waiting             bool
	}{
		{`valuesContent: "a: b\n c: d"`, "", "HelmChart valuesContent", false},
		{"{}", "values: [a]", "HelmChartConfig values", false},
		{"valuesSecrets: [{name: s, keys: [bad]}]", "", "Secret s, key bad", false},
		{"valuesSecrets: [{name: s, keys: [other]}]", "", `no key "other"`, true},
		{"{}", "valuesSecrets: [{name: absent, keys: [v]}]", `HelmChartConfig valuesSecrets: Secret "absent" not found in namespace "team"`, true},
		{"{values: {a: text}, set: {a.b: c}}", "", `key "a.b" leads through`, false},
		{`set: {"a[x]": c}`, "", `key "a[x]"`, false},
		{`set: {"": c}`, "", "empty key", false},
		{"set:\n" + manyLists.String(), "", "limit of 1000000", false},
	} {
		_, err := inputs(t, c.chart, c.config, stored).Values()
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") || fault.IsWaiting(err) != c.waiting || fault.IsPermanent(err) == c.waiting {
			t.Errorf("want %q, got %v", c.want, err)
		}
	}
}

func TestWhatStartsAnUpgrade(t *testing.T) {
	const watched, ignored = "valuesSecrets: [{name: s, keys: [v]}]", "valuesSecrets: [{name: s, keys: [v], ignoreUpdates: true}]"
	one, two, unlisted := secrets{"s": {"v": "a: 1"}}, secrets{"s": {"v": "a: 2"}}, secrets{"s": {"v": "a: 1", "other": "x"}}
	for name, c := range map[string]struct {
		before, after Values
		upgrades      bool
	}{
		"watched key":     {valuesOf(t, watched, "", one), valuesOf(t, watched, "", two), true},
		"unlisted key":    {valuesOf(t, watched, "", one), valuesOf(t, watched, "", unlisted), true},
		"ignored key":     {valuesOf(t, ignored, "", one), valuesOf(t, ignored, "", two), false},
		"ignored arrives": {valuesOf(t, ignored, "", nil), valuesOf(t, ignored, "", one), false},
		"ignored listed":  {valuesOf(t, "{}", "", one), valuesOf(t, ignored, "", one), true},
		"values move":     {valuesOf(t, "{}", "valuesContent: 'a: 1'", nil), valuesOf(t, "values: {a: 1}", "", nil), false},
		"set changes":     {valuesOf(t, "set: {a: 1}", "", nil), valuesOf(t, `set: {a: "1"}`, "", nil), true},
	} {
		if reflect.DeepEqual(c.before.Tracked, c.after.Tracked) == c.upgrades {
			t.Errorf("%s: upgrades is not %t", name, c.upgrades)
		}
	}
	if got := valuesOf(t, ignored, "", two).Final["a"]; got != 2.0 {
		t.Errorf("an ignored Secret gives %v", got)
	}
}

func TestValuesSecret(t *testing.T) {
	secret, err := inputs(t, "{valuesContent: 'a: 1', values: {}, repoCA: pem, set: {b: c}}", "values: {big: 9007199254740993}", nil).valuesSecret()
	must(t, err)
	if keys := slices.Sorted(maps.Keys(secret.Data)); fmt.Sprint(keys) != "[HelmChartConfigValues HelmChartValuesContent RepoCA]" || string(secret.Data["HelmChartConfigValues"]) != "big: 9007199254740993\n" {
		t.Errorf("holds %q", secret.Data)
	}
	if _, err := inputs(t, "valuesContent: "+strings.Repeat("x", 1<<20+1), "", nil).valuesSecret(); !fault.IsPermanent(err) {
		t.Errorf("too large a Secret gives %v", err)
	}
}

func TestInvalidReleaseKeepsItsValuesSecret(t *testing.T) {
	r, err := ReleaseFor(inputs(t, "{chart: stable/app, timeout: soon, valuesContent: 'a: 1'}", "", nil))
	if !fault.IsPermanent(err) || r.ValuesSecret == nil {
		t.Errorf("got the Secret %v, and %v", r.ValuesSecret, err)
	}
}

func TestSource(t *testing.T) {
	stored := secrets{"login": {"username": "u", "password": "p\n"}, "docker": {".dockerconfigjson": "{}"}, "empty": {}}
	const both = "authSecret: {name: login}, dockerRegistrySecret: {name: docker}"
	for spec, want := range map[string]Source{
		"{repo: 'https://r.example', chart: app, version: 1.x, " + both + "}":         {Ref: source.Ref{Repo: "https://r.example", Chart: "app", Version: "1.x"}, Access: source.Access{Username: "u", Password: "p", LinkedDockerConfig: []byte("{}")}},
		"{repo: 'https://r.example', chart: 'https://r.example/a.tgz', " + both + "}": {Ref: source.Ref{Chart: "https://r.example/a.tgz"}, Access: source.Access{Username: "u", Password: "p"}},
		"{repo: 'https://r.example', chart: 'https://o.example/a.tgz', " + both + "}": {Ref: source.Ref{Chart: "https://o.example/a.tgz"}},
		"{chart: 'https://%{KUBERNETES_API}%/a+b.tgz', version: x, " + both + "}":     {Ref: source.Ref{Chart: "https://[fd00::1]:6443/a+b.tgz"}},
		"{chart: 'oci://r.example/app', plainHTTP: true, " + both + "}":               {Ref: source.Ref{Repo: "oci://r.example/app"}, Access: source.Access{DockerConfig: []byte("{}"), PlainHTTP: true}},
		"{chart: stable/app}":                             {Ref: source.Ref{Repo: stableRepo, Chart: "app"}},
		`{chart: /not/read, chartContent: "YW\r\n I=\n"}`: {Content: []byte("ab")},
	} {
		got, err := inputs(t, spec, "", stored).Source()
		must(t, err)
		if want.ID = got.ID; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %s", spec, cmp.Diff(want, got))
		}
	}

	const repo = "repo: 'https://r.example', chart: app, "
	for spec, want := range map[string]string{
		"{repo: 'oci://r.example', chart: app}":         "put oci://",
		"{chart: /charts/app}":                          "server's disk",
		"{chart: 'file:///app.tgz'}":                    "server's disk",
		"{chartContent: '!!'}":                          "not base64",
		"{" + repo + "authSecret: {name: absent}}":      `Secret "absent" not found`,
		"{" + repo + "authSecret: {name: empty}}":       "holds no login",
		"{" + repo + "repoCA: text}":                    "repoCA: the CA bundle",
		"{" + repo + "repoCAConfigMap: {name: absent}}": `ConfigMap "absent" not found`,
	} {
		if _, err := inputs(t, spec, "", stored).Source(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", spec, err)
		}
	}
}

func TestHostPort(t *testing.T) {
	for server, want := range map[string]string{"https://a.example": "a.example:443", "https://[fd00::1]/k8s": "[fd00::1]:443", "a.example:6443": "a.example:6443", "": ""} {
		if got := hostPort(server); got != want {
			t.Errorf("%q gives %q", server, got)
		}
	}
}

func TestOptions(t *testing.T) {
	options, err := inputs(t, "{failurePolicy: abort, timeout: 90s}", "valuesContent: 'a: 1'", nil).Options()
	if err != nil || options.Timeout != 90*time.Second || options.FailurePolicy != "abort" || options.OnFailure != release.Abort {
		t.Errorf("got %+v, %v", options, err)
	}
	if options, _ = inputs(t, "failurePolicy: abort", "failurePolicy: retry", nil).Options(); options.FailurePolicy != "retry" {
		t.Errorf("the Config's policy gives %s", options.FailurePolicy)
	}
	for _, spec := range []string{"timeout: '300'", "timeout: -1s", "targetNamespace: A_B", "helmVersion: v2"} {
		_, err := inputs(t, spec, "", nil).Options()
		if !fault.IsPermanent(err) || errors.Is(err, ErrHelmVersion) != strings.HasPrefix(spec, "helmVersion") {
			t.Errorf("%s: %v", spec, err)
		}
	}
}

func TestUnsupported(t *testing.T) {
	for _, c := range []struct{ chart, config, want string }{
		{"{serverSide: auto, helmVersion: v3}", "", ""},
		{"{bootstrap: true, jobImage: x, backOffLimit: 0, podSecurityContext: {}, securityContext: {}}", "", "bootstrap jobImage backOffLimit podSecurityContext securityContext"},
		{"{serverSide: 'true', forceConflicts: true}", "{serverSide: 'false', forceConflicts: false}", ""},
		{"{forceConflicts: true}", "{}", ""},
		{"{}", "{serverSide: 'true', forceConflicts: true}", "serverSide forceConflicts"},
		{"{chart: 'oci://r.example/a', authSecret: {name: s}}", "", "authSecret"},
		{"{repo: 'https://r.example', chart: a, dockerRegistrySecret: {name: s}}", "", ""},
		{"{chart: 'https://r.example/a.tgz', dockerRegistrySecret: {name: s}}", "", "dockerRegistrySecret"},
	} {
		var fields []string
		for _, found := range inputs(t, c.chart, c.config, nil).Unsupported() {
			fields = append(fields, found.Field)
		}
		if got := strings.Join(fields, " "); got != c.want {
			t.Errorf("%s reports %q", c.chart, got)
		}
	}
}
