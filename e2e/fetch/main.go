// Command fetch finds, installs or builds the programs that the tests run, and
// prints their paths. Doing so ahead of `go test` shows the progress of a slow
// first build, and keeps it out of the tests' time limit.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/drover-io/drover/e2e/sandbox"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "fetch:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, program := range []sandbox.Program{
		sandbox.Etcd, sandbox.APIServer, sandbox.ControllerManager, sandbox.Kubectl, sandbox.Helm3, sandbox.Helm4,
	} {
		path, err := program.Find(ctx, os.Stderr)
		if err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}
