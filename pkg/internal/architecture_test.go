package internal

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const prefix = "github.com/drover-io/drover/pkg/"

type layer struct {
	name  string
	depth int
}

// documentedLayers reads the architecture page's table, so that the page cannot drift from the code.
func documentedLayers(t *testing.T) map[string]layer {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "## Packages")
	section, _, _ = strings.Cut(section, "\n## ")
	layers, quoted := map[string]layer{}, regexp.MustCompile("`([a-z]+)`")
	for depth, line := range strings.Split(section, "\n") {
		if cells := strings.Split(line, "|"); len(cells) > 3 {
			for _, match := range quoted.FindAllStringSubmatch(cells[2], -1) {
				layers[match[1]] = layer{strings.TrimSpace(cells[1]), depth}
			}
		}
	}
	return layers
}

func packageOf(path string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(path, "internal/"), "/")
	return name
}

func TestImportsRunOneWay(t *testing.T) {
	layers := documentedLayers(t)
	onlyIn := map[string]string{
		"helm.sh/helm/v3/pkg/action":               "release",
		"github.com/rancher/wrangler/v3/pkg/apply": "applyset",
	}
	err := fs.WalkDir(os.DirFS(".."), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		name := packageOf(path)
		own, documented := layers[name]
		if !documented {
			t.Errorf("package %s is not in the table of docs/architecture.md", name)
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join("..", path), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			inside, ours := strings.CutPrefix(imported, prefix)
			switch {
			case ours && layers[packageOf(inside)].depth < own.depth:
				t.Errorf("%s imports %s, which is above the layer %s", path, inside, own.name)
			case own.name == "Decisions" && (strings.HasPrefix(imported, "k8s.io/client-go") || strings.HasPrefix(imported, "github.com/rancher/")):
				t.Errorf("%s is a decision, and imports the client %s", path, imported)
			case onlyIn[imported] != "" && onlyIn[imported] != name:
				t.Errorf("%s imports %s, which only %s may", path, imported, onlyIn[imported])
			case strings.HasPrefix(imported, "sigs.k8s.io/controller-runtime"):
				t.Errorf("%s imports controller-runtime", path)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
