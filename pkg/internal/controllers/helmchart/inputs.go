package helmchart

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
	"github.com/drover-io/drover/pkg/internal/source"
)

// errOutdated ends a run whose inputs were edited meanwhile. The edit's own event starts the next.
var errOutdated = errors.New("the HelmChart or its Config has changed")

type chartClient = clients.Kind[*helmv1.HelmChart, *helmv1.HelmChartList]

// objects reads the HelmCharts and Configs that this controller serves, and tells when a run's copy is outdated.
type objects struct {
	options Options
	charts  *chartClient
	configs *clients.Kind[*helmv1.HelmChartConfig, *helmv1.HelmChartConfigList]
	reader  desired.Reader
	cluster helmchart.Cluster
}

func (o objects) claimedByOther(chart *helmv1.HelmChart) bool {
	return helmchart.OtherManager(chart, o.options.ControllerName) != ""
}

func (o objects) ignores(chart *helmv1.HelmChart) bool {
	return helmchart.IsUnmanaged(chart) || o.claimedByOther(chart)
}

// configOf returns the Config that applies to a chart, or nil.
func (o objects) configOf(chart *helmv1.HelmChart) *helmv1.HelmChartConfig {
	if config := o.configs.Cached(chart.Namespace, chart.Name); config != nil && config.DeletionTimestamp == nil {
		return config
	}
	return nil
}

func (o objects) read(chart *helmv1.HelmChart, config *helmv1.HelmChartConfig) helmchart.Inputs {
	in, _ := helmchart.Read(o.reader, o.cluster, chart, config) // Reading a cache cannot fail.
	return in
}

// outdated reports whether the caches show that the HelmChart or its Config has been edited or deleted since in was read.
func (o objects) outdated(in helmchart.Inputs) bool {
	now := o.charts.Cached(in.Chart.Namespace, in.Chart.Name)
	if now == nil || now.DeletionTimestamp != nil || now.UID != in.Chart.UID || now.Generation > in.Chart.Generation {
		return true
	}
	return generationsOf(in.Chart, o.configOf(now)) != generationsOf(in.Chart, in.Config)
}

// stillDeclare reports whether chart and config are served, and have the specs that in was read from.
func (o objects) stillDeclare(in helmchart.Inputs, chart *helmv1.HelmChart, config *helmv1.HelmChartConfig) bool {
	return chart != nil && chart.DeletionTimestamp == nil && !o.ignores(chart) &&
		generationsOf(chart, config) == generationsOf(in.Chart, in.Config)
}

// confirm asks the API server whether the inputs are current. The two kinds
// have separate watches, and one that lags would pair a new spec with an old one.
func (o objects) confirm(in helmchart.Inputs) error {
	chart, err := o.charts.Get(in.Chart.Namespace, in.Chart.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return errOutdated
	case err != nil:
		return fmt.Errorf("reading the HelmChart: %w", err)
	}
	config, err := o.configs.Get(chart.Namespace, chart.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		config = nil
	case err != nil:
		return fmt.Errorf("reading the HelmChartConfig: %w", err)
	}
	if !o.stillDeclare(in, chart, config) {
		return errOutdated
	}
	return nil
}

type loadFunc = func(context.Context) (release.Chart, error)

// download runs load until the HelmChart, its Config or its login changes, and then returns errOutdated.
func (o objects) download(ctx context.Context, in helmchart.Inputs, used source.Access, load loadFunc) (release.Chart, error) {
	chart, err := work.Until(ctx, func() bool {
		if !o.stillDeclare(in, o.charts.Cached(in.Chart.Namespace, in.Chart.Name), o.configOf(in.Chart)) {
			return true
		}
		// A source that cannot be read is the zero value, which differs too.
		now, _ := o.read(in.Chart, in.Config).Source()
		return !reflect.DeepEqual(now.Access, used)
	}, load)
	if errors.Is(err, work.ErrObsolete) {
		err = errOutdated
	}
	return chart, err
}
