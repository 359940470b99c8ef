package release

import (
	"time"

	helm "helm.sh/helm/v3/pkg/release"
)

// RecordedRevision is what one of Helm's records says of its revision.
type RecordedRevision struct {
	Number         int
	Time           time.Time
	Chart, Version string
	Values         map[string]any
	// Deployed says that Helm's action succeeded, and Failed that it did not. Neither holds while it runs.
	Deployed, Failed bool
	// RollbackTo is the revision that Drover restored with this one, or zero.
	RollbackTo int
}

// ReadRevision takes the data of one of Helm's records.
func ReadRevision(data []byte) (RecordedRevision, error) {
	p, err := decodePayload(data)
	if err != nil {
		return RecordedRevision{}, err
	}
	r := RecordedRevision{
		Number: p.Version, Chart: p.chartMetadata().Name, Version: p.chartMetadata().Version, Values: p.Config,
	}
	if p.Info != nil {
		r.Time, r.Failed = p.Info.LastDeployed.Time, p.Info.Status == helm.StatusFailed
		r.Deployed = p.Info.Status == helm.StatusDeployed || p.Info.Status == helm.StatusSuperseded
	}
	if p.Stamp != nil {
		r.RollbackTo = p.Stamp.RollbackTo
	}
	return r, nil
}
