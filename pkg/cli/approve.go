package cli

import (
	"github.com/spf13/cobra"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/action"
)

type approveFlags struct {
	actionFlags
	wave string
}

func approveCommand() *cobra.Command {
	var f approveFlags
	cmd := &cobra.Command{
		Use:   "approve (rotation/NAME | NAME)",
		Short: "Let the next wave of a Rotation start",
		Long: `Approves the next wave that has "approval: true", for the content that the source has now and
for no later one. A wave whose turn has not come starts once those before it are done.

It copies status.nextApproval.token into the Rotation's annotation drover.io/approve, so it needs
the rights to get and patch that Rotation. The server records the approval as an Event.`,
		Example: `  drover approve -n fleet-default rotation/db
  drover approve -n fleet-default db --wave prod    # fails if another wave is next`,
		ValidArgsFunction: f.completeKind("Rotation"),
		RunE:              f.run,
	}
	f.add(cmd)
	cmd.Flags().StringVar(&f.wave, "wave", "", "the wave that is meant (default: the next one that needs approval)")
	return cmd
}

func (f *approveFlags) run(cmd *cobra.Command, args []string) error {
	view, object, err := f.resolve(cmd, args, "Rotation")
	if err != nil {
		return err
	}
	planned, err := action.ApproveRotation(view, object.(*drover.Rotation), f.wave)
	if err != nil {
		return err
	}
	return perform(cmd, view, planned)
}
