package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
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
	cluster     string
	commit      string
	minClusters int
}

func statusCommand() *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status [NAME | KIND/NAME]",
		Short: "Show what is declared, and how far it has come",
		Long: `Lists HelmOps, GitRepos, HelmCharts, Bundles of their own, Rotations and Notifiers, each with its
ready count, the version that runs, what is paused, held or frozen, and the first cause of trouble.
With a name it shows that object's clusters, releases and
copies, with like errors grouped; or a Rotation's waves, and the clusters that hold it up.
With --cluster it lists what one cluster runs.

With --wait it exits 0 once the current generation is Ready, and 1 if it is not in time. It exits 1
at once on what waiting cannot mend: a rollback, a refused spec, a commit that does not build. Status
that a stopped server left does not pass. Just after a push, give --commit, or the previous commit
is judged. Without --wait, --commit and --min-clusters look once.

A Rotation is Ready when the content that its source has now is on every cluster, so that the old one
can be revoked, and fails at once if that content is Halted or RolledBack. Waiting needs the right
to get the source, of which only the metadata is read.`,
		Example: `  drover status -A
  drover status -n fleet-default kafka --watch
  drover status -n fleet-default --cluster edge-7
  kubectl apply -f kafka.yaml && drover status -n fleet-default kafka --wait --timeout 5m
  git push && drover status -n fleet-default gitrepo/apps --wait --commit $(git rev-parse HEAD) --min-clusters 1
  kubectl apply -f db-secret.yaml && drover status -n fleet-default rotation/db --wait --timeout 1h`,
		ValidArgsFunction: f.completeListed(true),
		RunE:              f.run,
	}
	f.add(cmd)
	cmd.Flags().BoolVarP(&f.watch, "watch", "w", false, "keep showing changes")
	cmd.Flags().BoolVar(&f.wait, "wait", false, "wait until the current generation is Ready")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 5*time.Minute,
		"how long --wait waits, where 0 looks once; if it is given, it also ends --watch")
	cmd.Flags().StringVar(&f.commit, "commit", "", "count a GitRepo as Ready only at the commit with this `SHA`")
	cmd.Flags().IntVar(&f.minClusters, "min-clusters", 0, "count an object as Ready only on at least `N` clusters")
	cmd.Flags().StringVar(&f.cluster, "cluster", "", "list what the Cluster with this `NAME` runs")
	for _, other := range []string{"watch", "wait", "commit", "min-clusters"} {
		cmd.MarkFlagsMutuallyExclusive("cluster", other)
	}
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("cluster", f.completeKind("Cluster"))
	return cmd
}

func (f *statusFlags) run(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("cluster") {
		return f.showCluster(cmd, args, f.cluster)
	}
	name, err := objectName(args)
	if err != nil {
		return err
	}
	if err := f.checkConditions(cmd); err != nil {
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
	report, err := overview.Read(live.NewView(firstRead, client), overview.Request{
		Namespace: f.scope(), Name: name, Commit: strings.ToLower(f.commit), MinClusters: f.minClusters, Wait: f.wait,
	})
	if err != nil {
		return err
	}
	warn(cmd, "Warning", report.Warnings...)
	if report.NoServer != nil {
		warn(cmd, "Warning", report.NoServer.Message)
	}
	if len(report.Items) == 0 || f.wait && len(report.Awaited()) == 0 {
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
	case !f.wait:
		return nil
	case unready == nil:
		warn(cmd, "Warning", report.Nowhere()...)
		return nil
	case report.Failure() != nil:
		return report.Failure()
	case cmd.Context().Err() != nil:
		return fmt.Errorf("interrupted: %w", unready)
	case f.timeout == 0:
		return unready
	default:
		return fmt.Errorf("timed out after %s: %w", f.timeout, unready)
	}
}

var commitPattern = regexp.MustCompile(`^[0-9a-fA-F]{4,64}$`)

// checkConditions checks --commit and --min-clusters, and makes them count without --wait too.
func (f *statusFlags) checkConditions(cmd *cobra.Command) error {
	// An empty one is most likely a pipeline's variable that was not set, and must not pass.
	if cmd.Flags().Changed("commit") && !commitPattern.MatchString(f.commit) {
		return fmt.Errorf("--commit is %q: give the commit's SHA, or at least its first 4 digits", f.commit)
	}
	if f.minClusters < 0 {
		return errors.New("--min-clusters cannot be negative")
	}
	if !f.wait && !f.watch && (f.commit != "" || f.minClusters > 0) {
		f.wait, f.timeout = true, 0
	}
	return nil
}

func (f *statusFlags) follow(
	ctx context.Context, cmd *cobra.Command, client *live.Client, first *overview.Report,
) (*overview.Report, error) {
	out := console.New(cmd.OutOrStdout())
	var errWrite error
	noServer := first.NoServer
	last, err := overview.Follow(ctx, client, first, func(report *overview.Report) bool {
		if report.NoServer != nil && noServer == nil {
			warn(cmd, "Warning", report.NoServer.Message)
		}
		noServer = report.NoServer
		if f.watch {
			out.Next(string(f.output), report == first)
			errWrite = out.Write(report, string(f.output))
		}
		decided := report.Unready() == nil || report.Failure() != nil
		return errWrite != nil || f.wait && len(report.Awaited()) > 0 && decided
	}, func(err error) { warn(cmd, "Warning", err.Error()) })
	return last, errors.Join(err, errWrite)
}
