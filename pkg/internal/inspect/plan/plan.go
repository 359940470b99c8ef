// Package plan is "drover diff": what applying or deleting some objects would do to
// every cluster.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	controller "github.com/drover-io/drover/pkg/internal/controllers/helmchart"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// Request is a change to the management cluster. The Previewer's View shows it done.
type Request struct {
	// Objects are those of the files, and Build the Bundles of local folders.
	Objects []metav1.Object
	Build   *preview.Build
	Delete  bool
	// ControllerName is the server's, or empty for the default.
	ControllerName string
	// KubeVersion is what charts are told that they run on.
	KubeVersion string
}

// subject is one release, over all its clusters.
type subject struct {
	ref live.Ref
	// indirect subjects are not in the request, and count only where it changes them.
	indirect bool
	pairs    []*pair
	notes    []string
	err      error
}

// pair is one cluster's release before and after. Either may be nil.
type pair struct {
	// cluster is namespace/name, and empty for a HelmChart.
	cluster       string
	before, after *preview.Release
	// bd or chart is what the management cluster has stored for it.
	bd    *fleet.BundleDeployment
	chart *helmv1.HelmChart
	// blind says that there is a release, and that it could not be worked out.
	blind bool
	// waits says that a source is missing, so that the release keeps its old copies.
	waits bool
	notes []string
	err   error
}

type planner struct {
	*preview.Previewer
	controllerName string
	subjects       []*subject
	warnings       []string
	// remaining holds, by namespace and name, the Clusters that there will be.
	remaining map[string]map[string]bool
}

// Make plans a request. An error that concerns one release or one cluster is in
// the Plan, and does not hide the others.
func Make(p *preview.Previewer, request Request) (*Plan, error) {
	m := &planner{Previewer: p, controllerName: request.ControllerName, remaining: map[string]map[string]bool{}}
	if request.Build != nil {
		if err := m.build(request.Build, request.Delete); err != nil {
			return nil, err
		}
	}
	var namespaces []string
	for _, object := range request.Objects {
		handled, err := m.object(object, request)
		if err != nil {
			return nil, err
		}
		if !handled {
			namespaces = append(namespaces, reach(object))
		}
	}
	if slices.Sort(namespaces); len(namespaces) > 0 && namespaces[0] == "" {
		namespaces = namespaces[:1]
	}
	for _, namespace := range slices.Compact(namespaces) {
		if err := m.bystanders(namespace); err != nil {
			return nil, err
		}
	}
	return m.compare(request.KubeVersion)
}

// reach is the namespace whose releases an object can change, or "" for any.
func reach(object metav1.Object) string {
	if _, isNamespace := object.(*corev1.Namespace); isNamespace {
		return ""
	}
	return object.GetNamespace()
}

// add returns nil for a release that is planned already.
func (m *planner) add(ref live.Ref, indirect bool) *subject {
	if slices.ContainsFunc(m.subjects, func(s *subject) bool { return s.ref == ref }) {
		return nil
	}
	m.subjects = append(m.subjects, &subject{ref: ref, indirect: indirect})
	return m.subjects[len(m.subjects)-1]
}

func (m *planner) object(object metav1.Object, request Request) (handled bool, err error) {
	ref := live.RefOf(object)
	if request.Delete {
		stored, err := m.Base.Object(live.KindOf(object), ref.Namespace, ref.Name)
		if stored == nil && err == nil {
			m.warnings = append(m.warnings, ref.String()+" does not exist, so there is nothing to delete")
		}
		if stored == nil {
			return true, err
		}
		if _, isNamespace := stored.(*corev1.Namespace); isNamespace {
			return true, m.deleteAllIn(ref.Name)
		}
	}
	switch o := object.(type) {
	case *fleet.HelmOp, *fleet.Bundle:
		m.fleet(m.add(ref, false))
	case *fleet.GitRepo:
		return true, m.gitRepo(o, request)
	case *helmv1.HelmChart, *helmv1.HelmChartConfig:
		ref.Kind = "HelmChart"
		m.helmChart(m.add(ref, false))
	default:
		return false, nil
	}
	return true, nil
}

func (m *planner) deleteAllIn(namespace string) error {
	objects, _, err := m.Base.Declared(namespace)
	for _, object := range objects {
		m.View.Delete(object)
		_, failure := m.object(object, Request{Delete: true})
		err = cmp.Or(err, failure)
	}
	return err
}

func (m *planner) gitRepo(repo *fleet.GitRepo, request Request) error {
	if local := request.Build; local != nil && local.Name == repo.Name && local.Namespace == repo.Namespace {
		return nil
	}
	build := &preview.Build{Namespace: repo.Namespace, Name: repo.Name, Whole: true}
	if !request.Delete {
		var err error
		if build, err = m.GitRepo(repo); err != nil {
			m.subjects = append(m.subjects, &subject{ref: live.RefOf(repo), err: err})
			return nil
		}
	}
	return m.build(build, false)
}

