package fleetmetrics

import (
	"errors"
	"slices"
	"strings"

	"github.com/drover-io/drover/pkg/internal/base/metrics"
)

// family is the gauges that Fleet has for one kind.
type family[T any] struct {
	kind string
	list func(namespace string) []T
	// labels are those of every gauge, and values returns an object's, in the same order.
	labels []string
	values func(T) []string
	// counts holds the gauges by the end of their names.
	counts map[string]func(T) int
	// states, if there are any, are those of the gauge "state". The last of the labels is then the object's own.
	states []string
}

func (f family[T]) register(m *metrics.Metrics) (err error) {
	prefix := "fleet_" + strings.ToLower(f.kind) + "_"
	for name, count := range f.counts {
		help := "The count " + name + " in the status of each " + f.kind + "."
		err = errors.Join(err, m.Gauge(prefix+name, help, f.labels, func(report func(float64, ...string)) {
			for _, obj := range f.list("") {
				report(float64(count(obj)), f.values(obj)...)
			}
		}))
	}
	if len(f.states) == 0 {
		return err
	}
	help := "1 for the state that a " + f.kind + " is in, and 0 for the others."
	return errors.Join(err, m.Gauge(prefix+"state", help, f.labels, f.reportStates))
}

func (f family[T]) reportStates(report func(float64, ...string)) {
	last := len(f.labels) - 1
	for _, obj := range f.list("") {
		values := f.values(obj)
		for _, state := range f.states {
			current := 0.0
			if state == values[last] {
				current = 1
			}
			report(current, append(slices.Clip(values[:last]), state)...)
		}
	}
}
