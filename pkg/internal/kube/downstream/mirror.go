package downstream

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	pageSize     = 250
	watchTimeout = 10 * time.Minute
)

var watchBackoff = fault.Backoff{First: 250 * time.Millisecond, Max: 5 * time.Second, Jitter: 0.3}

// Query selects the objects to mirror.
type Query struct {
	Resource       schema.GroupVersionResource
	Namespace      string
	Labels, Fields string
	// MetadataOnly yields *metav1.PartialObjectMetadata instead of *unstructured.Unstructured.
	MetadataOnly bool
}

// Sink receives a mirror's objects, from one goroutine. It keeps only what it
// needs, which is why this is not an informer: that would keep everything.
type Sink interface {
	// BeginList announces a complete list, which may be abandoned and begun again.
	BeginList()
	// Put delivers an object of a list, or a change.
	Put(obj metav1.Object)
	// EndList says that whatever was not Put since BeginList was gone at this version.
	EndList(version uint64)
	Delete(obj metav1.Object)
}

// Version returns an object's resourceVersion as a number, to tell which of two is later.
func Version(obj interface{ GetResourceVersion() string }) uint64 {
	version, _ := strconv.ParseUint(obj.GetResourceVersion(), 10, 64)
	return version
}

// Mirror lists and watches one query.
type Mirror struct {
	connection *Connection
	query      Query
	sink       Sink

	// attempted is closed once the first list has succeeded or failed.
	attempted chan struct{}
	// listErr is the error of the last list, until one succeeds.
	listErr atomic.Pointer[error]
}

// Mirror feeds sink until ctx ends.
func (c *Connection) Mirror(ctx context.Context, query Query, sink Sink) *Mirror {
	m := &Mirror{connection: c, query: query, sink: sink, attempted: make(chan struct{})}
	go m.run(ctx)
	return m
}

// Wait returns nil once the sink has had a complete list, or the reason why it has not.
func (m *Mirror) Wait(ctx context.Context) error {
	select {
	case <-m.attempted:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := *m.listErr.Load(); err != nil {
		return fmt.Errorf("listing %s: %w", m.query.Resource.GroupResource(), err)
	}
	return nil
}

// recordList keeps the result of a list for Wait. Only run calls it.
func (m *Mirror) recordList(err error) {
	last := m.listErr.Load()
	if last == nil || *last != nil {
		m.listErr.Store(&err)
	}
	if last == nil {
		close(m.attempted)
	}
}

func (m *Mirror) run(ctx context.Context) {
	var version string
	for retries := 0; ; retries++ {
		var err error
		if version == "" {
			version, err = m.list(ctx)
			m.recordList(err)
		}
		if err == nil {
			began := time.Now()
			version, err = m.watch(ctx, version)
			if time.Since(began) > watchBackoff.Max {
				retries = 0
			}
		}
		if !work.Sleep(ctx, watchBackoff.Delay(retries)) {
			return
		}
		if err != nil {
			m.connection.Log.Debugf("Watching %s again after: %v", m.query.Resource.GroupResource(), err)
		}
	}
}

func (m *Mirror) options() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: m.query.Labels, FieldSelector: m.query.Fields}
}

func (m *Mirror) list(ctx context.Context) (version string, err error) {
	m.sink.BeginList()
	options := m.options()
	options.Limit = pageSize
	for {
		var page interface {
			runtime.Object
			metav1.ListInterface
		}
		if m.query.MetadataOnly {
			page, err = m.connection.Metadata.Resource(m.query.Resource).Namespace(m.query.Namespace).List(ctx, options)
		} else {
			page, err = m.connection.Dynamic.Resource(m.query.Resource).Namespace(m.query.Namespace).List(ctx, options)
		}
		if err != nil {
			return "", err
		}
		err = meta.EachListItemWithAlloc(page, func(obj runtime.Object) error {
			m.sink.Put(obj.(metav1.Object))
			return nil
		})
		if err != nil {
			return "", err
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			m.sink.EndList(Version(page))
			return page.GetResourceVersion(), nil
		}
	}
}

// watch returns the version to go on from, which is empty if a new list is needed.
func (m *Mirror) watch(ctx context.Context, version string) (string, error) {
	options := m.options()
	options.ResourceVersion, options.AllowWatchBookmarks = version, true
	options.TimeoutSeconds = new(int64(wait.Jitter(watchTimeout/2, 1).Seconds()))
	open := m.connection.Dynamic.Resource(m.query.Resource).Namespace(m.query.Namespace).Watch
	if m.query.MetadataOnly {
		open = m.connection.Metadata.Resource(m.query.Resource).Namespace(m.query.Namespace).Watch
	}
	watcher, err := open(ctx, options)
	if err != nil {
		// After a refusal or an outage the version may be too old, or from before a restore.
		return "", err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		obj, isObject := event.Object.(metav1.Object)
		switch {
		case event.Type == watch.Error || !isObject:
			err := apierrors.FromObject(event.Object)
			if apierrors.IsResourceExpired(err) {
				m.connection.transport.interrupt()
			}
			return "", err
		case event.Type == watch.Deleted:
			m.sink.Delete(obj)
		case event.Type != watch.Bookmark:
			m.sink.Put(obj)
		}
		version = obj.GetResourceVersion()
	}
	return version, nil
}

// changeSink keeps nothing, and only reports that something may have changed.
type changeSink struct {
	changed            func()
	skipFirst, listing bool
}

// BeginList comes twice in a row if the first list has failed, and then something may have been missed.
func (s *changeSink) BeginList() { s.skipFirst, s.listing = s.skipFirst && !s.listing, true }

func (s *changeSink) Delete(metav1.Object) { s.changed() }

func (s *changeSink) Put(metav1.Object) {
	if !s.listing {
		s.changed()
	}
}

func (s *changeSink) EndList(uint64) {
	if !s.skipFirst {
		s.changed()
	}
	s.skipFirst, s.listing = false, false
}
