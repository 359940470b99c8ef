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
}

func explainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain KIND/NAME",
		Short: "Say why a cluster gets what it gets, and what it waits for",
		Long: `Explains a HelmOp, GitRepo, Bundle or HelmChart: which target matched and why each earlier one
did not; every final value, with the layer that set it and those it overrode; every copy, with
its source, its keys, its Rotation and wave, what it restarts and who else holds it; and what the
deployment is waiting for.

Without --cluster it covers every Cluster that could be targeted, and shows like answers once.`,
		Example: `  drover explain -n fleet-default helmop/kafka --cluster edge-1
  drover explain -n kube-system helmchart/traefik`,
		ValidArgsFunction: f.completeName(false),
		RunE:              f.run,
	}
	f.add(cmd)
	cmd.Flags().StringVar(&f.cluster, "cluster", "", "the Cluster to explain")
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
	client, err := f.connect()
	if err != nil {
		return err
	}
	view := live.NewView(cmd.Context(), client)
	objects, err := view.Find(f.scope(), name)
	if err != nil {
		return err
	}
	// A Rotation often has the name of a release, and its status says all that there is to explain.
	objects = slices.DeleteFunc(objects, func(o metav1.Object) bool { return live.KindOf(o).Kind == "Rotation" })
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
	if err != nil {
		return err
	}
	return f.print(cmd, report)
}
