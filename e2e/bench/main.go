// Command bench runs the built binary under load in the sandbox, and prints what each phase cost.
package main

import (
	"cmp"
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
	// clusters are Cluster objects. Where they share the apiServers, each has namespaces of its own.
	clusters, apiServers int
	chart                sandbox.Chart
}

func (l load) deployments() int { return l.helmOps * l.clusters }

type options struct {
	load
	fleet fleetOptions
	// floors and helm are what the standard load is compared with.
	floors, helm bool
	// requests breaks the requests down by kind.
	requests bool
	// profiles is a folder for CPU and heap profiles.
	profiles string
}

func main() {
	var o options
	name := flag.String("load", "standard", "standard (100 HelmOps on 3 clusters), tenfold (1,000 on 3), wide (1 on 1,000), "+
		"large (1 large chart on 3), pushed (5 on 20 distinct API servers) or fleet (up to 2,000 agents)")
	helmOps := flag.Uint("helmops", 0, "override the load's number of HelmOps")
	clusters := flag.Uint("clusters", 0, "override the load's number of Clusters")
	apiServers := flag.Uint("api-servers", 0, "override the load's number of downstream API servers")
	flag.BoolVar(&o.floors, "floors", true, "with the standard load, also measure the floors")
	flag.BoolVar(&o.helm, "helm", true, "with the standard load, also measure the Helm CLI")
	flag.BoolVar(&o.requests, "requests", false, "list each phase's requests by kind")
	flag.StringVar(&o.profiles, "profiles", "", "a folder for the server's CPU and heap profiles")
	o.fleet.addFlags()
	flag.Parse()

	loads := map[string]load{
		"standard": {100, 3, 3, smallChart()},
		"tenfold":  {1000, 3, 3, smallChart()},
		"wide":     {1, 1000, 3, smallChart()},
		"large":    {1, 3, 3, largeChart()},
		"pushed":   {5, 20, 20, smallChart()},
		"fleet":    {chart: fleetChart()},
	}
	var known bool
	if o.load, known = loads[*name]; !known || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := o.fleet.validate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	o.floors, o.helm = o.floors && *name == "standard", o.helm && *name == "standard"
	o.helmOps, o.clusters = cmp.Or(int(*helmOps), o.helmOps), cmp.Or(int(*clusters), o.clusters)
	o.apiServers = min(cmp.Or(int(*apiServers), o.apiServers), o.clusters)
	run := runPushed
	if *name == "fleet" {
		run = runFleet
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "The benchmark failed:", err)
		os.Exit(1)
	}
}
