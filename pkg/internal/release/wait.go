package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"helm.sh/helm/v3/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/readiness"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	// A wait that lasts lists pods, and says what it waits for, at these intervals.
	firstProgress, slowestProgress = 3 * time.Second, 10 * time.Second
	// schemaLag is how long an API server may go on using a CRD's old schema.
	schemaLag = 5 * time.Second
)

var (
	pollInterval = fault.Backoff{First: 50 * time.Millisecond, Max: time.Second}

	errTimedOut = errors.New("timed out")
	errObsolete = errors.New("the wait was given up, because the release is to change again")
)

// poll calls done until it returns true or a permanent error. Another error is returned only if it was the last answer.
func poll(ctx context.Context, timeout time.Duration, done func() (bool, error)) error {
	deadline := time.Now().Add(timeout)
	for n := 0; ; n++ {
		finished, err := done()
		if finished || fault.IsPermanent(err) {
			return err
		}
		if time.Now().After(deadline) {
			return firstError(err, errTimedOut)
		}
		if !work.Sleep(ctx, pollInterval.Delay(n)) {
			return ctx.Err()
		}
	}
}

// waiter waits for a release's objects, and tells the owner what for.
type waiter struct {
	*operation
	// mu keeps the calls of Desired.Obsolete and Desired.Waiting serial where several objects are waited for at once.
	mu sync.Mutex
}

// untilReady waits as Helm does, by Helm's rules of readiness. pending holds the same objects as list.
func (w *waiter) untilReady(list kube.ResourceList, pending []item, withJobs bool, pods podInspector) error {
	clientset, err := kubernetes.NewForConfigAndClient(w.objects.caller.Config, w.objects.caller.HTTP)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	checker := kube.NewReadyChecker(clientset, discard, kube.PausedAsReady(true), kube.CheckJobs(withJobs))
	timeout, progress, jobs := w.desired.timeout(), w.newProgress(), map[objectID]*jobTracker{}
	for _, i := range pending {
		if withJobs && i.kind() == kindJob {
			jobs[i.id()] = &jobTracker{ctx: ctx, objects: w.objects, pods: pods, job: i, last: w.journal.lastWritten(i)}
			jobs[i.id()].watchIfTTL()
		}
	}
	problem := func() string { return pods.problemOf(w.journal.lastWritten(pending[0])) }
	err = poll(ctx, timeout, func() (bool, error) {
		for ; len(pending) > 0; pending, list = pending[1:], list[1:] {
			if w.desired.isObsolete() {
				return true, errObsolete
			}
			var ready bool
			var err error
			rule, hasRule := readiness.RuleFor(w.desired.Readiness, pending[0].GroupVersionKind())
			if hasRule {
				ready, err = w.readyByRule(ctx, rule, pending[0])
			} else {
				ready, err = checker.IsReady(ctx, list[0])
			}
			if job := jobs[pending[0].id()]; job != nil && err != nil && !hasRule {
				// Helm reports a Job that has failed, or that its TTL has removed, as it reports a failed request.
				done, outcome := job.check()
				if ready, err = done, firstError(outcome, err); done {
					err = nil
				}
			}
			if err == nil && !ready && progress.due() {
				progress.report(fmt.Sprintf("waiting up to %s for %s to become ready%s",
					timeout, pending[0].id(), problem()))
			}
			if err != nil || !ready {
				return false, err
			}
		}
		return true, nil
	})
	if errors.Is(err, errTimedOut) {
		return fault.Permanent("timed out after %s waiting for %s to become ready%s: fix it, or allow more time",
			timeout, pending[0].id(), problem())
	}
	return err
}

// untilSchemaIsCurrent holds an object back while the API server would validate it by the schema that was just
// replaced, and silently drop its new fields. Only a dry run shows when that ends.
func (w *waiter) untilSchemaIsCurrent(i item) {
	left := time.Until(w.journal.redefinedAt(i.kind()).Add(schemaLag))
	if left <= 0 {
		return
	}
	// An object that the new schema refuses too is reported by the write that follows.
	_ = poll(w.ctx, left, func() (bool, error) {
		err := w.objects.dryRunCreate(i, metav1.FieldValidationStrict)
		return !apierrors.IsBadRequest(err) && !apierrors.IsInvalid(err), nil
	})
}

