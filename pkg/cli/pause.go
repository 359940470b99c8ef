package cli

import (
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

func pauseCommand() *cobra.Command {
	return withAction(action.Pause, action.Pausable(), &cobra.Command{
		Use:   "pause (NAME | KIND/NAME)",
		Short: "Stage changes without releasing them",
		Long: `Sets spec.paused on a HelmOp, GitRepo, Bundle or Cluster. Removals and new content of copies
still go ahead; "drover freeze" stops those too.`,
		Example: `  drover pause -n fleet-default kafka
  drover pause -n fleet-default cluster/edge-7`,
	})
}

func resumeCommand() *cobra.Command {
	return withAction(action.Resume, action.Pausable(), &cobra.Command{
		Use:   "resume (NAME | KIND/NAME)",
		Short: "End a pause, a rollback or a drain",
		Long: `Lets a HelmOp, GitRepo, Bundle or Cluster follow what is declared again: it ends "drover pause",
"drover rollback" and "drover drain". A freeze stays until "drover unfreeze".`,
		Example: `  drover resume -n fleet-default kafka
  drover resume -n fleet-default cluster/edge-7`,
	})
}

func syncCommand() *cobra.Command {
	return withAction(action.Sync, action.Syncable(), &cobra.Command{
		Use:   "sync (NAME | KIND/NAME)",
		Short: "Poll the source now, and retry failures",
		Long: `Has a GitRepo look for a new commit, or a HelmOp for a newer version in its range, and has failed
installs and upgrades tried again at once. A Bundle stands for its owner; for one without, a
HelmChart or a Cluster it only retries.
A rollout that wave rollback has undone starts again, unless only a Cluster is synced.
A release that is in sync gets no new revision, and no pause, freeze, gate or "drover rollback" is lifted.

It sets the annotation drover.io/sync to the time, and leaves the spec as it is.`,
		Example: `  git push && drover sync -n fleet-default gitrepo/apps && drover status -n fleet-default apps --wait
  drover sync -n fleet-default cluster/edge-7`,
	})
}

// withAction completes a command that takes one object, and no flag of its own.
func withAction(
	plan func(*live.View, metav1.Object) (*action.Action, error), kinds []string, cmd *cobra.Command,
) *cobra.Command {
	var f actionFlags
	f.add(cmd)
	cmd.ValidArgsFunction = f.completeKinds(kinds...)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		view, object, err := f.resolve(cmd, args, kinds...)
		if err != nil {
			return err
		}
		planned, err := plan(view, object)
		if err != nil {
			return err
		}
		return perform(cmd, view, planned)
	}
	return cmd
}
