package clients

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A deletion with --cascade=orphan shows only as the finalizer "orphan", which the garbage collector
// takes off within moments, whether or not Drover runs. What lasts is its effect on managed fields:
// whoever removes a field also removes it from every manager's entry. So Drover keeps an entry that
// lists that finalizer before it exists, and an entry that has lost it shows that it came and went.
//
// An owner reference would show the same, but the garbage collector would then delete whatever
// is restored from a backup with its owner's old UID.
const (
	cascadeManager = "drover-cascade-v1"
	fieldOrphan    = `v:"` + metav1.FinalizerOrphanDependents + `"`
	// fieldNeverSet names no finalizer that exists. It keeps the entry from being dropped as empty.
	fieldNeverSet = `v:"drover.io/never-set"`
)

type cascadeFields struct {
	Metadata struct {
		Finalizers map[string]struct{} `json:"f:finalizers"`
	} `json:"f:metadata"`
}

// CascadeEntry returns the managed fields that let Orphaned answer for an object.
// One that is created with them needs no later write.
func CascadeEntry(apiVersion string) []metav1.ManagedFieldsEntry {
	var fields cascadeFields
	fields.Metadata.Finalizers = map[string]struct{}{fieldOrphan: {}, fieldNeverSet: {}}
	raw, _ := json.Marshal(fields) // This type always encodes.
	// The API server merges old entries of the operation Update, and never those of Apply.
	return []metav1.ManagedFieldsEntry{{
		Manager: cascadeManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: apiVersion,
		FieldsType: "FieldsV1", FieldsV1: &metav1.FieldsV1{Raw: raw},
	}}
}

// OnlyCascadeEntry returns the one entry that a cache has to keep, if it is among these.
func OnlyCascadeEntry(entries []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	for _, entry := range entries {
		if entry.Manager == cascadeManager {
			return []metav1.ManagedFieldsEntry{entry}
		}
	}
	return nil
}

// readCascadeEntry reports whether obj has the entry, and whether that still lists the finalizer "orphan".
func readCascadeEntry(obj metav1.Object) (found, intact bool) {
	var fields cascadeFields
	entries := OnlyCascadeEntry(obj.GetManagedFields())
	if len(entries) == 0 || entries[0].FieldsV1 == nil || json.Unmarshal(entries[0].FieldsV1.GetRawBytes(), &fields) != nil {
		return false, false
	}
	_, found = fields.Metadata.Finalizers[fieldNeverSet]
	_, intact = fields.Metadata.Finalizers[fieldOrphan]
	return found, found && intact
}

// Orphaned reports whether obj, which AddFinalizer was called for, is being deleted with --cascade=orphan.
func (k *Kind[T, TList]) Orphaned(obj T) (bool, error) {
	if obj.GetDeletionTimestamp() == nil {
		return false, nil
	}
	if slices.Contains(obj.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		return true, nil
	}
	if found, intact := readCascadeEntry(obj); found {
		return !intact, nil
	}
	// An embedding host's cache may hold no managed fields at all.
	live, err := k.Get(obj.GetNamespace(), obj.GetName(), metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	found, intact := readCascadeEntry(live)
	return found && !intact, nil
}
