package cli

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

type approveFlags struct {
	actionFlags
	partition, wave string
}

func approveCommand() *cobra.Command {
	var f approveFlags
	cmd := &cobra.Command{
		Use:   "approve (NAME | KIND/NAME)",
		Short: "Let the next partition of a rollout, or wave of a Rotation, start",
		Long: `Approves the next partition of a HelmOp, GitRepo or Bundle, or the next wave of a Rotation, that has
"approval: true". The approval is for the present change and for no later one. A partition or wave
whose turn has not come starts once those before it are done. A GitRepo's Bundles are all approved.

It copies a token from the object's status into its annotation drover.io/approve, so it needs the
rights to get and patch that object.`,
		Example: `  drover approve -n fleet-default kafka
  drover approve -n fleet-default kafka --partition prod    # fails if another partition is next
  drover approve -n fleet-default rotation/db --wave prod`,
		ValidArgsFunction: f.completeKinds(action.Approvable()...),
		RunE:              f.run,
	}
	f.add(cmd)
	cmd.Flags().StringVar(&f.partition, "partition", "",
		"the partition that is meant (default: the next one that needs approval)")
	cmd.Flags().StringVar(&f.wave, "wave", "", "the same, for a Rotation's wave")
	cmd.MarkFlagsMutuallyExclusive("partition", "wave")
	return cmd
}

func (f *approveFlags) run(cmd *cobra.Command, args []string) error {
	name, err := objectName(args)
	if err != nil || name == "" {
		return errOneObject
	}
	client, err := f.connect()
	if err != nil {
		return err
	}
	view := live.NewView(cmd.Context(), client)
	found, err := action.Candidates(view, f.defaultNamespace(), name, action.Approvable()...)
	if err != nil {
		return err
	}
	// A release and the Rotation of its Secret often have one name.
	idle := func(object metav1.Object) bool { return !action.AwaitsApproval(object) }
	if waiting := slices.DeleteFunc(slices.Clone(found), idle); len(waiting) > 0 {
		found = waiting
	}
	object, err := action.One(found)
	if err != nil {
		return err
	}
	warnIfNoServer(cmd, view, object)
	planned, err := action.Approve(view, object, cmp.Or(f.partition, f.wave))
	if err != nil {
		return err
	}
	return perform(cmd, view, planned)
}
