package release

import (
	"errors"
	"fmt"

	helmaction "helm.sh/helm/v3/pkg/action"
	helm "helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// attempt says how far an install or upgrade, and the undoing of it, have come.
type attempt struct {
	// resumed is set if it continues one that was interrupted.
	resumed bool
	// crdObjects are the objects of the chart's crds directories, which are never pruned.
	crdObjects []item
	// recorded is set if Helm's last action has written a new revision, and undone if an atomic attempt was undone.
	recorded, undone bool
}

// deploy makes a new revision of the chart, with a stamp that starts from base. It installs a release that never
// deployed, and upgrades any other.
func deploy(op *operation, chart Chart, crds []item, base stamp) (tried attempt, err error) {
	d, latest := op.desired, op.history.latest()
	if latest == nil && d.BeforeInstall != nil {
		if err := d.BeforeInstall(op.ctx); err != nil {
			return tried, err
		}
	}
	inv, err := readInventory(op)
	if err != nil {
		return tried, err
	}
	if base.CRDs, tried.crdObjects, err = newCRDInstaller(op, inv).apply(crds); err != nil {
		return tried, err
	}
	base.Fresh, base.Strays = !op.history.everDeployed(), inv.strays
	base.Tests.Atomic = d.Test && d.Atomic

	// An attempt with the same inputs takes the place of the last one, so that retries do not pile up.
	var redo *record
	if latest != nil && latest.isUnfinishedAttemptAt(base.Inputs) {
		redo, tried.resumed = latest, latest.stored.IsPending() && latest.verified
	}
	run := newDeployRun(op, inv, tried, base, redo)
	last, hasLast := run.driver.lastVersion()
	// Helm refuses to build on a pending revision.
	if r := op.history.find(recordKey(d.Name, last)); hasLast && r != nil && r.stored.IsPending() {
		if err := op.history.unlock(r); err != nil {
			return tried, err
		}
	}

	isUpgrade := hasLast && !base.Fresh
	name, helmAction, number := "upgrade", upgrade, last+1
	if !isUpgrade {
		// Helm tells an install's templates that it is revision 1, also where it replaces a failed one.
		name, helmAction, number = "install", install, 1
	}
	err = run.do(name, func() error {
		revision, err := prepare(op, inv, chart, number, isUpgrade)
		if err != nil {
			return run.client.keepFirst(err)
		}
		run.driver.revision, run.driver.values = &revision, d.helmValues()
		run.driver.stamp.Unmatched = revision.unmatched
		run.driver.stamp.Lookups = op.lookups.seen()
		run.driver.stamp.LookupDigest = d.lookupDigest(run.driver.stamp.Lookups)
		return helmAction(run, d, revision)
	})
	created := run.driver.created
	if tried.recorded = created != nil; err != nil {
		return recordFailure(op, tried, created, fmt.Errorf("%s failed: %w", name, err))
	}
	op.log().Infof("Finished the %s: revision %d of chart %s %s",
		name, created.Version, chart.Name(), chart.Metadata.Version)
	return tried, op.history.supersedeOlder()
}

// prepare renders a revision and checks it. It comes before Helm writes a record, so what it refuses costs no revision.
func prepare(op *operation, inv *inventory, chart Chart, number int, isUpgrade bool) (rendered, error) {
	r, err := renderOnCluster(op, chart, number, isUpgrade)
	if err != nil {
		return r, err
	}
	if err := newCRDInstaller(op, inv).applyTemplatedFirst(r.items); err != nil {
		return r, err
	}
	if err := op.resolver.resolveInScope(r.items); err != nil {
		return r, err
	}
	op.resolver.manifests[r.manifest] = r.items
	op.objects.cache.enable()
	if err := (ownership{op, inv}).checkManifest(r.items); err != nil {
		return r, err
	}
	return r, checkDeleteHooks(op, r.hooks)
}

// maxFailure bounds the message that a record keeps.
const maxFailure = 4096

// recordFailure writes into an attempt's record why it failed, and undoes the attempt if it was to be atomic.
func recordFailure(op *operation, tried attempt, r *record, cause error) (attempt, error) {
	cause = op.desired.Secrets.OwnError(cause)
	if r == nil || op.ctx.Err() != nil {
		// If this is a shutdown, the record stays pending, and the next start finishes the job.
		return tried, cause
	}
	s := r.Stamp
	s.Failure = truncate(cause.Error(), maxFailure)
	s.Unlocked = errors.Is(cause, errObsolete)
	s.Undo = op.desired.Atomic && !s.Unlocked
	// Each atomic retry costs two revisions, which only an outage is worth.
	s.Transient = !fault.IsPermanent(cause) && (!s.Undo || !isRejection(cause))
	r.SetStatus(helm.StatusFailed, s.Failure)
	if err := op.history.save(r); err != nil {
		return tried, fmt.Errorf("%s; then: %w", cause.Error(), err)
	}
	if !s.Undo {
		return tried, cause
	}
	return undo(op, tried)
}

func install(run *helmRun, d *Desired, revision rendered) error {
	install := helmaction.NewInstall(run.config)
	install.ReleaseName, install.Namespace = d.Name, d.Namespace
	install.Timeout, install.Wait, install.WaitForJobs = d.timeout(), d.Wait || d.Atomic, d.WaitForJobs
	install.PostRenderer = revision
	// Drover has done all of these already.
	install.SkipCRDs, install.TakeOwnership = true, true
	install.SkipSchemaValidation, install.DisableOpenAPIValidation = true, true
	// A release that never deployed is installed again, so that its install hooks run.
	install.Replace = true
	_, err := install.Run(revision.emptyChart(), nil)
	if err == nil && len(revision.items) == 0 {
		// With nothing to apply Helm never calls the client, which also prunes.
		return run.client.apply(nil, false)
	}
	return err
}

func upgrade(run *helmRun, d *Desired, revision rendered) error {
	upgrade := helmaction.NewUpgrade(run.config)
	upgrade.Namespace, upgrade.Force, upgrade.ResetValues = d.Namespace, d.Force, true
	upgrade.Timeout, upgrade.Wait, upgrade.WaitForJobs = d.timeout(), d.Wait || d.Atomic, d.WaitForJobs
	upgrade.PostRenderer = revision
	// Drover has done all of these already.
	upgrade.SkipSchemaValidation, upgrade.DisableOpenAPIValidation, upgrade.TakeOwnership = true, true, true
	_, err := upgrade.Run(d.Name, revision.emptyChart(), nil)
	return err
}
