package sandbox

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// A marker writes the status that each kind of workload has in a State. Its
// timestamps come from the object, so that an unchanged workload is never written again.
type marker struct{ client kubernetes.Interface }

func save[T any](ctx context.Context, old, updated T, update func(context.Context, T, metav1.UpdateOptions) (T, error)) error {
	if equality.Semantic.DeepEqual(old, updated) {
		return nil
	}
	_, err := update(ctx, updated, metav1.UpdateOptions{})
	return err
}

func readyOf(replicas int32, state State) int32 {
	if state == Ready {
		return replicas
	}
	return 0
}

func (m marker) deployment(ctx context.Context, old *appsv1.Deployment, state State) error {
	replicas := *old.Spec.Replicas
	ready := readyOf(replicas, state)
	available := appsv1.DeploymentCondition{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable"}
	progressing := appsv1.DeploymentCondition{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable"}
	if state != Ready {
		available.Status, available.Reason = corev1.ConditionFalse, "MinimumReplicasUnavailable"
		available.Message = "Deployment does not have minimum availability."
		progressing.Reason = "ReplicaSetUpdated"
	}
	if state == Failed {
		progressing.Status, progressing.Reason = corev1.ConditionFalse, "ProgressDeadlineExceeded"
		progressing.Message = "The ReplicaSet has timed out progressing."
	}
	d := old.DeepCopy()
	d.Status = appsv1.DeploymentStatus{
		ObservedGeneration: d.Generation, Replicas: replicas, UpdatedReplicas: replicas,
		ReadyReplicas: ready, AvailableReplicas: ready, UnavailableReplicas: replicas - ready,
		Conditions: []appsv1.DeploymentCondition{available, progressing},
	}
	if equality.Semantic.DeepEqual(old.Status, d.Status) {
		return nil
	}
	if err := m.replicaSet(ctx, d, ready); err != nil {
		return err
	}
	return save(ctx, old, d, m.client.AppsV1().Deployments(d.Namespace).UpdateStatus)
}

// Helm's wait reads a Deployment's readiness from the ReplicaSet that has its template.
func (m marker) replicaSet(ctx context.Context, d *appsv1.Deployment, ready int32) error {
	sets := m.client.AppsV1().ReplicaSets(d.Namespace)
	desired := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("%.200s-%.8s", d.Name, d.UID), Labels: d.Spec.Template.Labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment"))},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: d.Spec.Replicas, Selector: d.Spec.Selector, Template: d.Spec.Template},
	}
	set, err := sets.Update(ctx, desired, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		set, err = sets.Create(ctx, desired, metav1.CreateOptions{})
	}
	if err != nil {
		return err
	}
	set.Status = appsv1.ReplicaSetStatus{
		ObservedGeneration: set.Generation, Replicas: *d.Spec.Replicas, FullyLabeledReplicas: *d.Spec.Replicas,
		ReadyReplicas: ready, AvailableReplicas: ready,
	}
	_, err = sets.UpdateStatus(ctx, set, metav1.UpdateOptions{})
	return err
}

func (m marker) statefulSet(ctx context.Context, old *appsv1.StatefulSet, state State) error {
	s := old.DeepCopy()
	replicas, revision := *s.Spec.Replicas, fmt.Sprintf("%s-%d", s.Name, s.Generation)
	s.Status = appsv1.StatefulSetStatus{
		ObservedGeneration: s.Generation, Replicas: replicas, CurrentReplicas: replicas, UpdatedReplicas: replicas,
		ReadyReplicas: readyOf(replicas, state), AvailableReplicas: readyOf(replicas, state),
		CurrentRevision: revision, UpdateRevision: revision,
	}
	return save(ctx, old, s, m.client.AppsV1().StatefulSets(s.Namespace).UpdateStatus)
}

func (m marker) daemonSet(ctx context.Context, old *appsv1.DaemonSet, state State) error {
	// Helm tolerates one unavailable pod, so with one node it would take an unready set for ready.
	const nodes = 2
	d, ready := old.DeepCopy(), readyOf(nodes, state)
	d.Status = appsv1.DaemonSetStatus{
		ObservedGeneration: d.Generation, DesiredNumberScheduled: nodes, CurrentNumberScheduled: nodes,
		UpdatedNumberScheduled: nodes, NumberReady: ready, NumberAvailable: ready, NumberUnavailable: nodes - ready,
	}
	return save(ctx, old, d, m.client.AppsV1().DaemonSets(d.Namespace).UpdateStatus)
}

func (m marker) job(ctx context.Context, old *batchv1.Job, state State) error {
	if len(old.Status.Conditions) > 0 || *old.Spec.Suspend {
		return nil
	}
	j := old.DeepCopy()
	at := j.CreationTimestamp
	end := func(reason string, types ...batchv1.JobConditionType) {
		for _, t := range types {
			j.Status.Conditions = append(j.Status.Conditions, batchv1.JobCondition{
				Type: t, Status: corev1.ConditionTrue, Reason: reason, LastProbeTime: at, LastTransitionTime: at,
			})
		}
	}
	j.Status = batchv1.JobStatus{StartTime: &at}
	switch state {
	case Ready:
		j.Status.Succeeded, j.Status.CompletionTime = 1, &at
		if j.Spec.Completions != nil {
			j.Status.Succeeded = *j.Spec.Completions
		}
		end(batchv1.JobReasonCompletionsReached, batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)
	case Failed:
		j.Status.Failed = *j.Spec.BackoffLimit + 1
		end(batchv1.JobReasonBackoffLimitExceeded, batchv1.JobFailureTarget, batchv1.JobFailed)
	default:
		j.Status.Active = 1
	}
	return save(ctx, old, j, m.client.BatchV1().Jobs(j.Namespace).UpdateStatus)
}

func (m marker) pod(ctx context.Context, old *corev1.Pod, state State) error {
	if old.Status.Phase == corev1.PodSucceeded || old.Status.Phase == corev1.PodFailed {
		return nil
	}
	p := old.DeepCopy()
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}
	switch {
	case state == Failed:
		p.Status.Phase = corev1.PodFailed
	case state != Ready:
		p.Status.Phase = corev1.PodRunning
	case p.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		p.Status.Phase, ready.Status = corev1.PodRunning, corev1.ConditionTrue
	default:
		p.Status.Phase, ready.Reason = corev1.PodSucceeded, "PodCompleted"
	}
	p.Status.Conditions = []corev1.PodCondition{ready}
	return save(ctx, old, p, m.client.CoreV1().Pods(p.Namespace).UpdateStatus)
}

func (m marker) claim(ctx context.Context, old *corev1.PersistentVolumeClaim, state State) error {
	c := old.DeepCopy()
	c.Status.Phase = corev1.ClaimPending
	if state == Ready {
		c.Status.Phase = corev1.ClaimBound
	}
	return save(ctx, old, c, m.client.CoreV1().PersistentVolumeClaims(c.Namespace).UpdateStatus)
}

func (m marker) service(ctx context.Context, old *corev1.Service, state State) error {
	if old.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return nil
	}
	s := old.DeepCopy()
	s.Status.LoadBalancer.Ingress = nil
	if state == Ready {
		s.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "load-balancer.invalid"}}
	}
	return save(ctx, old, s, m.client.CoreV1().Services(s.Namespace).UpdateStatus)
}
