package release

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// journal collects what one operation has done to the cluster. It is safe for concurrent use.
type journal struct {
	mu      sync.Mutex
	written []*unstructured.Unstructured
	notices []Notice
	// hooks holds the hooks that were started, by hookKey, as the API server returned them.
	hooks map[string]*unstructured.Unstructured
	// redefined says when the CRD of a kind was changed.
	redefined map[schema.GroupKind]time.Time
}

func newJournal() *journal {
	return &journal{hooks: map[string]*unstructured.Unstructured{}, redefined: map[schema.GroupKind]time.Time{}}
}

func (j *journal) notice(reason, format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.notices = append(j.notices, Notice{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (j *journal) addWritten(obj *unstructured.Unstructured) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.written = append(j.written, obj)
}

// lastWritten returns an object of the manifest as the API server last returned it, or nil.
func (j *journal) lastWritten(i item) *unstructured.Unstructured {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, written := range slices.Backward(j.written) {
		if (item{Unstructured: written}).id() == i.id() {
			return written
		}
	}
	return nil
}

func (j *journal) addHook(hook item, started *unstructured.Unstructured) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.hooks[hookKey(hook)] = started
}

// startedHook returns a hook under the name that it got, and its object if the operation has created or found it.
func (j *journal) startedHook(hook item) (item, *unstructured.Unstructured) {
	j.mu.Lock()
	defer j.mu.Unlock()
	started := j.hooks[hookKey(hook)]
	if started != nil && hook.isGeneratedHook() {
		hook = hook.clone()
		hook.SetName(started.GetName())
	}
	return hook, started
}

func (j *journal) startedHooks() (hooks []item) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, started := range j.hooks {
		hooks = append(hooks, item{Unstructured: started})
	}
	return hooks
}

func (j *journal) addRedefined(crd item) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, kind := range definedKinds(crd) {
		j.redefined[kind.GroupKind()] = time.Now()
	}
}

func (j *journal) redefinedAt(kind schema.GroupKind) time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.redefined[kind]
}
