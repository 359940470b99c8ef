package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/history"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

func historyCommand() *cobra.Command {
	var f actionFlags
	cmd := &cobra.Command{
		Use:   "history (NAME | KIND/NAME)",
		Short: "List the last ten changes of a HelmOp, GitRepo, Bundle or HelmChart",
		Long: `Lists each change with its chart version or commit, the field manager that wrote the spec, the
options, value keys and files that changed, and the outcome. It shows no value.

It reads only the object's status, except for a HelmChart, whose history is in Helm's records.`,
		Example: `  drover history -n fleet-default kafka
  drover history -n fleet-default gitrepo/apps -o json`,
		ValidArgsFunction: f.completeKinds(history.Kinds()...),
	}
	f.add(cmd)
	cmd.Flags().VarP(&f.output, "output", "o", "print json or yaml instead of text")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		view, object, err := f.resolve(cmd, args, history.Kinds()...)
		if err != nil {
			return err
		}
		var report *history.Report
		if chart, isChart := object.(*helmv1.HelmChart); isChart {
			var unreadable []string
			report, unreadable, err = history.ReadHelmChart(view, chart)
			warn(cmd, "Note", unreadable...)
		} else if object, err = action.WithHistory(view, object); err == nil {
			report = history.Of(object)
		}
		if err != nil {
			return err
		}
		if report.Behind {
			warn(cmd, "Note", action.ErrBehind.Error())
		}
		return f.print(cmd, report)
	}
	return cmd
}

// statusPatience is how long a rollback waits for the status of a change that has just been made.
const statusPatience = 20 * time.Second

type rollbackFlags struct {
	actionFlags
	to     int64
	dryRun bool
}

func rollbackCommand() *cobra.Command {
	var f rollbackFlags
	cmd := &cobra.Command{
		Use:   "rollback (NAME | KIND/NAME) [--to N]",
		Short: "Return the clusters to an earlier entry of the history",
		Long: `Deploys the chart, values, options and content of an earlier entry of "drover history", by default
the last one before the current that was Ready. It edits neither the spec nor Git, and does not need Git.

It passes soaks, approvals, windows and freezes, keeps maxUnavailable and paused, and removes the release
from no cluster. It holds until the next change of spec or commit, or "drover resume".

It sets the annotation drover.io/rollback, and returns at once; "drover status --wait" waits for it.`,
		Example: `  drover rollback -n fleet-default kafka --dry-run
  drover rollback -n fleet-default gitrepo/apps --to 7 && drover status -n fleet-default apps --wait`,
		ValidArgsFunction: f.completeKinds("HelmOp", "GitRepo", "Bundle"),
		RunE:              f.run,
	}
	f.add(cmd)
	cmd.Flags().Int64Var(&f.to, "to", 0, "the entry's number (default: the last one before the current that was Ready)")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "print the plan, and change nothing")
	return cmd
}

func (f *rollbackFlags) run(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("to") && f.to < 1 {
		return errors.New(`--to takes a number from "drover history", which starts at 1`)
	}
	view, object, err := f.resolve(cmd, args, history.Kinds()...)
	if err != nil {
		return err
	}
	planned, err := action.Rollback(view, object, f.to)
	ref, deadline := live.KindOf(object).Kind+"/"+object.GetName(), time.Now().Add(statusPatience)
	for errors.Is(err, action.ErrBehind) && time.Now().Before(deadline) && view.NoServer(object) == nil {
		if !work.Sleep(cmd.Context(), 250*time.Millisecond) {
			return cmd.Context().Err()
		}
		view = live.NewView(cmd.Context(), view.Client)
		if object, err = action.Resolve(view, object.GetNamespace(), ref, history.Kinds()...); err == nil {
			planned, err = action.Rollback(view, object, f.to)
		}
	}
	if err != nil {
		return err
	}
	if !f.dryRun {
		return perform(cmd, view, planned)
	}
	warn(cmd, "Note", planned.Warnings...)
	return console.New(cmd.OutOrStdout()).Write(planned, "")
}
