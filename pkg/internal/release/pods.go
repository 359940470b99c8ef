package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"
)

// maxPodDetail bounds what is quoted from a kubelet or the scheduler.
const maxPodDetail = 200

// HasPods reports whether PodsOf knows an object's kind.
func HasPods(obj *unstructured.Unstructured) bool {
	return slices.Contains([]string{
		"Pod", "ReplicationController", "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps",
		"ReplicaSet.apps", "Job.batch",
	}, obj.GroupVersionKind().GroupKind().String())
}

// IsWorkload reports whether a kind replaces its pods when its template changes.
func IsWorkload(kind schema.GroupVersionKind) bool {
	return kind.Group == "apps" && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, kind.Kind)
}

// PodsOf lists the pods that a workload selects. A Pod is its own, and costs no request.
func PodsOf(ctx context.Context, core typedcore.PodsGetter, workload *unstructured.Unstructured) ([]corev1.Pod, error) {
	if !HasPods(workload) {
		return nil, nil
	}
	if workload.GetKind() == "Pod" {
		pods := make([]corev1.Pod, 1)
		return pods, runtime.DefaultUnstructuredConverter.FromUnstructured(workload.Object, &pods[0])
	}
	selector, err := selectorOf(workload)
	if err != nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return nil, err
	}
	options := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)}
	list, err := core.Pods(workload.GetNamespace()).List(ctx, options)
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func selectorOf(workload *unstructured.Unstructured) (*metav1.LabelSelector, error) {
	selector, fields := &metav1.LabelSelector{}, mapAt(workload.Object, "spec", "selector")
	if workload.GetKind() == "ReplicationController" {
		fields = map[string]any{"matchLabels": fields}
	}
	return selector, runtime.DefaultUnstructuredConverter.FromUnstructured(fields, selector)
}

// PodProblem says what keeps the first pod with a problem from running, and is empty if there is none. The text stays
// the same while the kubelet retries, so that it costs one status write. With hideDetails it quotes no part of the pod,
// which may come from a Secret.
func PodProblem(pods []corev1.Pod, hideDetails bool) string {
	// A pod that has failed may have been replaced long ago, so those that have not come first.
	for _, failed := range []bool{false, true} {
		for _, pod := range pods {
			if pod.DeletionTimestamp != nil || failed != (pod.Status.Phase == corev1.PodFailed) {
				continue
			}
			if problem := problemOf(pod, hideDetails); problem != "" {
				return "pod " + pod.Name + ": " + problem
			}
		}
	}
	return ""
}

func problemOf(pod corev1.Pod, hideDetails bool) string {
	detail := func(text string) string {
		if text == "" || hideDetails {
			return ""
		}
		return " (" + truncate(text, maxPodDetail) + ")"
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			cause, _, _ := strings.Cut(condition.Message, " preemption:")
			return condition.Reason + detail(cause)
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := ptr.Deref(c.State.Waiting, corev1.ContainerStateWaiting{})
		ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		switch {
		case c.Ready, c.State.Terminated != nil && ended.ExitCode == 0:
		case waiting.Reason == "ErrImagePull", waiting.Reason == "ImagePullBackOff":
			return fmt.Sprintf("container %s is in ErrImagePull/ImagePullBackOff%s", c.Name, detail(c.Image))
		case waiting.Reason == "CrashLoopBackOff", waiting.Reason == "" && c.RestartCount > 1 && ended != nil:
			return fmt.Sprintf("container %s is in CrashLoopBackOff%s", c.Name, describeExit(ended))
		case c.State.Terminated != nil:
			return fmt.Sprintf("container %s has failed%s", c.Name, describeExit(ended))
		case waiting.Reason != "" && waiting.Reason != "PodInitializing":
			return fmt.Sprintf("container %s is in %s%s", c.Name, waiting.Reason, detail(waiting.Message))
		}
	}
	return ""
}

// describeExit leaves the termination message out, since a container may write anything there.
func describeExit(ended *corev1.ContainerStateTerminated) string {
	if ended == nil {
		return ""
	}
	return fmt.Sprintf(" (%s)", strings.TrimPrefix(fmt.Sprintf("%s, exit code %d", ended.Reason, ended.ExitCode), ", "))
}

// isWorking reports whether a pod may be in the middle of something.
func isWorking(pod corev1.Pod) bool {
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return pod.Status.Phase == corev1.PodRunning && len(containers) == 0 ||
		slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

// podInspector says what is wrong with a workload's pods, as a text to go after the workload's name in a message.
type podInspector struct {
	*operation
	// hideDetails quotes nothing of a pod even without a known secret input, which an uninstall cannot know.
	hideDetails bool
}

// problemOf returns nothing if the pods cannot be read, since the message can do without.
func (p podInspector) problemOf(workload *unstructured.Unstructured) string {
	if workload == nil {
		return ""
	}
	if workload.GetKind() == "Pod" {
		pod := item{Unstructured: workload, resource: p.resolver.apis.Exact(workload.GroupVersionKind())}
		if live, err := p.objects.get(pod); err == nil {
			workload = cmp.Or(live, workload)
		}
	}
	pods, _ := PodsOf(p.ctx, p.objects.caller.Core, workload)
	return p.problemIn(pods)
}

func (p podInspector) problemIn(pods []corev1.Pod) string {
	if problem := PodProblem(pods, p.hideDetails || p.objects.hasSecretInput()); problem != "" {
		return " [" + problem + "]"
	}
	return ""
}
