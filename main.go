// Drover deploys Helm releases, and the Secrets they need, to one Kubernetes cluster or a thousand.
package main

import (
	"os"

	"github.com/drover-io/drover/pkg/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
