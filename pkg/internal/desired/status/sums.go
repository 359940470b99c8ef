package status

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// Sums is what an owner's status says of its deployments. It is kept up to date one deployment at a time,
// so that a change costs the same however many there are. It is not safe for concurrent use.
type Sums struct {
	deployments map[types.NamespacedName]*resourceView
	bundles     map[string]*bundleSum
	// clusters are sorted by ID.
	clusters []*clusterSum
	total    fleet.ResourceCounts
	objects  map[fleet.ResourceKey]*objectSum
	// listed is nil after a change.
	listed *listedSums
}

type bundleSum struct {
	deployments int
	// outOfSync counts, by cluster, the deployments in that state.
	outOfSync map[string]int
}

type clusterSum struct {
	id                   string
	deployments, lagging int
	counts               fleet.ResourceCounts
}

// objectSum is one object on all clusters. Its lists are in the order of the clusters.
type objectSum struct {
	// ready has a cluster once for each deployment in which the object is Ready.
	ready      []string
	others     []objectOn
	incomplete int
}

type objectOn struct {
	view *resourceView
	objectState
}

type listedSums struct {
	perCluster map[string]fleet.ResourceCounts
	resources  []fleet.Resource
}

// NewSums sums deployments up. cluster looks a Cluster up, returns nil if there is none, and may be nil itself.
func NewSums(deployments []*fleet.BundleDeployment, cluster func(namespace, name string) *fleet.Cluster) *Sums {
	s := &Sums{
		deployments: map[types.NamespacedName]*resourceView{}, bundles: map[string]*bundleSum{},
		objects: map[fleet.ResourceKey]*objectSum{},
	}
	views := make([]*resourceView, len(deployments))
	for i, bd := range deployments {
		var c *fleet.Cluster
		if cluster != nil {
			c = cluster(bd.Labels[fleet.LabelClusterNamespace], bd.Labels[fleet.LabelCluster])
		}
		views[i] = new(viewOf(bd, c))
	}
	// In this order each is appended to the lists.
	slices.SortStableFunc(views, compareViews)
	for _, view := range views {
		s.deployments[types.NamespacedName{Namespace: view.bd.Namespace, Name: view.bd.Name}] = view
		s.add(view, 1)
	}
	return s
}

// Set puts a deployment in the place of the one that had its key. bd is nil for one that is gone, and cluster may be.
func (s *Sums) Set(key types.NamespacedName, bd *fleet.BundleDeployment, cluster *fleet.Cluster) {
	if old := s.deployments[key]; old != nil {
		s.add(old, -1)
		delete(s.deployments, key)
	}
	if bd != nil {
		s.deployments[key] = new(viewOf(bd, cluster))
		s.add(s.deployments[key], 1)
	}
}

func compareViews(a, b *resourceView) int {
	return cmp.Or(cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.bd.Name, b.bd.Name))
}

// add adds a deployment if sign is 1, and takes it out again if sign is -1.
func (s *Sums) add(v *resourceView, sign int) {
	s.listed = nil
	state, counts := State(v.bd), v.counts()
	s.total = addResources(s.total, counts, sign)

	name := v.bd.Labels[fleet.LabelBundleName]
	if s.bundles[name] == nil {
		s.bundles[name] = &bundleSum{outOfSync: map[string]int{}}
	}
	b := s.bundles[name]
	if b.deployments += sign; state == fleet.OutOfSync {
		if b.outOfSync[v.cluster] += sign; b.outOfSync[v.cluster] == 0 {
			delete(b.outOfSync, v.cluster)
		}
	}

	byID := func(c *clusterSum, id string) int { return cmp.Compare(c.id, id) }
	i, found := slices.BinarySearchFunc(s.clusters, v.cluster, byID)
	if !found {
		s.clusters = slices.Insert(s.clusters, i, &clusterSum{id: v.cluster})
	}
	c := s.clusters[i]
	if c.counts = addResources(c.counts, counts, sign); v.override != "" || state != fleet.Ready {
		c.lagging += sign
	}
	if c.deployments += sign; c.deployments == 0 {
		s.clusters = slices.Delete(s.clusters, i, i+1)
	}

	v.each(func(key fleet.ResourceKey, on objectState) {
		if s.objects[key] == nil {
			s.objects[key] = &objectSum{}
		}
		if o := s.objects[key]; o.add(objectOn{v, on}, sign) == 0 {
			delete(s.objects, key)
		}
	})
}