// progress paces the reports of a wait. One that ends quickly reports nothing, and so costs no request.
type progress struct {
	desired     *Desired
	start, next time.Time
	last        string
}

func (w *waiter) newProgress() *progress {
	return &progress{desired: w.desired, start: time.Now(), next: time.Now().Add(firstProgress)}
}

func (p *progress) due() bool {
	if time.Now().Before(p.next) {
		return false
	}
	p.next = time.Now().Add(min(max(time.Since(p.start)/4, firstProgress), slowestProgress))
	return true
}

func (p *progress) report(message string) {
	if message != p.last && p.desired.Waiting != nil {
		p.last = message
		p.desired.Waiting(p.desired.Secrets.OwnError(errors.New(message)).Error())
	}
}

const (
	// goneTimeout is the least time that a deletion gets, whatever the release's timeout.
	goneTimeout = time.Minute
	// finalizerTimeout is how long finalizers may take. A load balancer's or a claim's often takes half of it.
	finalizerTimeout = time.Minute
)

func (w *waiter) untilGone(i item) error {
	var finalizers []string
	progress := w.newProgress()
	err := poll(w.ctx, max(w.desired.timeout(), goneTimeout), func() (bool, error) {
		live, err := w.objects.get(i)
		if live != nil {
			finalizers = live.GetFinalizers()
		}
		// One that is not being deleted is a new one, such as a controller's.
		gone := err == nil && (live == nil || live.GetDeletionTimestamp() == nil)
		if gone || err != nil || !progress.due() {
			return gone, err
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.desired.isObsolete() {
			return true, errObsolete
		}
		progress.report(fmt.Sprintf("waiting for %s to go, which its finalizers %v hold", i.id(), finalizers))
		return false, nil
	})
	if errors.Is(err, errTimedOut) {
		return fmt.Errorf("%s is deleted but has not gone: see to its finalizers %v", i.id(), finalizers)
	}
	return err
}

// untilFinalized keeps an uninstall from ending while finalizers hold some of the objects that it has deleted.
// After a failure the release keeps its records, and the next attempt asks again.
func (w *waiter) untilFinalized(deleted []item) error {
	var stuck []string
	describe := func() string {
		return "still terminating: " + status.JoinSome(slices.Sorted(slices.Values(stuck)), maxListedObjects, ", ")
	}
	progress := w.newProgress()
	err := poll(w.ctx, finalizerTimeout, func() (bool, error) {
		var left []item
		var recent bool
		stuck = nil
		for _, i := range deleted {
			live, err := w.objects.get(i)
			if err != nil {
				return false, err
			}
			// One that is not being deleted is a new one, such as a controller's.
			if live != nil && live.GetDeletionTimestamp() != nil {
				left = append(left, i)
				finalizers := strings.Join(live.GetFinalizers(), ", ")
				stuck = append(stuck, fmt.Sprintf("%s (finalizers: %s)", i.id(), finalizers))
				recent = recent || time.Since(live.GetDeletionTimestamp().Time) < finalizerTimeout
			}
		}
		if deleted = left; recent && progress.due() {
			progress.report(describe())
		}
		return !recent, nil
	})
	if err != nil && !errors.Is(err, errTimedOut) || len(stuck) == 0 {
		return err
	}
	return fmt.Errorf("%s; run the controller that handles those finalizers, or remove them", describe())
}

// readyByRule asks the user's rule in place of Helm's. An object that has failed by it ends the wait.
func (w *waiter) readyByRule(ctx context.Context, rule fleet.ReadinessRule, i item) (bool, error) {
	live, err := w.objects.get(i)
	if err != nil || live == nil {
		return false, err
	}
	verdict, err := readiness.Evaluate(ctx, rule, live)
	if verdict.Failed {
		return false, fault.Permanent("%s: %s", i.id(), w.objects.secrets().Reply(verdict.Message))
	}
	return verdict.Ready, err
}
