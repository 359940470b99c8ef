package monitor

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/release"
)

// No watch shows pods, which would cost a cache of a whole cluster's. A workload's are listed once
// it has been unready for longer than a healthy start takes, and then ever less often.
const firstDiagnosis, slowestDiagnosis = 5 * time.Second, 30 * time.Second

// diagnosis is what other objects have shown about one that is not ready.
type diagnosis struct {
	since, next time.Time
	// cause is the problem of one of its pods.
	cause string
	// waitsForConsumer marks a claim that waits for its first pod.
	waitsForConsumer bool
}

// diagnose returns why an object is not ready, as far as its pods or its storage class tell. It returns nil for other
// kinds.
func (w *Watcher) diagnose(
	ctx context.Context, ev *evaluator, known *diagnosis, v *evaluation, live *liveObject,
) *diagnosis {
	if v.notReady == nil || live == nil || !v.hasPods && v.unboundClass == "" {
		return nil
	}
	now := time.Now()
	if known == nil {
		if known = (&diagnosis{since: now}); v.hasPods && v.notReady.Kind != "Pod" {
			known.next = now.Add(firstDiagnosis)
		}
	}
	if now.Before(known.next) || known.waitsForConsumer {
		return known
	}
	known.next = now.Add(min(max(now.Sub(known.since)/4, firstDiagnosis), slowestDiagnosis))

	// A request that fails leaves what was known, and the object is reported as not ready all the same.
	if v.unboundClass != "" {
		classes := w.monitor.connection.Dynamic.Resource(storagev1.SchemeGroupVersion.WithResource("storageclasses"))
		if class, err := classes.Get(ctx, v.unboundClass, metav1.GetOptions{}); err == nil {
			mode := class.Object["volumeBindingMode"]
			known.waitsForConsumer = mode == string(storagev1.VolumeBindingWaitForFirstConsumer)
		}
	} else if workload, err := live.decode(); err == nil {
		if pods, err := release.PodsOf(ctx, w.monitor.connection.Own.Core, workload); err == nil {
			known.cause = ev.Secrets.Reply(release.PodProblem(pods, len(ev.Secrets) > 0 || ev.result.LooksUp))
		}
	}
	return known
}

// explain returns an evaluation's status with what a diagnosis has found, or nil if the object counts as ready.
func (d *diagnosis) explain(status *fleet.NonReadyStatus) *fleet.NonReadyStatus {
	if d == nil || d.cause == "" && !d.waitsForConsumer {
		return status
	}
	if d.waitsForConsumer {
		return nil
	}
	explained := *status
	// It comes first, since long messages are cut.
	explained.Summary.Message = slices.Concat([]string{d.cause}, status.Summary.Message)
	return &explained
}

// unboundClass returns the storage class of a pending claim that no pod has asked for yet.
func unboundClass(obj *unstructured.Unstructured) string {
	var claim corev1.PersistentVolumeClaim
	if obj.GroupVersionKind().GroupKind().String() != "PersistentVolumeClaim" ||
		runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &claim) != nil {
		return ""
	}
	if claim.Status.Phase != corev1.ClaimPending || claim.Spec.StorageClassName == nil || claim.Spec.VolumeName != "" ||
		claim.DeletionTimestamp != nil || claim.Annotations["volume.kubernetes.io/selected-node"] != "" {
		return ""
	}
	return *claim.Spec.StorageClassName
}
