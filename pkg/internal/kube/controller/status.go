package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

const maxEventMessage = 2 << 10

// StatusConfig says how a status is written. One that equals the stored status never is.
type StatusConfig[Object, Status any] struct {
	// Of returns the address of an object's status.
	Of func(*Object) *Status
	// Conditions, if set, paces the writes: an outcome is written at once, and the steps towards it only if they last.
	Conditions func(*Status) []fleet.Condition
	// SetConditions, if set, lets an error that Finalize returns without a status be shown in Ready and Removing.
	SetConditions func(*Status, []fleet.Condition)
	// Delay, if set, returns how long a changed status may stay unwritten, given the delay that its conditions call for.
	Delay func(stored, next *Object, usual time.Duration) time.Duration
	// Recorder, if set, gets an Event for each warning that is new among the conditions.
	Recorder record.EventRecorder
	// Written, if set, is called after each write, as part of the run.
	Written func(old, written *Object)
}

// NoDelay is a Delay that writes every change at once.
func NoDelay[Object any](_, _ *Object, _ time.Duration) time.Duration { return 0 }

// WriteStatus writes a status in the middle of a run for obj, to show progress.
func (c *Controller[Object, Status, State]) WriteStatus(obj *Object, next *Status) error {
	key := cache.MetaObjectToName(meta(obj))
	e := c.entry(key)
	if e == nil || next == nil {
		return nil
	}
	return c.writeStatus(key, e, e.current(obj), next)
}

// IgnoreStale drops the error of a write that lost to another change, since the watch brings that change and another run.
func IgnoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// failedDeletion returns the stored status with the error that holds a deletion up, or nil if there is none to show.
func (config StatusConfig[Object, Status]) failedDeletion(obj *Object, err error) *Status {
	if config.SetConditions == nil || IgnoreStale(err) == nil || errors.Is(err, context.Canceled) {
		return nil
	}
	next := *config.Of(obj)
	conditions, generation := config.Conditions(&next), meta(obj).GetGeneration()
	err = fmt.Errorf("the deletion has failed, and is retried: %w", err)
	// A Bundle's owner repeats Removing, but only while the Bundle's Ready is about the present generation.
	status.SetCondition(&conditions, status.Abnormal(fleet.ConditionRemoving, generation, fleet.ReasonError, err.Error()))
	status.SetError(&conditions, fleet.ConditionReady, generation, err)
	config.SetConditions(&next, conditions)
	return &next
}

func (c *Controller[Object, Status, State]) writeStatus(
	key cache.ObjectName, e *entry[Object, State], obj *Object, next *Status,
) error {
	config := &c.config.Status
	if equality.Semantic.DeepEqual(config.Of(obj), next) {
		c.endDelay(e)
		return nil
	}
	updated := *obj
	*config.Of(&updated) = *next

	var before, after []fleet.Condition
	var delay time.Duration
	if config.Conditions != nil {
		before, after = config.Conditions(config.Of(obj)), config.Conditions(next)
		delay = status.WriteDelay(before, after, int(c.delayed.Load()))
	}
	if config.Delay != nil {
		delay = config.Delay(obj, &updated, delay)
	}
	if e.delayedSince.IsZero() {
		e.delayedSince = time.Now()
		c.delayed.Add(1)
	}
	if !c.Due(key, e.delayedSince.Add(delay)) {
		return nil
	}
	c.endDelay(e)

	written, err := c.config.Client.UpdateStatus(&updated)
	if err != nil {
		return IgnoreStale(fmt.Errorf("writing the status of %s: %w", key, err))
	}
	c.Wrote(written)
	if config.Recorder != nil {
		RecordWarnings(config.Recorder, any(written).(runtime.Object), before, after)
	}
	if config.Written != nil {
		config.Written(obj, written)
	}
	return nil
}

func (c *Controller[Object, Status, State]) endDelay(e *entry[Object, State]) {
	if !e.delayedSince.IsZero() {
		e.delayedSince = time.Time{}
		c.delayed.Add(-1)
	}
}

// RecordWarnings records an Event on obj for each problem that the conditions report and did not report before.
func RecordWarnings(recorder record.EventRecorder, obj runtime.Object, before, after []fleet.Condition) {
	for _, condition := range status.Warnings(before, after) {
		message := status.Clip(condition.Message, maxEventMessage)
		recorder.Event(obj, corev1.EventTypeWarning, status.EventReason(condition), message)
	}
}
