package history

import (
	"cmp"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// fieldSet is the format of managedFields: keys such as "f:spec", each with the fields below it.
type fieldSet map[string]fieldSet

// owns also holds for a path within a field that is owned as a whole.
func (s fieldSet) owns(path []string) bool {
	for _, name := range path {
		below, found := s["f:"+name]
		if !found || len(below) == 0 {
			return found
		}
		s = below
	}
	return true
}

// Manager returns the field manager that wrote a spec, or nil: the latest of those that own a changed field.
// Nobody owns a field that was removed, and then it is the latest that owns any.
func Manager(managed []metav1.ManagedFieldsEntry, changes []Change) *metav1.ManagedFieldsEntry {
	var ofChanges, ofSpec []metav1.ManagedFieldsEntry
	for _, entry := range managed {
		var fields fieldSet
		if entry.FieldsV1 == nil || entry.Time == nil ||
			json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		// A pause is no entry of the history.
		spec := fields["f:spec"]
		if delete(spec, "f:paused"); len(spec) == 0 {
			continue
		}
		ofSpec = append(ofSpec, entry)
		if slices.ContainsFunc(changes, func(c Change) bool {
			return c.Action != fleet.ChangeRemoved && len(c.Field) > 0 && spec.owns(c.Field)
		}) {
			ofChanges = append(ofChanges, entry)
		}
	}
	if len(ofSpec) == 0 {
		return nil
	}
	if len(ofChanges) == 0 {
		ofChanges = ofSpec
	}
	return new(slices.MaxFunc(ofChanges, func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Compare(a.Time.Unix(), b.Time.Unix())
	}))
}
