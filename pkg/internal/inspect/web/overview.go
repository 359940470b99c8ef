package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/overview"
)

// fleetOverview answers "what needs me now?".
type fleetOverview struct {
	Headline state
	// Releases and Clusters count all.
	Releases, Clusters  int
	Failures            []*cause
	Approvals, Removals []entry
	Unreachable         []*cause
	RollingOut, OnHold  []entry
	Warnings            []string
	// Namespace is the one for the first steps.
	Namespace string
}

// entry is one object in a list, with what there is to say and to do about it.
type entry struct {
	Ref     live.Ref
	State   state
	Text    string
	Tally   tally
	Buttons buttons
}

func (o *fleetOverview) Calm() bool {
	return o.needs()+len(o.RollingOut)+len(o.OnHold)+len(o.Warnings) == 0
}

func (o *fleetOverview) needs() int {
	return len(o.Failures) + len(o.Approvals) + len(o.Removals) + len(o.Unreachable)
}

func overviewPage(r request) (page, error) {
	releases, warnings, err := r.releases()
	if err != nil {
		return page{}, err
	}
	o := &fleetOverview{Warnings: warnings, Namespace: cmp.Or(r.Namespace, "fleet-default")}
	listed, err := o.addClusters(r)
	if err != nil {
		o.Warnings = append(o.Warnings, err.Error())
	}
	var failures causes
	for _, release := range releases {
		if release.Status != stateForeign {
			o.Releases++
			failures.addRelease(release, listed)
			o.addRelease(r, release)
		}
	}
	rotations, err := r.view.Rotations(r.Namespace)
	if err != nil {
		return page{}, err
	}
	for _, rotation := range rotations {
		o.addRotation(r, rotation, &failures)
	}
	r.addBrokenSettings(&failures)
	o.Failures = failures.sorted()
	o.Headline = o.headline(len(r.alerts()) > 0)
	p := page{Title: "Overview", Section: "overview", template: "overview", Body: o}
	if o.needs() > 0 {
		p.Title = fmt.Sprintf("(%d) Overview", o.needs())
	} else if o.Releases == 0 && o.Calm() {
		p.template = "first-steps"
	}
	return p, nil
}

func (o *fleetOverview) headline(stale bool) state {
	size := count(o.Releases, "release")
	if o.Clusters > 0 {
		size += " on " + count(o.Clusters, "cluster")
	}
	switch needs := o.needs(); {
	case needs > 0:
		s := state{toneAsk, number(needs) + " things need you"}
		if needs == 1 {
			s.Word = "One thing needs you"
		}
		for _, c := range slices.Concat(o.Failures, o.Unreachable) {
			if c.State.compare(s) < 0 {
				s.Tone = c.State.Tone
			}
		}
		return s
	case stale:
		return state{toneIdle, "Nothing was wrong when last seen"}
	case len(o.RollingOut) > 0:
		return state{toneBusy, "Nothing needs you: " + count(len(o.RollingOut), "rollout") + " under way"}
	case !o.Calm():
		return state{toneOK, "Nothing needs you"}
	}
	return state{toneOK, "All is well: " + size + ", healthy and up to date"}
}

func (o *fleetOverview) addRelease(r request, release *release) {
	approvals, removals := r.decisions(release)
	o.Approvals, o.Removals = append(o.Approvals, approvals...), append(o.Removals, removals...)
	for _, bundle := range release.bundles {
		if freeze := bundle.Status.Waits.Freeze; freeze != nil && !slices.Contains(release.Holds, stateFrozen) {
			o.OnHold = append(o.OnHold, entry{
				Ref: live.RefOf(bundle), State: stateFrozen, Text: "Frozen: " + freeze.Message,
			})
		}
	}
	switch {
	case release.Status.Tone == toneBusy:
		o.RollingOut = append(o.RollingOut, entry{
			Ref: release.Ref, State: release.Status, Text: progressText(release), Tally: release.Tally,
		})
	case len(release.Holds) > 0:
		o.OnHold = append(o.OnHold, entry{Ref: release.Ref, State: release.Holds[0], Text: holdText(release)})
	case release.Status == stateWaiting:
		first := release.Waits.Waiting[0]
		o.OnHold = append(o.OnHold, entry{
			Ref: release.Ref, State: holdState(first.Reason),
			Text: count(release.Waits.WaitingCount, "change") + " held by " + cmp.Or(first.By, "its rollout"),
		})
	}
}

// decisions returns what waits for a person to say yes.
func (r request) decisions(release *release) (approvals, removals []entry) {
	// One approval of a GitRepo is for the wave of that name in each of its Bundles.
	bundles := map[string]int{}
	for _, approval := range release.dueApprovals() {
		bundles[approval.Partition]++
	}
	for _, partition := range slices.Sorted(maps.Keys(bundles)) {
		text := "Wave " + partition + " waits for approval"
		if release.Version != "" {
			text += " of " + release.Version
		}
		if len(release.bundles) > 1 {
			text += ", in " + count(bundles[partition], "Bundle")
		}
		approvals = append(approvals, entry{
			Ref: release.Ref, State: stateApproval, Text: text,
			Buttons: buttons{r.button(approve, release.Ref, "wave", partition)},
		})
	}
	held := status.Find(release.Conditions, fleet.ConditionRemovalHeld)
	if n := release.heldRemovals(); n > 0 {
		removals = append(removals, entry{
			Ref: release.Ref, State: stateRemovalHeld, Buttons: buttons{r.button(confirm, release.Ref)},
			Text: "It would be uninstalled from " + count(n, "cluster") + ", which is more than its limit allows",
		})
	} else if held != nil {
		removals = append(removals, entry{Ref: release.Ref, State: stateRemovalHeld, Text: held.Message})
	}
	return approvals, removals
}

