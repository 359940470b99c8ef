package release

import "fmt"

// isTidy reports whether a release that is in sync also has the right marks, signature and history.
func isTidy(d *Desired, owner Owner, s *summary, retry *verifyRetry) bool {
	return s.latest.marks == owner.Marks() && s.latest.stamp.Removal == d.Removal &&
		(s.latest.verified || retry.pending()) &&
		s.deployed == 1 && (d.MaxHistory <= 0 || s.revisions <= d.MaxHistory)
}

// tidy brings the records of a release that is in sync up to date. It adds no revision.
func tidy(op *operation, retry *verifyRetry) error {
	d, latest := op.desired, op.history.latest()
	wasVerified := latest.verified
	if !wasVerified {
		if err := verifyRunning(op, latest, retry); err != nil {
			return err
		}
	}
	if latest.marks() != op.owner.Marks() || latest.Stamp.Removal != d.Removal || latest.verified != wasVerified {
		latest.Stamp.Removal = d.Removal
		latest.setOwner(op.owner)
		if err := op.history.save(latest); err != nil {
			return err
		}
	}
	if err := op.history.supersedeOlder(); err != nil {
		return err
	}
	return op.history.trim(d.MaxHistory)
}

// verifyRunning is for a record that claims to be in sync and has no valid signature. One that never had a signature
// keeps running while its chart cannot be had, and is tried again later.
func verifyRunning(op *operation, latest *record, retry *verifyRetry) error {
	d := op.desired
	made, err := verify(op, latest)
	if err == nil {
		if latest.wasSigned {
			// Nothing is run from these two, but status and helm get show them.
			latest.Chart, latest.Config = d.annotated(made.chart), d.helmValues()
		}
		return nil
	}
	err = fmt.Errorf("the record of release %s has no valid signature, and checking it against the chart failed: %w",
		d.Ref, err)
	if latest.wasSigned || op.ctx.Err() != nil {
		return err
	}
	if retry.failures == 0 {
		op.journal.notice(ReasonUnverified, "Drift is not corrected for now, since %v", d.Secrets.OwnError(err))
	}
	retry.schedule()
	return nil
}
