package bundle

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

const maxPartitions = 100

// report writes the status of a Bundle that could be targeted.
func (p *pass) report() error {
	deployments := make([]status.Deployment, len(p.targeted))
	for i, s := range p.targeted {
		deployments[i] = describe(s)
	}
	t, d := p.memory.targeting, p.decision
	next := fleet.BundleStatus{
		Conditions: p.bundle.Status.Conditions, BoundUID: p.bundle.Status.BoundUID, ResourcesSHA256Sum: t.sha256sum, ClusterGroups: p.groups,
		NewlyCreated: d.NewlyCreated, Unavailable: d.Unavailable, MaxUnavailable: d.MaxUnavailable,
		UnavailablePartitions: d.UnavailablePartitions, MaxUnavailablePartitions: d.MaxUnavailablePartitions,
	}
	for _, partition := range d.Partitions[:min(len(d.Partitions), maxPartitions)] {
		members := make([]status.Deployment, len(partition.Members))
		for i, member := range partition.Members {
			members[i] = deployments[member]
		}
		next.Partitions = append(next.Partitions, fleet.PartitionStatus{
			Name: partition.Name, Count: len(members), MaxUnavailable: partition.MaxUnavailable, Unavailable: partition.Unavailable,
			Summary: status.PartitionSummary(members),
		})
	}
	p.noteRemovals()
	p.noteOverdue(deployments)
	p.notes[fleet.ConditionUnsupported] = status.Note{Reason: fleet.ReasonIgnored, Message: strings.Join(t.unsupported, "; ")}
	if len(p.targeted) == 0 {
		p.notes[fleet.ConditionTargetsMatched] = status.Note{Reason: "NoClusterMatches", Message: p.whyNoMatch(t.namespaces)}
	}
	return p.writeStatus(next, deployments)
}

// describe judges a targeted cluster against the wanted revision, whatever has been released to it.
func describe(s *site) status.Deployment {
	d := status.Deployment{State: fleet.Pending}
	if s.bd != nil {
		d = status.Of(s.bd, s.cluster)
		if (!s.current() || s.held || s.restored() || s.fromFleet()) && d.State != fleet.ErrApplied {
			d.State = fleet.WaitApplied
		}
	}
	d.Cluster, d.Message = s.id(), cmp.Or(d.Message, s.waiting)
	if s.failure != nil {
		d.State, d.Message, d.Failed = fleet.ErrApplied, s.failure.Error(), true
	}
	return d
}

func (p *pass) whyNoMatch(namespaces []string) string {
	if len(p.bundle.Spec.Targets) == 0 {
		return "no cluster matches, since the Bundle has no targets"
	}
	message := "no cluster in namespace " + rollout.List(namespaces, 10) + " matches the targets"
	if missing := p.missingGroups(p.key.Namespace); len(missing) > 0 {
		message += fmt.Sprintf("; namespace %s has no ClusterGroup %s", p.key.Namespace, rollout.List(missing, 10))
	}
	return message
}

// reportStopped writes the status of a Bundle for which nothing could be planned.
func (p *pass) reportStopped(err error) error {
	note := status.Note{Reason: fleet.ReasonError, Message: err.Error()}
	each := status.Deployment{State: fleet.ErrApplied, Message: note.Message}
	if fault.IsWaiting(err) {
		if p.memory.waitingSince.IsZero() {
			p.memory.waitingSince = p.now
		}
		if left := waitingGrace - p.now.Sub(p.memory.waitingSince); left > 0 {
			note.Reason, each = fleet.ReasonWaiting, status.Deployment{State: fleet.WaitApplied}
			p.again(left)
		}
	}
	p.notes = status.Notes{fleet.ConditionProcessed: note}
	if c := status.Find(p.bundle.Status.Conditions, fleet.ConditionRolledBack); c != nil && c.ObservedGeneration == p.bundle.Generation {
		// Forgetting it would release the failed revision again.
		p.notes[c.Type] = status.Note{Reason: c.Reason, Message: c.Message}
	}
	var deployments []status.Deployment
	for _, s := range p.sites {
		if (s.bd != nil || s.want != nil) && !s.departed() {
			each.Cluster = s.id()
			deployments = append(deployments, each)
		}
	}
	return p.writeStatus(p.bundle.Status, deployments)
}

func (p *pass) writeStatus(next fleet.BundleStatus, deployments []status.Deployment) error {
	if p.memory.sawOwner {
		next.BoundUID = p.bundle.UID
	}
	status.Bundle(&next, p.bundle.Generation, deployments, p.notes)
	return p.store(next)
}

func (p *pass) store(next fleet.BundleStatus) error {
	stored := p.bundle.Status
	// It describes one step, and is not worth a write of its own.
	stored.NewlyCreated = next.NewlyCreated
	if equality.Semantic.DeepEqual(stored, next) {
		p.pacer.Forget(p.key.String())
		return nil
	}
	if wait := p.pacer.Wait(p.key.String(), stored.Conditions, next.Conditions, p.now); wait > 0 {
		p.again(wait)
		return nil
	}
	updated := *p.bundle
	updated.Status = next
	written, err := p.Bundles.UpdateStatus(&updated)
	if err != nil {
		// After a conflict the watch brings the newer Bundle, and another pass.
		return ignoreGone(err)
	}
	p.memory.written = written
	p.warnOverdue(stored.Conditions, written)
	if p.owner() == nil {
		p.Warn(written, stored.Conditions, next.Conditions)
	}
	return nil
}
