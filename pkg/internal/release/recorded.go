package release

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// RecordedWith reports whether the data of one of Helm's records holds these values.
func RecordedWith(data []byte, values map[string]any) bool {
	p, err := decodePayload(data)
	return err == nil && sameValues(p.Config, values)
}

// RecordedChart returns the chart's name and version in the data of one of Helm's records, or nothing.
func RecordedChart(data []byte) (name, version string) {
	p, err := decodePayload(data)
	if err != nil || p.Chart == nil || p.Chart.Metadata == nil {
		return "", ""
	}
	return p.Chart.Metadata.Name, p.Chart.Metadata.Version
}

// Recorded returns the objects in the data of one of Helm's records.
func Recorded(data []byte) ([]*unstructured.Unstructured, error) {
	p, err := decodePayload(data)
	if err != nil {
		return nil, err
	}
	items, err := parseManifest(p.Manifest)
	return objectsOf(items), err
}
