package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
)

type notifyFlags struct {
	actionFlags
	timeout time.Duration
}

func notifyCommand() *cobra.Command {
	var f notifyFlags
	cmd := &cobra.Command{
		Use:   "notify NAME",
		Short: "Send a test message through a Notifier",
		Long: `Has the server send one message with the event Test, and waits for the receiver's answer. It exits 1
if the message is not delivered, and says why. For github and gitlab it sets the status drover/test on
the commit of the first GitRepo that the Notifier selects.

It sets the annotation drover.io/test, so it needs the rights to get and patch the Notifier, and none
on its Secret.`,
		Example:           "  drover notify -n fleet-default on-call",
		ValidArgsFunction: f.completeKinds("Notifier"),
		RunE:              f.run,
	}
	f.add(cmd)
	cmd.Flags().DurationVar(&f.timeout, "timeout", time.Minute, "how long to wait for the result")
	return cmd
}

func (f *notifyFlags) run(cmd *cobra.Command, args []string) error {
	view, object, err := f.resolve(cmd, args, "Notifier")
	if err != nil {
		return err
	}
	if missing := view.NoServer(object); missing != nil && missing.Stopped {
		return errors.New("nothing was sent, since only a server can send it")
	}
	planned := action.Notify(object.(*drover.Notifier))
	warnings, err := planned.Run(cmd.Context(), view.Client)
	if warn(cmd, "Note", warnings...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
	defer cancel()
	switch result, err := action.AwaitTest(ctx, view.Client, planned); {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("the server has not reported on the test message of %s: it may still send it", planned.Object)
	case err != nil:
		return err
	case result.Error != "":
		return fmt.Errorf("the test message of %s was not delivered: %s", planned.Object, console.Clean(result.Error))
	}
	console.New(cmd.OutOrStdout()).Line(console.Green, "%s: the test message was delivered.", planned.Object)
	return nil
}
