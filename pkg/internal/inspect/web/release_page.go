package web

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// releaseHeader is what every tab of a release starts with.
type releaseHeader struct {
	*release
	// Owner is the HelmOp or GitRepo of a Bundle, and Source where the chart or the files come from.
	Owner   link
	Source  string
	Buttons buttons
	Tabs    []tab
}

type tab struct {
	link
	Current bool
}

// releaseTab builds the body of one tab.
type releaseTab struct {
	name  string
	build func(request, releaseHeader) (page, error)
	// manyClusters says that a HelmChart, which is for its own cluster, does not have the tab.
	manyClusters bool
}

var releaseTabs = []releaseTab{
	{"Rollout", rolloutTab, false}, {"Clusters", clustersTab, true}, {"History", historyTab, false},
	{"Objects", objectsTab, true}, {"Events", eventsTab, false}, {"Values", valuesTab, false},
}

func releasePage(r request) (page, error) {
	object, err := r.object("HelmOp", "GitRepo", "HelmChart", "Bundle")
	if err != nil {
		return page{}, err
	}
	h := releaseHeader{release: readRelease(r.view, object, r.clusters)}
	// A user who may not read the owner has the Bundle alone.
	owner, _ := action.Declaring(r.view, object)
	if h.Source, h.Buttons = h.source(), r.releaseButtons(h.release, owner); owner != object {
		h.Owner = linkTo(live.RefOf(owner))
	}
	var chosen releaseTab
	for i, t := range releaseTabs {
		if t.manyClusters && h.Kind == "HelmChart" {
			continue
		}
		word := strings.ToLower(t.name)
		if i == 0 {
			word = ""
		}
		shown := tab{link{t.name, strings.TrimSuffix(h.Link.Path+"/"+word, "/")}, word == r.PathValue("tab")}
		if h.Tabs = append(h.Tabs, shown); shown.Current {
			chosen = t
		}
	}
	if chosen.build == nil {
		return page{}, errNoPage
	}
	p, err := chosen.build(r, h)
	p.Title, p.Section, p.template = h.Name+" · "+chosen.name, "releases", "release-"+strings.ToLower(chosen.name)
	return p, err
}

func (r *release) source() string {
	var parts []string
	switch o := r.object.(type) {
	case *fleet.HelmOp:
		helm := cmp.Or(o.Spec.Helm, &fleet.HelmOptions{})
		parts = []string{helm.Chart, helm.Repo}
	case *fleet.GitRepo:
		parts = []string{cmp.Or(o.Spec.Revision, o.Spec.Branch), o.Spec.Repo}
	case *helmv1.HelmChart:
		parts = []string{o.Spec.Chart, o.Spec.Repo}
	}
	for i, part := range parts {
		parts[i] = redact.URL(part)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " from ")
}

func (r request) releaseButtons(release *release, owner metav1.Object) (list buttons) {
	// What is done to a Bundle's spec is done to its owner, which would otherwise undo it.
	ref := live.RefOf(owner)
	if list = append(list, r.button(syncNow, ref)); release.Kind == "HelmChart" {
		return list
	}
	if !release.Paused {
		list = append(list, r.button(pause, ref))
	}
	if release.Paused || release.Rollback != nil {
		list = append(list, r.button(resume, ref))
		if release.object.GetAnnotations()[fleet.AnnotationRollback] != "" {
			list[len(list)-1] = r.button(resume, release.Ref)
		}
	}
	frozen := release.object
	if live.IsFrozen(owner) || ref.Kind == "HelmOp" && !live.IsFrozen(frozen) {
		frozen = owner
	}
	// A Bundle from Git has a history of its own.
	recorded, _ := action.WithHistory(r.view, release.object)
	return append(list, r.freezeButton(frozen), r.button(rollBack, live.RefOf(recorded)))
}

// releaseRollout is the first tab: what is wrong or waits, and how far each wave has come.
type releaseRollout struct {
	releaseHeader
	Notices  []entry
	Failures []*cause
	Pictures []rolloutPicture
	// Bundles stand in for the Pictures if there are too many.
	Bundles []*release
}

// maxPictures is how many Bundles of a GitRepo are drawn with each of their clusters.
const maxPictures = 3

func rolloutTab(r request, h releaseHeader) (page, error) {
	body := releaseRollout{releaseHeader: h, Notices: slices.Concat(r.decisions(h.release))}
	var failures causes
	failures.addRelease(h.release, nil)
	body.Failures = failures.sorted()
	for _, c := range body.Failures {
		c.Releases = slices.DeleteFunc(c.Releases, func(l link) bool { return l == h.Link })
	}
	body.Notices = append(body.Notices, notices(h.release, body.Failures)...)
	for _, bundle := range h.bundles {
		if len(h.bundles) > maxPictures {
			body.Bundles = append(body.Bundles, readRelease(r.view, bundle, r.clusters))
			continue
		}
		picture := rolloutPicture{Waves: wavesOf(bundle, r.clusters)}
		if len(h.bundles) > 1 {
			picture.Bundle = linkTo(live.RefOf(bundle))
		}
		body.Pictures = append(body.Pictures, picture)
	}
	slices.SortStableFunc(body.Bundles, func(a, b *release) int { return a.Status.compare(b.Status) })
	return page{Body: body}, nil
}

