// Drover deploys Helm releases, and the Secrets they need, to one Kubernetes cluster or a thousand.
package main

import (
	"os"
	// The image has no zone files, and templates use dateInZone.
	_ "time/tzdata"

	"github.com/drover-io/drover/pkg/cli"
	"github.com/drover-io/drover/pkg/controllers"
)

func main() {
	controllers.IsolateRendering(controllers.RenderLimits{})
	os.Exit(cli.Main(os.Args[1:]))
}
