package target

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// acting are the packages in which reading a field gives it an effect on a cluster.
// This package counts for the fields that it uses up itself.
var acting = []string{"../bundledir", "../controllers", "../deployer", "../monitor", "../policy", "../rollout", "choose.go", "match.go", "resolve.go"}

// fieldsRead returns each name that follows a dot in the acting packages.
func fieldsRead(t *testing.T) map[string]bool {
	t.Helper()
	names := map[string]bool{}
	for _, root := range acting {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			ast.Inspect(file, func(node ast.Node) bool {
				if selector, ok := node.(*ast.SelectorExpr); ok {
					names[selector.Sel.Name] = true
				}
				return true
			})
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return names
}

func TestEveryFieldIsImplementedOrReported(t *testing.T) {
	read := fieldsRead(t)
	// These have their effect through a method of the API types.
	read["DefaultNamespace"] = read["ReleaseNamespace"]
	typ := reflect.TypeFor[fleet.BundleSpec]()
	for path, index := range optionFields(typ, "", func(string) bool { return false }) {
		var spec fleet.BundleSpec
		fill(rand.New(rand.NewPCG(1, 1)), fieldAt(reflect.ValueOf(&spec), index))
		reported := func(fromHelmOp bool) bool {
			return slices.ContainsFunc(Notes(&spec, fromHelmOp), func(note Note) bool { return note.Path == path })
		}
		if known := reported(true) && (reported(false) || strings.HasPrefix(path, "helmOpOptions.")); !known && !read[typ.FieldByIndex(index).Name] {
			t.Errorf("nothing reads %s, and Unsupported does not report it", path)
		}
	}
}
