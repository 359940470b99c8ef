package release

import (
	"time"

	helm "helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

	manifest string
}

// RecordData returns the data of one of Helm's records, which is a Secret or a ConfigMap. It is nil for anything else.
func RecordData(record metav1.Object) []byte {
	switch record := record.(type) {
	case *corev1.ConfigMap:
		return []byte(record.Data[recordField])
	case *corev1.Secret:
		return record.Data[recordField]
	}
	return nil
}

// ReadRevision takes the data of one of Helm's records.
func ReadRevision(data []byte) (RecordedRevision, error) {
	p, err := decodePayload(data)
	if err != nil {
		return RecordedRevision{}, err
	}
	r := RecordedRevision{
		Number: p.Version, Time: p.Info.LastDeployed.Time,
		Chart: p.chartMetadata().Name, Version: p.chartMetadata().Version, Values: p.Config, manifest: p.Manifest,
		Deployed: p.Info.Status == helm.StatusDeployed || p.Info.Status == helm.StatusSuperseded,
		Failed:   p.Info.Status == helm.StatusFailed,
	}
	if p.Stamp != nil {
		r.RollbackTo = p.Stamp.RollbackTo
	}
	return r, nil
}

// HasValues reports whether the revision was made from these values.
func (r RecordedRevision) HasValues(values map[string]any) bool { return sameValues(r.Values, values) }

// Objects returns those of the revision's manifest. An error can quote the manifest.
func (r RecordedRevision) Objects() ([]*unstructured.Unstructured, error) {
	items, err := parseManifest(r.manifest)
	return objectsOf(items), err
}
