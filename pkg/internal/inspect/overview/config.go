package overview

import (
	"fmt"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// AwaitConfig withdraws Ready from a HelmChart's item while its status is not about the present HelmChartConfig.
// An edit of the Config changes nothing in the HelmChart until the server has seen it.
func (item *Item) AwaitConfig(view *live.View, chart *helmv1.HelmChart) error {
	if !item.Ready {
		return nil
	}
	config, err := live.Get[helmv1.HelmChartConfig](view, chart.Namespace, chart.Name)
	switch exists := config != nil && config.DeletionTimestamp == nil; {
	case err != nil:
		return err
	case exists && (config.UID != chart.Status.ConfigUID || config.Generation != chart.Status.ConfigGeneration):
		item.Message = fmt.Sprintf("generation %d of its HelmChartConfig is not deployed yet", config.Generation)
	case !exists && chart.Status.ConfigUID != "":
		item.Message = "the deletion of its HelmChartConfig is not deployed yet"
	default:
		return nil
	}
	item.Ready, item.State, item.Deployments = false, string(fleet.Pending), "0/1"
	return nil
}
