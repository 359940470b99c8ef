package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// maxGroups is how many kinds of error a message shows for one state.
const maxGroups = 3

// message says what in a summary is not ready, and is empty if all is. kind is what the entries are named after:
// Cluster or Bundle. If they come from several Bundles, bundles has the Bundle of each.
func message(summary fleet.BundleSummary, kind string, entries []fleet.NonReadyResource, bundles []string) string {
	var parts []string
	groups := groupSimilar(entries, bundles)
	for _, state := range States[1:] {
		count := *counter(&summary, state)
		if count == 0 {
			continue
		}
		part, shown := fmt.Sprintf("%s(%d)", state, count), 0
		for _, group := range groups {
			first := entries[group[0]]
			if first.State != state || shown == maxGroups {
				continue
			}
			subject := kind + " " + groupNames(entries, group)
			if bundles != nil {
				subject = "Bundle " + bundles[group[0]] + ": " + subject
			}
			if first.Message != "" {
				subject += ": " + first.Message
			}
			part += " [" + subject + "]"
			if shown++; shown == 1 {
				parts = append(parts, objectParts(first)...)
			}
		}
		parts = append(parts, part)
	}
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), "; ")
}

func groupNames(entries []fleet.NonReadyResource, group []int) string {
	var names []string
	unlisted := 0
	for _, i := range group {
		unlisted += entries[i].Unlisted
		names = AppendNew(names, entries[i].Name)
	}
	return ListOf(names[:min(len(names), 3)], len(names)+unlisted)
}

// ObjectsMessage describes the first few objects that are modified or not ready.
func ObjectsMessage(modified []fleet.ModifiedStatus, nonReady []fleet.NonReadyStatus) string {
	entry := trim(fleet.NonReadyResource{ModifiedStatus: modified, NonReadyStatus: nonReady})
	return strings.Join(objectParts(entry), "; ")
}

func objectParts(e fleet.NonReadyResource) (parts []string) {
	for _, m := range e.ModifiedStatus {
		ending := strings.TrimSpace("modified " + m.Patch)
		switch {
		case m.Missing && m.Exist:
			ending = "is not owned by us"
		case m.Missing:
			ending = "missing"
		case m.Delete:
			ending = "extra"
		}
		parts = append(parts, objectName(m.ResourceKey)+" "+ending)
	}
	for _, n := range e.NonReadyStatus {
		text := objectName(n.ResourceKey) + " [" + cmp.Or(n.Summary.State, "not ready") + "] " +
			strings.Join(n.Summary.Message, ", ")
		parts = append(parts, strings.TrimSpace(text))
	}
	return parts
}

// objectName is such as "deployment.apps ns/name" or "configmap.v1 ns/name".
func objectName(key fleet.ResourceKey) string {
	group, _, _ := strings.Cut(key.APIVersion, "/")
	return strings.ToLower(key.Kind) + "." + group + " " + objectID(key)
}

func objectID(key fleet.ResourceKey) string {
	if key.Namespace == "" {
		return key.Name
	}
	return key.Namespace + "/" + key.Name
}

// setReady makes Ready True exactly when there is nothing to say.
func setReady(conditions *[]fleet.Condition, generation int64, state string, failed bool, parts ...string) {
	c := fleet.Condition{Type: fleet.ConditionReady, Status: corev1.ConditionTrue, ObservedGeneration: generation}
	var distinct []string
	for i, part := range parts {
		// An error of the whole Bundle is also that of each cluster.
		within := func(other string) bool { return len(other) > len(part) && strings.Contains(other, part) }
		if !slices.Contains(parts[:i], part) && !slices.ContainsFunc(parts, within) {
			distinct = append(distinct, part)
		}
	}
	if c.Message = join(distinct); c.Message != "" {
		c.Status, c.Reason = corev1.ConditionFalse, cmp.Or(state, string(fleet.WaitApplied))
		if failed {
			c.Reason = fleet.ReasonError
		}
	}
	SetCondition(conditions, c)
}

func join(parts []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(s string) bool { return s == "" }), "; ")
}

func anyFailed(deployments []Deployment) bool {
	return slices.ContainsFunc(deployments, func(d Deployment) bool { return d.Failed })
}
