package web

import (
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
	cluster := func(namespace, name string) *fleet.Cluster { return r.clusters.Get(namespace + "/" + name) }
	return status.NewSums(slices.Collect(maps.Values(deployments)), cluster).Resources(), false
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
func troubledObjects(bundle *fleet.Bundle) []fleet.Resource {
	var deployments []*fleet.BundleDeployment
	for _, entry := range bundle.Status.Summary.NonReadyResources {
		namespace, name, _ := strings.Cut(entry.Name, "/")
		bd := &fleet.BundleDeployment{}
		bd.Labels = map[string]string{fleet.LabelClusterNamespace: namespace, fleet.LabelCluster: name}
		bd.Status.ModifiedStatus, bd.Status.NonReadyStatus = entry.ModifiedStatus, entry.NonReadyStatus
		deployments = append(deployments, bd)
	}
	return status.NewSums(deployments, nil).Resources()
}
