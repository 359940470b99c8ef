package release

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"helm.sh/helm/v3/pkg/action"
	helmchart "helm.sh/helm/v3/pkg/chart"
	helm "helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"

	"github.com/drover-io/drover/pkg/internal/kube/work"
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
	config := op.helm()
	// Helm tells an install's templates that it is revision 1, also where it replaces a failed one.
	standIn, err := op.prepare(config, chart, 1, false)
	if err != nil {
		return err
	}
	d, install := op.desired, action.NewInstall(config)
	install.ReleaseName, install.Namespace = d.Name, d.Namespace
	install.Timeout, install.Wait, install.WaitForJobs = d.timeout(), d.Wait || d.Atomic, d.WaitForJobs
	install.PostRenderer = standIn
	// These are all done here, and not by Helm.
	install.SkipCRDs, install.SkipSchemaValidation, install.DisableOpenAPIValidation, install.TakeOwnership = true, true, true, true
	// A release that never deployed is installed again, so that its install hooks run.
	install.Replace = true
	_, err = install.Run(standIn.emptyChart(), nil)
	if err == nil && len(op.manifests[op.begun.Manifest]) == 0 {
		// With nothing to apply Helm never calls the client, which also prunes.
		err = op.pruneDropped(nil)
	}
	return err
}

func (op *operation) upgrade(chart Chart) error {
	d, config := op.desired, op.helm()
	last, err := config.Releases.Last(d.Name)
	if err != nil {
		return err
	}
	standIn, err := op.prepare(config, chart, last.Version+1, true)
	if err != nil {
		return err
	}
	upgrade := action.NewUpgrade(config)
	upgrade.Namespace, upgrade.Force, upgrade.ResetValues = d.Namespace, d.Force, true
	upgrade.Timeout, upgrade.Wait, upgrade.WaitForJobs = d.timeout(), d.Wait || d.Atomic, d.WaitForJobs
	upgrade.PostRenderer = standIn
	upgrade.SkipSchemaValidation, upgrade.DisableOpenAPIValidation, upgrade.TakeOwnership = true, true, true
	_, err = upgrade.Run(d.Name, standIn.emptyChart(), nil)
	return err
}

// prepare renders a revision, and sets an action's configuration up to store it.
// It comes before Helm writes a record, so what it refuses costs no revision.
func (op *operation) prepare(config *action.Configuration, chart Chart, revision int, upgrade bool) (_ *prerendered, err error) {
	defer func() { op.cause = err }()
	r, err := op.render(chart, config.Capabilities, revision, upgrade)
	if err != nil {
		return nil, err
	}
	if err := op.defineFirst(r.items); err != nil {
		return nil, err
	}
	if err := op.confine(r.items); err != nil {
		return nil, err
	}
	op.manifests[r.manifest], op.rendered = r.items, true
	op.objects.memory.turn(true)
	standIn := &prerendered{Driver: op.driver, revision: r, values: op.desired.helmValues()}
	config.Releases = storage.Init(standIn)
	return standIn, op.checkOwnership(r.items)
}

// prerendered gives a Helm action a revision that was rendered elsewhere. The action renders an empty chart, gets
// the manifest from its post-renderer, and has the rest filled in as it creates the record, before any hook runs.
type prerendered struct {
	driver.Driver
	revision rendered
	values   map[string]any
}

func (p *prerendered) emptyChart() *helmchart.Chart {
	return &helmchart.Chart{Metadata: &helmchart.Metadata{Name: p.revision.chart.Name()}}
}

func (p *prerendered) Run(*bytes.Buffer) (*bytes.Buffer, error) {
	return bytes.NewBufferString(p.revision.manifest), nil
}

func (p *prerendered) Create(key string, release *helm.Release) error {
	release.Chart, release.Config = p.revision.chart, p.values
	release.Hooks, release.Info.Notes = p.revision.hooks, p.revision.notes
	return p.Driver.Create(key, release)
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
	// These are Helm's words.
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
