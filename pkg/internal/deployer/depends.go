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
	all := target.SortedByName(r.Inbox.Deployments())
	unmet, err := UnmetDependencies(bd, all)
	if err != nil {
		return err
	}
	if len(unmet) == 0 {
		r.dependents.Delete(bd.Name)
		return nil
	}
	if cycle := cycleFrom(bd, all, nil, map[string]bool{}); cycle != nil {
		return fault.Waiting("dependsOn has a cycle: %s; remove one of these dependencies", strings.Join(cycle, " -> "))
	}
	var reasons []string
	var someAbsent bool
	for _, u := range unmet {
		if u.Blocker == nil {
			reasons, someAbsent = append(reasons, u.String()+" is not deployed to this cluster"), true
		} else {
			reasons = append(reasons, fmt.Sprintf("Bundle %s is %s", bundleOf(u.Blocker).Name, u.State))
		}
	}
	err = fault.Waiting("waiting for dependsOn: %s", strings.Join(reasons, ", "))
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

type UnmetDependency struct {
	target.Dependency
	// Blocker is a deployment that the entry matches, in a State that it does not accept. It is nil if none matches.
	Blocker *fleet.BundleDeployment
	State   fleet.BundleState
}

// UnmetDependencies returns what bd waits for, given all the deployments of its cluster.
func UnmetDependencies(bd *fleet.BundleDeployment, all []*fleet.BundleDeployment) (unmet []UnmetDependency, err error) {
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
				unmet = append(unmet, UnmetDependency{Dependency: ref, Blocker: other, State: state})
			}
		}
		if !found {
			unmet = append(unmet, UnmetDependency{Dependency: ref})
		}
	}
	return unmet, err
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
	unmet, _ := UnmetDependencies(bd, all)
	for _, u := range unmet {
		if u.Blocker == nil {
			continue
		}
		if cycle := cycleFrom(u.Blocker, all, path, visited); cycle != nil {
			return cycle
		}
	}
	return nil
}
