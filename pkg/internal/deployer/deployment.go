package deployer

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

// deployment is what the deployer remembers of one BundleDeployment. Losing it loses nothing but time.
// Only that deployment's task touches it, but for written, which is under the deployer's lock.
type deployment struct {
	uid     types.UID
	handle  *release.Handle
	watcher *monitor.Watcher
	// watches are on single downstream objects that the last pass depended on.
	watches map[downstream.ObjectRef]func()
	// written is the outcome of the last status write, while the cache may be older.
	written *fleet.BundleDeployment
	// notices wait for the next status write.
	notices []fleet.Notice
	// attempted is the deployment ID that the condition Deployed is about.
	attempted string
	// marked is the status's MarkedNamespace, also after a pass that wrote no status.
	marked string
	// occupied is a namespace in which a removal has found a release or a copy of this deployment.
	occupied string

	// unsettledSince is when a status that is only a step on the way was first held back.
	unsettledSince time.Time
	// mismatchSince is when the values Secret was first seen not to match the deployment.
	mismatchSince time.Time
	// unstagedSince is when a listed source was first seen not to be staged.
	unstagedSince time.Time
	// corrections counts recent corrections of drift, the last of which was at corrected.
	corrections int
	corrected   time.Time
}

// stateOf returns the memory of a deployment, which is new if the deployment is.
func (d *Deployer) stateOf(bd *fleet.BundleDeployment) *deployment {
	d.mu.Lock()
	known := d.deployments[bd.Name]
	d.mu.Unlock()
	if known != nil && known.uid == bd.UID {
		return known
	}
	name := bd.Name
	changed := func() { d.releases.Add(name) }
	fresh := &deployment{uid: bd.UID, handle: d.Connection.Releases.Open(d.ownerOf(bd), changed), watcher: d.Connection.Monitor.Open(changed)}
	fresh.handle.MayTake = func(theirs release.Marks, ownerName string) (bool, error) {
		return d.mayTakeRelease(d.Inbox.Deployment(name), theirs, ownerName)
	}
	if d.Contact().Leftovers != "" {
		// The leftovers that the deployment lists are its own from now on.
		d.copies.unclaim(holder{bd.Spec.Options.ReleaseNamespace(), nobody}, idsOf(bd.Spec.Options.DownstreamResources))
	}
	d.forget(name)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.deployments[name] = fresh
	return fresh
}

func (d *Deployer) forget(name string) {
	d.mu.Lock()
	known := d.deployments[name]
	delete(d.deployments, name)
	delete(d.dependents, name)
	d.mu.Unlock()
	if known != nil {
		known.close()
	}
}

func (s *deployment) close() {
	s.handle.Close()
	s.watcher.Close()
	for _, stop := range s.watches {
		stop()
	}
}

// watch has the deployment looked at again when a downstream object changes. It holds until a pass no longer asks for it.
func (p *pass) watch(ref downstream.ObjectRef) {
	if p.watched[ref] != nil {
		return
	}
	if p.watched[ref] = p.state.watches[ref]; p.watched[ref] == nil {
		queue, name := p.releases, p.bd.Name
		p.watched[ref] = p.Connection.WatchObject(ref, func() { queue.Add(name) })
	}
}

func (p *pass) dropUnusedWatches() {
	for ref, stop := range p.state.watches {
		if p.watched[ref] == nil {
			stop()
		}
	}
	p.state.watches = p.watched
}