func progressText(release *release) string {
	var parts []string
	if release.Rollback != nil {
		parts = append(parts, fmt.Sprintf("back to change %d", release.Rollback.To))
	} else if release.Version != "" && release.Status != stateRemoving {
		parts = append(parts, "to "+release.Version)
	}
	if len(release.bundles) == 1 && len(release.bundles[0].Status.Partitions) > 1 {
		partitions := release.bundles[0].Status.Partitions
		i := slices.IndexFunc(partitions, func(p fleet.PartitionStatus) bool {
			return p.Summary.Ready < p.Count || p.Phase == fleet.PartitionSoaking
		})
		if i >= 0 {
			parts = append(parts, fmt.Sprintf("wave %d of %d, %s", i+1, len(partitions), partitions[i].Name))
			if partitions[i].Phase == fleet.PartitionSoaking {
				parts = append(parts, "soaking")
			}
		}
	}
	return strings.TrimSpace(release.Status.Word + " " + strings.Join(parts, " · "))
}

func holdText(release *release) string {
	var parts []string
	for _, hold := range release.Holds {
		if parts = append(parts, hold.Word); hold == stateFrozen && release.Waits.Freeze != nil {
			parts[len(parts)-1] += ": " + release.Waits.Freeze.Message
		}
	}
	if n := release.Waits.WaitingCount; n > 0 {
		parts = append(parts, count(n, "change")+" waiting")
	}
	return strings.Join(parts, " · ")
}

func (o *fleetOverview) addRotation(r request, rotation *drover.Rotation, failures *causes) {
	item, s := overview.ItemOf(rotation), rotation.Status
	switch {
	case item.Ready:
	case item.Failed:
		failures.add(stateFailed, item.Message, 0, item.Name).
			addRelease(link{Name: "Rotation " + item.Name, Path: pathOf(item.Ref)})
	case s.Phase == drover.AwaitingApproval && s.NextApproval != nil:
		o.Approvals = append(o.Approvals, r.rotationApproval(rotation))
	default:
		e := entry{Ref: item.Ref, State: stateRollingOut, Text: "Rotating " + rotation.Spec.Source.Name}
		if e.Tally = rotationTally(s.UpdatedClusters, s.Clusters); s.Wave != "" {
			e.Text += " · wave " + s.Wave
		}
		o.RollingOut = append(o.RollingOut, e)
	}
}

func (r request) rotationApproval(rotation *drover.Rotation) entry {
	ref, wave := live.RefOf(rotation), rotation.Status.NextApproval.Wave
	return entry{
		Ref: ref, State: stateApproval, Buttons: buttons{r.button(approve, ref, "wave", wave)},
		Text: fmt.Sprintf("Wave %s waits for approval of the new content of %s %s",
			wave, rotation.Spec.Source.Kind, rotation.Spec.Source.Name),
	}
}

// addBrokenSettings adds the Schedules, ClusterGroups and Notifiers that fail. One that may not be listed is left out.
func (r request) addBrokenSettings(failures *causes) {
	add := func(object metav1.Object, conditions []fleet.Condition, conditionType string) {
		if c := status.Find(conditions, conditionType); c != nil && c.Status == corev1.ConditionFalse {
			failures.add(stateFailed, c.Message, 0, object.GetName()).
				addRelease(link{Name: live.RefOf(object).String()})
		}
	}
	schedules, _ := live.List[fleet.Schedule](r.view, r.Namespace)
	for _, schedule := range schedules {
		add(schedule, schedule.Status.Conditions, fleet.ConditionReady)
	}
	groups, _ := live.List[fleet.ClusterGroup](r.view, r.Namespace)
	for _, group := range groups {
		add(group, group.Status.Conditions, fleet.ConditionProcessed)
	}
	notifiers, _ := live.List[drover.Notifier](r.view, r.Namespace)
	for _, notifier := range notifiers {
		add(notifier, notifier.Status.Conditions, fleet.ConditionReady)
	}
}

// addClusters returns those that it lists as out of reach.
func (o *fleetOverview) addClusters(r request) (listed map[string]bool, _ error) {
	clusters, err := live.List[fleet.Cluster](r.view, r.Namespace)
	if err != nil {
		return nil, err
	}
	listed = map[string]bool{}
	groups, err := live.List[fleet.ClusterGroup](r.view, r.Namespace)
	for _, group := range groups {
		if reason, frozen := group.Annotations[fleet.AnnotationFreeze]; frozen {
			o.OnHold = append(o.OnHold, entry{Ref: live.RefOf(group), State: stateFrozen, Text: "Frozen: " + reason})
		}
	}
	var away causes
	for _, cluster := range clusters {
		id := cluster.Namespace + "/" + cluster.Name
		if s, why := connection(cluster); why != "" {
			away.add(s, why, 1, id).addCluster(id)
			listed[id] = true
		}
		if reason, frozen := cluster.Annotations[fleet.AnnotationFreeze]; frozen {
			o.OnHold = append(o.OnHold, entry{Ref: live.RefOf(cluster), State: stateFrozen, Text: "Frozen: " + reason})
		} else if cluster.Spec.Paused {
			o.OnHold = append(o.OnHold, entry{Ref: live.RefOf(cluster), State: statePaused, Text: statePaused.Word})
		}
	}
	o.Clusters, o.Unreachable = len(clusters), away.sorted()
	return listed, err
}
