package release

import (
	"strconv"

	helm "helm.sh/helm/v3/pkg/release"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxEvents bounds the unread events of one release.
const maxEvents = 64

// recordMeta is a record as the watch last showed it.
type recordMeta struct {
	number          int
	resourceVersion string
	marks           Marks
	ownerName       string
	uninstalled     bool
	// list is the number of the last list that held it.
	list int
}

// recordEvent is a change to a record, which may be Drover's own write.
type recordEvent struct {
	key, resourceVersion string
	deleted              bool
}

// recordSink feeds the index with the metadata of one driver's records. It keeps those that a Drover
// owns or that someone follows, so other releases on the cluster cost no memory.
type recordSink struct {
	index  *index
	driver Driver
	list   int
}

func (s *recordSink) refOf(obj metav1.Object) Ref {
	return Ref{Namespace: obj.GetNamespace(), Name: obj.GetLabels()["name"], Driver: s.driver}
}

func (s *recordSink) BeginList() { s.list++ }

func (s *recordSink) Put(obj metav1.Object) {
	labels := obj.GetLabels()
	now := recordMeta{
		resourceVersion: obj.GetResourceVersion(),
		marks:           Marks{Scope: labels[labelScope], Owner: labels[labelOwner]},
		ownerName:       obj.GetAnnotations()[annotationOwner],
		uninstalled:     labels["status"] == helm.StatusUninstalled.String(),
		list:            s.list,
	}
	now.number, _ = strconv.Atoi(labels["version"])
	s.index.withEntry(s.refOf(obj), now.marks.Owner != "", func(e *entry) {
		before := e.records[obj.GetName()]
		if e.records[obj.GetName()] = now; before.resourceVersion != now.resourceVersion {
			e.unverified = false
			e.notify(recordEvent{key: obj.GetName(), resourceVersion: now.resourceVersion})
		}
	})
}

func (s *recordSink) Delete(obj metav1.Object) {
	s.index.withEntry(s.refOf(obj), false, func(e *entry) {
		delete(e.records, obj.GetName())
		e.unverified = false
		e.notify(recordEvent{key: obj.GetName(), deleted: true})
	})
}

func (s *recordSink) EndList(uint64) {
	s.index.mu.Lock()
	defer s.index.mu.Unlock()
	for ref, e := range s.index.entries {
		if ref.Driver != s.driver {
			continue
		}
		for key, record := range e.records {
			if record.list != s.list {
				delete(e.records, key)
				e.unverified = false
			}
		}
		// A record may have come and gone unseen while the watch was down.
		if e.cached != nil {
			for key := range e.cached.keys {
				if _, listed := e.records[key]; !listed {
					e.notify(recordEvent{key: key, deleted: true})
				}
			}
		}
		s.index.reindex(e)
	}
}

// notify queues an event for the next operation, and asks for one, unless the cached summary has the change already.
func (e *entry) notify(event recordEvent) {
	if len(e.subscribers) == 0 || e.cached != nil && e.cached.accountsFor(event) {
		return
	}
	if e.events = append(e.events, event); len(e.events) > maxEvents {
		// No summary accounts for this event, so the release is read again.
		e.events = []recordEvent{{resourceVersion: "lost"}}
	}
	if !e.locked {
		e.wake()
	}
}

func (e *entry) wake() {
	for subscriber := range e.subscribers {
		subscriber.changed()
	}
}

// owningRecord returns the record whose marks say who owns the release, by the rule of history.inheritMarks.
func (e *entry) owningRecord() (marked recordMeta) {
	var latest, uninstalled int
	for _, record := range e.records {
		if latest = max(latest, record.number); record.uninstalled {
			uninstalled = max(uninstalled, record.number)
		}
		if record.marks.Owner != "" && record.number >= marked.number {
			marked = record
		}
	}
	if marked.number < latest && marked.number <= uninstalled {
		return recordMeta{}
	}
	return marked
}
