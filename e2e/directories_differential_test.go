package e2e

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
)

var (
	directorySeed  = flag.Uint64("directories.seed", 1, "first seed of TestDirectoriesDeployWhatTheirToolsWould")
	directorySeeds = flag.Uint64("directories.seeds", 6, "how many seeds TestDirectoriesDeployWhatTheirToolsWould runs")
)

// A directoryMaker writes a repository whose directory dir is deployed.
type directoryMaker struct {
	*rand.Rand
	dir     string
	files   framework.GitFiles
	objects int
}

func (m *directoryMaker) oneOf(choices ...string) string { return choices[m.IntN(len(choices))] }

func (m *directoryMaker) often() bool { return m.IntN(3) > 0 }

func (m *directoryMaker) put(name, content string) { m.files[path.Join(m.dir, name)] = content }

func (m *directoryMaker) fileName() string {
	m.objects++
	return fmt.Sprintf(m.oneOf("plain%d", "Node Overview %d", "eu+us%d", "größe%d", "a,b%d", "it's (%d)", "x..y%d", "100%%-%d"), m.objects)
}

// manifest returns one or two ConfigMaps in one of the ways that YAML allows.
func (m *directoryMaker) manifest() string {
	m.objects += 2
	a, b := fmt.Sprint("object", m.objects-1), fmt.Sprint("object", m.objects)
	flow := func(name string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {v: 'on'}}"
	}
	return m.oneOf(
		framework.GitConfigMap(a, "0755"),
		"\ufeff"+framework.GitConfigMap(a, "marked"),
		strings.ReplaceAll(framework.GitConfigMap(a, "1")+"---\n"+framework.GitConfigMap(b, "2"), "\n", "\r\n"),
		"# only a comment\n---\n"+framework.GitConfigMap(a, "1")+"--- # next\n"+framework.GitConfigMap(b, "2")+"...\n",
		"apiVersion: v1\nkind: List\nitems:\n- "+flow(a)+"\n- "+flow(b)+"\n",
		`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "`+a+`"}, "data": {"v": "\u00e9"}}`,
		"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: "+a+"\n  labels: &l {x: 'y'}\ndata:\n  <<: *l\n  text: >-\n    one\n    two\n  kept: |\n    a: ---\n",
	)
}

// chart has what charts in real repositories have. It reports whether dependencies must be fetched.
func (m *directoryMaker) chart(repository string) (fetches bool) {
	m.put("templates/files.yaml", `apiVersion: v1
kind: ConfigMap
metadata: {name: files}
data:
  read: |
{{- range $name, $data := .Files.Glob "files/**" }}
    {{ $name }} {{ toString $data | sha1sum }}
{{- end }}
    end
`)
	for _, name := range []string{".htaccess", ".config/tool.ini", m.fileName() + ".json", "notes.bak", "tmp/scratch", "deep/tmp"} {
		if m.often() {
			m.put("files/"+name, name)
		}
	}
	m.put("templates/"+m.fileName()+".yaml", framework.GitConfigMap("template", "{{ .Chart.Name }}"))
	m.put("templates/drafts/draft.yaml", framework.GitConfigMap("draft", "1"))
	m.put("templates/.swap.yaml", framework.GitConfigMap("swap", "1"))
	var ignored []string
	for _, pattern := range []string{"templates/drafts/", "*.bak", "tmp/", "/files/.config", "# a comment"} {
		if m.often() {
			ignored = append(ignored, pattern)
		}
	}
	m.put(".helmignore", strings.Join(ignored, m.oneOf("\n", "\r\n")))
	if m.often() {
		m.files["config/crd/widgets.yaml"] = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}}"
		m.put("crds", gitserver.Link("../../config/crd"))
		m.files["LICENSE"] = "text"
		m.put("files/license", gitserver.Link("../../../LICENSE"))
	}

	var dependencies []string
	subchart := func(dir, name string) {
		m.files[path.Join(dir, "Chart.yaml")] = "{apiVersion: v2, name: " + name + ", version: 0.1.0}"
		m.files[path.Join(dir, "templates/cm.yaml")] = framework.GitConfigMap(name, "{{ .Files.Get `.banner` }}")
		m.files[path.Join(dir, ".banner")] = "hello"
		m.files[path.Join(dir, "templates/wip.yaml")] = framework.GitConfigMap(name+"-wip", "1")
		m.files[path.Join(dir, ".helmignore")] = "wip.yaml"
	}
	if m.often() {
		subchart(path.Join(m.dir, "charts/vendored"), "vendored")
		dependencies = append(dependencies, "{name: vendored, version: 0.1.0}")
	}
	if m.often() {
		subchart("libraries/common", "common")
		dependencies, fetches = append(dependencies, "{name: common, version: 0.1.0, repository: 'file://../../libraries/common'}"), true
	}
	if m.often() {
		dependencies, fetches = append(dependencies, "{name: remote, version: 1.x, repository: "+repository+"}"), true
		if m.often() {
			dependencies = append(dependencies, "{name: remote, alias: newer, version: ^2.0.0, repository: "+repository+"}")
		}
	}
	m.put("Chart.yaml", "apiVersion: v2\nname: top\nversion: 1.0.0\ndependencies: ["+strings.Join(dependencies, ", ")+"]\n")
	return fetches
}

