// Command reference writes the generated pages of the manual: the fields of every kind, and the
// commands with their flags. scripts/generate runs it from the root of the repository.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/drover-io/drover/pkg/cli"
	"github.com/drover-io/drover/pkg/crds"
)

const notice = "<!-- Written by scripts/generate. Do not edit. -->\n\n"

func main() {
	definitions, err := crds.List()
	if err != nil {
		log.Fatal(err)
	}
	for file, page := range map[string]string{
		"docs/reference/api.md": apiPage(definitions),
		"docs/reference/cli.md": commandsPage(cli.NewCommand()),
	} {
		if err := os.WriteFile(file, []byte(notice+page), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// markup escapes what Markdown would read as a table's border, a tag or emphasis.
var markup = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`)

// row returns one line of a Markdown table.
func row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = markup.Replace(strings.Join(strings.Fields(cell), " "))
	}
	return fmt.Sprintf("| %s |\n", strings.Join(cells, " | "))
}

// code returns the names as a list of code spans.
func code(names ...string) string {
	return "`" + strings.Join(names, "`, `") + "`"
}
