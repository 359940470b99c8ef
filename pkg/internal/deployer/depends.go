package deployer

import (
	"fmt"
	"slices"
	"strings"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// dependencyGrace is how long a dependency may be absent from a cluster before that is a failure.
// One that is there reports its own failures.
const dependencyGrace = 2 * time.Minute

// dependencyError is a wait that is part of a normal rollout, and no failure.
type dependencyError struct{ error }

func (e dependencyError) Unwrap() error { return e.error }

// checkDependencies holds a new revision back until what it depends on is in an accepted state.
// A revision that is applied stays managed, whatever becomes of its dependencies.
func (r *reconciler) checkDependencies(bd *fleet.BundleDeployment, state *deploymentState) error {
	if len(bd.Spec.DependsOn) == 0 || isApplied(bd) {
		r.dependents.Delete(bd.Name)
		return nil
	}
	// It is listed before the others are read, so that no change falls in between.
	r.dependents.Store(bd.Name, true)
	all := r.Inbox.Deployments()
	slices.SortFunc(all, func(a, b *fleet.BundleDeployment) int { return strings.Compare(a.Name, b.Name) })
	blockers, reasons, err := blockersOf(bd, all)
	switch {
	case err != nil:
		return err
	case len(reasons) == 0:
		r.dependents.Delete(bd.Name)
		return nil
	case len(blockers) > 0:
		if cycle := cycleFrom(bd, all, nil, map[string]bool{}); cycle != nil {
			return fault.Waiting("dependsOn has a cycle: %s; remove one of these dependencies", strings.Join(cycle, " -> "))
		}
	}
	err = fault.Waiting("waiting for dependsOn: %s", strings.Join(reasons, ", "))
	someAbsent := len(reasons) > len(blockers)
	if since := waitingSince(bd); someAbsent && !state.withinGrace(&since, dependencyGrace) {
		return fault.Waiting("%w: deploy it there, or take it out of dependsOn", err)
	}
	return dependencyError{err}
}

// waitingSince returns when the deployment first said that it is not deployed, or zero.
func waitingSince(bd *fleet.BundleDeployment) (since time.Time) {
	if c := status.Failing(bd, fleet.ConditionDeployed); c != nil {
		// A time that cannot be read counts as none.
		since, _ = time.Parse(time.RFC3339, c.LastTransitionTime)
	}
	return since
}

// blockersOf returns the deployments that bd waits for, and every reason for the wait in words.
func blockersOf(
	bd *fleet.BundleDeployment, all []*fleet.BundleDeployment,
) (blockers []*fleet.BundleDeployment, reasons []string, err error) {
	dependencies, err := target.Dependencies(bd)
	for _, ref := range dependencies {
		found := false
		for _, other := range all {
			if !ref.Matches(other) {
				continue
			}
			found = true
			if handsOverTo(other, bd) || isRetiring(other) && other.Status.Ready {
				// It runs as it did, and is upgraded only after its successors, which may be waiting for bd.
				continue
			}
			state := status.State(other)
			if other.Spec.DeploymentID == "" {
				state = fleet.Pending
			}
			if !slices.Contains(ref.AcceptedStates, state) && (len(ref.AcceptedStates) > 0 || state != fleet.Ready) {
				blockers = append(blockers, other)
				reasons = append(reasons, fmt.Sprintf("Bundle %s is %s", bundleOf(other).Name, state))
			}
		}
		if !found {
			reasons = append(reasons, ref.String()+" is not deployed to this cluster")
		}
	}
	return blockers, reasons, err
}

// cycleFrom follows what waiting deployments wait for, and returns the names along a way back to the first.
func cycleFrom(bd *fleet.BundleDeployment, all []*fleet.BundleDeployment, path []string, visited map[string]bool) []string {
	path = append(slices.Clone(path), bundleOf(bd).Name)
	if len(path) > 1 && path[0] == bundleOf(bd).Name {
		return path
	}
	if visited[bd.Name] || isApplied(bd) {
		return nil
	}
	visited[bd.Name] = true
	blockers, _, _ := blockersOf(bd, all)
	for _, blocker := range blockers {
		if cycle := cycleFrom(blocker, all, path, visited); cycle != nil {
			return cycle
		}
	}
	return nil
}
