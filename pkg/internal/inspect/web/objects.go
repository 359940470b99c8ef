package web

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// releaseObjects is the tab with what is deployed, and how it differs from the release.
type releaseObjects struct {
	releaseHeader
	Rows []objectRow
	// Partial says that only the objects with some trouble are known.
	Partial bool
}

type objectRow struct {
	fleet.ResourceKey
	State state
	// Message is what is not ready, or the patch that would undo the drift.
	Message string
	// Clusters are some of those on which it is in that state. It is empty for an object that is Ready.
	Clusters []string
}

func objectsTab(r request, h releaseHeader) (page, error) {
	body, resources := releaseObjects{releaseHeader: h}, h.Resources
	if bundle, isBundle := h.object.(*fleet.Bundle); isBundle {
		resources, body.Partial = objectsOfBundle(r, bundle)
	}
	search := r.search()
	for _, resource := range resources {
		if row := rowOf(resource); search.matches(row.State, false, row.Kind, row.Namespace, row.Name) {
			body.Rows = append(body.Rows, row)
		}
	}
	slices.SortStableFunc(body.Rows, func(a, b objectRow) int { return a.State.compare(b.State) })
	return page{Body: body}, nil
}

// objectsOfBundle makes the list that a Bundle's status lacks, as the server makes an owner's.
func objectsOfBundle(r request, bundle *fleet.Bundle) (_ []fleet.Resource, partial bool) {
	deployments, err := r.view.Deployments(bundle.Namespace, bundle.Name)
	if err != nil {
		return troubledObjects(bundle), true
	}
	byCluster := func(a, b *fleet.BundleDeployment) int { return cmp.Compare(a.Namespace, b.Namespace) }
	var owner fleet.StatusBase
	status.Owner(&owner, status.Owned{
		Bundles: []*fleet.Bundle{bundle}, Deployments: slices.SortedFunc(maps.Values(deployments), byCluster),
		Cluster: func(namespace, name string) *fleet.Cluster { return r.clusters.Get(namespace + "/" + name) },
	})
	return owner.Resources, false
}

func rowOf(resource fleet.Resource) objectRow {
	row := objectRow{ResourceKey: resource.ResourceKey, State: stateReady, Message: resource.Message}
	on := resource.PerClusterState
	for _, candidate := range []struct {
		state    state
		clusters []string
	}{
		{state{toneWarn, "Missing"}, on.Missing}, {deploymentState(fleet.NotReady, resource.Error), on.NotReady},
		{stateDrifted, on.Modified}, {state{toneWarn, "Left over"}, on.Orphaned},
		{stateUnknown, on.Unknown}, {stateUpdating, on.WaitApplied}, {stateWaiting, on.Pending},
	} {
		if len(candidate.clusters) > 0 && candidate.state.compare(row.State) < 0 {
			row.State, row.Clusters = candidate.state, candidate.clusters
		}
	}
	if row.State == stateReady && resource.State != string(fleet.Ready) {
		// The status had no room for the names of the clusters.
		row.State = state{toneWarn, resource.State}
	}
	return row
}

// troubledObjects returns the objects that a Bundle's own status names.
func troubledObjects(bundle *fleet.Bundle) (resources []fleet.Resource) {
	find := func(key fleet.ResourceKey) *fleet.Resource {
		i := slices.IndexFunc(resources, func(r fleet.Resource) bool { return r.ResourceKey == key })
		if i < 0 {
			i, resources = len(resources), append(resources, fleet.Resource{ResourceKey: key})
		}
		return &resources[i]
	}
	for _, entry := range bundle.Status.Summary.NonReadyResources {
		for _, modified := range entry.ModifiedStatus {
			r := find(modified.ResourceKey)
			if r.Message = cmp.Or(r.Message, modified.Patch); modified.Missing {
				r.PerClusterState.Missing = append(r.PerClusterState.Missing, entry.Name)
			} else {
				r.PerClusterState.Modified = append(r.PerClusterState.Modified, entry.Name)
			}
		}
		for _, unready := range entry.NonReadyStatus {
			r := find(unready.ResourceKey)
			r.Message, r.Error = cmp.Or(r.Message, strings.Join(unready.Summary.Message, "; ")), unready.Summary.Error
			r.PerClusterState.NotReady = append(r.PerClusterState.NotReady, entry.Name)
		}
	}
	return resources
}
