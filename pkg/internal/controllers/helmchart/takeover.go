package helmchart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

const (
	// labelJobChart is on helm-controller's Jobs and their pods.
	labelJobChart = "helmcharts.helm.cattle.io/chart"
	// Jobs are not watched, since only a takeover meets one.
	jobPoll = time.Second
	// startGrace is how long a Job's pod may take to start before it counts as stuck.
	startGrace = 30 * time.Second
)

var errJobRunning = errors.New("a Job of helm-controller is still at work")

// generatedFor reports whether obj was made for chart by helm-controller, of any version, or by a Drover.
func generatedFor(obj metav1.Object, chart *helmv1.HelmChart) bool {
	return applyset.NamesOwner(obj, chartKind, chart)
}

// takeOver ends helm-controller's Jobs for chart, and removes what it generated for them. Until that is done a second
// Helm may be at work, and the release must not be touched. It looks once per chart and process, and watches nothing.
func takeOver(ctx context.Context, k8s kubernetes.Interface, chart *helmv1.HelmChart, s *state) error {
	if s.takenOver {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, name := range []string{"helm-install-" + chart.Name, "helm-delete-" + chart.Name} {
		if err := endJob(ctx, k8s, chart, name); err != nil {
			return err
		}
	}
	core, namespace := k8s.CoreV1(), chart.Namespace
	err := errors.Join(
		// The binding has no owner reference, and would grant cluster-admin to a later account of that name.
		removeGenerated(ctx, chart, k8s.RbacV1().ClusterRoleBindings(), "ClusterRoleBinding", "helm-"+namespace+"-"+chart.Name),
		removeGenerated(ctx, chart, core.ServiceAccounts(namespace), "ServiceAccount", "helm-"+chart.Name),
		removeGenerated(ctx, chart, core.ConfigMaps(namespace), "ConfigMap", "chart-content-"+chart.Name),
		removeGenerated(ctx, chart, core.ConfigMaps(namespace), "ConfigMap", helmchart.ValuesSecretName(chart.Name)),
	)
	s.takenOver = err == nil
	return err
}

func endJob(ctx context.Context, k8s kubernetes.Interface, chart *helmv1.HelmChart, name string) error {
	jobs := k8s.BatchV1().Jobs(chart.Namespace)
	job, err := jobs.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return fmt.Errorf("looking for helm-controller's Job %s: %w", name, err)
	case !generatedFor(job, chart):
		return nil
	}
	pods, err := livePods(ctx, k8s, chart, name)
	if err != nil {
		return err
	}

	if job.DeletionTimestamp == nil && !mayRunHelm(job, pods, time.Now()) {
		options := metav1.NewPreconditionDeleteOptions(string(job.UID))
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
		if err := jobs.Delete(ctx, name, *options); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting helm-controller's Job %s: %w", name, err)
		}
		// No pod is made for a Job that is being deleted, but one may have been made just now.
		if pods, err = livePods(ctx, k8s, chart, name); err != nil {
			return err
		}
		job.DeletionTimestamp = new(metav1.Now())
	}
	if job.DeletionTimestamp != nil && len(pods) == 0 {
		return nil
	}
	err = fault.Waiting("%w: waiting for %s/%s to finish; delete the Job and its pods to take over at once",
		errJobRunning, job.Namespace, name)
	return fault.After(err, jobPoll)
}

// livePods returns the pods of a Job that have not ended.
func livePods(ctx context.Context, k8s kubernetes.Interface, chart *helmv1.HelmChart, job string) ([]corev1.Pod, error) {
	selector := labels.Set{labelJobChart: chart.Name}.String()
	if _, err := labels.Parse(selector); err != nil {
		// No pod can have a name that is too long for a label.
		return nil, nil
	}
	pods, err := k8s.CoreV1().Pods(chart.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, fmt.Errorf("looking for the pods of helm-controller's Job %s: %w", job, err)
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		owner := metav1.GetControllerOf(&pod)
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		return ended || owner != nil && owner.Name != job
	}), nil
}

