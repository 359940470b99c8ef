package release

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	helmaction "helm.sh/helm/v3/pkg/action"
	helm "helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// undo uninstalls a failed install, or rolls a failed upgrade back. It returns the failure even when that succeeds.
// The latest revision is the failed attempt, or a rollback that did not finish.
func undo(op *operation, tried attempt) (attempt, error) {
	failed := *op.history.latest().Stamp
	message := failed.Failure
	var err error
	if failed.Fresh {
		message += "; the release was uninstalled, since atomic is set"
		err = uninstall(op, uninstallOptions{keepNamespace: true, resumed: tried.resumed})
	} else {
		message, err = rollBack(op, &tried)
	}
	if err != nil {
		return tried, op.desired.Secrets.OwnError(fmt.Errorf("%s; undoing it failed too: %w", failed.Failure, err))
	}
	if tried.undone = true; failed.Transient {
		return tried, errors.New(message)
	}
	return tried, fault.Permanent("%s", message)
}

// rollBack restores the running revision as a new one, and returns the failure that the new record reports.
func rollBack(op *operation, tried *attempt) (failure string, err error) {
	d, latest, running := op.desired, op.history.latest(), op.history.running()
	if running == nil {
		return "", giveUpUndo(op, fault.Permanent("there is no revision to roll back to"))
	}
	if !running.verified {
		return "", giveUpUndo(op, fault.Permanent("the record of revision %d has no valid signature", running.Version))
	}
	inv, err := readInventory(op)
	if err != nil {
		return "", err
	}
	next := *latest.Stamp
	var redo *record
	if next.Strays = inv.strays; next.RollbackTo != 0 {
		redo, tried.resumed = latest, latest.stored.IsPending()
	} else {
		next.RollbackTo = running.Version
		next.Patches, next.Unmatched, next.Tests = running.Stamp.Patches, running.Stamp.Unmatched, running.Stamp.Tests
		next.Failure += rollbackNote(running.Version)
	}
	run := newDeployRun(op, inv, *tried, next, redo)
	rollback := helmaction.NewRollback(run.config)
	rollback.Version, rollback.Force, rollback.Timeout = running.Version, d.Force, d.timeout()
	err = run.do("rollback", func() error { return rollback.Run(d.Name) })
	switch tried.recorded = run.driver.created != nil; {
	case err == nil:
		return next.Failure, op.history.supersedeOlder()
	case fault.IsPermanent(err):
		return "", giveUpUndo(op, err)
	}
	// The record stays as it is, and the next reconcile resumes the rollback.
	return "", err
}

func rollbackNote(revision int) string {
	return fmt.Sprintf("; the release was rolled back to revision %d, since atomic is set", revision)
}

// giveUpUndo writes into the latest record that its failure cannot be undone, and returns the cause.
func giveUpUndo(op *operation, cause error) error {
	r := op.history.latest()
	failure := strings.TrimSuffix(r.Stamp.Failure, rollbackNote(r.Stamp.RollbackTo))
	r.Stamp.Failure = fmt.Sprintf("%s; undoing it failed too: %v", failure, op.desired.Secrets.OwnError(cause))
	r.Stamp.Undo, r.Stamp.Transient = false, false
	r.SetStatus(helm.StatusFailed, r.Stamp.Failure)
	return firstError(op.history.save(r), cause)
}

// verifyRollbackTarget lets an atomic upgrade go back to a revision that Drover did not sign. That
// has to be checked first, while the live objects are still that revision's.
func verifyRollbackTarget(op *operation) error {
	running := op.history.running()
	if !op.desired.Atomic || running == nil || running.verified {
		return nil
	}
	recorded := running.Hooks
	// The revision is of other inputs, so a difference is not worth a notice.
	quiet := *op
	quiet.journal = newJournal()
	_, err := verify(&quiet, running)
	if fault.IsPermanent(err) {
		// The upgrade renders the same chart, and reports this in its own way.
		return nil
	}
	if err != nil {
		return err
	}
	// The rendered hooks are those of the upgrade, and may be what makes it fail. A rollback runs only those that both
	// revisions have alike. A delete hook that has changed runs in its declared form, which is better than not at all.
	running.Hooks = slices.DeleteFunc(running.Hooks, func(hook *helm.Hook) bool {
		n := counterpart(hook, recorded)
		return n < 0 || recorded[n].Manifest != hook.Manifest && !isDeleteHook(hook)
	})
	return op.history.save(running)
}