// add is Sums.add for one object. It returns how many deployments have the object afterwards.
func (o *objectSum) add(on objectOn, sign int) int {
	if on.view.bd.Status.IncompleteState {
		o.incomplete += sign
	}
	if on.state == string(fleet.Ready) {
		o.ready = insertOrDelete(o.ready, on.view.cluster, cmp.Compare, sign)
	} else {
		o.others = insertOrDelete(o.others, on, func(a, b objectOn) int { return compareViews(a.view, b.view) }, sign)
	}
	return len(o.ready) + len(o.others)
}

func insertOrDelete[T any](sorted []T, item T, compare func(a, b T) int, sign int) []T {
	i, _ := slices.BinarySearchFunc(sorted, item, compare)
	if sign > 0 {
		return slices.Insert(sorted, i, item)
	}
	if sorted = slices.Delete(sorted, i, i+1); len(sorted) == 0 {
		// A rollout moves every cluster through the other list, which need not keep the room.
		return nil
	}
	return sorted
}

// ofBundle returns the zero value for a Bundle without deployments.
func (s *Sums) ofBundle(name string) bundleSum { return *cmp.Or(s.bundles[name], &bundleSum{}) }

// readyClusters counts the clusters whose deployments are all Ready, other than those that are known to lag,
// and those with a deployment of a Bundle whose status is out of date.
func (s *Sums) readyClusters(lagging, outdatedBundles map[string]bool) (ready int) {
	if len(outdatedBundles) > 0 {
		lagging = maps.Clone(lagging)
		for _, v := range s.deployments {
			if outdatedBundles[v.bd.Labels[fleet.LabelBundleName]] {
				lagging[v.cluster] = true
			}
		}
	}
	for _, c := range s.clusters {
		if c.lagging == 0 && !lagging[c.id] {
			ready++
		}
	}
	return ready
}

// Resources lists the objects of all deployments, as an owner's status does.
func (s *Sums) Resources() []fleet.Resource { return s.list().resources }

// list returns the counts for each cluster and the objects, within their bounds. Callers share the result.
func (s *Sums) list() *listedSums {
	if s.listed != nil {
		return s.listed
	}
	s.listed = &listedSums{}
	if len(s.clusters) > 0 {
		s.listed.perCluster = map[string]fleet.ResourceCounts{}
	}
	budget := perClusterBudget
	for _, healthy := range []bool{false, true} {
		for _, c := range s.clusters {
			if (c.counts.Ready == c.counts.DesiredReady) == healthy {
				if budget -= len(c.id) + perClusterOverhead; budget >= 0 {
					s.listed.perCluster[c.id] = c.counts
				}
			}
		}
	}
	var resources []fleet.Resource
	for key, o := range s.objects {
		resources = append(resources, o.resource(key))
	}
	slices.SortFunc(resources, func(a, b fleet.Resource) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.ID, b.ID), cmp.Compare(a.APIVersion, b.APIVersion),
			cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	s.listed.resources = boundClusters(boundObjects(resources))
	return s.listed
}

// resource describes the object. Its list of Ready clusters is the sum's own, of which boundClusters copies a part.
func (o *objectSum) resource(key fleet.ResourceKey) fleet.Resource {
	r := fleet.Resource{
		ResourceKey: key, Type: objectType(key), ID: objectID(key), State: string(fleet.Ready),
		IncompleteState: o.incomplete > 0, PerClusterState: fleet.PerClusterState{Ready: o.ready},
	}
	for i, on := range o.others {
		if i == 0 {
			r.State, r.Message = on.state, Clip(on.message, maxObjectText)
		}
		r.Error, r.Transitioning = r.Error || on.error, r.Transitioning || on.transitioning
		list := clustersIn(&r.PerClusterState, on.state)
		*list = append(*list, on.view.cluster)
	}
	return r
}
