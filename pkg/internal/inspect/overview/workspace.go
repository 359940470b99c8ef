package overview

import (
	"cmp"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// groupsInStatus is groupsOf for a user who may read only the workspace, where the deployments are not.
// The Bundle's status has each cluster's state and some messages, but no releases or copies.
func groupsInStatus(bundle *fleet.Bundle) []Group {
	g := grouper{bundle: bundle.Name, indexOf: map[string]int{}}
	entries := bundle.Status.Summary.NonReadyResources
	for _, running := range bundle.Status.Running {
		for _, name := range running.Clusters {
			d := status.Deployment{Cluster: name, State: running.State, Failed: running.State == fleet.ErrApplied}
			if !strings.Contains(name, "/") {
				d.Cluster = bundle.Namespace + "/" + name
			}
			if i := slices.IndexFunc(entries, func(e fleet.NonReadyResource) bool { return e.Name == d.Cluster }); i >= 0 {
				d.Message, d.Modified, d.NonReady = entries[i].Message, entries[i].ModifiedStatus, entries[i].NonReadyStatus
			}
			if running.Leaving {
				d.State = "Removing"
			}
			g.add(d, &fleet.BundleDeployment{})
		}
	}
	slices.SortStableFunc(g.groups, func(a, b Group) int { return cmp.Compare(b.urgency(), a.urgency()) })
	return g.groups
}
