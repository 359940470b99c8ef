package release

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// Recorded returns the objects in the data of one of Helm's records.
func Recorded(data []byte) ([]*unstructured.Unstructured, error) {
	p, err := decodePayload(data)
	if err != nil {
		return nil, err
	}
	items, err := parseManifest(p.Manifest)
	return objectsOf(items), err
}
