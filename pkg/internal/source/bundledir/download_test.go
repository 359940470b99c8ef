package bundledir

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"sync"
	"testing"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/drover-io/drover/e2e/gitserver"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/source"
)

const versionTemplate = "{apiVersion: v1, kind: {{ .Chart.Name }}, version: v{{ .Chart.Version }}}"

func packaged(t *testing.T, version string) []byte {
	t.Helper()
	file, err := chartutil.Save(&chart.Chart{
		Metadata:  &chart.Metadata{APIVersion: "v2", Name: "app", Version: version},
		Templates: []*chart.File{{Name: "templates/a.yaml", Data: []byte(versionTemplate)}},
	}, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// chartServer serves an index under any directory, with the archives under /files/.
type chartServer struct {
	*httptest.Server
	archives map[string][]byte
	logins   sync.Map
}

func newChartServer(t *testing.T) *chartServer {
	s, index := &chartServer{archives: map[string][]byte{}}, "apiVersion: v1\nentries:\n  app:\n"
	for _, version := range []string{"1.1.0", "1.10.0", "2.0.0"} {
		s.archives["/files/"+version+".tgz"] = packaged(t, version)
		index += fmt.Sprintf("  - {apiVersion: v2, name: app, version: %s, urls: [/files/%s.tgz]}\n", version, version)
	}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth()
		s.logins.Store(path.Dir(r.URL.Path), user)
		if path.Base(r.URL.Path) == "index.yaml" {
			_, _ = w.Write([]byte(index))
		} else if archive, ok := s.archives[r.URL.RequestURI()]; ok {
			_, _ = w.Write(archive)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

// deployed renders the one Bundle of r for each of its targets.
func (r repo) deployed(t *testing.T, o Options) (all []string) {
	t.Helper()
	b := r.one(t, o)
	for _, entry := range b.Spec.Targets {
		options, err := target.Merge(b.Spec.BundleDeploymentOptions, entry.BundleDeploymentOptions)
		if err != nil {
			t.Fatal(err)
		}
		objects, err := render(b.Spec.Resources, options)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, objects...)
	}
	return all
}

func TestDownloadedCharts(t *testing.T) {
	s, git := newChartServer(t), gitserver.New(t)
	charts := git.Repo("charts")
	charts.Commit(gitserver.Files{"c/Chart.yaml": chartYAML("git", "3.0.0"), "c/templates/a.yaml": versionTemplate})
	charts.Git("tag", "v3")
	charts.Commit(gitserver.Files{"c/Chart.yaml": chartYAML("git", "4.0.0")})
	key := base64.StdEncoding.EncodeToString([]byte(git.ClientKey))

	r := repo{"fleet.yaml": fmt.Sprintf(`
helm: {repo: %q, chart: app, version: "<2"}
targets:
- {clusterName: a}
- {clusterName: b, helm: {version: 1.1}}
- {clusterName: c, helm: {version: "*", releaseName: c}}`, s.URL)}
	equal(t, r.deployed(t, Options{}), []string{"{kind:app,version:v1.10.0}", "{kind:app,version:v1.1.0}", "{kind:app,version:v2.0.0}"})
	wantDir := fmt.Sprintf(".chart/%x/app/Chart.yaml", sha256.Sum256([]byte("app:"+s.URL+":<2")))
	if got := resourceNames(r.one(t, Options{})); !strings.Contains(strings.Join(got, " "), wantDir) {
		t.Errorf("%s is not in %v", wantDir, got)
	}

	archive := s.archives["/files/2.0.0.tgz"]
	for address, want := range map[string]string{
		fmt.Sprintf("%s/files/2.0.0.tgz?checksum=sha256:%x&archive=tgz", s.URL, sha256.Sum256(archive)): "{kind:app,version:v2.0.0}",
		"git::" + charts.URL + "//c?ref=v3&depth=1":                                                     "{kind:git,version:v3.0.0}",
		charts.SSHURL + "//c?sshkey=" + key:                                                             "{kind:git,version:v4.0.0}",
		"packed.tgz":                                                                                    "{kind:app,version:v2.0.0}",
		"../shared":                                                                                     "{kind:shared,version:v1.0.0}",
	} {
		r := repo{
			"app/fleet.yaml": fmt.Sprintf("helm: {chart: %q}", address), "app/packed.tgz": string(archive),
			"shared/Chart.yaml": chartYAML("shared", "1.0.0"), "shared/templates/a.yaml": versionTemplate,
		}
		o := Options{Paths: []string{"app"}, Downloads: Downloads{Defaults: Login{KnownHosts: []byte(git.KnownHosts)}}}
		equal(t, r.deployed(t, o), []string{want})
		if stored := r.one(t, o).Spec.Helm.Chart; strings.Contains(stored, "sshkey") {
			t.Error("the Bundle holds the SSH key")
		}
	}

	_ = repo{"fleet.yaml": "helm: {chart: '" + s.URL + "/files/2.0.0.tgz?checksum=md5:00'}"}.mustFail(t, Options{}, "fleet.yaml", "checksum does not match")
	missing := repo{"fleet.yaml": "helm: {repo: '" + s.URL + "', chart: app, version: 9.0.0}"}
	if err := missing.mustFail(t, Options{}, "fleet.yaml", "9.0.0"); fault.IsPermanent(err) {
		t.Errorf("%v would not be retried", err)
	}
}

func TestDependencies(t *testing.T) {
	s := newChartServer(t)
	r := repo{
		"app/fleet.yaml":                   "",
		"app/Chart.yaml":                   chartYAML("top", "1.0.0") + "dependencies:\n- {name: lib, repository: 'file://../lib'}\n- {name: held, repository: '@gone'}",
		"app/charts/held/Chart.yaml":       chartYAML("held", "1.0.0"),
		"app/charts/held/templates/a.yaml": versionTemplate,
		"lib/Chart.yaml":                   chartYAML("lib", "1.0.0") + "dependencies: [{name: app, version: ~1.1, repository: '" + s.URL + "'}]",
	}
	o := Options{Paths: []string{"app"}}
	equal(t, r.deployed(t, o), []string{"{kind:held,version:v1.0.0}", "{kind:app,version:v1.1.0}"})
	r["app/fleet.yaml"] = "helm: {disableDependencyUpdate: true}"
	equal(t, r.deployed(t, o), []string{"{kind:held,version:v1.0.0}"})
	r["app/fleet.yaml"] = "targetCustomizations: [{name: edge, clusterName: a, helm: {disableDependencyUpdate: true}}]"
	if w := r.build(o).Warnings; len(w) != 1 || !strings.Contains(w[0].Message, `disableDependencyUpdate has no effect on target "edge"`) {
		t.Errorf("got the warnings %v", w)
	}
}

func TestLoginsGoOnlyWhereTheRegexAllows(t *testing.T) {
	s := newChartServer(t)
	byPath, err := ParseLoginsByPath("logins", []byte("'apps/*': {username: glob, password: 1234}\n'apps/w*': {username: later, password: x}\n./apps/db: {username: exact, password: x}"))
	if err != nil {
		t.Fatal(err)
	}
	login := Login{Access: source.Access{Username: "me", Password: "pw"}}
	for _, c := range []struct {
		dir, repo      string
		d              Downloads
		index, archive string
	}{
		{"apps/web", "/a", Downloads{Login: login, URLRegex: s.URL}, "me", "me"},
		{"apps/web", "/a", Downloads{Login: login}, "", ""},
		{"apps/web", "/a", Downloads{Login: login, URLRegex: "127.0.0.1"}, "", ""},
		{"apps/web", "/a", Downloads{Login: login, URLRegex: s.URL + "/a/"}, "me", ""},
		{"apps/web", "/b/../a", Downloads{Login: login, URLRegex: s.URL + "/b"}, "", ""},
		{"apps/web", "/a", Downloads{Login: login, LoginsByPath: byPath, URLRegex: s.URL}, "glob", "glob"},
		{"apps/db", "/a", Downloads{LoginsByPath: byPath, URLRegex: s.URL}, "exact", "exact"},
		{"other", "/a", Downloads{Login: login, LoginsByPath: byPath, URLRegex: s.URL}, "", ""},
		{"apps/db", "/a", Downloads{LoginsByPath: byPath}, "", ""},
	} {
		s.logins.Clear()
		repo{c.dir + "/fleet.yaml": "helm: {repo: '" + s.URL + c.repo + "', chart: app}"}.one(t, Options{Downloads: c.d})
		index, _ := s.logins.Load("/a")
		archive, _ := s.logins.Load("/files")
		if index != c.index || archive != c.archive {
			t.Errorf("%s%s with %q: the index saw %q and the archive %q, want %q and %q", c.dir, c.repo, c.d.URLRegex, index, archive, c.index, c.archive)
		}
	}

	d, _ := newDownloader(Downloads{URLRegex: `https://charts\.example\.com`})
	equal(t, d.permitted("https://charts.example.com@other.example/x"), false)
	equal(t, d.permitted("https://charts.example.com/a/%2e%2e/b"), false)
	if _, err := ParseLoginsByPath("logins", []byte("a: {caBundle: 'hunter2!'}")); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestOtherBundlesSSHKeysAreNotStored(t *testing.T) {
	const options = "helm: {chart: 'git@example.com:a/b?sshkey=c2VjcmV0+/==&ref=v1'}"
	object := configMap("a") + "data: {chart: 'b?sshkey=kept'}"
	b := repo{"dev.yaml": "", "prod.yaml": options, "sub/fleet.yaml": options, "a.yaml": object}.one(t, Options{Bundles: []fleet.BundlePath{{Base: ".", Options: "dev.yaml"}}})
	const stripped = "helm: {chart: 'git@example.com:a/b?sshkey=&ref=v1'}"
	equal(t, b.Spec.Resources, []fleet.BundleResource{{Name: "a.yaml", Content: object}, {Name: "prod.yaml", Content: stripped}})
}

func TestParseGitChart(t *testing.T) {
	for address, want := range map[string]string{
		"github.com/org/repo/charts/a?ref=v1":      "https://github.com/org/repo.git charts/a v1",
		"gitlab.com/group/sub/repo.git//a":         "https://gitlab.com/group/sub/repo.git a ",
		"git@example.com:org/repo//a/b?ref=a%2Fb":  "ssh://example.com/org/repo a/b a/b",
		"git::https://example.com/repo":            "https://example.com/repo . ",
		"https://github.com/org/repo/releases.tgz": "", "oci://example.com/a": "", "app": "",
	} {
		got := ""
		if g, ok, err := parseGitChart(address); ok && err == nil {
			got = fmt.Sprint(g.url, " ", g.dir, " ", g.ref)
		}
		equal(t, got, want)
	}
}

func FuzzParseGitChart(f *testing.F) {
	f.Add("git::ssh://git@example.com/a//b?ref=x&sshkey=AAAA")
	f.Fuzz(func(t *testing.T, address string) {
		if g, ok, err := parseGitChart(withoutSSHKey(address)); ok && err == nil && (len(g.sshKey) > 0 || g.url.Host == "") {
			t.Errorf("%q gives %+v", address, g)
		}
	})
}
