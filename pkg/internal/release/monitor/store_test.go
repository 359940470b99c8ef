package monitor

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/release"
)

func trackedStore() (store *kindStore, watcher *Watcher, changes *int) {
	m := New(nil)
	store, changes = &kindStore{monitor: m, objects: map[types.NamespacedName]*liveObject{}}, new(int)
	m.kinds[schema.GroupVersionResource{}] = store
	watcher = m.Open(func() { *changes++ })
	watcher.Track(web)
	return store, watcher, changes
}

func versioned(t *testing.T, holder release.Ref, name string, version int) *unstructured.Unstructured {
	obj := heldBy(decode(t, configMap), holder)
	obj.SetName(name)
	obj.SetResourceVersion(fmt.Sprint(version))
	return obj
}

func TestNothingIsKeptOfUnrelatedObjects(t *testing.T) {
	store, watcher, changes := trackedStore()
	for n := range 1000 {
		store.Put(versioned(t, release.Ref{Namespace: "n", Name: "other"}, fmt.Sprint(n), n))
	}
	store.Put(versioned(t, web, "ours", 1000))
	if len(store.objects) != 1 || *changes != 1 {
		t.Fatalf("%d objects are kept, and %d changes were announced", len(store.objects), *changes)
	}
	watcher.Close()
	if len(store.objects)+len(store.monitor.tracked) > 0 {
		t.Errorf("still kept: %v", store.objects)
	}
}

func TestWatchThatLagsUndoesNoWrite(t *testing.T) {
	store, _, _ := trackedStore()
	key := types.NamespacedName{Namespace: "n", Name: "x"}
	store.BeginList()
	store.putWritten(versioned(t, web, "x", 5))
	store.EndList(2)
	store.Put(versioned(t, web, "x", 3))
	store.Delete(versioned(t, web, "x", 4))
	if live := store.objects[key]; live == nil || live.version != 5 {
		t.Fatalf("got %+v", live)
	}
	store.Delete(versioned(t, web, "x", 6))
	if store.putWritten(versioned(t, web, "x", 5)); store.objects[key] != nil {
		t.Error("an old answer brought a deleted object back")
	}
}

func TestNewListFindsWhatWentUnseen(t *testing.T) {
	for name, version := range map[string]uint64{"deleted": 9, "restored from a backup": 2} {
		store, _, changes := trackedStore()
		store.Put(versioned(t, web, "x", 5))
		store.BeginList()
		if store.EndList(version); len(store.objects) > 0 || *changes != 2 {
			t.Errorf("%s: %d objects are kept, after %d changes", name, len(store.objects), *changes)
		}
	}
}
