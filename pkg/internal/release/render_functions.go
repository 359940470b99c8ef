package release

import (
	"strings"
	_ "unsafe" // for go:linkname

	"github.com/BurntSushi/toml"
	_ "github.com/Masterminds/sprig/v3" // so that its table is filled first
	"sigs.k8s.io/yaml"
)

// sprigFunctions is the table that Helm 3 copies its template functions from. Its engine has no other
// way to add one, and rewriting a chart's templates would miss the text that reaches tpl.
//
//go:linkname sprigFunctions github.com/Masterminds/sprig/v3.genericMap
var sprigFunctions map[string]any

// Charts that are written for Helm 4 use these.
func init() {
	sprigFunctions["mustToYaml"] = func(value any) (string, error) {
		data, err := yaml.Marshal(value)
		return strings.TrimSuffix(string(data), "\n"), err
	}
	sprigFunctions["mustToToml"] = func(value any) (string, error) {
		data, err := toml.Marshal(value)
		return string(data), err
	}
}
