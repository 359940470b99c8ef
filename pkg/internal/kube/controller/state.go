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
	written   atomic.Pointer[Object]
	writtenAt time.Time
	// cachedVersion is the resource version that the cache had at the last run.
	cachedVersion string
	// delayedSince is when the status write was first put off, and is zero while none is.
	delayedSince time.Time
}

func (e *entry[Object, State]) wrote(obj *Object) {
	e.written.Store(obj)
	e.writtenAt = time.Now()
}

// read returns the object that a run starts from: our last write, while the cache has yet to show it.
// A restore of etcd can lose that write, so it stops counting when the cache goes back or does not catch up.
func (c *Controller[Object, Status, State]) read(key cache.ObjectName, e *entry[Object, State], cached *Object) *Object {
	wentBack := applyset.Newer(&metav1.ObjectMeta{ResourceVersion: e.cachedVersion}, meta(cached))
	e.cachedVersion = meta(cached).GetResourceVersion()
	if obj := e.latest(cached); obj != cached && !wentBack && !c.Due(key, e.writtenAt.Add(maxCacheLag)) {
		return obj
	}
	e.written.Store(nil)
	return cached
}

// latest returns the newer of obj and our last write.
func (e *entry[Object, State]) latest(obj *Object) *Object {
	if written := e.written.Load(); written != nil && applyset.Newer(meta(written), meta(obj)) {
		return written
	}
	return obj
}

// current is latest for the end of a run on obj. A write made during the run must not cause a conflict.
// An edit must, because the run's result says nothing about it.
func (e *entry[Object, State]) current(obj *Object) *Object {
	if latest := e.latest(obj); meta(latest).GetGeneration() == meta(obj).GetGeneration() {
		return latest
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
	if obj != nil && written != nil && meta(written).GetUID() == meta(obj).GetUID() && applyset.Newer(meta(written), meta(obj)) {
		return written
	}
	return obj
}

// Wrote takes the result of a write that a run made to its own object, so that what follows starts from it.
func (c *Controller[Object, Status, State]) Wrote(obj *Object) {
	if e := c.entry(cache.MetaObjectToName(meta(obj))); e != nil && e.uid == meta(obj).GetUID() {
		e.wrote(obj)
	}
}
