package helmchart

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhichJobsAreWaitedFor(t *testing.T) {
	now := time.Now()
	pod := func(phase corev1.PodPhase, age time.Duration, states ...corev1.ContainerState) []corev1.Pod {
		p := corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-age))}, Status: corev1.PodStatus{Phase: phase}}
		for _, state := range states {
			p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{State: state})
		}
		return []corev1.Pod{p}
	}
	active := batchv1.JobStatus{Active: 1}
	complete := batchv1.JobStatus{Active: 1, Conditions: []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}}
	for name, c := range map[string]struct {
		status batchv1.JobStatus
		pods   []corev1.Pod
		want   bool
	}{
		"never started":   {batchv1.JobStatus{}, nil, false},
		"complete":        {complete, nil, false},
		"pod not visible": {active, nil, true},
		"starting":        {active, pod(corev1.PodPending, time.Second), true},
		"cannot start":    {active, pod(corev1.PodPending, time.Hour), false},
		"running":         {active, pod(corev1.PodRunning, time.Hour, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}), true},
		"crash loop":      {active, pod(corev1.PodRunning, time.Hour, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}), false},
	} {
		if got := mayRunHelm(&batchv1.Job{Status: c.status}, c.pods, now); got != c.want {
			t.Errorf("%s: waited for: %t", name, got)
		}
	}
}
