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

// dependencyLag is how long a dependency may be absent from a cluster before that is a failure. One that is there reports its own.
const dependencyLag = 2 * time.Minute

// dependencyError is a wait that is part of a normal rollout, and no failure.
type dependencyError struct{ error }

func (e dependencyError) Unwrap() error { return e.error }

// awaitDependencies holds a new revision back until what it depends on is in an accepted state.
// One that is applied stays looked after, whatever becomes of its dependencies.
func (p *pass) awaitDependencies() (err error) {
	waits := func(waiting bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if delete(p.dependents, p.bd.Name); waiting {
			p.dependents[p.bd.Name] = true
		}
	}
	if len(p.bd.Spec.DependsOn) == 0 || p.bd.Status.AppliedDeploymentID == p.bd.Spec.DeploymentID {
		waits(false)
		return nil
	}
	// It is listed before the others are read, so that no change falls in between.
	waits(true)
	defer func() { waits(err != nil) }()

	all := p.Inbox.Deployments()
	slices.SortFunc(all, func(a, b *fleet.BundleDeployment) int { return strings.Compare(a.Name, b.Name) })
	blockers, reasons, err := blockersOf(p.bd, all)
	switch {
	case err != nil || len(reasons) == 0:
		return err
	case len(blockers) > 0:
		if cycle := cycleFrom(p.bd, all, nil, map[string]bool{}); cycle != nil {
			return fault.Waiting("dependsOn has a cycle: %s; remove one of these dependencies", strings.Join(cycle, " -> "))
		}
	}
	err = fault.Waiting("waiting for dependsOn: %s", strings.Join(reasons, ", "))
	if since := waitingSince(p.bd); len(reasons) > len(blockers) && !p.stillEarly(&since, dependencyLag) {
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
func blockersOf(bd *fleet.BundleDeployment, all []*fleet.BundleDeployment) (blockers []*fleet.BundleDeployment, reasons []string, err error) {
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
				blockers, reasons = append(blockers, other), append(reasons, fmt.Sprintf("Bundle %s is %s", bundleOf(other).Name, state))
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
	if visited[bd.Name] || bd.Status.AppliedDeploymentID == bd.Spec.DeploymentID {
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
