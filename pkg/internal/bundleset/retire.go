package bundleset

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/applyset"
	"github.com/drover-io/drover/pkg/internal/status"
)

// Retiring reports a Bundle that is no longer in the repository, and stays only
// until the Bundles that may have received its objects are deployed.
func Retiring(b *fleet.Bundle) bool { return b.Annotations[fleet.AnnotationRetiring] == "true" }

// successors maps Bundles to the generation that has to be deployed.
type successors map[string]int64

func successorsOf(b *fleet.Bundle) successors {
	found := successors{}
	for entry := range strings.SplitSeq(b.Annotations[fleet.AnnotationSuccessors], ",") {
		if name, generation, ok := strings.Cut(entry, ":"); ok {
			found[name], _ = strconv.ParseInt(generation, 10, 64) // any generation, if someone has garbled it
		}
	}
	return found
}

func (s successors) String() string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		entries = append(entries, fmt.Sprintf("%s:%d", name, s[name]))
	}
	return strings.Join(entries, ",")
}

// retire sorts the Bundles that have vanished into those that it marks, since
// other Bundles change with them, and those that can leave at once.
func (s Set) retire(ctx context.Context, live Live, desired map[string]*fleet.Bundle) (retiring, leaving []string, err error) {
	changed := successors{}
	for name, b := range desired {
		switch old := live.Bundles[name]; {
		case old == nil || old.DeletionTimestamp != nil:
			changed[name] = 1
		case !equality.Semantic.DeepEqual(old.Spec, b.Spec):
			changed[name] = old.Generation + 1
		case Retiring(old):
			changed[name] = old.Generation
		}
	}

	var members []applyset.Member
	for _, b := range live.Sorted() {
		if desired[b.Name] != nil || b.DeletionTimestamp != nil {
			continue
		}
		awaited := maps.Clone(changed)
		earlier, releases := successorsOf(b), s.releasesOf(b)
		for name := range desired {
			_, again := awaited[name]
			if _, before := earlier[name]; !again && (before || blockedBy(live.Bundles[name], releases)) {
				awaited[name] = live.Bundles[name].Generation
			}
		}
		if len(awaited) == 0 {
			leaving = append(leaving, b.Name)
			continue
		}
		marked := redeclared(b)
		marked.Annotations[fleet.AnnotationRetiring], marked.Annotations[fleet.AnnotationSuccessors] = "true", awaited.String()
		members, retiring = append(members, s.member(marked)), append(retiring, b.Name)
	}
	return retiring, leaving, s.write(ctx, members)
}

// releasesOf returns the releases of a Bundle, as namespace/name.
func (s Set) releasesOf(b *fleet.Bundle) map[string]bool {
	releases := map[string]bool{}
	for _, bd := range s.Deployments(b.Name) {
		if release, _, ok := strings.Cut(bd.Status.Release, ":"); ok {
			releases[release] = true
		}
	}
	return releases
}

// blockedBy reports a Bundle that fails on an object of one of the releases, as
// the copy of a folder does until the original goes. Only the message can tell.
// Waiting for every Bundle that fails would let any of them hold up a removal.
func blockedBy(b *fleet.Bundle, releases map[string]bool) bool {
	for _, entry := range b.Status.Summary.NonReadyResources {
		for word := range strings.FieldsSeq(entry.Message) {
			if releases[strings.TrimRight(word, ":,;")] {
				return true
			}
		}
	}
	return false
}

// Awaited returns the successors of a retiring Bundle that are not yet deployed
// to its clusters. With none left, it may be removed.
func (s Set) Awaited(retiring *fleet.Bundle, live Live) []string {
	clusters := map[string]bool{}
	for _, bd := range s.Deployments(retiring.Name) {
		clusters[bd.Namespace] = true
	}
	if len(clusters) == 0 && retiring.Status.Summary.DesiredReady == 0 {
		return nil
	}
	var awaited []string
	for name, generation := range successorsOf(retiring) {
		b := live.Bundles[name]
		if b == nil || b.Generation < generation || !deployedTo(clusters, b, s.Deployments(name)) {
			awaited = append(awaited, name)
		}
	}
	slices.Sort(awaited)
	return awaited
}

func deployedTo(clusters map[string]bool, b *fleet.Bundle, deployments []*fleet.BundleDeployment) bool {
	ready := status.Find(b.Status.Conditions, fleet.ConditionReady)
	if ready == nil || ready.ObservedGeneration != b.Generation {
		return false
	}
	if c := status.Find(b.Status.Conditions, fleet.ConditionProcessed); c != nil && c.Reason == fleet.ReasonError {
		return false
	}
	behind := 0
	for _, bd := range deployments {
		applied := bd.Status.AppliedDeploymentID != "" && bd.Status.AppliedDeploymentID == bd.Spec.StagedDeploymentID
		if !applied {
			behind++
		}
		if clusters[bd.Namespace] && (!applied || status.Failing(bd, fleet.ConditionDeployed) != nil || status.Failing(bd, fleet.ConditionInstalled) != nil) {
			return false
		}
	}
	// The Bundle's status may know of deployments that the cache does not show yet.
	s := b.Status.Summary
	return len(deployments) >= s.DesiredReady && behind >= s.WaitApplied+s.OutOfSync+s.Pending
}
