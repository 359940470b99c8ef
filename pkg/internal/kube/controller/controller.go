// Package controller gives every controller one shape. A controller supplies a function from an object to its
// status, and a second one for deletion. This package runs them on a work.Queue, and does what they would all repeat:
// it keeps state for each object, reads our own writes, adds and removes the finalizer, and writes the status.
package controller

import (
	"context"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// Client reads one kind from a cache and writes its status. A clients.Kind is one.
type Client[Object any] interface {
	// Cached returns nil for an object that does not exist.
	Cached(namespace, name string) *Object
	UpdateStatus(*Object) (*Object, error)
}

// Config describes a controller. Object is an API type such as fleet.HelmOp, and Status is the type of its status.
// State is what the controller keeps in memory for each object.
//
// The functions for one key never run at the same time, and must not change the object that they are given.
// A status that they return is written even if they also return an error, and a nil one leaves the stored status alone.
// An error is retried by the rules of work.Queue.
type Config[Object, Status, State any] struct {
	Client Client[Object]
	Queue  work.Options
	Status StatusConfig[Object, Status]

	// SetFinalizers, if set, is used to put Drover's finalizer in the place of FleetFinalizer before Reconcile,
	// and to remove both once Finalize is done. It is the SetFinalizers or AddFinalizer method of a clients.Kind.
	SetFinalizers  func(obj *Object, add string, remove ...string) (*Object, error)
	FleetFinalizer string

	// NewState, if set, makes the state of an object that is seen for the first time, which is otherwise the zero value.
	// replaced is nil, or the state of an earlier object of the same name, which is closed afterwards.
	NewState func(obj *Object, replaced *State) *State
	// CloseState, if set, is called when the object is gone or another has taken its name.
	CloseState func(*State)

	// Skip, if set, runs first. An object that it skips gets no finalizer, and neither Reconcile nor Finalize.
	Skip func(context.Context, *Object, *State) (bool, error)
	// Reconcile brings about what the object declares. Without it, only deletions are handled.
	Reconcile func(context.Context, *Object, *State) (*Status, error)
	// Finalize, if set, is called in the place of Reconcile for an object that is being deleted.
	Finalize func(context.Context, *Object, *State) (status *Status, done bool, err error)
	// Gone, if set, is called for a key that has no object. The state is kept until it succeeds.
	// It is the zero value if there was none.
	Gone func(context.Context, cache.ObjectName, *State) error
}

// Controller runs a Config for the keys that are added to its queue.
type Controller[Object, Status, State any] struct {
	*work.Queue[cache.ObjectName]
	config Config[Object, Status, State]
	// delayed counts the objects whose status write is being put off.
	delayed atomic.Int64

	mu      sync.Mutex
	entries map[cache.ObjectName]*entry[Object, State]
}

// New returns a Controller that works until ctx ends. It watches nothing by itself: see OnChange.
func New[Object, Status, State any](
	ctx context.Context, config Config[Object, Status, State],
) *Controller[Object, Status, State] {
	c := &Controller[Object, Status, State]{config: config, entries: map[cache.ObjectName]*entry[Object, State]{}}
	c.Queue = work.New(ctx, config.Queue, c.run)
	return c
}

// OnChange is a Wrangler handler that queues the object's key. Wrangler calls it only once the caches are filled,
// so the watches of other kinds should go through the kind's Enqueue, and not call Add.
func (c *Controller[Object, Status, State]) OnChange(key string, obj *Object) (*Object, error) {
	name, err := cache.ParseObjectName(key)
	if err == nil {
		c.Add(name)
	}
	return obj, err
}

func (c *Controller[Object, Status, State]) run(ctx context.Context, key cache.ObjectName) error {
	cached := c.config.Client.Cached(key.Namespace, key.Name)
	if cached == nil {
		return c.gone(ctx, key)
	}
	e := c.entryFor(key, cached)
	obj := e.read(cached)
	if c.config.Skip != nil {
		if skip, err := c.config.Skip(ctx, obj, e.state); skip || err != nil {
			return err
		}
	}

	var status *Status
	var err error
	switch {
	case meta(obj).GetDeletionTimestamp() != nil && c.config.Finalize != nil:
		var done bool
		if status, done, err = c.config.Finalize(ctx, obj, e.state); done && err == nil {
			return c.removeFinalizer(e.current(obj))
		}
		if status == nil {
			status = c.config.Status.failedDeletion(e.current(obj), err)
		}
	case c.config.Reconcile != nil:
		if obj, err = c.addFinalizer(obj); err != nil {
			return err
		}
		status, err = c.config.Reconcile(ctx, obj, e.state)
	}
	if status != nil {
		// A failed write is returned alone, since a permanent error beside it would stop the retry.
		if writeErr := c.writeStatus(key, e, e.current(obj), status); writeErr != nil {
			return writeErr
		}
	}
	return err
}

func (c *Controller[Object, Status, State]) gone(ctx context.Context, key cache.ObjectName) error {
	if c.config.Gone != nil {
		state := c.State(key)
		if state == nil {
			state = new(State)
		}
		if err := c.config.Gone(ctx, key, state); err != nil {
			return err
		}
	}
	c.Forget(key)
	return nil
}

func (c *Controller[Object, Status, State]) addFinalizer(obj *Object) (*Object, error) {
	if c.config.SetFinalizers == nil {
		return obj, nil
	}
	written, err := c.config.SetFinalizers(obj, fleet.Finalizer, c.config.FleetFinalizer)
	if err == nil && written != obj {
		c.Wrote(written)
	}
	return written, err
}

func (c *Controller[Object, Status, State]) removeFinalizer(obj *Object) (err error) {
	if c.config.SetFinalizers != nil {
		_, err = c.config.SetFinalizers(obj, "", fleet.Finalizer, c.config.FleetFinalizer)
	}
	return err
}

// meta returns an object's metadata. Every API type has it, which a constraint could only say with a fourth type parameter.
func meta[Object any](obj *Object) metav1.Object { return any(obj).(metav1.Object) }
