package rotation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// Member is a cluster that has, or is to get, a copy of the source.
type Member struct {
	Cluster *fleet.Cluster
	// Namespace is its cluster namespace, and Wave an index into WaveNames.
	Namespace string
	Wave      int
	// Users are in the order of their names.
	Users []User
}

// User is a deployment that lists the source, or still holds a copy of it.
type User struct {
	*fleet.BundleDeployment
	// Copies are its reports on the copies of the source.
	Copies []fleet.HeldCopy
	// Unfit says why the source's present content cannot be staged for it, as when a key is missing.
	Unfit error
	// Hold is its own, or that of a release with which it shares a copy. It is nil if it can be given new content.
	Hold *fleet.Hold
}

// hold returns the hold of some user, or nil, and whether every user has one.
func (m Member) hold() (first *fleet.Hold, all bool) {
	all = len(m.Users) > 0
	for _, u := range m.Users {
		first, all = cmp.Or(first, u.Hold), all && u.Hold != nil
	}
	return first, all
}

// ID names the cluster in a status.
func (m Member) ID() string { return m.Cluster.Namespace + "/" + m.Cluster.Name }

// Fleet is where a source is in use.
type Fleet struct {
	// Deployments list the source, or hold a copy of it.
	Deployments []*fleet.BundleDeployment
	// ClusterOf returns the Cluster of a cluster namespace, or nil. Groups returns a namespace's ClusterGroups.
	ClusterOf func(clusterNamespace string) *fleet.Cluster
	Groups    func(namespace string) []*fleet.ClusterGroup
	// HoldOf, if set, returns a hold that a deployment's spec may not show yet.
	HoldOf func(*fleet.BundleDeployment) *fleet.Hold
}

// Members returns a Rotation's clusters, and what keeps waves from starting, for Inputs. source may be nil.
func (f Fleet) Members(r *drover.Rotation, source desired.Object) (members []Member, holds map[int]string) {
	users := map[string][]User{}
	for _, bd := range f.Deployments {
		// The copies of a deployment that goes with keepResources stay behind, and follow no source any more.
		if bd.DeletionTimestamp == nil || !bd.Spec.Options.KeepResources && !bd.Status.Removed {
			u := userOf(r, bd, source)
			if u.Hold == nil && f.HoldOf != nil {
				u.Hold = f.HoldOf(bd)
			}
			users[bd.Namespace] = append(users[bd.Namespace], u)
		}
	}
	holds = map[int]string{}
	groups := map[string][]*fleet.ClusterGroup{r.Namespace: f.Groups(r.Namespace)}
	for namespace, users := range users {
		if cluster := f.ClusterOf(namespace); cluster != nil && cluster.DeletionTimestamp == nil {
			slices.SortFunc(users, func(a, b User) int { return strings.Compare(a.Name, b.Name) })
			members = append(members, Member{Cluster: cluster, Namespace: namespace, Users: users})
		}
	}
	slices.SortFunc(members, func(a, b Member) int {
		return cmp.Or(strings.Compare(a.Cluster.Name, b.Cluster.Name), strings.Compare(a.Namespace, b.Namespace))
	})
	for i, m := range members {
		if _, read := groups[m.Cluster.Namespace]; !read {
			groups[m.Cluster.Namespace] = f.Groups(m.Cluster.Namespace)
		}
		wave, err := WaveOf(&r.Spec, m.Cluster, groups[m.Cluster.Namespace])
		if members[i].Wave = wave; err != nil {
			holds[wave] = err.Error()
		}
	}

	// The clusters of a missing group would come last, without the soak or the limit that their wave has.
	exists := map[string]bool{"": true}
	for _, inNamespace := range groups {
		for _, group := range inNamespace {
			exists[group.Name] = true
		}
	}
	for i, wave := range r.Spec.Waves {
		if !exists[wave.ClusterGroup] {
			holds[i] = fmt.Sprintf("its ClusterGroup %s does not exist: create the group, or change the wave", wave.ClusterGroup)
		}
	}
	return members, holds
}

// SourceOf returns a Rotation's source, with all its keys.
func SourceOf(r *drover.Rotation) desired.CopySource {
	return desired.CopySource{Kind: r.Spec.Source.Kind, Namespace: r.Namespace, Name: r.Spec.Source.Name}
}

