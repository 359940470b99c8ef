package helmchart

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	plan "github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// errOvertaken ends a run whose inputs were edited meanwhile. The edit's own event starts the next.
var errOvertaken = errors.New("the HelmChart or its Config has changed")

// reconcile is the queue's task.
func (c *controller) reconcile(ctx context.Context, key types.NamespacedName) error {
	m, chart, config := c.recall(key), c.charts.Cached(key.Namespace, key.Name), c.configs.Cached(key.Namespace, key.Name)
	if chart != nil {
		if chart.UID != m.uid {
			*m = memory{uid: chart.UID, handle: m.handle, served: m.served}
		}
		if m.written != nil && applyset.Newer(m.written, chart) {
			chart = m.written
		} else {
			m.written = nil
		}
	}
	if held, err := c.holdOff(ctx, key, chart, m); held {
		return err
	}
	if config != nil && (chart == nil || !c.anothers(chart)) {
		if _, err := c.configs.SetFinalizers(config, "", legacyFinalizer); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	if config != nil && config.DeletionTimestamp != nil {
		config = nil
	}

	var err error
	switch {
	case chart == nil:
		err = c.noteVanished(ctx, key, m)
	case c.ignores(chart):
		err = c.letGo(ctx, key, chart)
	case chart.DeletionTimestamp != nil:
		err = c.remove(ctx, key, chart, m)
	case isEmpty(chart):
		err = c.reportEmpty(chart, m)
	default:
		err = c.serve(ctx, key, chart, config, m)
	}

	if delay := fault.Delay(err); delay > 0 && (fault.IsPermanent(err) || fault.IsWaiting(err)) {
		c.queue.AddAfter(key, delay)
		return nil
	}
	return err
}

func (c *controller) serve(ctx context.Context, key types.NamespacedName, chart *helmv1.HelmChart, config *helmv1.HelmChartConfig, m *memory) error {
	if pause := m.pause(editionOf(chart, config), time.Now()); pause > 0 {
		c.queue.AddAfter(key, pause)
		return nil
	}
	chart, err := c.claim(chart, m)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return err
	}
	in := c.inputs(chart, config)
	seen := outcome{config: config, unsupported: in.Unsupported(), err: err}
	if err == nil {
		seen.err = work.Guard(c.Log, func() (err error) {
			seen.release, err = c.deploy(ctx, key, in, m)
			return err
		})
	}
	if seen.release != nil {
		for _, notice := range seen.release.Notices {
			eventType := corev1.EventTypeNormal
			if notice.Reason == release.ReasonUnverified {
				eventType = corev1.EventTypeWarning
			}
			c.Recorder.Event(chart, eventType, notice.Reason, notice.Message)
		}
	}
	if errors.Is(seen.err, errOvertaken) || ctx.Err() != nil {
		return seen.err
	}
	return c.report(chart, m, seen)
}

// deploy returns a nil result if it did not get as far as the release.
func (c *controller) deploy(ctx context.Context, key types.NamespacedName, in plan.Inputs, m *memory) (*release.Result, error) {
	if err := c.takeOver(ctx, in.Chart, m); err != nil {
		return nil, err
	}
	m.served = true
	declared, err := plan.ReleaseFor(in)
	if declared.ValuesSecret == nil {
		return nil, err
	}
	// Helm does not read the Secret, so the release need not wait for it.
	secretErr := c.applyValues(ctx, key, in.Chart, declared.ValuesSecret)

	if err != nil {
		return nil, err
	}
	desired := declared.Desired(c.sources)
	if err := c.prepareAccess(ctx, in.Chart, &desired); err != nil {
		return nil, err
	}
	// The engine asks for the chart only when it is about to act. The download comes
	// first, since it is slow, and the inputs must be current when it ends.
	var overtaken error
	load, announce := desired.Load, sync.OnceFunc(func() { c.reportProgress(in, m) })
	confirm := sync.OnceFunc(func() { overtaken = c.confirm(in) })
	desired.Load = func(ctx context.Context) (release.Chart, error) {
		announce()
		chart, err := c.download(ctx, in, load)
		if errors.Is(err, errOvertaken) {
			overtaken = err
		}
		if err != nil {
			return chart, err
		}
		confirm()
		return chart, overtaken
	}

	desired.Obsolete = func() bool { return c.overtaken(in) }
	desired.Waiting = c.reportWaiting(in.Chart, m, in.Unsupported())

	result, err := c.handle(key, m).Ensure(ctx, desired)
	m.installed = m.installed || c.engine.MarksOf(desired.Ref) == ownerOf(key).Marks()
	switch {
	case overtaken != nil:
		return nil, overtaken
	case err != nil && c.overtaken(in):
		return &result, errOvertaken
	case err != nil:
		return &result, err
	}
	return &result, secretErr
}

func (c *controller) inputs(chart *helmv1.HelmChart, config *helmv1.HelmChartConfig) plan.Inputs {
	in, _ := plan.Read(c.HelmChartReader(c.configs), c.cluster, chart, config) // Reading the caches cannot fail.
	return in
}

// overtaken reports whether the caches show that the inputs have since been edited or deleted.
func (c *controller) overtaken(in plan.Inputs) bool {
	now := c.charts.Cached(in.Chart.Namespace, in.Chart.Name)
	if now == nil || now.DeletionTimestamp != nil || now.UID != in.Chart.UID || now.Generation > in.Chart.Generation {
		return true
	}
	return editionOf(in.Chart, c.configs.Cached(now.Namespace, now.Name)) != editionOf(in.Chart, in.Config)
}

// confirm asks the API server whether the inputs are current. The two kinds
// have separate watches, and one that lags would pair a new spec with an old one.
func (c *controller) confirm(in plan.Inputs) error {
	chart, err := c.charts.Get(in.Chart.Namespace, in.Chart.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return errOvertaken
	case err != nil:
		return fmt.Errorf("reading the HelmChart: %w", err)
	}
	config, err := c.configs.Get(chart.Namespace, chart.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		config = nil
	case err != nil:
		return fmt.Errorf("reading the HelmChartConfig: %w", err)
	}
	if c.ignores(chart) || chart.DeletionTimestamp != nil || editionOf(chart, config) != editionOf(in.Chart, in.Config) {
		return errOvertaken
	}
	return nil
}

// prepareAccess settles whom Helm acts as, and how the release gets its namespace.
func (c *controller) prepareAccess(ctx context.Context, chart *helmv1.HelmChart, desired *release.Desired) (err error) {
	if desired.User, err = c.helmUser(ctx); err != nil {
		return err
	}
	name, user := desired.Namespace, desired.User
	existing := c.Namespaces.Cached("", name)
	if existing != nil && existing.DeletionTimestamp != nil {
		// Nothing can be installed there, and the status has to go on showing that something was.
		return fault.Waiting("namespace %q is being deleted", name)
	}
	if name == chart.Namespace || existing != nil {
		return nil
	}
	if !chart.Spec.CreateNamespace {
		return fault.Waiting("targetNamespace %q does not exist: create it, or set createNamespace", name)
	}
	desired.BeforeInstall = func(ctx context.Context) error {
		caller, err := c.connection.As(ctx, user)
		if err != nil {
			return err
		}
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: name,
			// Helm gives the namespaces that it creates this label.
			Labels:      map[string]string{"name": name},
			Annotations: map[string]string{release.AnnotationCreatedNamespace: "true"},
		}}
		if _, err := caller.Core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating namespace %s: %w", name, err)
		}
		return nil
	}
	return nil
}
