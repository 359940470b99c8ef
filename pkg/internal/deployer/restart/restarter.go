package restart

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/release"
)

const (
	// Copies that are changed together arrive one after the other. A restart therefore waits until none has changed
	// for quietPeriod, but no longer than maxDelay.
	quietPeriod, maxDelay = 2 * time.Second, 10 * time.Second
	// retryEvery is the pause after a write that failed, at the most.
	retryEvery = 15 * time.Second

	fieldManager = "drover-restart"
)

// Restarter restarts the workloads of one deployment. Its zero value is ready for use, by one goroutine at a time.
type Restarter struct {
	// seen is Plan.seen.
	seen map[place]string
	// dueSince is when a restart became due. changedAt is when the copies got the content that content stands for.
	dueSince, changedAt time.Time
	content             string
}

// Plan returns the plan for a deployment's copies as they are now. It calls key only if one of them restarts anything.
func (r *Restarter) Plan(bd *fleet.BundleDeployment, inPlace []copies.Copy, key func() ([]byte, error)) (Plan, error) {
	p := Plan{Copies: inPlace, seen: map[place]string{}, now: time.Now().UTC().Format(time.RFC3339Nano)}
	p.all, p.Invalid = Enabled(bd.Annotations)
	for _, c := range inPlace {
		digest, seen := r.seen[placeOf(c)]
		if !seen && slices.ContainsFunc(bd.Status.Copies, func(held fleet.HeldCopy) bool {
			return held.Namespace == c.Namespace && held.Kind == c.Kind && held.Name == c.Name
		}) {
			// The deployer has just started. While it was away, restarts may have been turned on and the source changed.
			digest = c.FirstDigest
		}
		p.seen[placeOf(c)] = digest
	}
	var err error
	if slices.ContainsFunc(inPlace, p.restarts) {
		p.key, err = key()
	}
	return p, err
}

type Outcome struct {
	// Written holds the workloads as the API server returned them.
	Written []*unstructured.Unstructured
	Notices []release.Notice
	// Failed holds why a workload that is due a restart did not get it, by its kind and name.
	Failed map[string]error
	// Unlabelled says why labels could not be written. That loses nothing while the deployer runs.
	Unlabelled error
	// Again, unless it is zero, says when to call Sync again.
	Again time.Duration
}

func (o Outcome) Err() error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(o.Failed)) {
		errs = append(errs, o.Failed[name])
	}
	return errors.Join(errs...)
}

// Client writes workloads as the release's account.
type Client struct {
	// Connect is called only if there is something to write.
	Connect func() (dynamic.Interface, error)
	// Secrets are masked in errors.
	Secrets redact.Values
}

// Sync restarts the live workloads that are due, and brings the labels of the others up to date.
// While nothing changes, it makes no request.
func (r *Restarter) Sync(ctx context.Context, p Plan, workloads []release.Object, client Client) Outcome {
	outcome := Outcome{Failed: map[string]error{}}
	var anyDue bool
	var delay time.Duration
	for _, object := range workloads {
		if p.key == nil && !bytes.Contains(object.JSON, []byte(labelPrefix)) {
			continue
		}
		live, err := object.Decode()
		if err != nil || live.GetDeletionTimestamp() != nil {
			continue
		}
		m := p.marksFor(live, live.GetLabels())
		due := len(m.changed) > 0
		if due && !anyDue {
			anyDue, delay = true, r.delay(p, time.Now())
		}
		now := due && delay <= 0
		if !now && maps.Equal(m.running, ownLabels(live)) {
			continue
		}
		written, changed, err := p.write(ctx, client, object, now)
		switch {
		case err == nil:
			outcome.Written = append(outcome.Written, written)
			if len(changed) > 0 {
				why := "because of new content in " + describe(changed)
				outcome.Notices = append(outcome.Notices, notice(written, why))
			}
		case apierrors.IsNotFound(err):
		case now:
			err = fmt.Errorf("restarting %s for the new content of %s: %w", nameOf(live), describe(m.changed), err)
			outcome.Failed[nameOf(live)] = client.Secrets.RefusalError(err, nameOf(live), live.Object)
		default:
			err = fmt.Errorf("noting on %s which content it runs with: %w", nameOf(live), err)
			outcome.Unlabelled = client.Secrets.RefusalError(err, nameOf(live), live.Object)
		}
	}
	failed := len(outcome.Failed) > 0 || outcome.Unlabelled != nil
	if outcome.Again = max(delay, 0); failed && delay <= 0 {
		outcome.Again = retryEvery
	}
	if !anyDue || delay <= 0 && !failed {
		r.dueSince = time.Time{}
	}
	r.remember(p, failed)
	return outcome
}

