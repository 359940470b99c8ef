package release

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"helm.sh/helm/v3/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/kubernetes"

	"github.com/drover-io/drover/pkg/internal/fault"
)

const (
	firstPoll = 50 * time.Millisecond
	lastPoll  = time.Second
	// goneTimeout is the least time that a deletion gets, whatever the release's timeout.
	goneTimeout = time.Minute
)

var (
	errTimedOut = errors.New("timed out")
	errObsolete = errors.New("the wait for readiness was given up, because the release is to change again")
)

// poll asks done until it says true or fails for good. A failed request is asked again, and reported if it was the last.
func (op *operation) poll(timeout time.Duration, done func() (bool, error)) error {
	deadline := time.Now().Add(timeout)
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		finished, err := done()
		if finished || fault.IsPermanent(err) {
			return err
		}
		if time.Now().After(deadline) {
			return firstError(err, errTimedOut)
		}
		select {
		case <-op.ctx.Done():
			return op.ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (op *operation) awaitGone(i item) error {
	var finalizers []string
	err := op.poll(max(op.desired.timeout(), goneTimeout), func() (bool, error) {
		live, err := op.objects.get(i)
		if live != nil {
			finalizers = live.GetFinalizers()
		}
		// One that is not being deleted is a new one, such as a controller's.
		return err == nil && (live == nil || live.GetDeletionTimestamp() == nil), err
	})
	if errors.Is(err, errTimedOut) {
		return fmt.Errorf("%s is deleted but has not gone: see to its finalizers %v", i.id(), finalizers)
	}
	return err
}

// awaitReady waits as Helm does, by Helm's rules of readiness.
func (op *operation) awaitReady(list kube.ResourceList, withJobs bool) error {
	clientset, err := kubernetes.NewForConfigAndClient(op.caller.Config, op.caller.HTTP)
	if err != nil {
		return err
	}
	checker := kube.NewReadyChecker(clientset, discard, kube.PausedAsReady(true), kube.CheckJobs(withJobs))
	pending := []*resource.Info(list)
	err = op.poll(op.desired.timeout(), func() (bool, error) {
		for ; len(pending) > 0; pending = pending[1:] {
			if op.desired.Obsolete != nil && op.desired.Obsolete() {
				return true, errObsolete
			}
			ready, err := checker.IsReady(op.ctx, pending[0])
			if err != nil && pending[0].Mapping.GroupVersionKind.Kind == "Job" {
				// Helm reports a failed Job as it reports a failed request.
				if _, err := op.jobDone(kubeClient{op}.items(pending[:1])[0]); err != nil {
					return false, err
				}
			}
			if err != nil || !ready {
				return false, err
			}
		}
		return true, nil
	})
	if errors.Is(err, errTimedOut) {
		return fault.Permanent("timed out after %s waiting for %s to become ready: mend it, or allow more time",
			op.desired.timeout(), kubeClient{op}.items(pending[:1])[0].id())
	}
	return err
}

func (op *operation) awaitHook(hook item) error {
	if kind := hook.kind().String(); kind != "Job.batch" && kind != "Pod" {
		return nil
	}
	err := op.poll(op.desired.timeout(), func() (bool, error) { return op.jobDone(hook) })
	switch {
	case errors.Is(err, errTimedOut):
		return fault.Permanent("timed out after %s waiting for the hook %s: see its pods, or allow more time", op.desired.timeout(), hook.id())
	case err != nil:
		return fmt.Errorf("the hook %w", err)
	}
	return nil
}

// jobDone reports whether a Job or Pod has succeeded. One that was cleaned up counts as done, as it does for Helm.
func (op *operation) jobDone(i item) (bool, error) {
	live, err := op.objects.get(i)
	if err != nil || live == nil {
		return err == nil, err
	}
	phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
	if reason, failed := trueCondition(live, "Failed"); failed || phase == "Failed" {
		return false, fault.Permanent("%s failed (%s): see its logs", i.id(), cmp.Or(reason, phase))
	}
	_, complete := trueCondition(live, "Complete")
	return complete || phase == "Succeeded", nil
}

func trueCondition(obj *unstructured.Unstructured, conditionType string) (reason string, isTrue bool) {
	field, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, entry := range conditions {
		if condition, _ := entry.(map[string]any); condition["type"] == conditionType && condition["status"] == "True" {
			reason, _ = condition["reason"].(string)
			return reason, true
		}
	}
	return "", false
}
