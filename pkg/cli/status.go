package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/overview"
)

type statusFlags struct {
	readFlags
	watch, wait bool
	timeout     time.Duration
}

func statusCommand() *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status [NAME | KIND/NAME]",
		Short: "Show what is declared, and how far it has come",
		Long: `Lists HelmOps, GitRepos, HelmCharts, Bundles of their own and Rotations, each with its ready
count and the first cause of trouble. With a name it shows that object's clusters, releases and
copies, with like errors grouped; or a Rotation's waves, and the clusters that hold it up.

With --wait it exits 0 once the current generation is Ready, and 1 if it is not in time. For a
Rotation that is when the content that its source has now is on every cluster, so that the old one
can be revoked; it exits 1 at once if that content is Halted or RolledBack. This needs the right
to get the source, of which only the metadata is read.`,
		Example: `  drover status -A
  drover status -n fleet-default kafka --watch
  kubectl apply -f kafka.yaml && drover status -n fleet-default kafka --wait --timeout 5m
  kubectl apply -f db-secret.yaml && drover status -n fleet-default rotation/db --wait --timeout 1h`,
		ValidArgsFunction: f.completeName(true),
		RunE:              f.run,
	}
	f.add(cmd)
	cmd.Flags().BoolVarP(&f.watch, "watch", "w", false, "keep showing changes")
	cmd.Flags().BoolVar(&f.wait, "wait", false, "wait until the current generation is Ready")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 5*time.Minute,
		"how long --wait waits, where 0 looks once; if it is given, it also ends --watch")
	return cmd
}

func (f *statusFlags) run(cmd *cobra.Command, args []string) error {
	name, err := objectName(args)
	if err != nil {
		return err
	}
	client, err := f.connect()
	if err != nil {
		return err
	}
	ctx, firstRead := cmd.Context(), cmd.Context()
	if f.timeout > 0 && (f.wait || cmd.Flags().Changed("timeout")) {
		var cancel context.CancelFunc
		// However short the wait, there must be one reading to report on.
		firstRead, cancel = context.WithTimeout(ctx, max(f.timeout, 10*time.Second))
		defer cancel()
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	report, err := overview.Read(live.NewView(firstRead, client), overview.Request{Namespace: f.scope(), Name: name})
	if err != nil {
		return err
	}
	warn(cmd, "Warning", report.Warnings...)
	if len(report.Items) == 0 {
		nothing := "no HelmOp, GitRepo or HelmChart is in any namespace"
		if !f.allNamespaces {
			nothing = "no HelmOp, GitRepo or HelmChart is in namespace " + f.scope() + "; -n chooses another, and -A looks in all"
		}
		if f.wait {
			return errors.New("nothing to wait for: " + nothing)
		}
		warn(cmd, "Note", nothing)
	}
	if f.watch || f.wait && f.timeout > 0 {
		if report, err = f.follow(ctx, cmd, client, report); err != nil && ctx.Err() == nil {
			return err
		}
	}
	if !f.watch {
		if err := f.print(cmd, report); err != nil {
			return err
		}
	}
	switch unready := report.Unready(); {
	case !f.wait || unready == nil:
		return nil
	case report.Failure() != nil:
		return report.Failure()
	case cmd.Context().Err() != nil:
		return fmt.Errorf("interrupted: %w", unready)
	default:
		return fmt.Errorf("timed out after %s: %w", f.timeout, unready)
	}
}

func (f *statusFlags) follow(
	ctx context.Context, cmd *cobra.Command, client *live.Client, first *overview.Report,
) (*overview.Report, error) {
	out := console.New(cmd.OutOrStdout())
	var errWrite error
	last, err := overview.Follow(ctx, client, first, func(report *overview.Report) bool {
		if f.watch {
			out.Next(string(f.output), report == first)
			errWrite = out.Write(report, string(f.output))
		}
		return errWrite != nil || f.wait && len(report.Items) > 0 && (report.Unready() == nil || report.Failure() != nil)
	}, func(err error) { warn(cmd, "Warning", err.Error()) })
	return last, errors.Join(err, errWrite)
}
