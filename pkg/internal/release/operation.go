package release

import (
	"context"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/base/redact"
)

// operation holds the inputs and the clients of one call on one release. The actions take it, and the types that do
// their work embed it. Its fields are set before the first action and then stay as they are: what one step leaves
// for the next is a result and an argument, and never a field here.
type operation struct {
	ctx     context.Context
	engine  *Engine
	owner   Owner
	desired *Desired
	// history is empty until the records are read.
	history *history
	// relatives are the owner's other releases, and those that it succeeds. Objects pass between them and this one.
	relatives []Ref

	objects  *objectClient
	resolver *resolver
	lookups  *lookups
	wait     *waiter
	journal  *journal
}

// newOperation returns an operation that acts as the desired release's user.
func (e *Engine) newOperation(ctx context.Context, owner Owner, d *Desired) (*operation, error) {
	// Rendering is shared fairly among the namespaces that declare releases.
	ctx = isolate.For(ctx, owner.Namespace, owner.Scope)
	op := &operation{ctx: ctx, engine: e, owner: owner, desired: d, history: &history{}, journal: newJournal()}
	op.objects = &objectClient{ctx: ctx, connection: e.connection}
	if err := op.objects.actAs(d.User); err != nil {
		return nil, err
	}
	apis, err := e.connection.APIs()
	if err != nil {
		return nil, err
	}
	op.lookups = &lookups{caller: op.objects.caller, paths: map[string]bool{}}
	// The cluster may quote what the chart has made of a Secret that it looked up.
	op.objects.secrets = func() redact.Values { return slices.Concat(d.Secrets, op.lookups.secrets) }
	op.objects.hasSecretInput = func() bool { return hasSecretInput(d, op.lookups.seen(), op.history.running()) }
	op.resolver = &resolver{desired: d, connection: e.connection, apis: apis, manifests: map[string][]item{}}
	op.wait = &waiter{operation: op}
	return op, nil
}

// openRelease is newOperation with the release's records read.
func (e *Engine) openRelease(ctx context.Context, owner Owner, d *Desired) (*operation, error) {
	op, err := e.newOperation(ctx, owner, d)
	if err == nil {
		op.history, err = e.records.readAs(ctx, op.objects.caller.Core, d.Ref)
	}
	return op, err
}

func (op *operation) log() *logrus.Entry {
	return op.engine.connection.Log.WithField("release", op.desired.String())
}

// inFamily reports whether a release, given as namespace/name, is this one or a relative.
func (op *operation) inFamily(release string) bool {
	named := func(ref Ref) bool { return ref.String() == release }
	return named(op.desired.Ref) || slices.ContainsFunc(op.relatives, named)
}
