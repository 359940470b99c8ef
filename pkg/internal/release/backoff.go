package release

import (
	"errors"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

var (
	// fastRetry is for a transient failure.
	fastRetry = fault.Backoff{First: 500 * time.Millisecond, Max: 15 * time.Second}
	// slowRetry is for a failure that is permanent or was undone. It retries as seldom as a Job would.
	slowRetry = fault.Backoff{First: 10 * time.Second, Max: 6 * time.Minute}
)

// backoff keeps a failed attempt from being repeated at every event.
type backoff struct {
	// key stands for the inputs and options that failed.
	key      string
	err      error
	failures int
	// records stands for the release's records as the failed attempt left them.
	records string
	// until is zero if the attempt is not to be repeated.
	until time.Time
}

// pending returns the last failure if it is too early to try the same again.
func (b *backoff) pending(key string) error {
	switch left := time.Until(b.until); {
	case b.key != key || b.err == nil:
		return nil
	case b.until.IsZero():
		return b.err
	case left > 0:
		return fault.After(b.err, left)
	}
	return nil
}

// note records how an attempt ended, and returns its error with the delay before the next.
func (b *backoff) note(key, records string, policy FailurePolicy, tried attempt, err error) error {
	if b.key != key || err == nil {
		*b = backoff{}
	}
	if b.records = records; err == nil {
		return nil
	}
	b.key, b.err = key, nil
	if load := new(loadError); errors.As(err, &load) {
		// The source has its own back-off, which new credentials lift.
		return fault.After(err, fault.Delay(load.cause))
	}
	if errors.Is(err, errObsolete) {
		return err
	}
	recorded := tried.recorded || tried.undone
	if recorded && policy == Abort {
		return fault.Permanent("%w%s", err, abortRemedy)
	}

	b.err, b.until = err, time.Time{}
	pace := fastRetry
	if recorded && fault.IsPermanent(err) && policy == AwaitChange {
		return err
	}
	if recorded && fault.IsPermanent(err) || tried.undone {
		pace = slowRetry
	}
	delay := pace.Delay(b.failures)
	b.failures++
	b.until = time.Now().Add(delay)
	return fault.After(err, delay)
}

// verifyRetry schedules another try at verifying an unsigned record whose chart could not be had.
type verifyRetry struct {
	wake     func()
	failures int
	after    time.Time
	timer    *time.Timer
}

func (v *verifyRetry) pending() bool { return time.Now().Before(v.after) }

func (v *verifyRetry) schedule() {
	v.stop()
	delay := slowRetry.Delay(v.failures)
	v.failures++
	v.after, v.timer = time.Now().Add(delay), time.AfterFunc(delay, v.wake)
}

func (v *verifyRetry) stop() {
	if v.timer != nil {
		v.timer.Stop()
	}
}
