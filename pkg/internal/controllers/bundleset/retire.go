package bundleset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// The values of the annotation drover.io/retiring. Either freezes the release, and lets others take from it.
const markRetiring, markDonating = "true", "partly"

// Retiring reports a Bundle that is no longer in the repository, and stays only
// until the Bundles that may have received its objects are deployed.
func Retiring(b *fleet.Bundle) bool { return b.Annotations[fleet.AnnotationRetiring] == markRetiring }

// Donating reports a Bundle that stays, and whose upgrade waits until the
// Bundles that have received some of its objects are deployed.
func Donating(b *fleet.Bundle) bool { return b.Annotations[fleet.AnnotationRetiring] == markDonating }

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

func (s successors) mark(b *fleet.Bundle, how string) {
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, fleet.AnnotationRetiring, how)
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, fleet.AnnotationSuccessors, s.String())
}

// retire sorts the Bundles that have vanished into those that it marks, since
// other Bundles may receive their objects, and those that can leave at once.
func (s Set) retire(ctx context.Context, m *moves) (retiring, leaving []string, err error) {
	var members []applyset.Member
	for _, b := range m.live.Sorted() {
		if m.desired[b.Name] != nil || b.DeletionTimestamp != nil {
			continue
		}
		awaited := m.ofVanished(b)
		if len(awaited) == 0 && s.HoldOf(b) == nil {
			leaving = append(leaving, b.Name)
			continue
		}
		marked := redeclared(b)
		awaited.mark(marked, markRetiring)
		members, retiring = append(members, s.member(marked)), append(retiring, b.Name)
	}
	return retiring, leaving, s.write(ctx, members)
}

// HoldOf returns a freeze or a closed window if a Bundle could be removed from none of its clusters now, or else nil.
// Such a Bundle is not deleted yet: a deletion cannot be taken back, so after a rollback or a revert
// the release would still be uninstalled when the hold ends, and then be installed again.
func (s Set) HoldOf(b *fleet.Bundle) *fleet.Hold {
	deployments := s.Deployments(b.Name)
	isFree := func(bd *fleet.BundleDeployment) bool { return bd.Spec.Hold == nil }
	if len(deployments) == 0 || slices.ContainsFunc(deployments, isFree) {
		return nil
	}
	// The cache has no order, and the status must not change with it.
	return slices.MinFunc(deployments, func(a, b *fleet.BundleDeployment) int {
		return strings.Compare(a.Namespace, b.Namespace)
	}).Spec.Hold
}

// markDonors marks the desired Bundles that hand objects to others. The mark is written along with
// the spec, so no cluster sees one without the other. It returns why some must not be written yet.
func (m *moves) markDonors(extent Extent) (withheld map[string]error) {
	withheld = map[string]error{}
	donors, circular := m.ofDonors(extent == Whole)
	for name, awaited := range donors {
		awaited.mark(m.desired[name], markDonating)
	}
	for _, name := range circular {
		withheld[name] = fmt.Errorf("objects move both ways between the Bundles %s, so each would wait for the other: "+
			"move them in one direction at a time", strings.Join(circular, ", "))
	}
	for name := range m.changed {
		if extent == Broken && (len(m.lost(name)) > 0 || m.dropsFromTemplate(name)) {
			withheld[name] = errors.New("not updated until the other errors are mended, " +
				"since the objects that it drops may have moved to a directory that fails")
		}
	}
	return withheld
}

// Awaited returns the successors of a retiring or donating Bundle that are not yet
// deployed to its clusters. With none left, it may be removed or upgraded.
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
		if b == nil || b.DeletionTimestamp != nil || b.Generation < generation ||
			!deployedTo(clusters, b, s.Deployments(name)) {
			awaited = append(awaited, name)
		}
	}
	slices.Sort(awaited)
	return awaited
}

func deployedTo(clusters map[string]bool, b *fleet.Bundle, deployments []*fleet.BundleDeployment) bool {
	if status.Current(b.Status.Conditions, fleet.ConditionReady, b.Generation) == nil {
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
		failing := status.Failing(bd, fleet.ConditionDeployed) != nil || status.Failing(bd, fleet.ConditionInstalled) != nil
		if clusters[bd.Namespace] && (!applied || failing) {
			return false
		}
	}
	// The Bundle's status may know of deployments that the cache does not show yet.
	s := b.Status.Summary
	return len(deployments) >= s.DesiredReady && behind >= s.WaitApplied+s.OutOfSync+s.Pending
}
