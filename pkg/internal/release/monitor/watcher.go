package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/release"
)

// unwatchedRecheck is how often an object is read that no watch shows, such as one that is someone else's.
const unwatchedRecheck = 30 * time.Second

// Watcher follows one release. Its methods must not be called concurrently.
type Watcher struct {
	monitor     *Monitor
	changed     func()
	holder      release.Ref
	stores      map[schema.GroupVersionResource]*kindStore
	evaluations map[fleet.ResourceKey]*evaluation
	diagnoses   map[fleet.ResourceKey]*diagnosis
	// goneJobs holds what is known of the release's Jobs that are gone. It is under the monitor's lock.
	goneJobs map[fleet.ResourceKey]jobOutcome
}

// Open returns a Watcher. changed, which must not block or call the monitor, is called when an object of the tracked
// release changes.
func (m *Monitor) Open(changed func()) *Watcher {
	return &Watcher{
		monitor: m, changed: changed,
		stores: map[schema.GroupVersionResource]*kindStore{}, goneJobs: map[fleet.ResourceKey]jobOutcome{},
	}
}

// Recall tells a new Watcher what was last reported, so that a failed Job that its TTL has removed stays failed.
func (w *Watcher) Recall(reported []fleet.NonReadyStatus) {
	w.monitor.mu.Lock()
	defer w.monitor.mu.Unlock()
	for _, status := range reported {
		_, known := w.goneJobs[status.ResourceKey]
		if w.evaluations == nil && !known && status.Kind == kindJob.Kind && status.Summary.Error {
			w.goneJobs[status.ResourceKey] = jobOutcome{failure: "Failed"}
		}
	}
}

// currentGoneJobs returns what is known of the release's Jobs that are gone, and forgets those that were since made
// again or dropped.
func (w *Watcher) currentGoneJobs(result release.Result) map[fleet.ResourceKey]jobOutcome {
	w.monitor.mu.Lock()
	defer w.monitor.mu.Unlock()
	maps.DeleteFunc(w.goneJobs, func(key fleet.ResourceKey, end jobOutcome) bool {
		remade := slices.ContainsFunc(result.Written, func(obj *unstructured.Unstructured) bool {
			return obj.GroupVersionKind() == kindJob &&
				obj.GetNamespace() == key.Namespace && obj.GetName() == key.Name && obj.GetUID() != end.uid
		})
		isJob := func(object release.Object) bool { return keyOfObject(object) == key }
		return remade || !slices.ContainsFunc(result.Objects, isJob)
	})
	return maps.Clone(w.goneJobs)
}

// Track says which release to follow. Calling it before the release is deployed saves reading its objects.
func (w *Watcher) Track(ref release.Ref) {
	ref.Driver = ""
	m := w.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if ref == w.holder {
		return
	}
	if delete(m.tracked[w.holder], w); len(m.tracked[w.holder]) == 0 && w.holder.Name != "" {
		delete(m.tracked, w.holder)
		for _, store := range m.kinds {
			maps.DeleteFunc(store.objects, func(_ types.NamespacedName, live *liveObject) bool {
				return live.holder == w.holder
			})
		}
	}
	if w.holder = ref; ref.Name != "" {
		if m.tracked[ref] == nil {
			m.tracked[ref] = map[*Watcher]bool{}
		}
		m.tracked[ref][w] = true
	}
}

func (w *Watcher) Close() {
	w.Track(release.Ref{})
	w.watchKinds(release.Result{})
}

// watchKinds watches the kinds of a release's objects and no others, and takes in what was just written.
func (w *Watcher) watchKinds(result release.Result) {
	needed := map[schema.GroupVersionKind]schema.GroupVersionResource{}
	for _, object := range result.Objects {
		if object.Resource != nil && object.Resource.Watchable {
			needed[object.Resource.GroupVersionKind] = object.Resource.Resource
		}
	}
	m := w.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	stores := map[schema.GroupVersionResource]*kindStore{}
	for _, resource := range needed {
		stores[resource] = m.retainStore(resource)
	}
	for resource := range w.stores {
		m.releaseStore(resource)
	}
	w.stores = stores
	for _, obj := range result.Written {
		if store := stores[needed[obj.GroupVersionKind()]]; store != nil {
			store.putWritten(obj)
		}
	}
}

type Report struct {
	Resources []fleet.BundleDeploymentResource
	NotReady  []fleet.NonReadyStatus
	Modified  []fleet.ModifiedStatus
	// Drifted holds what to write in order to correct the modified objects.
	Drifted []release.Object
	// Workloads holds the release's Deployments, StatefulSets and DaemonSets as they are, and not as they are declared.
	Workloads []release.Object
	// Recheck, unless it is zero, says when to check again although no change was announced.
	Recheck time.Duration
}

// evaluation is kept until the object, its declaration or the rules change.
type evaluation struct {
	version  uint64
	declared *byte
	rules    string

	created  *metav1.Time
	notReady *fleet.NonReadyStatus
	modified *fleet.ModifiedStatus
	wanted   []byte
	// These say where else to look for why the object is not ready.
	hasPods      bool
	unboundClass string
}

