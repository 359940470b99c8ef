package bundledir

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// Item is something that a Bundle may deploy, as far as that can be told without a cluster.
type Item struct {
	// File is empty for a release's name.
	File string
	// Template is set if the objects have no names yet, so that the key stands for the file's content.
	Template bool
	// Downloaded is set within a chart from elsewhere.
	Downloaded bool
}

// Inventory lists a Bundle's items, under keys that stay the same when they move to another directory.
// The keys lack namespaces, which depend on the cluster and on the kind's scope.
func Inventory(spec *fleet.BundleSpec) map[string]Item {
	items := map[string]Item{}
	for _, helm := range helmBlocks(spec) {
		if helm.ReleaseName != "" {
			items["release "+helm.ReleaseName] = Item{}
		}
	}
	f, _ := decode(spec.Resources) // what cannot be decoded deploys nothing
	for _, name := range f.names() {
		if !deployable(name) || inOtherBundle(f, name) {
			continue
		}
		item, data := Item{File: name}, f[name]
		if rest, ok := strings.CutPrefix(name, downloads+"/"); ok {
			// The directory's name changes with the chart's version.
			_, item.File, _ = strings.Cut(rest, "/")
			item.Downloaded = true
		}
		if isTemplate(name, data) {
			item.Template = true
			items[fmt.Sprintf("template %x", sha256.Sum256(data))] = item
			continue
		}
		found, _ := manifestsIn(name, data) // a broken file is reported where it is rendered
		for _, m := range found {
			items[m.kind+" "+m.name] = item
		}
	}
	return items
}

func inOtherBundle(f files, name string) bool {
	for dir := path.Dir(name); dir != "." && !strings.HasPrefix(name, downloads+"/"); dir = path.Dir(dir) {
		if f.hasFleetFileIn(dir) {
			return true
		}
	}
	return false
}

func nameOf(object values.Tree) string {
	metadata, _ := object["metadata"].(values.Tree)
	return fmt.Sprint(metadata["name"])
}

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
