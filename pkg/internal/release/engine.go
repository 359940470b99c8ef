package release

import (
	"context"

	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// Engine runs the releases of one cluster. Work on one release is serial.
type Engine struct {
	connection *downstream.Connection
	metrics    *metrics.Metrics
	records    *recordStore
	index      *index
}

// NewEngine returns an engine that works until the connection is closed.
func NewEngine(connection *downstream.Connection, m *metrics.Metrics) *Engine {
	return &Engine{connection: connection, metrics: m, records: newRecordStore(connection), index: newIndex(connection)}
}

// Watch returns once the records of a driver are being watched.
func (e *Engine) Watch(ctx context.Context, driver Driver) error { return e.index.watch(ctx, driver) }

// MarksOf says who owns a release, as far as the watch has shown. It makes no request.
func (e *Engine) MarksOf(ref Ref) (marks Marks) {
	e.index.withEntry(ref, false, func(found *entry) { marks = found.marks })
	return marks
}

// Found is a release that some Drover owns.
type Found struct {
	Ref
	Marks Marks
	// OwnerName is the owner in words, if the record still says it.
	OwnerName string
	// Open reports that the owner has a handle on this engine.
	Open bool
	// Unverified reports that the release was due for removal, and was left because its latest record is not signed.
	Unverified bool
}

// Releases lists the releases that any Drover owns, from the labels of their records.
func (e *Engine) Releases(ctx context.Context, drivers ...Driver) ([]Found, error) {
	for _, driver := range drivers {
		if err := e.Watch(ctx, driver); err != nil {
			return nil, err
		}
	}
	return e.index.list(drivers), nil
}
