package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

type drainFlags struct {
	actionFlags
	yes, wait bool
	timeout   time.Duration
}

func drainCommand() *cobra.Command {
	var f drainFlags
	cmd := &cobra.Command{
		Use:   "drain CLUSTER",
		Short: "Uninstall everything from a cluster that is being retired",
		Long: `Lists what a cluster runs, asks, and has all of it uninstalled, dependants first. The Cluster then
gets nothing until "drover resume". The removal limit does not hold a drain; a freeze and a closed
window do. A release with keepResources leaves its objects.

It sets the Cluster's annotation drover.io/drain. Deleting a Cluster leaves its workloads, so delete
it only when its condition Drained is True, which --wait waits for.`,
		Example: `  drover drain -n fleet-default edge-7
  drover drain -n fleet-default edge-7 --yes --wait && kubectl delete -n fleet-default clusters.fleet.cattle.io edge-7`,
		ValidArgsFunction: f.completeKinds("Cluster"),
		RunE:              f.run,
	}
	f.add(cmd)
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&f.wait, "wait", false, "wait until the last release is gone")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 10*time.Minute, "how long --wait waits")
	return cmd
}

func (f *drainFlags) run(cmd *cobra.Command, args []string) error {
	view, cluster, err := f.resolve(cmd, args, "Cluster")
	if err != nil {
		return err
	}
	planned, err := action.Drain(view, cluster.(*fleet.Cluster))
	if err != nil {
		return err
	}
	out := console.New(cmd.OutOrStdout())
	if err := out.Write(planned, ""); err != nil {
		return err
	}
	if planned.Changes() && !f.yes && !agrees(cmd, "Go ahead?") {
		return errors.New("nothing was drained: answer yes, or add --yes")
	}
	if err := perform(cmd, view, planned); err != nil || !f.wait {
		return err
	}
	if err := f.awaitDrained(cmd.Context(), view.Client, planned.Object); err != nil {
		return err
	}
	out.Line(console.Green, "%s: drained.", planned.Object)
	return nil
}

// agrees asks a question. No answer, as from a pipeline or after an interrupt, is a no.
func agrees(cmd *cobra.Command, question string) bool {
	console.New(cmd.ErrOrStderr()).Raw(question + " [y/N] ")
	answered := make(chan string, 1)
	go func() {
		// A last line without a newline is an answer too.
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	case <-cmd.Context().Done():
		return false
	}
}

func (f *drainFlags) awaitDrained(ctx context.Context, client *live.Client, ref live.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	changed := client.Changes(ctx, live.Query{
		Kind: live.KindFor[fleet.Cluster](), Namespace: ref.Namespace, Fields: "metadata.name=" + ref.Name,
	})
	cause := "the server has not yet handled the drain"
	for {
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("%s is not drained yet: %s", ref, console.Clean(cause))
		}
		switch cluster, err := live.Get[fleet.Cluster](live.NewView(ctx, client), ref.Namespace, ref.Name); {
		case ctx.Err() != nil:
		case err != nil:
			cause = err.Error()
		case cluster == nil || !cluster.IsDrained():
			return fmt.Errorf("%s was deleted or resumed before it was drained", ref)
		case status.IsTrue(cluster.Status.Conditions, fleet.ConditionDrained):
			return nil
		default:
			if c := status.Find(cluster.Status.Conditions, fleet.ConditionDrained); c != nil {
				cause = c.Message
			}
		}
	}
}
