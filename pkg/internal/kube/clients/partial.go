package clients

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// smallData is the size up to which a Secret or ConfigMap is always cached whole. Its metadata costs about as much.
const smallData = 2 << 10

// clusterNamespace matches the names of cluster namespaces, which deployers read also while the API server is away.
var clusterNamespace = regexp.MustCompile(`^cluster-.*-[0-9a-f]{5,}$`)

var wholeBackoff = fault.Backoff{First: 100 * time.Millisecond, Max: 5 * time.Second, Jitter: 0.25}

// DropUnreadData has the caches keep only the metadata and the keys of large Secrets and ConfigMaps that are not
// Drover's own. Cached fetches the rest when it is asked, once for each version. In, Indexed and the observers
// show such an object with empty values.
//
// Call it before the factory starts, and only if nobody else reads its caches: they would take those values as true.
func (c *Core) DropUnreadData(ctx context.Context) error {
	c.Secrets.whole = &wholeObjects[*corev1.Secret]{get: c.Secrets.Get, core: c}
	c.ConfigMaps.whole = &wholeObjects[*corev1.ConfigMap]{get: c.ConfigMaps.Get, core: c}
	return errors.Join(
		c.Secrets.Informer().SetTransform(dropData),
		c.ConfigMaps.Informer().SetTransform(dropData),
		c.Secrets.Observe(ctx, c.Secrets.whole.forget),
		c.ConfigMaps.Observe(ctx, c.ConfigMaps.whole.forget),
	)
}

func dropData(obj any) (any, error) {
	switch obj := obj.(type) {
	case *corev1.Secret:
		own := strings.HasPrefix(string(obj.Type), "fleet.cattle.io/") ||
			strings.HasPrefix(string(obj.Type), "drover.io/")
		if !own && isUnread(obj, values.DataSize(obj.Data)) {
			dropValues(obj.Data)
			markPartial(&obj.ObjectMeta)
		}
		shareValues(obj)
	case *corev1.ConfigMap:
		if isUnread(obj, values.DataSize(obj.Data)+values.DataSize(obj.BinaryData)) {
			dropValues(obj.Data)
			dropValues(obj.BinaryData)
			markPartial(&obj.ObjectMeta)
		}
	}
	return DropManagedFields(obj)
}

func isUnread(obj metav1.Object, size int) bool {
	return size+len(obj.GetAnnotations()[corev1.LastAppliedConfigAnnotation]) > smallData &&
		obj.GetLabels()[applyset.LabelSet] == "" && !clusterNamespace.MatchString(obj.GetNamespace())
}

func dropValues[V string | []byte](data map[string]V) {
	for key := range data {
		data[key] = V("")
	}
}

// markPartial notes the version, so that an observer that compares annotations sees each change of the values.
func markPartial(meta *metav1.ObjectMeta) {
	delete(meta.Annotations, corev1.LastAppliedConfigAnnotation)
	metav1.SetMetaDataAnnotation(meta, applyset.AnnotationPartial, meta.ResourceVersion)
}

// wholeObjects holds the objects that were fetched because the cache has only a part of them.
type wholeObjects[T applyset.Object] struct {
	get      func(namespace, name string, options metav1.GetOptions) (T, error)
	core     *Core
	fetching singleflight.Group
	// byVersion is keyed by versionOf the cached object.
	byVersion sync.Map
}

func versionOf(obj metav1.Object) string {
	return string(obj.GetUID()) + "/" + obj.GetResourceVersion()
}

func (w *wholeObjects[T]) forget(old, now T) {
	var none T
	if any(old) != any(none) && (any(now) == any(none) || versionOf(old) != versionOf(now)) {
		w.byVersion.Delete(versionOf(old))
	}
}

// of returns the whole of a cached object, or a later version, or nil if the API server says that it is gone.
//
// It waits for as long as the API server gives no answer, as all work does until the caches are filled. Its callers
// could only take a failure for a missing Secret, and would withdraw the copies.
func (w *wholeObjects[T]) of(partial T, isCached func() bool) T {
	key := versionOf(partial)
	whole, _, _ := w.fetching.Do(key, func() (any, error) {
		if whole, found := w.byVersion.Load(key); found {
			return whole, nil
		}
		whole, found := w.fetch(partial)
		if found {
			w.byVersion.Store(key, whole)
			// The change that would have dropped it may have come meanwhile.
			if !isCached() {
				w.byVersion.Delete(key)
			}
		}
		return whole, nil
	})
	return whole.(T)
}

func (w *wholeObjects[T]) fetch(partial T) (none T, found bool) {
	for retries := 0; ; retries++ {
		whole, err := w.get(partial.GetNamespace(), partial.GetName(), metav1.GetOptions{})
		switch {
		case err == nil:
			whole.SetManagedFields(nil)
			return whole, true
		case apierrors.IsNotFound(err):
			return none, false
		case retries%20 == 3:
			w.core.Log.Warnf("Work waits for %s, which cannot be read: %v", applyset.KeyOf(partial), err)
			w.core.Recorder.Eventf(partial, corev1.EventTypeWarning, "Unreadable",
				"What needs this object waits, since Drover cannot read it: %v", err)
		}
		time.Sleep(wholeBackoff.Delay(retries))
	}
}
