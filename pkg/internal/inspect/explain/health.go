package explain

import (
	"fmt"
	"strings"

	"github.com/drover-io/drover/pkg/internal/inspect/console"
)

func (c Case) printPatchesAndHealth(p *console.Printer) {
	list(p, "Patches", console.Plain, c.Patches)
	var lines []string
	for _, rule := range c.Readiness {
		line := fmt.Sprintf("%s %s: ready if %s", rule.APIVersion, rule.Kind, rule.Ready)
		if rule.Failed != "" {
			line += "; failed if " + rule.Failed
		}
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	if c.Test {
		lines = append(lines, "helm.test: the chart's tests must pass after each install and upgrade")
	}
	list(p, "Readiness", console.Plain, lines)
}
