package v1alpha1

import (
	"fmt"
	"time"
)

// Duration is a span of time in Go's syntax, such as 90s or 1h30m.
// It stays text until it is used, so that one mistyped value cannot stop a whole list from decoding.
// The API server refuses a new value that Go cannot read, and lets one that is already stored stay.
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="(oldSelf.hasValue() && oldSelf.value() == self) || (self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('2562047h'))",message="must be a duration such as 90s, 15m or 1h30m; the largest unit is h, so write a day as 24h"
type Duration string

// Parse returns the span, which is zero for an empty Duration.
func (d Duration) Parse() (time.Duration, error) {
	if d == "" {
		return 0, nil
	}
	span, err := time.ParseDuration(string(d))
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration: write it like 90s, 15m or 1h30m", string(d))
	}
	return span, nil
}