// mayRunHelm reports whether Helm may be running in the Job. One that fails is retried a thousand
// times, so waiting for its end would be waiting for days: it is deleted between two attempts.
func mayRunHelm(job *batchv1.Job, pods []corev1.Pod, now time.Time) bool {
	finished := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
	if len(pods) == 0 {
		return !finished && job.Status.Active > 0
	}
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		if pod.Status.Phase != corev1.PodRunning {
			return now.Sub(pod.CreationTimestamp.Time) < startGrace
		}
		statuses := pod.Status.ContainerStatuses
		return len(statuses) == 0 ||
			slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.State.Waiting == nil })
	})
}

type remover[T metav1.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

func removeGenerated[T metav1.Object](ctx context.Context, chart *helmv1.HelmChart, client remover[T], kind, name string) error {
	obj, err := client.Get(ctx, name, metav1.GetOptions{})
	if err == nil && generatedFor(obj, chart) && obj.GetDeletionTimestamp() == nil {
		err = client.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(obj.GetUID())))
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("removing helm-controller's %s %s: %w", kind, name, err)
	}
	return nil
}

const (
	// ConditionHeld is on the HelmCharts that Drover would serve, while helm-controller does.
	ConditionHeld = "HelmControllerRunning"
	reasonHeld    = "HoldingOff"
	// rewriteEvery keeps Drover from racing a helm-controller that drops the condition.
	rewriteEvery = 30 * time.Second
)

// holdOff reports whether a helm-controller serves the chart. Drover then writes nothing but the reason.
func (r *reconciler) holdOff(ctx context.Context, chart *helmv1.HelmChart, s *state) (bool, error) {
	if r.options.ControllerName != DefaultName && chart.Annotations[helmchart.AnnotationManagedBy] == "" &&
		(chart.Namespace == metav1.NamespaceSystem || chart.Spec.Bootstrap) {
		// Side by side, a new chart goes to whoever is first. The cluster's own charts must stay with its own controller.
		if reason, err := r.helmControllers().Serving(ctx, DefaultName, chart.Namespace); reason != "" || err != nil {
			return true, err
		}
	}
	reason, err := r.helmControllers().Serving(ctx, r.options.ControllerName, chart.Namespace)
	switch {
	case reason == "":
		s.heldFor = ""
		return err != nil, err
	case r.ignores(chart) || helmchart.IsEmpty(chart):
		return true, nil
	}
	// It may run Jobs meanwhile, which have to be looked for again.
	s.takenOver = false
	return true, r.reportHeld(chart, s, "Drover holds off, since "+reason)
}

// reportHeld adds the reason to the status that helm-controller has written.
// Unlike the other status writes it is an update, so that it never overwrites a newer one of helm-controller's.
func (r *reconciler) reportHeld(chart *helmv1.HelmChart, s *state, message string) error {
	if conditionOf(chart.Status, ConditionHeld).Message == message {
		return nil
	}
	if s.heldFor == message && !r.controller.Due(keyOf(chart), s.heldAt.Add(rewriteEvery)) {
		return nil
	}
	ready := helmv1.Condition{Reason: reasonHeld, Message: message, ObservedGeneration: chart.Generation}
	held := ready
	ready.Type, ready.Status = conditionReady, corev1.ConditionFalse
	held.Type, held.Status = ConditionHeld, corev1.ConditionTrue

	next := chart.DeepCopy()
	others := slices.DeleteFunc(next.Status.Conditions, func(c helmv1.Condition) bool {
		return c.Type == ConditionHeld || c.Type == conditionReady
	})
	next.Status.Conditions = append(others, ready, held)
	written, err := r.charts.UpdateStatus(next)
	if err != nil {
		return err
	}
	r.controller.Wrote(written)
	if s.heldFor != message {
		r.Log.WithField("helmchart", keyOf(chart).String()).Warn(message)
		r.Recorder.Event(chart, corev1.EventTypeWarning, ConditionHeld, message)
	}
	s.heldAt, s.heldFor = time.Now(), message
	return nil
}
