package release

import (
	"errors"
	"fmt"
	"time"

	"helm.sh/helm/v3/pkg/action"
	helm "helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/pkg/internal/work"
)

// deploy installs or upgrades. With redo, the attempt takes the place of the latest revision.
func (op *operation) deploy(chart Chart, crds []item, redo bool) error {
	fresh := !op.history.everDeployed()
	if op.history.latest() == nil && op.desired.BeforeInstall != nil {
		if err := op.desired.BeforeInstall(op.ctx); err != nil {
			return err
		}
	}
	if err := op.recall(); err != nil {
		return err
	}
	if err := op.applyCRDs(crds); err != nil {
		return err
	}
	op.stamp.Fresh = fresh
	if redo {
		op.driver.redo = op.history.latest()
	}
	shown, _ := op.driver.List(func(*helm.Release) bool { return true })
	if len(shown) > 0 {
		if err := op.settle(op.history.find(recordKey(op.ref.Name, shown[len(shown)-1].Version))); err != nil {
			return err
		}
	}

	name, run := "upgrade", op.upgrade
	if fresh || len(shown) == 0 {
		name, run = "install", op.install
	}
	start := time.Now()
	err := op.explain(work.Guard(op.engine.connection.Log, func() error { return run(chart) }))
	op.objects.memory.turn(false)
	op.engine.metrics.HelmOperation(name, start, err)
	if err != nil {
		return op.fail(name, err)
	}
	op.engine.connection.Log.WithField("release", op.ref.String()).Infof("Finished the %s: revision %d of chart %s %s", name, op.begun.Version, chart.Name(), chart.Metadata.Version)
	return op.supersede()
}

// settle readies the revision that Helm builds on: it refuses one that is pending.
func (op *operation) settle(base *record) error {
	if base == nil || !base.stored.IsPending() {
		return nil
	}
	return op.unlock(base)
}

// unlock marks a pending revision as failed.
func (op *operation) unlock(r *record) error {
	// An upgrade that was cut off counts as no failure, whatever the policy.
	if r.Stamp != nil || r.stored == helm.StatusPendingUpgrade {
		if r.Stamp == nil {
			r.Stamp = &stamp{}
		}
		r.Stamp.Unlocked = true
	}
	r.SetStatus(helm.StatusFailed, fmt.Sprintf("Interrupted while %s", r.stored))
	return op.history.save(r)
}

func (op *operation) install(chart Chart) error {
	d, install := op.desired, action.NewInstall(op.helm())
	install.ReleaseName, install.Namespace = d.Name, d.Namespace
	install.Timeout, install.Wait, install.WaitForJobs = d.timeout(), d.Wait || d.Atomic, d.WaitForJobs
	install.EnableDNS, install.PostRenderer = d.EnableDNS, op.postRenderer(chart)
	// These are all done here, and not by Helm.
	install.SkipCRDs, install.SkipSchemaValidation, install.DisableOpenAPIValidation, install.TakeOwnership = true, true, true, true
	// A release that never deployed is installed again, so that its install hooks run.
	install.Replace = true
	_, err := install.Run(chart.Chart, d.helmValues())
	if err == nil && len(op.manifests[op.begun.Manifest]) == 0 {
		// With nothing to apply Helm never calls the client, which also prunes.
		err = op.pruneDropped(nil)
	}
	return err
}

func (op *operation) upgrade(chart Chart) error {
	d, upgrade := op.desired, action.NewUpgrade(op.helm())
	upgrade.Namespace, upgrade.Force, upgrade.ResetValues = d.Namespace, d.Force, true
	upgrade.Timeout, upgrade.Wait, upgrade.WaitForJobs = d.timeout(), d.Wait || d.Atomic, d.WaitForJobs
	upgrade.EnableDNS, upgrade.PostRenderer = d.EnableDNS, op.postRenderer(chart)
	upgrade.SkipSchemaValidation, upgrade.DisableOpenAPIValidation, upgrade.TakeOwnership = true, true, true
	_, err := upgrade.Run(d.Name, chart.Chart, d.helmValues())
	return err
}

// postRenderer is the last step before Helm writes a record, so what it refuses costs no revision.
func (op *operation) postRenderer(chart Chart) postRenderer {
	return func(rendered string) (manifest string, err error) {
		defer func() { op.cause = err }()
		manifest, items, err := op.desired.shape(chart, rendered)
		if err != nil {
			return "", err
		}
		if err := op.defineFirst(items); err != nil {
			return "", err
		}
		if err := op.confine(items); err != nil {
			return "", err
		}
		op.manifests[manifest], op.rendered = items, true
		op.objects.memory.turn(true)
		return manifest, op.checkOwnership(items)
	}
}

// explain returns the typed cause behind an action's error.
func (op *operation) explain(err error) error {
	switch {
	case err == nil && op.begun != nil && op.begun.stored != helm.StatusDeployed:
		return firstError(op.driver.err, errors.New("the release's record was not written"))
	case err == nil:
		return nil
	case op.cause != nil || op.driver.err != nil:
		return firstError(op.cause, op.driver.err)
	}
	// These are Helm's words or a template's.
	if op.begun == nil && !op.rendered && !op.lookups.failed && op.ctx.Err() == nil {
		// It went wrong before anything was rendered.
		err = renderFailure(err)
	}
	return op.desired.Secrets.Error(err)
}

// supersede leaves one deployed revision. Helm only logs a failure to do so.
func (op *operation) supersede() error {
	for _, r := range op.history.records {
		if r != op.history.latest() && r.stored == helm.StatusDeployed {
			r.Info.Status = helm.StatusSuperseded
			if err := op.history.save(r); err != nil {
				return err
			}
		}
	}
	return nil
}
