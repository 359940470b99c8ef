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
	"helm.sh/helm/v3/pkg/storage/driver"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// helmRun is one of Helm's actions, with the client and the storage that it is given.
type helmRun struct {
	config *helmaction.Configuration
	client *helmClient
	driver *helmDriver

	op *operation
}

func newHelmRun(op *operation, hooks hookRunner) *helmRun {
	client := &helmClient{operation: op, hooks: hooks, isHook: map[*resource.Info]bool{}}
	driver := &helmDriver{history: op.history, owner: op.owner}
	// Helm needs no connection of its own, since it gets the capabilities and renders no templates.
	config := &helmaction.Configuration{
		Releases: storage.Init(driver), KubeClient: client, Capabilities: op.resolver.capabilities(), Log: discard,
	}
	return &helmRun{config: config, client: client, driver: driver, op: op}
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
	err := work.Guard(r.op.objects.connection.Log, action)
	r.op.objects.cache.disable()
	if created := r.driver.created; err == nil && created != nil && created.stored != helm.StatusDeployed {
		err = firstError(r.op.history.writeErr, errors.New("the release's record was not written"))
	} else if err != nil {
		err = firstError(r.client.err, r.op.history.writeErr, r.op.desired.Secrets.Error(err))
	}
	r.op.engine.metrics.HelmOperation(name, start, err)
	return err
}

// prerender makes the action store the given revision, and not the one that it renders itself.
func (r *helmRun) prerender(revision rendered, values map[string]any) *prerendered {
	p := &prerendered{Driver: r.driver, revision: revision, values: values}
	r.config.Releases = storage.Init(p)
	return p
}

// discard is Helm's log. Its lines quote errors that may hold values, and those errors are returned anyway.
func discard(string, ...any) {}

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
