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

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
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
	// unknown says what the user may not read.
	unknown []string
	// declaredOnly says that the pairs start from what is declared, since the deployments could not be read.
	declaredOnly bool
	// rotated are its copies that will have a Rotation, also on the clusters where nothing else changes.
	rotated []rotatedCopy
	err     error
}

// pair is one cluster's release before and after. Either may be nil.
type pair struct {
	// cluster is namespace/name, and empty for a HelmChart.
	cluster       string
	before, after *preview.Release
	// bd or chart is what the management cluster has stored for it.
	bd    *fleet.BundleDeployment
	chart *helmv1.HelmChart
	// beforeUnknown says that there is a release, and that it could not be worked out.
	beforeUnknown bool
	// awaitsSource says that a source is missing, so that the release keeps its old copies.
	awaitsSource bool
	notes        []string
	err          error
}

// planner collects the releases that a request can change, each as it is and as it would be.
type planner struct {
	*preview.Previewer
	request   Request
	subjects  []*subject
	warnings  []string
	notifiers []Notifier
}

// Make plans a request. An error that concerns one release or one cluster is in
// the Plan, and does not hide the others.
func Make(p *preview.Previewer, request Request) (*Plan, error) {
	m := &planner{Previewer: p, request: request}
	if request.Build != nil {
		if err := m.addBuild(request.Build, request.Delete); err != nil {
			return nil, err
		}
	}
	var namespaces []string
	for _, object := range request.Objects {
		handled, err := m.addObject(object)
		if err != nil {
			return nil, err
		}
		if !handled {
			// A Namespace has none of its own, and can change the releases of any.
			namespaces = append(namespaces, object.GetNamespace())
		}
	}
	if slices.Sort(namespaces); len(namespaces) > 0 && namespaces[0] == "" {
		namespaces = namespaces[:1]
	}
	for _, namespace := range slices.Compact(namespaces) {
		if err := m.addAffectedIn(namespace); live.IsUnread(err) {
			m.warnings = append(m.warnings, fmt.Sprintf("more releases may be affected: %v", err))
		} else if err != nil {
			return nil, err
		}
	}
	plan, err := compare(p.Before(), m.subjects, request.KubeVersion)
	if err != nil {
		return nil, err
	}
	if plan.Rotations, err = planRotations(p, request, m.subjects); err != nil {
		return nil, err
	}
	plan.Warnings, plan.Notifiers = m.warnings, m.notifiers
	plan.Changes = plan.summary() != ""
	if err := plan.Err(); err != nil {
		plan.Error = err.Error()
	}
	return plan, nil
}

// add pairs the releases of a HelmOp, a Bundle or a HelmChart, unless it is planned already.
func (m *planner) add(ref live.Ref, indirect bool) {
	if slices.ContainsFunc(m.subjects, func(s *subject) bool { return s.ref == ref }) {
		return
	}
	s := &subject{ref: ref, indirect: indirect}
	m.subjects = append(m.subjects, s)
	if ref.Kind == "HelmChart" {
		s.err = s.pairHelmChart(m.Previewer, m.request.ControllerName)
	} else {
		s.err = s.pairDeployments(m.Previewer)
	}
}

func (m *planner) addObject(object metav1.Object) (handled bool, err error) {
	ref := live.RefOf(object)
	if m.request.Delete {
		stored, err := m.Base.Object(live.KindOf(object), ref.Namespace, ref.Name)
		if stored == nil && err == nil {
			m.warnings = append(m.warnings, ref.String()+" does not exist, so there is nothing to delete")
		}
		if live.IsUnread(err) {
			m.subjects = append(m.subjects, &subject{ref: ref, err: err})
			return true, nil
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
		m.add(ref, false)
	case *drover.Notifier:
		n, err := planNotifier(m.Previewer, ref)
		if n.Action != "" {
			m.notifiers = append(m.notifiers, n)
		}
		return true, err
	case *fleet.GitRepo:
		return true, m.addGitRepo(o)
	case *helmv1.HelmChart, *helmv1.HelmChartConfig:
		ref.Kind = "HelmChart"
		m.add(ref, false)
	default:
		return false, nil
	}
	return true, nil
}

func (m *planner) deleteAllIn(namespace string) error {
	objects, _, err := m.Base.Declared(namespace)
	for _, object := range objects {
		m.View.Delete(object)
		_, failure := m.addObject(object)
		err = cmp.Or(err, failure)
	}
	return err
}

func (m *planner) addGitRepo(repo *fleet.GitRepo) error {
	build := &preview.Build{Namespace: repo.Namespace, Name: repo.Name, Whole: true}
	if !m.request.Delete {
		if local := m.request.Build; local != nil && local.Name == repo.Name && local.Namespace == repo.Namespace {
			return nil
		}
		var err error
		if build, err = m.GitRepo(repo); err != nil {
			m.subjects = append(m.subjects, &subject{ref: live.RefOf(repo), err: err})
			return nil
		}
	}
	return m.addBuild(build, false)
}

func (m *planner) addBuild(build *preview.Build, deleting bool) error {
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
		m.add(live.RefOf(bundle), false)
	}
	return nil
}

// addAffectedIn adds the releases that a changed Secret, Cluster, group, Policy or Rotation in
// a namespace may change.
func (m *planner) addAffectedIn(namespace string) error {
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
				m.add(live.RefOf(bundle), true)
			}
		}
		ops, err := live.List[fleet.HelmOp](m.View, namespace)
		if err != nil {
			return err
		}
		for _, op := range ops {
			m.add(live.RefOf(op), true)
		}
	}
	charts, err := live.List[helmv1.HelmChart](m.View, namespace)
	for _, chart := range charts {
		m.add(live.RefOf(chart), true)
	}
	return err
}

func (p *pair) setBeforeUnknown(cause error) {
	p.before, p.beforeUnknown = nil, true
	p.notes = append(p.notes,
		fmt.Sprintf("what runs now cannot be worked out, so objects are compared by name only: %v", cause))
}

// sameResult reports whether a release is the same before and after, or fails the same.
func sameResult(before *preview.Release, errBefore error, after *preview.Release, errAfter error) bool {
	return fmt.Sprint(errBefore) == fmt.Sprint(errAfter) && fingerprint(before) == fingerprint(after)
}

func fingerprint(r *preview.Release) string {
	if r == nil {
		return ""
	}
	parts := []string{r.Revision(), string(r.Settings)}
	for _, c := range r.Copies {
		parts = append(parts, c.Object().Fingerprint(), fmt.Sprint(c.From, c.Err))
	}
	return strings.Join(parts, "\n")
}
