package status

import (
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// AddCauses gives deployments the causes that only their Bundle's summary has, such as why a source
// was not staged. A summary names few clusters, so the others follow those whose deployers say the same.
func AddCauses(deployments []Deployment, summary fleet.BundleSummary) {
	entries := map[string]fleet.NonReadyResource{}
	for _, entry := range summary.NonReadyResources {
		entries[entry.Name] = entry
	}
	// causes goes by a deployer's message, and is empty where the entries differ or add nothing.
	causes := map[string]string{}
	for i := range deployments {
		d := &deployments[i]
		entry, named := entries[d.Cluster]
		if !named {
			continue
		}
		reported, cause := d.Message, ""
		otherError := entry.State == fleet.ErrApplied && entry.Message != Clip(reported, maxEntryMessage)
		if entry.Message != "" && (reported == "" || otherError) {
			cause = entry.Message
			d.State, d.Message, d.Failed = entry.State, cause, entry.State == fleet.ErrApplied
		}
		if earlier, seen := causes[reported]; seen && earlier != cause {
			cause = ""
		}
		causes[reported] = cause
	}
	for i := range deployments {
		d := &deployments[i]
		if _, named := entries[d.Cluster]; !named && d.Message != "" && causes[d.Message] != "" {
			d.State, d.Message, d.Failed = fleet.ErrApplied, causes[d.Message], true
		}
	}
}
