package release

import (
	"strconv"

	helm "helm.sh/helm/v3/pkg/release"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxNews bounds the unread events of one release.
const maxNews = 64

// watched is a record as the watch last showed it.
type watched struct {
	number          int
	resourceVersion string
	marks           Marks
	ownerName       string
	uninstalled     bool
	// list is the number of the last list that held it.
	list int
}

// news is a change to a record, which may be the echo of Drover's own write.
type news struct {
	key, resourceVersion string
	deleted              bool
}

// recordSink follows the metadata of one driver's records. It keeps those that a Drover
// owns or that a handle cares about, so other releases on the cluster cost no memory.
type recordSink struct {
	engine *Engine
	driver Driver
	list   int
}

func (s *recordSink) refOf(obj metav1.Object) Ref {
	return Ref{Namespace: obj.GetNamespace(), Name: obj.GetLabels()["name"], Driver: s.driver}
}

func (s *recordSink) BeginList() { s.list++ }

func (s *recordSink) Put(obj metav1.Object) {
	labels := obj.GetLabels()
	now := watched{
		resourceVersion: obj.GetResourceVersion(),
		marks:           Marks{Scope: labels[labelScope], Owner: labels[labelOwner]},
		ownerName:       obj.GetAnnotations()[annotationOwner],
		uninstalled:     labels["status"] == helm.StatusUninstalled.String(),
		list:            s.list,
	}
	now.number, _ = strconv.Atoi(labels["version"])
	s.engine.withEntry(s.refOf(obj), now.marks.Owner != "", func(e *entry) {
		before := e.records[obj.GetName()]
		if e.records[obj.GetName()] = now; before.resourceVersion != now.resourceVersion {
			e.unverified = false
			e.tell(news{key: obj.GetName(), resourceVersion: now.resourceVersion})
		}
	})
}

func (s *recordSink) Delete(obj metav1.Object) {
	s.engine.withEntry(s.refOf(obj), false, func(e *entry) {
		delete(e.records, obj.GetName())
		e.unverified = false
		e.tell(news{key: obj.GetName(), deleted: true})
	})
}

func (s *recordSink) EndList(uint64) {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	for ref, e := range s.engine.entries {
		if ref.Driver != s.driver {
			continue
		}
		s.engine.change(e, func(e *entry) {
			for key, record := range e.records {
				if record.list != s.list {
					delete(e.records, key)
					e.unverified = false
				}
			}
			// A record may have come and gone unseen while the watch was down.
			if e.known != nil {
				for key := range e.known.keys {
					if _, listed := e.records[key]; !listed {
						e.tell(news{key: key, deleted: true})
					}
				}
			}
		})
	}
}

// tell notes a change for the next look at the release, and asks for one unless the change is known already.
func (e *entry) tell(n news) {
	if len(e.handles) == 0 || e.known != nil && e.known.explains(n) {
		return
	}
	if e.news = append(e.news, n); len(e.news) > maxNews {
		e.news = []news{{resourceVersion: "lost"}}
	}
	if !e.working {
		e.wake()
	}
}

func (e *entry) wake() {
	for handle := range e.handles {
		handle.changed()
	}
}

// holder returns the record whose marks count, by the rule of history.inheritMarks.
func (e *entry) holder() (marked watched) {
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
		return watched{}
	}
	return marked
}
