package release

import (
	"context"
	"maps"

	helmaction "helm.sh/helm/v3/pkg/action"
	helmchart "helm.sh/helm/v3/pkg/chart"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// loadChart returns the chart, with its values checked, and the objects in its crds directories.
func (d *Desired) loadChart(ctx context.Context) (Chart, []item, error) {
	chart, err := d.Load(ctx)
	if err != nil {
		return chart, nil, &loadError{err}
	}
	if chart.Metadata.Type == "library" {
		return chart, nil, fault.Permanent("%s is a library chart, which cannot be installed", chart.Name())
	}
	if err := d.checkDependencies(ctx, chart.Chart); err != nil {
		return chart, nil, err
	}
	if len(d.ChartAnnotations) > 0 {
		d.annotated(chart.Chart)
	}
	validate := !d.SkipSchemaValidation && hasSchema(chart.Chart)
	if !validate && len(chart.CRDObjects()) == 0 {
		return chart, nil, nil
	}

	shared, given := d.split(chart.Chart)
	objects, err := checking.Call(ctx, shared, checkInput{Given: given, Validate: validate}, nil)
	var crds []item
	for _, object := range objects {
		crds = append(crds, newItem(object.Content, object.Source))
	}
	return chart, crds, err
}

// annotated returns a chart with the annotations that its record is to have.
func (d *Desired) annotated(c *helmchart.Chart) *helmchart.Chart {
	annotations := map[string]string{}
	maps.Copy(annotations, c.Metadata.Annotations)
	maps.Copy(annotations, d.ChartAnnotations)
	c.Metadata.Annotations = annotations
	return c
}

// checkDependencies refuses a chart that lacks a subchart, unless the values disable that one.
func (d *Desired) checkDependencies(ctx context.Context, c *helmchart.Chart) error {
	if helmaction.CheckDependencies(c, c.Metadata.Dependencies) == nil {
		return nil
	}
	shared, given := d.split(c)
	changes, err := enabling.Call(ctx, shared, given, nil)
	if err != nil {
		return err
	}
	enabled := changes.apply(c)
	if err := helmaction.CheckDependencies(enabled, enabled.Metadata.Dependencies); err != nil {
		return fault.Permanent("the chart lacks dependencies: %w", err)
	}
	return nil
}

// loadEnabled returns the chart as Helm records it: with the defaults of the subcharts that the values
// enable among its own. Of those subcharts it has only the names.
func (d *Desired) loadEnabled(ctx context.Context) (Chart, error) {
	chart, err := d.Load(ctx)
	if err != nil {
		return chart, &loadError{err}
	}
	shared, given := d.split(chart.Chart)
	enabled, err := enabling.Call(ctx, shared, given, nil)
	chart.Chart = enabled.apply(chart.Chart)
	return chart, err
}
