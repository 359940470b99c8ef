package bundledir

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// helmOutput is the file under which a kustomization gets what Helm rendered.
const helmOutput = "fleet-manifests.yaml"

// schemaLock guards kustomize's OpenAPI schema, which is process-wide. A build
// that brings its own runs alone, and leaves nothing of it behind.
var schemaLock sync.RWMutex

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
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("kustomize failed: %v", cause)
		}
	}()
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
		schemaLock.Lock()
		defer schemaLock.Unlock()
		defer openapi.ResetOpenAPI()
	} else {
		schemaLock.RLock()
		defer schemaLock.RUnlock()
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
