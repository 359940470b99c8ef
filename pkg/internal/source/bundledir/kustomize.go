package bundledir

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2"
	"helm.sh/helm/v3/pkg/release"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// helmOutput is the file under which a kustomization gets what Helm rendered.
const helmOutput = "fleet-manifests.yaml"

// kustomizer builds one kustomization that the guard has passed.
type kustomizer struct {
	files     files
	dir       string
	shown     string
	afterHelm bool
	ownSchema bool
}

func kustomizationIn(f files, dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if f.has(path.Join(dir, name)) {
			return path.Join(dir, name)
		}
	}
	return ""
}

func newKustomizer(f files, dir, shownUnder string, afterHelm bool) (*kustomizer, error) {
	g := newGuard(f, shownUnder, "")
	name := kustomizationIn(f, dir)
	if afterHelm {
		k, err := g.parse(name)
		if err != nil {
			return nil, err
		}
		k.Resources = slices.Concat([]string{helmOutput},
			slices.DeleteFunc(k.Resources, func(r string) bool { return path.Clean(r) == helmOutput }))
		if g.files[name], err = json.Marshal(k); err != nil {
			return nil, err
		}
		g.generated = path.Join(dir, helmOutput)
	}
	if err := g.kustomization(dir, false); err != nil {
		return nil, err
	}
	return &kustomizer{files: g.files, dir: dir, shown: g.show(name), afterHelm: afterHelm, ownSchema: g.ownSchema}, nil
}

func (k *kustomizer) build(rendered []byte) ([]byte, error) {
	manifests, err := k.run(rendered)
	if err != nil {
		return nil, fault.Permanent("%s: %w", k.shown, err)
	}
	return join(manifests), nil
}

func (k *kustomizer) run(rendered []byte) (manifests []manifest, err error) {
	defer fault.Recover(&err, "kustomize failed")
	memory := newBundleFS(k.files)
	if k.afterHelm {
		if rendered, err = markHooks(rendered); err != nil {
			return nil, err
		}
		if err := checkObjects("the chart's output", rendered); err != nil {
			return nil, err
		}
		memory.files[memory.path(path.Join(k.dir, helmOutput))] = rendered
	}

	if k.ownSchema {
		patch.SchemaLock.Lock()
		defer patch.SchemaLock.Unlock()
		defer openapi.ResetOpenAPI()
	} else {
		patch.SchemaLock.RLock()
		defer patch.SchemaLock.RUnlock()
	}
	// The default options load files below each kustomization only, and run only built-in plugins.
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(memory, memory.path(k.dir))
	if err != nil {
		return nil, err
	}
	for _, object := range built.Resources() {
		text, err := unmarkedYAML(object)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, manifest{kind: object.GetKind(), text: text})
	}
	return manifests, nil
}

// checkObjects refuses what kustomize would refuse by quoting the whole object, Secret or not.
func checkObjects(name string, data []byte) error {
	documents, err := values.Documents(name, data)
	if err != nil {
		return err
	}
	for i, document := range documents {
		object, _ := document.(values.Tree)
		if len(object) == 0 || object["items"] != nil {
			continue
		}
		metadata, _ := object["metadata"].(values.Tree)
		if _, kind := typeOf(object); kind == "" || metadata["name"] == nil {
			return fmt.Errorf("%s: document %d needs a kind and a metadata.name", name, i+1)
		}
	}
	return nil
}

// bundleFS shows a Bundle's files to kustomize, whose own file system in memory refuses most names that Git can hold.
type bundleFS struct {
	// The embedded one is empty, and answers what a build does not ask.
	filesys.FileSystem
	// root is the Bundle's directory. It lies deep enough to have the parents that the files refer to.
	root  string
	files files
	dirs  map[string]bool
}

func newBundleFS(f files) bundleFS {
	depth := 0
	for name := range f {
		depth = max(depth, strings.Count(name, parentDir+"/"))
	}
	b := bundleFS{FileSystem: filesys.MakeFsInMemory(), files: files{}, dirs: map[string]bool{"/": true}}
	b.root = path.Join("/", strings.Repeat(".bundle/", depth))
	for name, data := range f {
		name = b.path(name)
		b.files[name] = data
		for dir := path.Dir(name); !b.dirs[dir]; dir = path.Dir(dir) {
			b.dirs[dir] = true
		}
	}
	return b
}

// path returns where kustomize finds a file of the Bundle.
func (b bundleFS) path(name string) string { return path.Join(b.root, relativeName(name)) }

func absolute(name string) string { return path.Join("/", filepath.ToSlash(name)) }

func (b bundleFS) IsDir(name string) bool { return b.dirs[absolute(name)] }

func (b bundleFS) Exists(name string) bool { return b.IsDir(name) || b.files.has(absolute(name)) }

func (b bundleFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	switch name = absolute(name); {
	case b.dirs[name]:
		return filesys.ConfirmedDir(name), "", nil
	case b.files.has(name):
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}
	return "", "", &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

func (b bundleFS) ReadFile(name string) ([]byte, error) {
	if data, ok := b.files[absolute(name)]; ok {
		return data, nil
	}
	return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
}

// Kustomize needs each object to have a name of its own. A hook may have a generateName instead, or the
// name of the object that it stands in for during an install. Such a hook has a mark in its name for the build.
var hookMark = regexp.MustCompile(`--drover-(named|generated)-hook-\d+--`)

// markHooks returns a chart's output with a distinct name on every hook.
func markHooks(rendered []byte) ([]byte, error) {
	documents := splitRendered(rendered)
	objects := make([]values.Tree, len(documents))
	holders := map[[2]string]int{}
	for i, m := range documents {
		if parsed, _ := filledDocuments("", m.text); len(parsed) == 1 { // what does not parse is reported later
			objects[i], _ = parsed[0].(values.Tree)
			holders[[2]string{m.kind, nameOf(objects[i])}]++
		}
	}
	marked := false
	for i, object := range objects {
		metadata, _ := object["metadata"].(values.Tree)
		if annotations, _ := metadata["annotations"].(values.Tree); annotations[release.HookAnnotation] == nil {
			continue
		}
		switch {
		case metadata["name"] == nil && metadata["generateName"] != nil:
			metadata["name"] = fmt.Sprintf("%v--drover-generated-hook-%d--", metadata["generateName"], i)
		case metadata["name"] != nil && holders[[2]string{documents[i].kind, nameOf(object)}] > 1:
			metadata["name"] = fmt.Sprintf("%v--drover-named-hook-%d--", metadata["name"], i)
		default:
			continue
		}
		var err error
		if documents[i].text, err = yaml.Marshal(object); err != nil {
			return nil, err
		}
		marked = true
	}
	if !marked {
		return rendered, nil
	}
	return join(documents), nil
}

// unmarkedYAML returns a built object without what markHooks did to it, or to a name that it refers to.
func unmarkedYAML(object *resource.Resource) ([]byte, error) {
	if mark := hookMark.FindStringSubmatch(object.GetName()); mark != nil && mark[1] == "generated" {
		prefix := kyaml.NewStringRNode(object.GetName())
		if err := object.PipeE(kyaml.Lookup("metadata"), kyaml.Tee(kyaml.Clear("name")),
			kyaml.SetField("generateName", prefix)); err != nil {
			return nil, err
		}
	}
	text, err := object.AsYAML()
	return hookMark.ReplaceAll(text, nil), err
}
