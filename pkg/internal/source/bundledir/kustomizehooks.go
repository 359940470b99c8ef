package bundledir

import (
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v2"
	"helm.sh/helm/v3/pkg/release"
	"sigs.k8s.io/kustomize/api/resource"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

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
