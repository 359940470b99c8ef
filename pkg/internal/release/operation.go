package release

import (
	"context"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/base/redact"
)

// operation holds the inputs and the clients of one call on one release, and builds the types that do the work.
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
	renderer renderer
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
	lookups := &lookups{config: op.objects.caller.Config, paths: map[string]bool{}}
	// The cluster may quote what the chart has made of a Secret that it looked up.
	op.objects.secrets = func() redact.Values { return slices.Concat(d.Secrets, lookups.secretValues()) }
	op.objects.hasSecretInput = func() bool { return hasSecretInput(d, lookups.seen(), op.history.running()) }
	op.resolver = &resolver{desired: d, connection: e.connection, apis: apis, manifests: map[string][]item{}}
	op.renderer = renderer{ctx: ctx, desired: d, resolver: op.resolver, lookups: lookups}
	op.wait = &waiter{desired: d, objects: op.objects, journal: op.journal}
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

func (op *operation) verifier() verifier {
	return verifier{op.desired, op.objects, op.resolver, op.renderer, op.journal}
}

func (op *operation) family() family { return append(family{op.desired.Ref}, op.relatives...) }

func (op *operation) ownership(inv *inventory) ownership {
	return ownership{
		desired: op.desired, owner: op.owner, family: op.family(),
		inventory: inv, objects: op.objects, records: op.engine.records,
	}
}

func (op *operation) writer(inv *inventory) writer {
	return writer{
		desired: op.desired, inventory: inv,
		objects: op.objects, wait: op.wait, journal: op.journal, metrics: op.engine.metrics,
	}
}

func (op *operation) pruner(inv *inventory) pruner { return pruner{writer: op.writer(inv)} }

func (op *operation) hookRunner(resumed, uninstalling bool) hookRunner {
	return hookRunner{
		desired: op.desired, family: op.family(), resumed: resumed, uninstalling: uninstalling,
		objects: op.objects, resolver: op.resolver, wait: op.wait, journal: op.journal, log: op.log(),
		pods: podInspector{objects: op.objects, resolver: op.resolver, hideDetails: uninstalling},
	}
}

func (op *operation) crdInstaller(inv *inventory) crdInstaller {
	return crdInstaller{
		desired: op.desired, history: op.history, ownership: op.ownership(inv), writer: op.writer(inv),
		objects: op.objects, resolver: op.resolver, journal: op.journal,
	}
}
