package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/inspect/explain"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/overview"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

type explainFlags struct {
	readFlags
	cluster string
	all     bool
	keys    []string
}

func explainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain KIND/NAME",
		Short: "Say why a cluster gets what it gets, and what it waits for",
		Long: `Explains a HelmOp, GitRepo, Bundle or HelmChart: which target matched and why each earlier one
did not; the values that override the chart's, with the layer that set it and those it overrode; every copy, with
its source, its keys, its Rotation and wave, what it restarts and who else holds it; and what the
deployment is waiting for. --all adds the chart's defaults, which JSON and YAML always have.
What you may not read is named, and left out.

Without --cluster it covers every Cluster that could be targeted, and shows like answers once.`,
		Example: `  drover explain -n fleet-default helmop/kafka --cluster edge-1
  drover explain -n fleet-default helmop/kafka --key controller.resources
  drover explain -n kube-system helmchart/traefik`,
		ValidArgsFunction: f.completeListed(false),
		RunE:              f.run,
	}
	f.add(cmd)
	cmd.Flags().StringVar(&f.cluster, "cluster", "", "the Cluster to explain")
	cmd.Flags().BoolVar(&f.all, "all", false, "also show the values that are the chart's defaults")
	cmd.Flags().StringArrayVar(&f.keys, "key", nil,
		"show only the values at or below this `PATH`, such as image.tag; can be repeated")
	_ = cmd.RegisterFlagCompletionFunc("cluster", f.completeKind("Cluster"))
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, args []string) error {
	name, err := objectName(args)
	if err != nil {
		return err
	}
	if name == "" {
		return errors.New(`nothing to explain: give KIND/NAME, as in helmop/kafka; "drover status -A" lists what there is`)
	}
	view, err := f.view(cmd.Context())
	if err != nil {
		return err
	}
	objects, err := view.Find(f.scope(), name)
	if err != nil {
		return err
	}
	warnIfNoServer(cmd, view, objects...)
	// A Rotation often has the name of a release, and its status says all that there is to explain.
	// So does a Notifier's.
	objects = slices.DeleteFunc(objects, func(o metav1.Object) bool {
		return live.KindOf(o).Kind == "Rotation" || live.KindOf(o).Kind == "Notifier"
	})
	if len(objects) == 0 {
		report, err := overview.Read(view, overview.Request{Namespace: f.scope(), Name: name})
		if err != nil {
			return err
		}
		return f.print(cmd, report)
	}
	if len(objects) > 1 {
		return fmt.Errorf("%q is both %s and %s: give KIND/NAME, and -n", name, live.RefOf(objects[0]), live.RefOf(objects[1]))
	}
	report, err := explain.Object(preview.New(view, view), objects[0], f.cluster)
	switch {
	case err != nil:
	case len(f.keys) > 0:
		err = report.KeepKeys(f.keys)
	case !f.all && f.output == "":
		report.DropDefaults()
	}
	if err != nil {
		return err
	}
	return f.print(cmd, report)
}
