package cli

import (
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

func freezeCommand() *cobra.Command {
	var reason string
	plan := func(_ *live.View, object metav1.Object) (*action.Action, error) { return action.Freeze(object, reason) }
	cmd := withAction(plan, action.Freezable(), &cobra.Command{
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
	return withAction(action.Unfreeze, action.Freezable(), &cobra.Command{
		Use:   "unfreeze (NAME | KIND/NAME)",
		Short: "End a freeze",
		Long: `Removes the annotation drover.io/freeze from a HelmOp, GitRepo, Bundle, Cluster or ClusterGroup.
What has waited goes ahead, unless another freeze, a Schedule, a pause or a gate still holds it.`,
		Example: `  drover unfreeze -n fleet-default kafka`,
	})
}
