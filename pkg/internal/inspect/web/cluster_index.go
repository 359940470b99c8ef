package web

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// clusterIndex finds Clusters by namespace/name, for the length of one request.
type clusterIndex struct {
	view   *live.View
	byID   map[string]*fleet.Cluster
	groups map[string][]*fleet.ClusterGroup
	// selectors are compiled once, since each is tried on every cluster.
	selectors map[*fleet.ClusterGroup]labels.Selector
}

func indexClusters(view *live.View) *clusterIndex {
	return &clusterIndex{
		view: view, byID: map[string]*fleet.Cluster{}, groups: map[string][]*fleet.ClusterGroup{},
		selectors: map[*fleet.ClusterGroup]labels.Selector{},
	}
}

// get returns nil for a Cluster that does not exist, or that the user may not list.
func (x *clusterIndex) get(id string) *fleet.Cluster {
	if cluster, known := x.byID[id]; known {
		return cluster
	}
	namespace, _, _ := strings.Cut(id, "/")
	x.groupsIn(namespace)
	return x.byID[id]
}

func (x *clusterIndex) groupsIn(namespace string) []*fleet.ClusterGroup {
	if _, listed := x.groups[namespace]; !listed && namespace != "" {
		x.groups[namespace], _ = live.List[fleet.ClusterGroup](x.view, namespace)
		clusters, _ := live.List[fleet.Cluster](x.view, namespace)
		for _, cluster := range clusters {
			x.byID[namespace+"/"+cluster.Name] = cluster
		}
	}
	return x.groups[namespace]
}

// groupNames returns the ClusterGroups that hold a Cluster, which may be nil.
func (x *clusterIndex) groupNames(cluster *fleet.Cluster) (names []string) {
	if cluster == nil {
		return nil
	}
	for _, group := range x.groupsIn(cluster.Namespace) {
		selector, compiled := x.selectors[group]
		if !compiled {
			// An invalid selector gives nil. It holds no cluster, and the group's condition says why.
			selector, _ = metav1.LabelSelectorAsSelector(group.Spec.Selector)
			x.selectors[group] = selector
		}
		if selector != nil && selector.Matches(labels.Set(cluster.Labels)) {
			names = append(names, group.Name)
		}
	}
	return names
}
