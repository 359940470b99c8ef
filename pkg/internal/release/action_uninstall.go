package release

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"helm.sh/helm/v3/pkg/action"
	helm "helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// uninstall deletes the release's objects but for the spared ones, and its records only once that has succeeded.
func (op *operation) uninstall(spared map[objectID]bool) error {
	latest := op.history.latest()
	if latest == nil {
		return nil
	}
	op.uninstalling, op.spared = true, spared
	defer func() { op.uninstalling, op.spared = false, nil }()
	start := time.Now()
	err := op.deleteObjects(latest)
	if err == nil {
		err = op.history.purge()
	}
	op.engine.metrics.HelmOperation("uninstall", start, err)
	if err != nil {
		// A failed hook is worth another try here: nothing else would end the removal.
		return op.desired.Secrets.OwnError(fmt.Errorf("uninstalling release %s failed: %s", op.ref, err.Error()))
	}
	op.engine.connection.Log.WithField("release", op.ref.String()).Info("Uninstalled the release")
	return nil
}

func (op *operation) deleteObjects(latest *record) error {
	if latest.stored == helm.StatusUninstalled {
		return nil
	}
	if err := op.recall(); err != nil {
		return err
	}
	defer func() { op.heirs = nil }()
	if err := op.findHeirs(); err != nil {
		return err
	}
	// The stamp tells the next start that this uninstall is its to finish, and what the record's new status hides.
	if latest.Stamp == nil {
		latest.Stamp = &stamp{}
	}
	latest.Stamp.Strays, latest.Stamp.Removal = op.stamp.Strays, op.desired.Removal
	if !latest.verified {
		latest.Hooks = nil
	}
	if latest.ranPreDelete() {
		latest.dropPreDelete()
	}

	op.driver.redo, op.pruned = nil, false
	uninstall := action.NewUninstall(op.helm())
	uninstall.Timeout = op.desired.timeout()
	if _, err := uninstall.Run(op.ref.Name); err != nil {
		return firstError(op.cause, err)
	}
	if !op.pruned {
		if err := op.prune(op.spared, op.desired.Removal); err != nil {
			return err
		}
	}
	if op.desired.Removal.DeleteCRDs {
		return op.deleteCRDs()
	}
	return nil
}

// abandon deletes the release's records, and leaves its objects. Those that a relative runs on are handed to it.
func (op *operation) abandon() error {
	if len(op.relatives) > 0 {
		if err := firstError(op.recall(), op.findHeirs()); err != nil {
			return err
		}
		for id := range op.earlier {
			if _, inherited := op.heirs[id]; !inherited {
				op.spared[id] = true
			}
		}
		if err := op.prune(op.spared, Removal{}); err != nil {
			return err
		}
	}
	return op.history.purge()
}

// findHeirs reads what the relatives run on. A release that fails half-way through a move has taken some of that over.
func (op *operation) findHeirs() error {
	spared := map[objectID]bool{}
	maps.Copy(spared, op.spared)
	op.heirs, op.spared = map[objectID]item{}, spared
	for _, ref := range op.relatives {
		theirs, err := op.engine.records.read(op.ctx, ref)
		if errors.As(err, new(unreadableError)) {
			continue
		}
		if err != nil {
			return err
		}
		running := theirs.running()
		if running == nil || theirs.latest().stored == helm.StatusUninstalling {
			continue
		}
		items, err := parseManifest(running.Manifest)
		if err == nil {
			err = place(items, op.apis, ref.Namespace)
		}
		if err != nil {
			return err
		}
		for _, i := range items {
			if !running.verified {
				// Such a record may keep an object from being deleted, but not say what is written.
				op.spared[i.id()] = true
			} else if i.resource != nil {
				i.SetGroupVersionKind(i.resource.GroupVersionKind)
				i.markFor(ref)
				op.heirs[i.id()] = i
			}
		}
	}
	return nil
}

// makeWay uninstalls a release that is to be installed anew. The old revision's hooks may be
// as broken as the rest of it, so one that fails must not keep a mended chart out for ever.
func (op *operation) makeWay() error {
	op.cause = nil
	err := op.uninstall(op.ownNamespace())
	if err == nil || !fault.IsPermanent(op.cause) {
		return err
	}
	op.notice(ReasonNotUninstalled, "Installing over release %s, since it could not be uninstalled first: %v", op.ref, op.desired.Secrets.OwnError(op.cause))
	return op.unlock(op.history.latest())
}
