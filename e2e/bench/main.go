// Command bench runs the built binary under load in the sandbox, and prints what each phase cost.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/drover-io/drover/e2e/sandbox"
)

// load is what is deployed.
type load struct {
	helmOps int
	// clusters are Cluster objects. Beyond three they share the API servers, with a namespace each.
	clusters int
	chart    sandbox.Chart
}

func (l load) deployments() int { return l.helmOps * l.clusters }

type options struct {
	load
	// compare also measures the floor and the Helm CLI.
	compare bool
	// requests breaks the requests down by kind.
	requests bool
	// profiles is a folder for CPU and heap profiles.
	profiles string
}

func main() {
	var o options
	name := flag.String("load", "standard", "standard (100 HelmOps on 3 clusters), tenfold (1,000 on 3), wide (1 on 1,000) or large (1 large chart on 3)")
	helmOps := flag.Int("helmops", 0, "override the load's number of HelmOps")
	clusters := flag.Int("clusters", 0, "override the load's number of Clusters")
	flag.BoolVar(&o.compare, "compare", true, "with the standard load, also measure the floor and the Helm CLI")
	flag.BoolVar(&o.requests, "requests", false, "list each phase's requests by kind")
	flag.StringVar(&o.profiles, "profiles", "", "a folder for the server's profiles of the install and the upgrade")
	flag.Parse()

	loads := map[string]load{
		"standard": {100, 3, smallChart()},
		"tenfold":  {1000, 3, smallChart()},
		"wide":     {1, 1000, smallChart()},
		"large":    {1, 3, largeChart()},
	}
	var known bool
	if o.load, known = loads[*name]; !known || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	o.compare = o.compare && *name == "standard"
	if *helmOps > 0 {
		o.helmOps = *helmOps
	}
	if *clusters > 0 {
		o.clusters = *clusters
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "The benchmark failed:", err)
		os.Exit(1)
	}
}