// kustomization writes one in dir, which lists more too.
func (m *directoryMaker) kustomization(dir string, more ...string) {
	resources := more
	for range 1 + m.IntN(2) {
		name := m.oneOf("", ".", ".hidden/", "sub dir/") + m.fileName() + ".yaml"
		m.files[path.Join(dir, name)], resources = m.manifest(), append(resources, name)
	}
	m.files[path.Join(dir, "unlisted.yaml")] = m.manifest()
	dashboard := m.fileName() + ".json"
	m.files[path.Join(dir, dashboard)], m.files[path.Join(dir, ".env")] = "{}", "KEY=value\n"
	text := fmt.Sprintf("resources: %s\nconfigMapGenerator:\n- {name: generated%d, envs: [.env], files: [%q]}\n", framework.ToJSON(resources), m.objects, "board="+dashboard)
	if m.often() {
		m.files[path.Join(dir, ".patch.yaml")] = "- {op: add, path: /metadata/annotations, value: {patched: " + path.Base(dir) + "}}"
		text += "patches: [{path: .patch.yaml, target: {kind: ConfigMap}}]\n"
	}
	m.files[path.Join(dir, m.oneOf("kustomization.yaml", "kustomization.yml", "Kustomization"))] = text
}

func (m *directoryMaker) overlay() {
	m.kustomization("shared/common")
	m.kustomization("shared/base", "../common")
	base := m.oneOf("../../shared/base", "./../../shared/base/", "linked")
	if base == "linked" {
		m.put(base, gitserver.Link("../../shared/base"))
	}
	m.kustomization(m.dir, base)
}

func (m *directoryMaker) manifests() {
	for range 4 {
		m.put(m.oneOf("", "sub dir/", "a/b/")+m.fileName()+m.oneOf(".yaml", ".yml"), m.manifest())
	}
	m.put("README.md", "Not a manifest.")
	m.put("typed.yaml", "apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: untyped}\n")
	m.files["shared/one.yaml"] = m.manifest()
	m.put("linked.yaml", gitserver.Link("../../shared/one.yaml"))
}

// printedObjects reads what a tool prints, into sorted JSON without the namespace that some tools fill in.
func printedObjects(t *testing.T, output string) (objects []string) {
	t.Helper()
	add := func(object runtime.Object) error {
		object.(*unstructured.Unstructured).SetNamespace("")
		objects = append(objects, framework.ToJSON(object))
		return nil
	}
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(output), 4096); ; {
		document := &unstructured.Unstructured{}
		err := decoder.Decode(&document.Object)
		if errors.Is(err, io.EOF) {
			slices.Sort(objects)
			return objects
		}
		framework.NoError(t, err)
		if document.IsList() {
			framework.NoError(t, document.EachListItem(add))
		} else if len(document.Object) > 0 {
			framework.NoError(t, add(document))
		}
	}
}

func TestDirectoriesDeployWhatTheirToolsWould(t *testing.T) {
	w := framework.NewWorkspace(t)
	remote := func(version string) sandbox.Chart {
		return sandbox.Chart{Name: "remote", Version: version, Files: map[string]string{
			"templates/cm.yaml": framework.GitConfigMap("'{{ .Chart.Name }}'", "{{ .Chart.Version }}"),
		}}
	}
	for seed := *directorySeed; seed < *directorySeed+*directorySeeds; seed++ {
		for _, style := range []string{"chart", "kustomization", "manifests"} {
			m := &directoryMaker{Rand: rand.New(rand.NewPCG(seed, 0)), files: framework.GitFiles{".git/HEAD": ""}}
			m.dir = "envs/" + m.oneOf("prod", "eu+us", "New York")
			root, home := t.TempDir(), "HOME="+t.TempDir()
			run := func(c *framework.Command) string {
				c.Dir, c.Env = root, append(c.Env, home)
				return c.Output()
			}
			var prepare, reference *framework.Command
			switch style {
			case "chart":
				repository := w.NewRepository(sandbox.Access{}, remote("1.0.0"), remote("2.0.0"))
				fetches := m.chart(repository.URL)
				framework.NoError(t, m.files.Write(root))
				if fetches {
					// Helm writes the lock file, and the archives are not committed. Then newer versions appear.
					run(w.Helm3("repo", "add", "remote", repository.URL))
					run(w.Helm3("dependency", "update", "--skip-refresh", m.dir))
					archives, err := filepath.Glob(filepath.Join(root, m.dir, "charts", "*.tgz"))
					framework.NoError(t, err)
					for _, archive := range archives {
						framework.NoError(t, framework.GitFiles{filepath.Base(archive): gitserver.Removed}.Write(filepath.Dir(archive)))
					}
					repository.Publish(remote("1.9.0"), remote("2.9.0"))
					prepare = w.Helm3("dependency", "build", m.dir)
				}
				reference = w.Helm3("template", "--include-crds", m.dir)
			case "kustomization":
				m.overlay()
				framework.NoError(t, m.files.Write(root))
				reference = w.Kubectl("kustomize", m.dir)
			default:
				m.manifests()
				framework.NoError(t, m.files.Write(root))
				reference = w.Kubectl("create", "--dry-run=client", "--validate=false", "--output=json", "--recursive", "--filename", m.dir)
			}

			render := framework.DroverCommand(t, "render", "--output=json", m.dir)
			render.Dir = root
			got := render.Run()
			if prepare != nil {
				run(prepare)
			}
			if want := printedObjects(t, run(reference)); got.Code != 0 || len(want) == 0 {
				t.Errorf("seed %d, %s: the tool gives %d objects, and Drover says: %s", seed, style, len(want), got.Stderr)
			} else if diff := cmp.Diff(want, printedObjects(t, got.Stdout)); diff != "" {
				t.Errorf("seed %d, %s: -tool +Drover:\n%s\nfiles: %q", seed, style, diff, m.files)
			}
		}
	}
}
