// Command demo walks the scenarios in examples/scenarios on three local
// clusters, and prints what it changes and what it then reads back.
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

func main() {
	keep := flag.Bool("keep", false, "leave the clusters and Drover running afterwards with the web page, until Ctrl-C")
	screenshot := flag.String("screenshot", "", "only write a picture of the web page to this `FILE`")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, "Usage: scripts/demo [--keep]\n\nWalks the scenarios in examples/scenarios on three local clusters.\n\n")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, func(d *demo) {
		switch {
		case *screenshot != "":
			d.openShop(shop)
			d.screenshot(*screenshot)
		case *keep:
			d.scenarios()
			if d.invite(); d.err == nil {
				<-ctx.Done()
			}
		default:
			d.scenarios()
			d.printf("Run it again with --keep to open the web page, and to try things on the clusters yourself.\n")
		}
	})
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
}

// run starts the clusters and Drover, plays something on them, and stops them.
func run(ctx context.Context, out io.Writer, play func(*demo)) error {
	binary, err := sandbox.BuildDrover(ctx, out)
	if err != nil {
		return err
	}
	box, err := sandbox.Start(ctx, out)
	if err != nil {
		return err
	}
	defer box.Close()
	d := &demo{ctx: ctx, out: out, box: box, binary: binary}
	if err := d.start(); err != nil {
		return err
	}
	defer d.close()
	play(d)
	return d.err
}

func (d *demo) scenarios() {
	d.secretPerTarget()
	d.oneSecretTwoUses()
	d.configDeleted()
	d.badRotation()
	d.printf("\nAll four scenarios came out right.\n")
}