// Due names the live workloads that Sync would restart.
func (p Plan) Due(workloads []release.Object) (names []string) {
	if p.key == nil {
		return nil
	}
	for _, object := range workloads {
		live, err := object.Decode()
		if err == nil && live.GetDeletionTimestamp() == nil && len(p.marksFor(live, live.GetLabels()).changed) > 0 {
			names = append(names, nameOf(live))
		}
	}
	return names
}

// remember notes the copies' content. After a failure, a workload may still lack its label, so the old content stays.
func (r *Restarter) remember(p Plan, failed bool) {
	r.seen = map[place]string{}
	for _, c := range p.Copies {
		r.seen[placeOf(c)] = c.Digest
		if c.Stale || failed && p.restarts(c) {
			r.seen[placeOf(c)] = p.lastSeen(c)
		}
	}
}

// delay returns how much longer a restart that is due waits for further changes.
func (r *Restarter) delay(p Plan, now time.Time) time.Duration {
	var digests []string
	for _, c := range p.Copies {
		digests = append(digests, c.Digest)
	}
	slices.Sort(digests)
	if content := strings.Join(digests, " "); content != r.content || r.dueSince.IsZero() {
		r.content, r.changedAt = content, now
	}
	if r.dueSince.IsZero() {
		r.dueSince = now
	}
	return min(quietPeriod-now.Sub(r.changedAt), maxDelay-now.Sub(r.dueSince))
}

// write decides again on the workload as the API server has it, since a watch may not show the last restart yet.
// It returns the copies for which it has restarted the workload, which it does only with mayRestart.
func (p Plan) write(
	ctx context.Context, client Client, object release.Object, mayRestart bool,
) (written *unstructured.Unstructured, changed []copies.Copy, err error) {
	connected, err := client.Connect()
	if err != nil {
		return nil, nil, err
	}
	api := connected.Resource(object.Resource.Resource).Namespace(object.Namespace)
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() (err error) {
		if written, err = api.Get(ctx, object.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		m := p.marksFor(written, written.GetLabels())
		labels, restartedAt := m.running, ""
		if changed = nil; mayRestart && len(m.changed) > 0 {
			labels, restartedAt, changed = m.restarted, p.now, m.changed
		}
		if maps.Equal(labels, ownLabels(written)) {
			return nil
		}
		patch, err := patchFor(written, labels, restartedAt)
		if err == nil {
			options := metav1.PatchOptions{FieldManager: fieldManager}
			written, err = api.Patch(ctx, object.Name, types.MergePatchType, patch, options)
		}
		return err
	})
	return written, changed, err
}

// patchFor returns a merge patch that gives this version of a workload the labels, and restarts it if a time is given.
func patchFor(live *unstructured.Unstructured, labels map[string]string, restartedAt string) ([]byte, error) {
	patch := map[string]any{}
	ensureMap(patch, "metadata")["resourceVersion"] = live.GetResourceVersion()
	for label := range ownLabels(live) {
		ensureMap(patch, "metadata", "labels")[label] = nil
	}
	for label, version := range labels {
		ensureMap(patch, "metadata", "labels")[label] = version
	}
	if restartedAt != "" {
		ensureMap(patch, "spec", "template", "metadata", "annotations")[annotationRestartedAt] = restartedAt
	}
	return json.Marshal(patch)
}

// Notices returns a notice for each workload that Amend has restarted, given what the release engine has written.
func (p Plan) Notices(written []*unstructured.Unstructured) (notices []release.Notice) {
	for _, obj := range written {
		if p.key == nil || restartTime(obj) != p.now {
			continue
		}
		// A rollback writes the workload a second time.
		notices = status.AppendNew(notices, notice(obj, "as it was updated, because of new content in a copy"))
	}
	return notices
}

func notice(workload *unstructured.Unstructured, why string) release.Notice {
	message := fmt.Sprintf("Restarted %s %s", nameOf(workload), why)
	if obstacle := obstacleOf(workload); obstacle != "" {
		message += "; " + obstacle
	}
	return release.Notice{Reason: "Restarted", Message: message}
}

func nameOf(workload *unstructured.Unstructured) string {
	return workload.GetKind() + " " + workload.GetNamespace() + "/" + workload.GetName()
}

func describe(changed []copies.Copy) string {
	var names []string
	for _, c := range changed {
		names = append(names, c.Kind+" "+c.Name)
	}
	return strings.Join(names, " and ")
}
