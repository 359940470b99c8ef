package release

import (
	"bytes"
	"errors"
	"slices"
	"time"

	helmaction "helm.sh/helm/v3/pkg/action"
	helmchart "helm.sh/helm/v3/pkg/chart"
	helm "helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// helmRun is one of Helm's actions, with the client and the storage that it is given.
type helmRun struct {
	*operation
	config *helmaction.Configuration
	client *helmClient
	driver *helmDriver
}

func newHelmRun(op *operation, hooks hookRunner) *helmRun {
	client := &helmClient{operation: op, hooks: hooks, isHook: map[*resource.Info]bool{}}
	driver := &helmDriver{history: op.history, owner: op.owner}
	// Helm needs no connection of its own, since it gets the capabilities and renders no templates.
	config := &helmaction.Configuration{
		Releases: storage.Init(driver), KubeClient: client, Capabilities: op.resolver.capabilities(), Log: discard,
	}
	return &helmRun{operation: op, config: config, client: client, driver: driver}
}

// newDeployRun returns a run for an action that writes a new revision with the given stamp, in place of redo if set.
func newDeployRun(op *operation, inv *inventory, tried attempt, stamp stamp, redo *record) *helmRun {
	run := newHelmRun(op, hookRunner{operation: op, resumed: tried.resumed})
	run.driver.stamp, run.driver.redo = stamp, redo
	run.client.apply = func(manifest []item, force bool) error {
		writer := writer{op, inv}
		if err := op.objects.byKind(manifest, func(i item) error { return writer.apply(i, force) }); err != nil {
			return err
		}
		kept := inv.keptBy(slices.Concat(manifest, tried.crdObjects, op.journal.startedHooks()))
		return pruner{writer: writer}.prune(kept, Removal{DeleteCRDs: op.desired.Removal.DeleteCRDs})
	}
	return run
}

// do runs an action that writes a new revision. It returns the typed cause behind Helm's error, which is only text.
func (r *helmRun) do(name string, action func() error) error {
	start := time.Now()
	err := work.Guard(r.objects.connection.Log, action)
	r.objects.cache.disable()
	if created := r.driver.created; err == nil && created != nil && created.stored != helm.StatusDeployed {
		err = firstError(r.history.writeErr, errors.New("the release's record was not written"))
	} else if err != nil {
		err = firstError(r.client.err, r.history.writeErr, r.desired.Secrets.Error(err))
	}
	r.engine.metrics.HelmOperation(name, start, err)
	return err
}

// discard is Helm's log. Its lines quote errors that may hold values, and those errors are returned anyway.
func discard(string, ...any) {}

// Helm's install and upgrade store a revision that was rendered elsewhere. They render an empty chart, get the manifest
// from their post-renderer, and have the rest filled in by helmDriver.Create, before any hook runs.

func (r rendered) emptyChart() *helmchart.Chart {
	return &helmchart.Chart{Metadata: &helmchart.Metadata{Name: r.chart.Name()}}
}

// Run makes a revision Helm's post-renderer.
func (r rendered) Run(*bytes.Buffer) (*bytes.Buffer, error) {
	return bytes.NewBufferString(r.manifest), nil
}