// noteStates are for the conditions that are no failure, and that nothing else on the page stands for.
var noteStates = map[string]tone{
	fleet.ConditionRollbackActive: toneHeld, fleet.ConditionRemoving: toneBusy, fleet.ConditionTargetsMatched: toneIdle,
	fleet.ConditionFrozen: "", fleet.ConditionOffSchedule: "", fleet.ConditionRolloutHeld: "",
	fleet.ConditionRemovalHeld: "", fleet.ConditionReconciling: "",
}

func notices(release *release, failures []*cause) (list []entry) {
	if freeze := release.Waits.Freeze; freeze != nil {
		list = append(list, entry{State: stateFrozen, Text: "Frozen: " + freeze.Message})
	} else if n := release.Waits.Frozen; n > 0 {
		list = append(list, entry{State: stateFrozen, Text: "Frozen on " + count(n, "cluster") + "."})
	}
	if release.Paused {
		list = append(list, entry{State: statePaused, Text: "Paused: changes are staged, and not released."})
	}
	if n := release.Waits.OffSchedule; n > 0 {
		list = append(list, entry{State: stateOffSchedule, Text: "No window is open on " + count(n, "cluster") + "."})
	}
	for _, note := range release.Notes {
		shade, known := noteStates[note.Type]
		said := slices.ContainsFunc(failures, func(c *cause) bool { return c.Message == note.Message })
		if !known {
			shade = toneWarn
		}
		if shade != "" && !said {
			list = append(list, entry{State: state{shade, note.Type}, Text: sentence(note.Message)})
		}
	}
	// What has no clusters has nothing else to say why it is not Ready.
	if len(release.bundles) == 0 && !release.Ready && len(failures) == 0 && release.Message != "" {
		list = append(list, entry{State: release.Status, Text: sentence(release.Message)})
	}
	return list
}

type releaseClusters struct {
	releaseHeader
	Rows []deploymentRow
	// Counted is the number of clusters, before any search.
	Counted int
}

type deploymentRow struct {
	member
	// Bundle is set if the release has several. It is the one of most concern on the cluster.
	Bundle link
}

func clustersTab(r request, h releaseHeader) (page, error) {
	rows := map[string]deploymentRow{}
	for _, bundle := range h.bundles {
		if len(h.bundles) == 1 {
			for _, w := range wavesOf(bundle, r.clusters) {
				for _, m := range w.Members {
					rows[m.ID] = deploymentRow{member: m}
				}
			}
			continue
		}
		name := linkTo(live.RefOf(bundle))
		for _, m := range membersOf(bundle, r.clusters) {
			if have, known := rows[m.ID]; !known || m.State.compare(have.State) < 0 {
				rows[m.ID] = deploymentRow{m, name}
			}
		}
	}
	body, search := releaseClusters{releaseHeader: h, Counted: len(rows)}, r.search()
	for _, row := range rows {
		if search.matches(row.State, row.Behind, nameOf(row.ID), row.Wave, row.Version, row.Bundle.Name) {
			body.Rows = append(body.Rows, row)
		}
	}
	slices.SortFunc(body.Rows, func(a, b deploymentRow) int { return a.compare(b.member) })
	return page{Body: body}, nil
}

type releaseEvents struct {
	releaseHeader
	Events answer[[]*corev1.Event]
}

func eventsTab(r request, h releaseHeader) (page, error) {
	return page{Body: releaseEvents{h, r.eventsOf(h.object)}}, nil
}

// eventsOf returns an object's Events, the latest first. They are not cached, since a cluster has very many.
func (r request) eventsOf(object metav1.Object) answer[[]*corev1.Event] {
	ref := live.RefOf(object)
	return r.events.get(r.server, ref, object.GetResourceVersion(), func(view *live.View) ([]*corev1.Event, error) {
		about := fields.SelectorFromSet(fields.Set{"involvedObject.kind": ref.Kind, "involvedObject.name": ref.Name})
		events, err := live.Select[corev1.Event](view, live.Query{Namespace: ref.Namespace, Fields: about.String()})
		// Other projects have a kind Cluster or Bundle too.
		events = slices.DeleteFunc(events, func(e *corev1.Event) bool {
			return e.InvolvedObject.GroupVersionKind().Group != live.KindOf(object).Group
		})
		// Names end in the time of creation, which orders the Events of one second.
		slices.Reverse(events)
		slices.SortStableFunc(events, func(a, b *corev1.Event) int {
			return b.LastTimestamp.Compare(a.LastTimestamp.Time)
		})
		return events, err
	})
}
