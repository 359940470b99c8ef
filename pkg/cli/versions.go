package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	clustercontroller "github.com/drover-io/drover/pkg/internal/controllers/cluster"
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
	view, err := f.view(cmd.Context())
	if err != nil {
		return err
	}
	bundles, charts, err := f.releasesNamed(view, args)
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

// releasesNamed returns the Bundles and HelmCharts of what the arguments name, or all if there are none.
func (f *readFlags) releasesNamed(view *live.View, args []string) (
	bundles []*fleet.Bundle, charts []*helmv1.HelmChart, _ error,
) {
	name, err := objectName(args)
	if err != nil {
		return nil, nil, err
	}
	if name == "" {
		if bundles, err = live.List[fleet.Bundle](view, f.scope()); err == nil {
			charts, err = inventory.ReadHelmCharts(view, f.scope())
		}
		return bundles, charts, err
	}
	objects, err := view.Find(f.scope(), name)
	for _, object := range objects {
		if chart, isChart := object.(*helmv1.HelmChart); isChart {
			charts = append(charts, chart)
		}
		found, err := view.Bundles(object)
		if err != nil {
			return nil, nil, err
		}
		bundles = append(bundles, found...)
	}
	return bundles, charts, err
}

// showCluster is "drover status --cluster".
func (f *readFlags) showCluster(cmd *cobra.Command, args []string, name string) error {
	if name == "" {
		return errors.New("--cluster needs the name of a Cluster")
	}
	view, err := f.view(cmd.Context())
	if err != nil {
		return err
	}
	cluster, err := f.findCluster(view, name)
	if err != nil {
		return err
	}
	report, err := inventory.ReadCluster(view, cluster)
	if err != nil {
		return err
	}
	var charts []*helmv1.HelmChart
	if len(args) > 0 {
		var bundles []*fleet.Bundle
		bundles, charts, err = f.releasesNamed(view, args)
		report.Releases = slices.DeleteFunc(report.Releases, func(r inventory.Installed) bool {
			return !slices.ContainsFunc(bundles, func(b *fleet.Bundle) bool { return live.RefOf(b) == r.Bundle })
		})
	} else if clustercontroller.IsLocal(cluster) {
		charts, err = inventory.ReadHelmCharts(view, cluster.Namespace)
	}
	if err != nil {
		return err
	}
	if clustercontroller.IsLocal(cluster) {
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
		sameName := func(c *fleet.Cluster) bool { return c != cluster && c.Name == bare }
		if err == nil && slices.ContainsFunc(clusters, sameName) {
			err = fmt.Errorf("several namespaces have a Cluster %q: choose one with -n", bare)
		}
		return cluster, err
	}
	object, err := action.Resolve(view, namespace, bare, "Cluster")
	cluster, _ := object.(*fleet.Cluster)
	return cluster, err
}
