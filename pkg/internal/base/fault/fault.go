// Package fault says whether and when a failure is worth a retry.
//
// An error is transient, and worth a retry, unless it is marked otherwise.
package fault

import (
	"errors"
	"fmt"
	"time"
)

type permanent struct{ error }

func (e permanent) Unwrap() error { return e.error }

type waiting struct{ error }

func (e waiting) Unwrap() error { return e.error }

type delayed struct {
	error
	delay time.Duration
}

func (e delayed) Unwrap() error { return e.error }

// Permanent returns an error that only a changed input can fix.
func Permanent(format string, args ...any) error {
	return permanent{fmt.Errorf(format, args...)}
}

// Waiting returns an error about an input that is not there yet. Its arrival
// is watched, so it needs no quick retry.
func Waiting(format string, args ...any) error {
	return waiting{fmt.Errorf(format, args...)}
}

// After marks err as not worth a retry before delay has passed.
func After(err error, delay time.Duration) error {
	if err == nil {
		return nil
	}
	return delayed{err, delay}
}

// IsPermanent reports whether err, or an error it wraps, came from Permanent.
func IsPermanent(err error) bool { return errors.As(err, new(permanent)) }

// IsWaiting reports whether err, or an error it wraps, came from Waiting.
func IsWaiting(err error) bool { return errors.As(err, new(waiting)) }

// Delay returns what After attached to err, or zero.
func Delay(err error) time.Duration {
	d, _ := errors.AsType[delayed](err)
	return d.delay
}

// Recover, when it is deferred, turns a panic into an error that starts with what.
func Recover(err *error, what string) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s: %v", what, cause)
	}
}
