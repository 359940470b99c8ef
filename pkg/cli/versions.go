package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/inventory"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

func versionsCommand() *cobra.Command {
	var f readFlags
	cmd := &cobra.Command{
		Use:   "versions [NAME | KIND/NAME]",
		Short: "Show which version of each release runs on which clusters",
		Long: `Shows releases against clusters, with the commit or the chart version that is running. Clusters that
run the same share a column. "(lags)" marks those that do not have the chart, files, values or options
that are declared for them. Past six columns, each release gets a list instead. HelmCharts are shown
on the Cluster fleet-local/local.

With a name it shows the releases of that HelmOp, GitRepo, Bundle or HelmChart.`,
		Example: `  drover versions -n fleet-default
  drover versions -n fleet-default gitrepo/apps -o json`,
		ValidArgsFunction: f.completeKinds("HelmOp", "GitRepo", "Bundle", "HelmChart"),
		RunE:              f.showVersions,
	}
	f.add(cmd)
	return cmd
}

func (f *readFlags) showVersions(cmd *cobra.Command, args []string) error {
	client, err := f.connect()
	if err != nil {
		return err
	}
	view := live.NewView(cmd.Context(), client)
	bundles, err := f.bundlesNamed(view, args)
	if err != nil {
		return err
	}
	charts, err := f.chartsNamed(view, args, f.scope())
	if err != nil {
		return err
	}
	report, err := inventory.ReadVersions(view, f.scope(), bundles, charts)
	if err != nil {
		return err
	}
	if len(bundles) == 0 && len(charts) > 0 {
		warnIfNoServer(cmd, view, charts[0])
	} else {
		warnIfNoServer(cmd, view, &fleet.Bundle{})
	}
	warn(cmd, "Warning", report.Warnings...)
	if len(report.Releases) == 0 {
		warn(cmd, "Note", "no Bundle or HelmChart was found; -n chooses another namespace, and -A looks in all")
	}
	return f.print(cmd, report)
}

// bundlesNamed returns the Bundles of what the arguments name, or all if there are none.
func (f *readFlags) bundlesNamed(view *live.View, args []string) (bundles []*fleet.Bundle, _ error) {
	name, err := objectName(args)
	if err != nil {
		return nil, err
	}
	if name == "" {
		return live.List[fleet.Bundle](view, f.scope())
	}
	objects, err := view.Find(f.scope(), name)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		found, err := view.Bundles(object)
		if err != nil {
			return nil, err
		}
		bundles = append(bundles, found...)
	}
	return bundles, nil
}

// chartsNamed returns the HelmCharts that the arguments name, or those of a namespace if there are none.
func (f *readFlags) chartsNamed(view *live.View, args []string, namespace string) ([]*helmv1.HelmChart, error) {
	if len(args) == 0 {
		return inventory.ReadHelmCharts(view, namespace)
	}
	objects, err := view.Find(f.scope(), strings.Join(args, "/"))
	var charts []*helmv1.HelmChart
	for _, object := range objects {
		if chart, isChart := object.(*helmv1.HelmChart); isChart {
			charts = append(charts, chart)
		}
	}
	return charts, err
}

// showCluster is "drover status --cluster".
func (f *readFlags) showCluster(cmd *cobra.Command, args []string, name string) error {
	if name == "" {
		return errors.New("--cluster needs the name of a Cluster")
	}
	client, err := f.connect()
	if err != nil {
		return err
	}
	view := live.NewView(cmd.Context(), client)
	cluster, err := f.findCluster(view, name)
	if err != nil {
		return err
	}
	report, err := inventory.ReadCluster(view, cluster)
	if err != nil {
		return err
	}
	if len(args) > 0 {
		bundles, err := f.bundlesNamed(view, args)
		if err != nil {
			return err
		}
		report.Releases = slices.DeleteFunc(report.Releases, func(r inventory.Installed) bool {
			return !slices.ContainsFunc(bundles, func(b *fleet.Bundle) bool { return live.RefOf(b) == r.Bundle })
		})
	}
	if inventory.IsLocal(cluster) {
		charts, err := f.chartsNamed(view, args, cluster.Namespace)
		if err != nil {
			return err
		}
		report.AddHelmCharts(charts)
	}
	warnIfNoServer(cmd, view, cluster)
	return f.print(cmd, report)
}

// findCluster takes NAME or NAMESPACE/NAME.
func (f *readFlags) findCluster(view *live.View, name string) (*fleet.Cluster, error) {
	namespace, bare, qualified := strings.Cut(name, "/")
	if !qualified {
		namespace, bare = f.scope(), name
	}
	if namespace == "" {
		clusters, err := live.List[fleet.Cluster](view, "")
		if err != nil {
			return nil, err
		}
		cluster, err := live.Cluster(clusters, bare)
		if err == nil && slices.ContainsFunc(clusters, func(c *fleet.Cluster) bool { return c != cluster && c.Name == bare }) {
			err = fmt.Errorf("several namespaces have a Cluster %q: choose one with -n", bare)
		}
		return cluster, err
	}
	object, err := action.Resolve(view, namespace, bare, "Cluster")
	cluster, _ := object.(*fleet.Cluster)
	return cluster, err
}
