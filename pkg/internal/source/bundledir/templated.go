package bundledir

import (
	"fmt"
	"regexp"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

var (
	kindLine = regexp.MustCompile(`(?m)^kind:[ \t]*["']?(\w+)`)
	nameLine = regexp.MustCompile(`(?m)^[ \t]+name:.*`)
)

// Shape is an object as far as its file's text tells. Without a cluster, that is all that is known of a template's.
type Shape struct {
	// Kind is empty if a template computes it.
	Kind     string
	Template bool
}

// MayBe reports whether two shapes can be one object. Plain manifests are compared by name, in Inventory.
func (s Shape) MayBe(other Shape) bool {
	return (s.Template || other.Template) && (s.Kind == other.Kind || s.Kind == "" || other.Kind == "")
}

// Shapes lists the objects in a Bundle's own files, under keys that stay the same while an object is edited in its place.
func Shapes(resources []fleet.BundleResource) map[string]Shape {
	shapes := map[string]Shape{}
	f, _ := decode(resources) // what cannot be decoded deploys nothing
	for name, data := range f {
		if !deployable(name) || inOtherBundle(f, name) || strings.HasPrefix(name, downloads+"/") {
			continue
		}
		if !isTemplate(name, data) {
			found, _ := manifestsIn(name, data) // a broken file is reported where it is rendered
			for _, m := range found {
				shapes[m.kind+" "+m.name] = Shape{Kind: m.kind}
			}
			continue
		}
		documents := documentStart.Split(string(textOf(data)), -1)
		for _, document := range documents {
			shape := Shape{Template: true}
			if kind := kindLine.FindStringSubmatch(document); kind != nil {
				shape.Kind = kind[1]
			} else if len(documents) > 1 && !strings.Contains(document, "include") && !strings.Contains(document, "kind") {
				continue
			}
			shapes[fmt.Sprintf("%q %s %s", name, shape.Kind, strings.TrimSpace(nameLine.FindString(document)))] = shape
		}
	}
	return shapes
}

func isTemplate(name string, data []byte) bool {
	return strings.Contains("/"+name, "/templates/") && strings.Contains(string(data), "{{")
}
