package cli

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// actionFlags are the flags of the commands that change one object.
type actionFlags struct {
	readFlags
	// prefer, if set, chooses among objects of the same name.
	prefer func(metav1.Object) bool
}

func (f *actionFlags) add(cmd *cobra.Command) { f.addScope(cmd, namespaceUsage) }

// resolve connects, and finds the one object of the given kinds that the arguments name.
func (f *actionFlags) resolve(cmd *cobra.Command, args []string, kinds ...string) (*live.View, metav1.Object, error) {
	name, err := objectName(args)
	if err != nil || name == "" {
		return nil, nil, errOneObject
	}
	view, err := f.view(cmd.Context())
	if err != nil {
		return nil, nil, err
	}
	found, err := action.Candidates(view, f.defaultNamespace(), name, kinds...)
	if err != nil {
		return nil, nil, err
	}
	if f.prefer != nil && slices.ContainsFunc(found, f.prefer) {
		found = slices.DeleteFunc(found, func(object metav1.Object) bool { return !f.prefer(object) })
	}
	object, err := action.One(found)
	if err == nil {
		warnIfNoServer(cmd, view, object)
	}
	return view, object, err
}

// perform carries an action out, and says what has happened.
func perform(cmd *cobra.Command, view *live.View, planned *action.Action) error {
	warnings, err := planned.Run(cmd.Context(), view.Client)
	warn(cmd, "Note", slices.Concat(planned.Warnings, warnings)...)
	if err != nil {
		return err
	}
	console.New(cmd.OutOrStdout()).Line(console.Green, "%s: %s.", planned.Object, planned.Result)
	return nil
}

func pauseCommand() *cobra.Command {
	return new(actionFlags).withAction(action.Pause, action.Pausable(), &cobra.Command{
		Use:   "pause (NAME | KIND/NAME)",
		Short: "Stage changes without releasing them",
		Long: `Sets spec.paused on a HelmOp, GitRepo, Bundle or Cluster. Removals and new content of copies
still go ahead; "drover freeze" stops those too.`,
		Example: `  drover pause -n fleet-default kafka
  drover pause -n fleet-default cluster/edge-7`,
	})
}

func resumeCommand() *cobra.Command {
	return new(actionFlags).withAction(action.Resume, action.Pausable(), &cobra.Command{
		Use:   "resume (NAME | KIND/NAME)",
		Short: "End a pause, a rollback or a drain",
		Long: `Lets a HelmOp, GitRepo, Bundle or Cluster follow what is declared again: it ends "drover pause",
"drover rollback" and "drover drain". A freeze stays until "drover unfreeze".`,
		Example: `  drover resume -n fleet-default kafka
  drover resume -n fleet-default cluster/edge-7`,
	})
}

func syncCommand() *cobra.Command {
	return new(actionFlags).withAction(action.Sync, action.Syncable(), &cobra.Command{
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

// withAction completes a command that plans one action on one object, and carries it out.
func (f *actionFlags) withAction(
	plan func(*live.View, metav1.Object) (*action.Action, error), kinds []string, cmd *cobra.Command,
) *cobra.Command {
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

func freezeCommand() *cobra.Command {
	var reason string
	plan := func(_ *live.View, object metav1.Object) (*action.Action, error) { return action.Freeze(object, reason) }
	cmd := new(actionFlags).withAction(plan, action.Freezable(), &cobra.Command{
		Use:   "freeze (NAME | KIND/NAME) --reason TEXT",
		Short: "Stop every write to a release or a cluster",
		Long: `Freezes a HelmOp, GitRepo, Bundle, Cluster or ClusterGroup. Until "drover unfreeze", nothing is
installed, updated, removed, corrected or restarted there, and no copy gets new content. The status
lists what waits. Only "drover rollback" passes a freeze.

It sets the annotation drover.io/freeze to the reason.`,
		Example: `  drover freeze -n fleet-default kafka --reason "incident 42"
  drover freeze -n fleet-default clustergroup/prod --reason "year-end close"`,
	})
	cmd.Flags().StringVar(&reason, "reason", "", "why it is frozen, for the status and the Event (required)")
	return cmd
}

func unfreezeCommand() *cobra.Command {
	return new(actionFlags).withAction(action.Unfreeze, action.Freezable(), &cobra.Command{
		Use:   "unfreeze (NAME | KIND/NAME)",
		Short: "End a freeze",
		Long: `Removes the annotation drover.io/freeze from a HelmOp, GitRepo, Bundle, Cluster or ClusterGroup.
What has waited goes ahead, unless another freeze, a Schedule, a pause or a gate still holds it.`,
		Example: `  drover unfreeze -n fleet-default kafka`,
	})
}

func approveCommand() *cobra.Command {
	var partition, wave string
	plan := func(view *live.View, object metav1.Object) (*action.Action, error) {
		return action.Approve(view, object, cmp.Or(partition, wave))
	}
	// A release and the Rotation of its Secret often have one name.
	f := actionFlags{prefer: action.AwaitsApproval}
	cmd := f.withAction(plan, action.Approvable(), &cobra.Command{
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
	})
	cmd.Flags().StringVar(&partition, "partition", "",
		"the partition that is meant (default: the next one that needs approval)")
	cmd.Flags().StringVar(&wave, "wave", "", "the same, for a Rotation's wave")
	cmd.MarkFlagsMutuallyExclusive("partition", "wave")
	return cmd
}