func userOf(r *drover.Rotation, bd *fleet.BundleDeployment, source desired.Object) User {
	u := User{BundleDeployment: bd, Hold: bd.Spec.Hold}
	for _, held := range bd.Status.Copies {
		if desired.SourceOfHeld(r.Namespace, held).Whole() == SourceOf(r) {
			u.Copies = append(u.Copies, held)
		}
	}
	for _, w := range status.WaitingOf(bd) {
		isCopy := func(c fleet.HeldCopy) bool { return w.Object == c.Kind+" "+c.Namespace+"/"+c.Name }
		if u.Hold == nil && slices.ContainsFunc(u.Copies, isCopy) {
			u.Hold = &w.Hold
		}
	}
	for _, entry := range desired.StagedEntries(bd) {
		if listed := desired.SourceOfEntry(r.Namespace, entry); listed.Whole() == SourceOf(r) && source != nil {
			_, err := listed.Select(source)
			u.Unfit = cmp.Or(u.Unfit, err)
		}
	}
	return u
}

// key stands for the deployment in a state. It is short, since a state may hold many thousands.
func (u User) key() string { return naming.Hash(u.Name)[:8] }

// has reports whether every copy that the deployment reports has a version.
func (u User) has(version string) bool {
	return !slices.ContainsFunc(u.Copies, func(c fleet.HeldCopy) bool { return c.Version != version })
}

func (m Member) has(version string) bool {
	return !slices.ContainsFunc(m.Users, func(u User) bool { return !u.has(version) })
}

// withReadyDeployments adds to ClusterState.Checked the deployments that are Ready now.
func (m Member) withReadyDeployments(checked []string) []string {
	checked = slices.Clone(checked)
	notReady := func(c fleet.HeldCopy) bool { return c.Version == "" || c.ReadyVersion != c.Version }
	for _, u := range m.Users {
		if status.Available(u.BundleDeployment) || len(u.Copies) > 0 && !slices.ContainsFunc(u.Copies, notReady) {
			checked = append(checked, u.key())
		}
	}
	slices.Sort(checked)
	return slices.Compact(checked)
}

// health is how a cluster does with the version that is released to it.
type health struct {
	// message says what is missing, and is empty if nothing is.
	message string
	failed  bool
	// counts is false if only what was broken beforehand is missing. That holds a wave up, and never fails it.
	counts bool
}

func (h health) ready() bool { return h.message == "" }

const maxClusterMessage = 512

// health judges a cluster by its deployers' reports. target is the version of the source's present content.
func (m Member) health(cluster ClusterState, target string) (h health) {
	for _, u := range m.Users {
		checked := u.DeletionTimestamp == nil && slices.Contains(cluster.Checked, u.key())
		own := u.health(cluster.Version, checked)
		if u.Unfit != nil && cluster.Version == target && !u.has(target) {
			own = health{message: u.Unfit.Error(), failed: checked}
		}
		if !own.ready() && !own.failed && u.Hold != nil {
			own.message, checked = hold.Describe(*u.Hold), false
		}
		if !own.ready() && (h.ready() || checked && !h.counts || own.failed && !h.failed) {
			h = health{message: u.Labels[fleet.LabelBundleName] + ": " + own.message, failed: own.failed, counts: checked}
		}
	}
	agent := m.Cluster.Status.Agent
	switch {
	case h.failed:
	case m.Cluster.Unreachable() != "":
		// Its last report may be out of date. The cause is left out, since it changes with every attempt.
		h.message, h.counts = "the cluster is unreachable", len(cluster.Checked) > 0 && !cluster.Offline
	case h.ready():
	case m.Cluster.Held() != "":
		h.message = "the cluster is held: " + m.Cluster.Held()
	case m.Cluster.Spec.KubeConfigSecret == "" && agent.Version != "" && agent.Format < fleet.AgentFormatCopies:
		h.message = "its agent is too old to report which content a copy has: upgrade the agent"
	}
	h.message = status.Clip(h.message, maxClusterMessage)
	return h
}

func (u User) health(version string, checked bool) health {
	if len(u.Status.Conditions) == 0 && u.Spec.DeploymentID != "" {
		return health{message: "its deployer has not reported yet"}
	}
	// A release that is broken or paused may never get as far as its restarts.
	working := u.Status.AppliedDeploymentID == u.Spec.DeploymentID && !u.Spec.Paused && u.DeletionTimestamp == nil &&
		status.Failing(u.BundleDeployment, fleet.ConditionDeployed) == nil
	var h health
	for _, c := range u.Copies {
		name := fmt.Sprintf("%s %s/%s", c.Kind, c.Namespace, c.Name)
		switch {
		case c.Version != version:
			h.message = name + " does not have the content yet"
			if refused := status.Failing(u.BundleDeployment, fleet.ConditionDeployed); refused != nil {
				h.message += ": " + refused.Message
			}
		case checked && c.Failure != "":
			return health{message: c.Failure, failed: true}
		case checked && c.ReadyVersion != version, working && c.Failure == "" && c.AppliedVersion != version:
			h.message = cmp.Or(h.message, c.Waiting, "the workloads that use "+name+" are not Ready with it yet")
		}
	}
	return h
}
