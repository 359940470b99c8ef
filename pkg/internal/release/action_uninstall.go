package release

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	helmaction "helm.sh/helm/v3/pkg/action"
	helm "helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

type uninstallOptions struct {
	// keepNamespace spares the release's namespace even if the chart declares it, since the release is still wanted.
	keepNamespace bool
	// resumed is set if the uninstall undoes an attempt that had been interrupted.
	resumed bool
}

// uninstall deletes the release's objects, and its records only once that has succeeded.
func uninstall(op *operation, options uninstallOptions) error {
	start := time.Now()
	run := newHelmRun(op, hookRunner{operation: op, resumed: options.resumed, uninstalling: true})
	err := deleteObjects(op, run, options.keepNamespace)
	if err == nil {
		err = op.history.purge()
	}
	op.engine.metrics.HelmOperation("uninstall", start, err)
	if err != nil {
		// The cause is not wrapped, so that even a failed hook is retried: nothing else would end the removal.
		err = fmt.Errorf("uninstalling release %s failed: %s", op.desired.Ref, err.Error())
		return uninstallError{error: op.desired.Secrets.OwnError(err), clientErr: run.client.err}
	}
	op.log().Info("Uninstalled the release")
	return nil
}

// uninstallError is never permanent. clientErr is the failure of a hook or a deletion behind it, if there was one.
type uninstallError struct {
	error
	clientErr error
}

func deleteObjects(op *operation, run *helmRun, keepNamespace bool) error {
	d, latest := op.desired, op.history.latest()
	if latest.stored == helm.StatusUninstalled {
		return nil
	}
	inv, err := readInventory(op)
	if err != nil {
		return err
	}
	pruner := pruner{writer: writer{op, inv}}
	var kept map[objectID]bool
	if pruner.handOver, kept, err = objectsOfRelatives(op); err != nil {
		return err
	}
	if keepNamespace {
		kept[d.namespaceID()] = true
	}
	// A removal is not over while finalizers hold its objects. If the namespace is kept, an install follows.
	pruner.awaitFinalizers = !kept[d.namespaceID()]
	for _, relative := range op.relatives {
		// A relative's records would go with its namespace, which its chart need not declare.
		if _, handedOver := pruner.handOver[relative.namespaceID()]; !handedOver {
			kept[relative.namespaceID()] = true
		}
	}

	// The stamp tells the next start that this uninstall is its to finish, and what the record's new status hides.
	latest.Stamp = cmp.Or(latest.Stamp, &stamp{})
	latest.Stamp.Strays, latest.Stamp.Removal = inv.strays, d.Removal
	if !latest.verified {
		latest.Hooks = nil
	}
	if latest.ranPreDelete() {
		latest.dropPreDelete()
	}

	var pruned bool
	run.client.deleteAll = func() error {
		pruned = true
		// A hook that is also post-delete is about to lose the note of its first run.
		latest.dropPreDelete()
		return pruner.prune(kept, d.Removal)
	}
	uninstall := helmaction.NewUninstall(run.config)
	uninstall.Timeout = d.timeout()
	if _, err := uninstall.Run(d.Name); err != nil {
		return firstError(run.client.err, err)
	}
	// Helm does not call the client for an empty manifest, but earlier revisions may have left objects.
	if !pruned {
		if err := pruner.prune(kept, d.Removal); err != nil {
			return err
		}
	}
	if d.Removal.DeleteCRDs {
		return newCRDInstaller(op, inv).deleteAll()
	}
	return nil
}

// uninstallForReinstall uninstalls a release that is to be installed anew. The old revision's hooks may be
// as broken as the rest of it, so one that fails must not keep a fixed chart out for ever.
func uninstallForReinstall(op *operation) error {
	err := uninstall(op, uninstallOptions{keepNamespace: true})
	failure, _ := errors.AsType[uninstallError](err)
	if !fault.IsPermanent(failure.clientErr) {
		return err
	}
	op.journal.notice(ReasonNotUninstalled, "Installing over release %s, since it could not be uninstalled first: %v",
		op.desired.Ref, op.desired.Secrets.OwnError(failure.clientErr))
	return op.history.unlock(op.history.latest())
}

// deleteRecordsOnly removes a release and leaves its objects. Those that a relative runs on are handed over to it.
func deleteRecordsOnly(op *operation) error {
	if len(op.relatives) > 0 {
		inv, err := readInventory(op)
		handOver, kept, relativesErr := objectsOfRelatives(op)
		if err := firstError(err, relativesErr); err != nil {
			return err
		}
		for id := range inv.declared {
			if _, handedOver := handOver[id]; !handedOver {
				kept[id] = true
			}
		}
		pruner := pruner{writer: writer{op, inv}, handOver: handOver}
		if err := pruner.prune(kept, Removal{}); err != nil {
			return err
		}
	}
	return op.history.purge()
}

// objectsOfRelatives reads what the relatives run on, of which a release that failed half-way through a move has taken
// some over. A verified record gets its objects back as it declares them. Any other can only have them kept.
func objectsOfRelatives(op *operation) (handOver map[objectID]item, kept map[objectID]bool, err error) {
	handOver, kept = map[objectID]item{}, map[objectID]bool{}
	for _, ref := range op.relatives {
		theirs, err := op.engine.records.read(op.ctx, ref)
		if errors.As(err, new(unreadableError)) {
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		running := theirs.running()
		if running == nil || theirs.latest().stored == helm.StatusUninstalling {
			continue
		}
		items, err := parseManifest(running.Manifest)
		if err == nil {
			err = op.resolver.resolve(items, ref.Namespace)
		}
		if err != nil {
			return nil, nil, err
		}
		for _, i := range items {
			if !running.verified {
				kept[i.id()] = true
			} else if i.resource != nil {
				i.SetGroupVersionKind(i.resource.GroupVersionKind)
				i.markFor(ref)
				handOver[i.id()] = i
			}
		}
	}
	return handOver, kept, nil
}
