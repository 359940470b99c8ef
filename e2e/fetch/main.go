// Command fetch finds, installs or builds the programs that the tests run, and
// prints their paths. Doing so ahead of `go test` shows the progress of a slow
// first build, and keeps it out of the tests' time limit.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/drover-io/drover/e2e/sandbox"
)

var node = flag.Bool("node", false, "get what the node tests need as well")

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "fetch:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	finders := []func(context.Context, io.Writer) (string, error){
		sandbox.Etcd.Find, sandbox.APIServer.Find, sandbox.ControllerManager.Find, sandbox.Kubectl.Find,
		sandbox.Helm3.Find, sandbox.Helm4.Find, sandbox.SOPS.Find, sandbox.Cosign.Find,
	}
	if *node {
		finders = append(finders, sandbox.Kubelet.Find, sandbox.Scheduler.Find, sandbox.ContainerRuntime)
	}
	for _, find := range finders {
		path, err := find(ctx, os.Stderr)
		if err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}
