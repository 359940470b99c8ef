package plan

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	controller "github.com/drover-io/drover/pkg/internal/controllers/helmchart"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// pairHelmChart pairs what a HelmChart has deployed with what it would.
func (s *subject) pairHelmChart(previewer *preview.Previewer, controllerName string) error {
	stored, err := live.Get[helmv1.HelmChart](previewer.Base, s.ref.Namespace, s.ref.Name)
	wanted, errWanted := live.Get[helmv1.HelmChart](previewer.View, s.ref.Namespace, s.ref.Name)
	if err := cmp.Or(err, errWanted); err != nil {
		return err
	}
	if stored == nil && wanted == nil {
		s.notes = []string{"there is no such HelmChart, so its HelmChartConfig has no effect"}
		return nil
	}
	if reason := ignored(stored, wanted, controllerName); reason != "" {
		if !s.indirect {
			s.notes = []string{"the server ignores it: " + reason}
		}
		return nil
	}
	p := &pair{chart: stored}
	for _, c := range cmp.Or(stored, &helmv1.HelmChart{}).Status.Conditions {
		if c.Type == controller.ConditionHeld && c.Status == corev1.ConditionTrue {
			p.notes = append(p.notes, "this is what Drover would do, but "+c.Message)
		}
	}
	var errBefore error
	if stored != nil && !helmchart.IsUnmanaged(stored) {
		p.before, errBefore = previewer.RunningHelmChart(stored)
	}
	if wanted != nil {
		p.after, p.err = previewer.HelmChart(wanted)
	}
	if s.indirect && sameResult(p.before, errBefore, p.after, p.err) {
		return nil
	}
	deployed := stored != nil && (stored.Status.Revision > 0 || stored.Status.JobName != "")
	switch {
	case deployed && errBefore != nil:
		p.setBeforeUnknown(errBefore)
	case !deployed && !sameResult(p.before, errBefore, p.after, p.err):
		p.before = nil
	}
	if wanted != nil && p.err == nil {
		p.err = checkNamespace(previewer.View, wanted)
	}
	s.pairs = []*pair{p}
	return nil
}

// ignored says why the server would not act on a HelmChart's change.
func ignored(stored, wanted *helmv1.HelmChart, controllerName string) string {
	chart := cmp.Or(wanted, stored)
	if owner := preview.OtherManager(chart, controllerName); owner != "" {
		return fmt.Sprintf("it is managed by %q; if the server runs under that name, add --controller-name %[1]s", owner)
	}
	if wanted == nil && !helmchart.IsUnmanaged(stored) {
		// A spec that was emptied still takes its release along.
		return ""
	}
	return preview.Ignored(chart)
}

// checkNamespace returns the server's error for a targetNamespace that nothing creates.
func checkNamespace(view *live.View, chart *helmv1.HelmChart) error {
	missing := helmchart.CheckMissingNamespace(chart)
	if missing == nil {
		return nil
	}
	// A user who may not read namespaces is not told that it is missing.
	if namespace, err := live.Get[corev1.Namespace](view, "", helmchart.Namespace(chart)); namespace == nil && err == nil {
		return missing
	}
	return nil
}
