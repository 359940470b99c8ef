package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v3/pkg/kube"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

const (
	firstPoll = 50 * time.Millisecond
	lastPoll  = time.Second
	// A wait that lasts looks at pods, and says what it waits for, at these intervals.
	firstProgress, slowestProgress = 3 * time.Second, 10 * time.Second
	// goneTimeout is the least time that a deletion gets, whatever the release's timeout.
	goneTimeout = time.Minute
)

var (
	errTimedOut = errors.New("timed out")
	errObsolete = errors.New("the wait was given up, because the release is to change again")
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
	progress := op.newProgress()
	err := op.poll(max(op.desired.timeout(), goneTimeout), func() (bool, error) {
		live, err := op.objects.get(i)
		if live != nil {
			finalizers = live.GetFinalizers()
		}
		// One that is not being deleted is a new one, such as a controller's.
		if gone := err == nil && (live == nil || live.GetDeletionTimestamp() == nil); gone || err != nil || !progress.due() {
			return gone, err
		}
		// Several objects may be waited for at once, and the owner is asked and told about one at a time.
		op.mu.Lock()
		defer op.mu.Unlock()
		if op.obsolete() {
			return true, errObsolete
		}
		progress.say(fmt.Sprintf("waiting for %s to go, which its finalizers %v hold", i.id(), finalizers))
		return false, nil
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
	ctx, cancel := context.WithCancel(op.ctx)
	defer cancel()
	checker := kube.NewReadyChecker(clientset, discard, kube.PausedAsReady(true), kube.CheckJobs(withJobs))
	pending, progress := kubeClient{op}.items(list), op.newProgress()
	jobs := map[objectID]*followedJob{}
	for _, i := range pending {
		if withJobs && i.kind() == kindJob {
			jobs[i.id()] = &followedJob{op: op, ctx: ctx, item: i, last: op.writtenAs(i)}
			jobs[i.id()].watchIfTTL()
		}
	}
	err = op.poll(op.desired.timeout(), func() (bool, error) {
		for ; len(pending) > 0; pending, list = pending[1:], list[1:] {
			if op.obsolete() {
				return true, errObsolete
			}
			ready, err := checker.IsReady(op.ctx, list[0])
			if job := jobs[pending[0].id()]; job != nil && err != nil {
				// Helm reports a Job that has failed, or that its TTL has removed, as it reports a failed request.
				done, outcome := job.check()
				if ready, err = done, cmp.Or(outcome, err); done {
					err = nil
				}
			}
			if err == nil && !ready && progress.due() {
				progress.say(fmt.Sprintf("waiting up to %s for %s to become ready%s",
					op.desired.timeout(), pending[0].id(), op.troubleOf(op.writtenAs(pending[0]))))
			}
			if err != nil || !ready {
				return false, err
			}
		}
		return true, nil
	})
	if errors.Is(err, errTimedOut) {
		return fault.Permanent("timed out after %s waiting for %s to become ready%s: mend it, or allow more time",
			op.desired.timeout(), pending[0].id(), op.troubleOf(op.writtenAs(pending[0])))
	}
	return err
}

func (op *operation) obsolete() bool { return op.desired.Obsolete != nil && op.desired.Obsolete() }

// writtenAs returns an object of the manifest as this operation last wrote it.
func (op *operation) writtenAs(i item) *unstructured.Unstructured {
	for _, written := range slices.Backward(op.written) {
		if (item{Unstructured: written}).id() == i.id() {
			return written
		}
	}
	return nil
}

// troubleOf returns what is wrong with a workload's pods, to go after its name. A message does without that if it must.
func (op *operation) troubleOf(workload *unstructured.Unstructured) string {
	if workload == nil {
		return ""
	}
	if workload.GetKind() == "Pod" {
		if live, err := op.objects.get(item{Unstructured: workload, resource: op.apis.Exact(workload.GroupVersionKind())}); err == nil {
			workload = cmp.Or(live, workload)
		}
	}
	pods, _ := PodsOf(op.ctx, op.caller.Core, workload)
	return op.troubleIn(pods)
}

func (op *operation) troubleIn(pods []corev1.Pod) string {
	trouble := PodProblem(pods, op.hasSecretInput() || op.uninstalling)
	if trouble == "" {
		return ""
	}
	return " [" + trouble + "]"
}

// progress paces what a wait says of itself. One that ends quickly says nothing, and so costs no request.
type progress struct {
	desired     *Desired
	start, next time.Time
	said        string
}

func (op *operation) newProgress() *progress {
	return &progress{desired: op.desired, start: time.Now(), next: time.Now().Add(firstProgress)}
}

func (p *progress) due() bool {
	if time.Now().Before(p.next) {
		return false
	}
	p.next = time.Now().Add(min(max(time.Since(p.start)/4, firstProgress), slowestProgress))
	return true
}

func (p *progress) say(message string) {
	if message != p.said && p.desired.Waiting != nil {
		p.said = message
		p.desired.Waiting(p.desired.Secrets.OwnError(errors.New(message)).Error())
	}
}
