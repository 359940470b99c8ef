package live

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// ClusterIndex finds Clusters by namespace/name, for the length of one report.
type ClusterIndex struct {
	view   *View
	byID   map[string]*fleet.Cluster
	listed map[string]bool
	groups map[string][]*fleet.ClusterGroup
	// selectors are compiled once, since each is tried on every cluster.
	selectors map[*fleet.ClusterGroup]labels.Selector
}

// IndexClusters lists a namespace only once it is asked about.
func IndexClusters(view *View) *ClusterIndex {
	return &ClusterIndex{
		view: view, byID: map[string]*fleet.Cluster{}, listed: map[string]bool{},
		groups: map[string][]*fleet.ClusterGroup{}, selectors: map[*fleet.ClusterGroup]labels.Selector{},
	}
}

// Get returns nil for a Cluster that does not exist, or that the user may not list.
func (x *ClusterIndex) Get(id string) *fleet.Cluster {
	if namespace, _, _ := strings.Cut(id, "/"); !x.listed[namespace] && namespace != "" {
		x.listed[namespace] = true
		clusters, _ := List[fleet.Cluster](x.view, namespace)
		for _, cluster := range clusters {
			x.byID[namespace+"/"+cluster.Name] = cluster
		}
	}
	return x.byID[id]
}

// GroupsIn returns no ClusterGroups if the user may not list them.
func (x *ClusterIndex) GroupsIn(namespace string) []*fleet.ClusterGroup {
	if _, listed := x.groups[namespace]; !listed {
		x.groups[namespace], _ = List[fleet.ClusterGroup](x.view, namespace)
	}
	return x.groups[namespace]
}

// GroupNames returns the ClusterGroups that hold a Cluster, which may be nil.
func (x *ClusterIndex) GroupNames(cluster *fleet.Cluster) (names []string) {
	if cluster == nil {
		return nil
	}
	for _, group := range x.GroupsIn(cluster.Namespace) {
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

// ClusterID completes the name of a Cluster that a status in namespace gives.
func ClusterID(namespace, name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	return namespace + "/" + name
}
