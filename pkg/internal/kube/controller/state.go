package controller

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// maxCacheLag is how long our own write is preferred to a cache that does not show it.
const maxCacheLag = time.Minute

// entry is what is kept for one object between runs.
type entry[Object, State any] struct {
	uid   types.UID
	state *State
	// written is the object as our last write returned it, which the cache may not show yet.
	//
	// client-go's MutationCache compares resource versions alone, so after a restore of etcd it would prefer our write to
	// another object of that name. It also evicts by count, and needs a cache.Store, which a deployer does not have.
	written atomic.Pointer[Object]
	// cachedVersion is the resource version that the cache had at the last run.
	cachedVersion string
	// delayedSince is when the status write was first put off, and is zero while none is.
	delayedSince time.Time
}

// Wrote takes the result of a write that a run made to its own object, so that what follows starts from it.
//
// A restore of etcd can lose that write, and no event says so. If the cache never shows it, the object is run again.
func (c *Controller[Object, Status, State]) Wrote(obj *Object) {
	key, version := cache.MetaObjectToName(meta(obj)), meta(obj).GetResourceVersion()
	e := c.entry(key)
	if e == nil || e.uid != meta(obj).GetUID() {
		return
	}
	e.written.Store(obj)
	time.AfterFunc(maxCacheLag, func() {
		written := e.written.Load()
		if written == nil || meta(written).GetResourceVersion() != version || !e.written.CompareAndSwap(written, nil) {
			return
		}
		if cached := c.config.Client.Cached(key.Namespace, key.Name); cached != nil && isAhead(written, cached) {
			c.Add(key)
		}
	})
}

// isAhead reports whether a cache that has cached has yet to show written. One that shows a later edit under
// an earlier resource version has been restored, and never will.
func isAhead[Object any](written, cached *Object) bool {
	return written != nil && meta(written).GetUID() == meta(cached).GetUID() &&
		meta(written).GetGeneration() >= meta(cached).GetGeneration() && applyset.Newer(meta(written), meta(cached))
}

// read returns the object that a run starts from: our last write, unless the cache has shown it or has gone back.
func (e *entry[Object, State]) read(cached *Object) *Object {
	wentBack := applyset.Newer(&metav1.ObjectMeta{ResourceVersion: e.cachedVersion}, meta(cached))
	e.cachedVersion = meta(cached).GetResourceVersion()
	if written := e.written.Load(); isAhead(written, cached) && !wentBack {
		return written
	}
	e.written.Store(nil)
	return cached
}

// current returns obj as our last write left it, for the end of a run on obj. A write made during the run
// must not cause a conflict. An edit must, because the run's result says nothing about it.
func (e *entry[Object, State]) current(obj *Object) *Object {
	if written := e.written.Load(); isAhead(written, obj) && meta(written).GetGeneration() == meta(obj).GetGeneration() {
		return written
	}
	return obj
}

func (c *Controller[Object, Status, State]) entry(key cache.ObjectName) *entry[Object, State] {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[key]
}

// entryFor returns the entry of obj, which is new unless the UID is the one that was last seen under its key.
func (c *Controller[Object, Status, State]) entryFor(key cache.ObjectName, obj *Object) *entry[Object, State] {
	if e := c.entry(key); e != nil && e.uid == meta(obj).GetUID() {
		return e
	}
	e := &entry[Object, State]{uid: meta(obj).GetUID(), state: new(State)}
	if c.config.NewState != nil {
		e.state = c.config.NewState(obj, c.State(key))
	}
	c.Forget(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries[key] = e
	return e
}

// Forget closes and drops the state of a key. Call it only from a run for that key, or once the queue has stopped.
func (c *Controller[Object, Status, State]) Forget(key cache.ObjectName) {
	c.mu.Lock()
	e := c.entries[key]
	delete(c.entries, key)
	c.mu.Unlock()
	if e == nil {
		return
	}
	c.endDelay(e)
	if c.config.CloseState != nil {
		c.config.CloseState(e.state)
	}
}

// Close waits for the runs under way, and closes every state. Call it after the controller's context has ended.
func (c *Controller[Object, Status, State]) Close() {
	c.Wait()
	c.mu.Lock()
	keys := slices.Collect(maps.Keys(c.entries))
	c.mu.Unlock()
	for _, key := range keys {
		c.Forget(key)
	}
}

// State returns the state of a key, or nil. Outside a run for that key, use only fields that are safe to share.
func (c *Controller[Object, Status, State]) State(key cache.ObjectName) *State {
	if e := c.entry(key); e != nil {
		return e.state
	}
	return nil
}

// Latest returns the newer of the cached object and our last write to it, or nil. Any goroutine may call it.
func (c *Controller[Object, Status, State]) Latest(key cache.ObjectName) *Object {
	// The write is read first, since a run drops it once the cache has caught up.
	var written *Object
	if e := c.entry(key); e != nil {
		written = e.written.Load()
	}
	obj := c.config.Client.Cached(key.Namespace, key.Name)
	if obj != nil && isAhead(written, obj) {
		return written
	}
	return obj
}
