package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/drover-io/drover/pkg/controllers"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/migrate/detach"
)

func detachCommand() *cobra.Command {
	var options detach.Options
	var cluster clusterFlags
	var apis []string
	cmd := &cobra.Command{
		Use:   "detach",
		Short: "Clear Drover's finalizers and leave every release running",
		Long: `Clear Drover's finalizers and leave every release running.

Stop the server first. Afterwards Fleet or helm-controller can take the objects back, and
deleting them neither hangs nor uninstalls anything. No downstream cluster is contacted.
Starting the server again undoes it.

It warns of what Fleet cannot serve: Rotations, restarts, shaped copies and SOPS. The Secrets in
which a Rotation keeps content are deleted, unless that Rotation is unfinished.`,
		Example: `  # See what would be done
  drover detach --dry-run

  # Leave for good
  helm uninstall -n cattle-fleet-system drover --wait
  drover detach

  # Give only the HelmCharts back to helm-controller
  drover detach --controllers=helmchart`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var chosen controllers.Options
			for _, api := range apis {
				chosen.APIs = append(chosen.APIs, controllers.API(api))
			}
			if err := chosen.Validate(); err != nil {
				return err
			}
			if len(apis) == 0 {
				return fmt.Errorf("--controllers is empty: choose from %s and %s", controllers.Fleet, controllers.HelmChart)
			}
			options.Fleet = slices.Contains(chosen.APIs, controllers.Fleet)
			options.HelmChart = slices.Contains(chosen.APIs, controllers.HelmChart)
			client, err := cluster.connect()
			if err != nil {
				return err
			}
			if _, err := client.Version(cmd.Context()); err != nil {
				return err
			}
			options.Progress = func(text string) { cmd.PrintErrln(text) }
			report, err := detach.Run(cmd.Context(), client.Config, options)
			printer := console.New(cmd.OutOrStdout())
			report.Print(printer)
			if err == nil {
				printer.Line(console.Bold, "%s", report.Summary())
			}
			return err
		},
	}
	flags := cmd.Flags()
	cluster.add(cmd)
	flags.StringSliceVar(&apis, "controllers", []string{string(controllers.Fleet), string(controllers.HelmChart)},
		"the APIs to detach from: fleet, helmchart or both")
	flags.BoolVar(&options.DryRun, "dry-run", false, "list what would be done, and change nothing")
	flags.BoolVar(&options.Force, "force", false, "go ahead although a server seems to be at work, or a folder move is unfinished")
	return cmd
}