func (m *planner) build(build *preview.Build, deleting bool) error {
	m.warnings = append(m.warnings, build.Warnings...)
	var bundles []*fleet.Bundle
	if build.Whole && !deleting {
		var err error
		if bundles, err = live.List[fleet.Bundle](m.Base, build.Namespace, fleet.LabelRepo, build.Name); err != nil {
			return err
		}
	}
	for _, bundle := range bundles {
		m.View.Delete(bundle)
	}
	for _, bundle := range build.Bundles {
		if m.View.Put(bundle); deleting {
			m.View.Delete(bundle)
		}
	}
	for _, bundle := range slices.Concat(build.Bundles, bundles) {
		m.fleet(m.add(live.RefOf(bundle), false))
	}
	return nil
}

// bystanders adds the releases that a changed Secret, Cluster, group or Policy in
// a namespace may change.
func (m *planner) bystanders(namespace string) error {
	namespaces := []string{namespace}
	// Only a mapping lets a Bundle target the Clusters of another namespace. A
	// tenant may not list them all, and then has no say in those Bundles either.
	mappings, _ := live.List[fleet.BundleNamespaceMapping](m.View, "")
	for _, mapping := range mappings {
		namespaces = append(namespaces, mapping.Namespace)
	}
	for _, namespace := range namespaces {
		bundles, err := live.List[fleet.Bundle](m.View, namespace)
		if err != nil {
			return err
		}
		for _, bundle := range slices.DeleteFunc(bundles, live.IsFleetAgent) {
			if bundle.Labels[fleet.LabelHelmOp] == "" {
				m.fleet(m.add(live.RefOf(bundle), true))
			}
		}
		ops, err := live.List[fleet.HelmOp](m.View, namespace)
		if err != nil {
			return err
		}
		for _, op := range ops {
			m.fleet(m.add(live.RefOf(op), true))
		}
	}
	charts, err := live.List[helmv1.HelmChart](m.View, namespace)
	for _, chart := range charts {
		m.helmChart(m.add(live.RefOf(chart), true))
	}
	return err
}

func (m *planner) helmChart(s *subject) {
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
	if stored != nil && heldOff(stored) != "" {
		p.notes = append(p.notes, "this is what Drover would do, but "+heldOff(stored))
	}
	var errBefore error
	if stored != nil && !helmchart.IsUnmanaged(stored) {
		p.before, errBefore = m.RunningHelmChart(stored)
	}
	if wanted != nil {
		p.after, p.err = m.HelmChart(wanted)
	}
	if s.indirect && alike(p.before, errBefore, p.after, p.err) {
		return
	}
	deployed := stored != nil && (stored.Status.Revision > 0 || stored.Status.JobName != "")
	switch {
	case deployed && errBefore != nil:
		p.cannotSee(errBefore)
	case !deployed && !alike(p.before, errBefore, p.after, p.err):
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

func (p *pair) cannotSee(cause error) {
	p.before, p.blind = nil, true
	p.notes = append(p.notes, fmt.Sprintf("what runs now cannot be worked out, so objects are compared by name only: %v", cause))
}

// alike reports whether a release is the same before and after, or fails the same.
func alike(before *preview.Release, errBefore error, after *preview.Release, errAfter error) bool {
	return fmt.Sprint(errBefore) == fmt.Sprint(errAfter) && fingerprint(before) == fingerprint(after)
}

func fingerprint(r *preview.Release) string {
	if r == nil {
		return ""
	}
	parts := []string{r.Revision(), string(r.Settings)}
	for _, c := range r.Copies {
		parts = append(parts, c.Object().Fingerprint(), fmt.Sprint(c.Err))
	}
	return strings.Join(parts, "\n")
}

// checkNamespace returns the server's error for a targetNamespace that nothing creates.
func checkNamespace(view *live.View, chart *helmv1.HelmChart) error {
	missing := helmchart.CheckMissingNamespace(chart)
	if missing == nil {
		return nil
	}
	// A user who may not read namespaces is not told that it is missing.
	if namespace, err := view.Reader().Namespace(helmchart.Namespace(chart)); namespace == nil && err == nil {
		return missing
	}
	return nil
}

// heldOff says why the server holds off from a HelmChart, and is empty if it does not.
func heldOff(chart *helmv1.HelmChart) string {
	for _, condition := range chart.Status.Conditions {
		if condition.Type == controller.ConditionHeld && condition.Status == corev1.ConditionTrue {
			return condition.Message
		}
	}
	return ""
}
