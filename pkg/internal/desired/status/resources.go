package status

import (
	"cmp"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const (
	// Bytes of JSON for the listed objects themselves, for the cluster IDs under
	// them, and for the counts per cluster. What is not ready is listed first.
	objectsBudget    = 96 << 10
	clusterIDsBudget = 96 << 10
	perClusterBudget = 160 << 10

	objectOverhead     = 120
	perClusterOverhead = 110
)

// States of one object that no deployment has.
const (
	stateMissing  = "Missing"
	stateOrphaned = "Orphaned"
	stateUnknown  = "Unknown"
)

// resourceView is a deployment's objects, and how far its report can be trusted.
type resourceView struct {
	bd      *fleet.BundleDeployment
	cluster string
	// override is the state of every object, if the report is out of date.
	override string
}

func viewOf(bd *fleet.BundleDeployment, cluster *fleet.Cluster) resourceView {
	v := resourceView{bd: bd, cluster: ClusterID(bd)}
	if cluster != nil && cluster.Unreachable() != "" {
		v.override = stateUnknown
	} else if bd.Status.AppliedDeploymentID != bd.Spec.DeploymentID || bd.DeletionTimestamp != nil {
		v.override = string(fleet.WaitApplied)
	}
	return v
}

func (v resourceView) counts() fleet.ResourceCounts {
	counts := v.bd.Status.ResourceCounts
	switch v.override {
	case stateUnknown:
		return fleet.ResourceCounts{DesiredReady: counts.DesiredReady, Unknown: counts.DesiredReady}
	case string(fleet.WaitApplied):
		return fleet.ResourceCounts{DesiredReady: counts.DesiredReady, WaitApplied: counts.DesiredReady}
	}
	return counts
}

// addResources returns a + n*b.
func addResources(a, b fleet.ResourceCounts, n int) fleet.ResourceCounts {
	return fleet.ResourceCounts{
		Ready: a.Ready + n*b.Ready, DesiredReady: a.DesiredReady + n*b.DesiredReady,
		WaitApplied: a.WaitApplied + n*b.WaitApplied, Modified: a.Modified + n*b.Modified,
		Orphaned: a.Orphaned + n*b.Orphaned, Missing: a.Missing + n*b.Missing,
		Unknown: a.Unknown + n*b.Unknown, NotReady: a.NotReady + n*b.NotReady,
	}
}

// objectState is one object on one cluster.
type objectState struct {
	state, message       string
	error, transitioning bool
}

// each visits every object of the deployment once.
func (v resourceView) each(visit func(fleet.ResourceKey, objectState)) {
	s := &v.bd.Status
	rest := objectState{state: cmp.Or(v.override, string(fleet.Ready))}
	var special map[fleet.ResourceKey]objectState
	var order []fleet.ResourceKey
	if v.override == "" && len(s.ModifiedStatus)+len(s.NonReadyStatus) > 0 {
		special = map[fleet.ResourceKey]objectState{}
		for _, n := range s.NonReadyStatus {
			special[n.ResourceKey] = objectState{
				state: string(fleet.NotReady), message: strings.Join(n.Summary.Message, "; "),
				error: n.Summary.Error, transitioning: n.Summary.Transitioning,
			}
			order = append(order, n.ResourceKey)
		}
		for _, m := range s.ModifiedStatus {
			state := objectState{state: string(fleet.Modified), message: m.Patch}
			if m.Missing {
				state.state = stateMissing
			} else if m.Delete {
				state.state = stateOrphaned
			}
			if _, ok := special[m.ResourceKey]; !ok {
				special[m.ResourceKey], order = state, append(order, m.ResourceKey)
			}
		}
		if s.IncompleteState {
			rest.state = stateUnknown
		}
	}
	for _, key := range order {
		visit(key, special[key])
	}
	for _, r := range s.Resources {
		if _, ok := special[r.ResourceKey]; !ok {
			visit(r.ResourceKey, rest)
		}
	}
}

func objectType(key fleet.ResourceKey) string {
	if group, _, ok := strings.Cut(key.APIVersion, "/"); ok {
		return strings.ToLower(group + "." + key.Kind)
	}
	return strings.ToLower(key.Kind)
}

func clustersIn(p *fleet.PerClusterState, state string) *[]string {
	switch state {
	case string(fleet.Ready):
		return &p.Ready
	case string(fleet.WaitApplied):
		return &p.WaitApplied
	case string(fleet.Modified):
		return &p.Modified
	case string(fleet.NotReady):
		return &p.NotReady
	case stateMissing:
		return &p.Missing
	case stateOrphaned:
		return &p.Orphaned
	}
	return &p.Unknown
}

func boundObjects(resources []fleet.Resource) []fleet.Resource {
	budget := objectsBudget
	for _, healthy := range []bool{false, true} {
		for i, r := range resources {
			if (r.State == string(fleet.Ready)) == healthy {
				if budget -= objectOverhead + 2*len(r.ID) + 2*len(r.Type) + len(r.Message); budget < 0 {
					resources[i].Type = ""
				}
			}
		}
	}
	resources = slices.DeleteFunc(resources, func(r fleet.Resource) bool { return r.Type == "" })
	for i := range resources {
		resources[i].IncompleteState = resources[i].IncompleteState || budget < 0
	}
	return resources
}

// boundClusters shortens the lists of clusters. The most informative states go
// first, and within one, every object gets an equal share of what is left.
func boundClusters(resources []fleet.Resource) []fleet.Resource {
	budget := clusterIDsBudget
	for _, state := range []string{
		stateMissing, string(fleet.NotReady), string(fleet.Modified), stateOrphaned, stateUnknown,
		string(fleet.WaitApplied), string(fleet.Ready),
	} {
		depth := 0
		for ; ; depth++ {
			cost := 0
			for i := range resources {
				if list := *clustersIn(&resources[i].PerClusterState, state); depth < len(list) {
					cost += len(list[depth]) + 3
				}
			}
			if cost == 0 || cost > budget {
				break
			}
			budget -= cost
		}
		for i := range resources {
			list := clustersIn(&resources[i].PerClusterState, state)
			resources[i].IncompleteState = resources[i].IncompleteState || len(*list) > depth
			// Two deployments may have the same object on one cluster.
			*list = slices.Compact(append([]string(nil), (*list)[:min(len(*list), depth)]...))
		}
	}
	return resources
}
