package helmchart

import (
	"context"
	"errors"
	"reflect"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	plan "github.com/drover-io/drover/pkg/internal/release/helmchart"
	"github.com/drover-io/drover/pkg/internal/source"
)

// download runs load until the HelmChart, its Config or its login changes, and then returns errOvertaken.
// The source's warnings become Events.
func (c *controller) download(ctx context.Context, in plan.Inputs, load func(context.Context) (release.Chart, error)) (release.Chart, error) {
	ctx = source.WithWarnings(ctx, func(message string) {
		c.Recorder.Event(in.Chart, corev1.EventTypeWarning, source.ReasonDigestMismatch, message)
	})
	// A source that cannot be read is the zero value, which differs too.
	used, _ := in.Source()
	chart, err := work.Until(ctx, func() bool {
		now, config := c.charts.Cached(in.Chart.Namespace, in.Chart.Name), c.configs.Cached(in.Chart.Namespace, in.Chart.Name)
		if now == nil || now.DeletionTimestamp != nil || c.ignores(now) || editionOf(now, config) != editionOf(in.Chart, in.Config) {
			return true
		}
		from, _ := c.inputs(in.Chart, in.Config).Source()
		return !reflect.DeepEqual(from.Access, used.Access)
	}, load)
	if errors.Is(err, work.ErrObsolete) {
		err = errOvertaken
	}
	return chart, err
}
