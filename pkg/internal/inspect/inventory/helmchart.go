package inventory

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/overview"
)

// local is the Cluster that stands for the management cluster, where HelmCharts run.
var local = place{"fleet-local", "local"}

// ReadHelmCharts returns those of a namespace that the user may list. The local Cluster's workspace has them all.
func ReadHelmCharts(view *live.View, namespace string) ([]*helmv1.HelmChart, error) {
	if namespace == local.namespace {
		if charts, err := live.List[helmv1.HelmChart](view, ""); !apierrors.IsForbidden(err) {
			return charts, err
		}
	}
	return live.ListIfAllowed[helmv1.HelmChart](view, namespace)
}

// AddHelmCharts completes the report of the local Cluster.
func (c *Cluster) AddHelmCharts(charts []*helmv1.HelmChart) {
	for _, chart := range charts {
		c.Releases = append(c.Releases, installedOf(chart))
	}
}

func installedOf(chart *helmv1.HelmChart) Installed {
	item := overview.ItemOf(chart)
	installed := Installed{Bundle: item.Ref, Owner: item.Ref, State: fleet.NotReady, Message: item.Message}
	switch {
	case item.Ready:
		installed.State = fleet.Ready
	case item.Failed:
		installed.State, installed.Behind = fleet.ErrApplied, true
	case item.State == string(fleet.Pending):
		installed.State, installed.Behind = fleet.Pending, true
	}
	installed.Version, installed.NotInstalled = chart.Status.Version, chart.Status.Revision == 0
	installed.Leaving = chart.DeletionTimestamp != nil
	return installed
}

func chartRow(chart *helmv1.HelmChart) declared {
	installed := installedOf(chart)
	return declared{ref: installed.Bundle, owner: installed.Owner, running: []fleet.RunningGroup{{
		Running: installed.Running, State: installed.State, Count: 1,
		Clusters: []string{local.namespace + "/" + local.name},
	}}}
}
