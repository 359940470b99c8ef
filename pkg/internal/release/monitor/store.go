// Package monitor evaluates the readiness and drift of releases' objects, from watches.
//
// It watches each kind that some release has, and keeps only those releases' objects.
package monitor

import (
	"context"
	"encoding/json"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/release"
)

// Monitor is shared by the releases of one cluster.
type Monitor struct {
	connection *downstream.Connection

	mu      sync.Mutex
	kinds   map[schema.GroupVersionResource]*kindStore
	tracked map[release.Ref]map[*Watcher]bool
}

func New(connection *downstream.Connection) *Monitor {
	return &Monitor{
		connection: connection,
		kinds:      map[schema.GroupVersionResource]*kindStore{},
		tracked:    map[release.Ref]map[*Watcher]bool{},
	}
}

// liveObject is an object as last seen. It is kept as JSON, which takes a fraction of the memory.
type liveObject struct {
	version uint64
	holder  release.Ref
	json    []byte
	// autoscaled reports that an autoscaler last set its replicas.
	autoscaled bool
	list       int
}

func newLiveObject(obj *unstructured.Unstructured) *liveObject {
	live := &liveObject{version: downstream.Version(obj), autoscaled: isAutoscaled(obj)}
	live.holder, _ = release.HolderOf(obj.GetAnnotations())
	unstructured.RemoveNestedField(obj.Object, "metadata", "managedFields")
	// What was decoded from JSON can be encoded again.
	live.json, _ = json.Marshal(obj.Object)
	return live
}

func (l *liveObject) decode() (*unstructured.Unstructured, error) {
	return release.Object{JSON: l.json}.Decode()
}

func isAutoscaled(obj *unstructured.Unstructured) bool {
	field, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "metadata", "managedFields")
	entries, _ := field.([]any)
	for _, e := range entries {
		entry, _ := e.(map[string]any)
		if entry["subresource"] == "scale" &&
			(entry["manager"] == "kube-controller-manager" || entry["manager"] == "k3s") {
			return true
		}
	}
	return false
}

// kindStore holds one kind's objects. Its fields are under the monitor's lock, but for list, which only the
// mirror's goroutine uses.
type kindStore struct {
	monitor *Monitor
	mirror  *downstream.Mirror
	stop    context.CancelFunc
	users   int

	objects map[types.NamespacedName]*liveObject
	// version is how far the watch has come, and deletions counts what it has seen go.
	version         uint64
	deletions, list int
}

func keyOf(obj metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func (m *Monitor) retainStore(resource schema.GroupVersionResource) *kindStore {
	store := m.kinds[resource]
	if store == nil {
		ctx, cancel := context.WithCancel(m.connection.Context())
		store = &kindStore{monitor: m, stop: cancel, objects: map[types.NamespacedName]*liveObject{}}
		query := downstream.Query{Resource: resource, Labels: release.LabelManagedBy + "=Helm"}
		store.mirror = m.connection.Mirror(ctx, query, store)
		m.kinds[resource] = store
	}
	store.users++
	return store
}

func (m *Monitor) releaseStore(resource schema.GroupVersionResource) {
	store := m.kinds[resource]
	if store.users--; store.users == 0 {
		store.stop()
		delete(m.kinds, resource)
	}
}

func (m *Monitor) notify(holder release.Ref) {
	for watcher := range m.tracked[holder] {
		watcher.changed()
	}
}

func (s *kindStore) BeginList() { s.list++ }

func (s *kindStore) Put(obj metav1.Object) {
	m, key, version := s.monitor, keyOf(obj), downstream.Version(obj)
	holder, _ := release.HolderOf(obj.GetAnnotations())
	m.mu.Lock()
	defer m.mu.Unlock()
	s.version = max(s.version, version)
	before := s.objects[key]
	if before != nil && before.version >= version {
		before.list = s.list
		return
	}
	delete(s.objects, key)
	if before != nil && before.holder != holder {
		m.notify(before.holder)
	}
	if len(m.tracked[holder]) > 0 {
		s.objects[key] = newLiveObject(obj.(*unstructured.Unstructured))
		s.objects[key].list = s.list
		m.notify(holder)
	}
}

func (s *kindStore) Delete(obj metav1.Object) {
	m, key, version := s.monitor, keyOf(obj), downstream.Version(obj)
	m.mu.Lock()
	defer m.mu.Unlock()
	s.version = max(s.version, version)
	s.deletions++
	if before := s.objects[key]; before != nil && before.version <= version {
		delete(s.objects, key)
		m.notify(before.holder)
	}
	// Only this event says how a Job ended that its TTL removed at once.
	if job, ok := obj.(*unstructured.Unstructured); ok && job.GroupVersionKind() == kindJob {
		holder, _ := release.HolderOf(job.GetAnnotations())
		jobKey := keyOfObject(release.Object{GVK: kindJob, Namespace: key.Namespace, Name: key.Name})
		for watcher := range m.tracked[holder] {
			watcher.goneJobs[jobKey] = outcomeOf(job)
		}
		m.notify(holder)
	}
}

var kindJob = batchv1.SchemeGroupVersion.WithKind("Job")

func (s *kindStore) EndList(version uint64) {
	m := s.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	// A list from before what was seen means that the cluster was restored. Everything is then read again.
	restored := version < s.version
	s.version = version
	s.deletions++
	for key, live := range s.objects {
		if restored || live.list != s.list && live.version <= version {
			delete(s.objects, key)
			m.notify(live.holder)
		}
	}
}

// putWritten takes an object from the response to a write, unless the watch has already come past it.
func (s *kindStore) putWritten(obj *unstructured.Unstructured) {
	key, version := keyOf(obj), downstream.Version(obj)
	if before := s.objects[key]; version > s.version && (before == nil || before.version < version) {
		s.objects[key] = newLiveObject(obj)
	}
}
