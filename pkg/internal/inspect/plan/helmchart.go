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

func (m *planner) pairHelmChart(s *subject) {
	if s == nil {
		return
	}
	stored, err := live.Get[helmv1.HelmChart](m.Base, s.ref.Namespace, s.ref.Name)
	wanted, errWanted := live.Get[helmv1.HelmChart](m.View, s.ref.Namespace, s.ref.Name)
	if s.err = cmp.Or(err, errWanted); s.err != nil {
		return
	}
	if stored == nil && wanted == nil {
		s.notes = []string{"there is no such HelmChart, so its HelmChartConfig has no effect"}
		return
	}
	if reason := m.ignored(stored, wanted); reason != "" {
		if !s.indirect {
			s.notes = []string{"the server ignores it: " + reason}
		}
		return
	}
	p := &pair{chart: stored}
	for _, c := range cmp.Or(stored, &helmv1.HelmChart{}).Status.Conditions {
		if c.Type == controller.ConditionHeld && c.Status == corev1.ConditionTrue {
			p.notes = append(p.notes, "this is what Drover would do, but "+c.Message)
		}
	}
	var errBefore error
	if stored != nil && !helmchart.IsUnmanaged(stored) {
		p.before, errBefore = m.RunningHelmChart(stored)
	}
	if wanted != nil {
		p.after, p.err = m.HelmChart(wanted)
	}
	if s.indirect && sameResult(p.before, errBefore, p.after, p.err) {
		return
	}
	deployed := stored != nil && (stored.Status.Revision > 0 || stored.Status.JobName != "")
	switch {
	case deployed && errBefore != nil:
		p.setBeforeUnknown(errBefore)
	case !deployed && !sameResult(p.before, errBefore, p.after, p.err):
		p.before = nil
	}
	if wanted != nil && p.err == nil {
		p.err = checkNamespace(m.View, wanted)
	}
	s.pairs = []*pair{p}
}

// ignored says why the server would not act on a HelmChart's change.
func (m *planner) ignored(stored, wanted *helmv1.HelmChart) string {
	chart := cmp.Or(wanted, stored)
	if owner := preview.OtherManager(chart, m.controllerName); owner != "" {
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