// Check evaluates the objects of a release. It makes a request only for an object
// that the watches do not show, to confirm drift, or to find out why an object stays unready.
func (w *Watcher) Check(ctx context.Context, result release.Result, rules Rules) (Report, error) {
	w.Track(result.Ref)
	w.watchKinds(result)
	for _, store := range w.stores {
		if err := store.mirror.Wait(ctx); err != nil {
			return Report{}, err
		}
	}
	var report Report
	evaluator, evaluations := newEvaluator(result, rules), map[fleet.ResourceKey]*evaluation{}
	diagnoses := map[fleet.ResourceKey]*diagnosis{}
	evaluator.goneJobs = w.currentGoneJobs(result)
	for _, object := range result.Objects {
		key := keyOfObject(object)
		live, watched, err := w.find(ctx, object)
		if err != nil {
			return Report{}, err
		}
		if !watched {
			report.recheckIn(unwatchedRecheck)
		}
		v := w.evaluations[key]
		if v == nil || live == nil || v.version != live.version ||
			v.declared != &object.JSON[0] || v.rules != evaluator.key {
			if v, err = w.evaluate(ctx, evaluator, object, live); err != nil {
				return Report{}, fmt.Errorf("checking %s %s: %w", key.Kind, key.Name, err)
			}
		}
		evaluations[key] = v
		found := w.diagnose(ctx, evaluator, w.diagnoses[key], v, live)
		if found != nil {
			if diagnoses[key] = found; !found.waitsForConsumer {
				report.recheckIn(max(time.Until(found.next), time.Millisecond))
			}
		}
		report.add(key, object, v, found.explain(v.notReady))
		if live != nil && live.holder == w.holder && release.IsWorkload(object.GVK) {
			object.JSON = live.json
			report.Workloads = append(report.Workloads, object)
		}
	}
	w.evaluations, w.diagnoses = evaluations, diagnoses
	return report, nil
}

// evaluate reads a custom object again before it calls it drifted. Just after an upgrade of its CRD, a watch still
// shows it without the fields that the old schema lacked.
func (w *Watcher) evaluate(
	ctx context.Context, ev *evaluator, object release.Object, live *liveObject,
) (*evaluation, error) {
	v, err := ev.evaluate(ctx, object, live)
	if err != nil || v.modified == nil || v.modified.Missing ||
		release.NewBuiltIn(object.Resource.GroupVersionKind) != nil {
		return v, err
	}
	obj, err := w.read(ctx, object)
	if apierrors.IsNotFound(err) {
		return ev.evaluate(ctx, object, nil)
	}
	if err != nil {
		return nil, err
	}
	return ev.evaluate(ctx, object, newLiveObject(obj))
}

func (w *Watcher) read(ctx context.Context, object release.Object) (*unstructured.Unstructured, error) {
	client := w.monitor.connection.Dynamic.Resource(object.Resource.Resource).Namespace(object.Namespace)
	return client.Get(ctx, object.Name, metav1.GetOptions{})
}

func keyOfObject(object release.Object) fleet.ResourceKey {
	key := fleet.ResourceKey{Namespace: object.Namespace, Name: object.Name}
	key.APIVersion, key.Kind = object.GVK.ToAPIVersionAndKind()
	return key
}

func (r *Report) recheckIn(delay time.Duration) {
	if r.Recheck == 0 || delay < r.Recheck {
		r.Recheck = delay
	}
}

func (r *Report) add(key fleet.ResourceKey, object release.Object, v *evaluation, notReady *fleet.NonReadyStatus) {
	r.Resources = append(r.Resources, fleet.BundleDeploymentResource{ResourceKey: key, CreatedAt: v.created})
	if notReady != nil {
		r.NotReady = append(r.NotReady, *notReady)
	}
	if v.modified != nil {
		r.Modified = append(r.Modified, *v.modified)
	}
	if v.wanted != nil {
		object.JSON = v.wanted
		r.Drifted = append(r.Drifted, object)
	}
}

// find returns an object, or nil if it does not exist, and whether a watch would show its next change.
func (w *Watcher) find(ctx context.Context, object release.Object) (live *liveObject, watched bool, err error) {
	if object.Resource == nil {
		return nil, false, nil
	}
	m, store := w.monitor, w.stores[object.Resource.Resource]
	key := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
	var deletions int
	if store != nil {
		m.mu.Lock()
		live, deletions = store.objects[key], store.deletions
		m.mu.Unlock()
		if live != nil {
			return live, live.holder == w.holder, nil
		}
	}

	// The watch may lag, or have passed the object over before the release was tracked. "Missing" has to be true.
	obj, err := w.read(ctx, object)
	if apierrors.IsNotFound(err) {
		return nil, store != nil, nil
	}
	if err != nil {
		return nil, false, fmt.Errorf("reading %s %s: %w", object.GVK.Kind, key, err)
	}
	live = newLiveObject(obj)
	if store == nil || live.holder != w.holder || obj.GetLabels()[release.LabelManagedBy] != "Helm" {
		return live, false, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if store.objects[key] == nil && store.deletions == deletions {
		store.objects[key] = live
	}
	if store.objects[key] == nil || store.objects[key].version != live.version {
		// The object may have changed or gone during the request.
		w.changed()
	}
	return live, true, nil
}
