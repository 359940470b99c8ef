package release

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/action"
	helm "helm.sh/helm/v3/pkg/release"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// maxFailure bounds the message that a record keeps.
const maxFailure = 4096

// fail records why an attempt failed, and undoes it if it was to be atomic.
func (op *operation) fail(name string, cause error) error {
	cause = op.desired.Secrets.OwnError(fmt.Errorf("%s failed: %w", name, cause))
	attempt := op.begun
	if attempt == nil || op.ctx.Err() != nil {
		// If this is a shutdown, the record stays pending, and the next start finishes the job.
		return cause
	}
	message, s := cause.Error(), attempt.Stamp
	s.Failure = strings.ToValidUTF8(message[:min(len(message), maxFailure)], "")
	s.Unlocked = errors.Is(cause, errObsolete)
	s.Undo = op.desired.Atomic && !s.Unlocked
	// Each atomic retry costs two revisions, which only an outage is worth.
	s.Transient = !fault.IsPermanent(cause) && (!s.Undo || !isRejection(cause))
	attempt.SetStatus(helm.StatusFailed, s.Failure)
	if err := op.history.save(attempt); err != nil {
		return fmt.Errorf("%s; then: %w", message, err)
	}
	if !s.Undo {
		return cause
	}
	return op.undo()
}

// isRejection reports whether the API server has looked at a request and said no.
func isRejection(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return false
	}
	code := status.ErrStatus.Code
	return code == http.StatusBadRequest || code == http.StatusForbidden || code == http.StatusUnprocessableEntity
}

// undo uninstalls a failed install, or rolls a failed upgrade back. It returns the failure even when that succeeds.
// The latest revision is the attempt, or a rollback that did not finish.
func (op *operation) undo() error {
	latest := op.history.latest()
	op.stamp = *latest.Stamp
	failure := op.stamp.Failure
	var err error
	if op.stamp.Fresh {
		op.stamp.Failure += "; the release was uninstalled, since atomic is set"
		err = op.uninstall(op.ownNamespace())
	} else {
		err = op.rollBack(latest)
	}
	if err != nil {
		return op.desired.Secrets.OwnError(fmt.Errorf("%s; undoing it failed too: %w", failure, err))
	}
	op.undone = true
	if op.stamp.Transient {
		return errors.New(op.stamp.Failure)
	}
	return fault.Permanent("%s", op.stamp.Failure)
}

func (op *operation) rollBack(latest *record) error {
	running := op.history.running()
	if running == nil {
		return op.giveUp(latest, fault.Permanent("there is no revision to roll back to"))
	}
	if !running.verified {
		return op.giveUp(latest, fault.Permanent("the record of revision %d has no valid signature", running.Version))
	}
	if op.driver.redo = nil; op.stamp.RollbackTo != 0 {
		op.driver.redo, op.resuming = latest, latest.stored.IsPending()
	} else {
		op.stamp.RollbackTo = running.Version
		op.stamp.Failure += fmt.Sprintf("; the release was rolled back to revision %d, since atomic is set", running.Version)
	}
	if err := op.recall(); err != nil {
		return err
	}
	rollback := action.NewRollback(op.helm())
	rollback.Version, rollback.Force, rollback.Timeout = running.Version, op.desired.Force, op.desired.timeout()
	start := time.Now()
	op.begun, op.rendered = nil, true
	err := op.explain(rollback.Run(op.ref.Name))
	op.engine.metrics.HelmOperation("rollback", start, err)
	switch {
	case err == nil:
		return op.supersede()
	case fault.IsPermanent(err):
		return op.giveUp(op.history.latest(), err)
	}
	// The record stays as it is, and the next look at the release takes the rollback up again.
	return err
}

// giveUp records that a failure cannot be undone.
func (op *operation) giveUp(r *record, cause error) error {
	failure, _, _ := strings.Cut(r.Stamp.Failure, "; the release was rolled back")
	r.Stamp.Failure = fmt.Sprintf("%s; undoing it failed too: %v", failure, op.desired.Secrets.OwnError(cause))
	r.Stamp.Undo, r.Stamp.Transient = false, false
	r.SetStatus(helm.StatusFailed, r.Stamp.Failure)
	return firstError(op.history.save(r), cause)
}
