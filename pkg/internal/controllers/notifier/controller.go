// Package notifier runs Notifiers: it notes what changes in their namespaces, and delivers the messages.
//
// A message is stored before it is sent, and forgotten once it is delivered, so a restart repeats
// only the one that was under way. Nothing else waits for a delivery.
package notifier

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/tools/cache"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/controllers/notifier/receiver"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/notification"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

const workers = 4

type reconciler struct {
	*clients.Management
	notifiers *clients.Optional[*drover.Notifier, *drover.NotifierList]
	rotations *clients.Optional[*drover.Rotation, *drover.RotationList]
	charts    *clients.Optional[*helmv1.HelmChart, *helmv1.HelmChartList]
	queue     *controller.Controller[drover.Notifier, drover.NotifierStatus, memory]
}

// memory is kept between the reconciles of one Notifier.
type memory struct {
	// state is as it is stored in secret. Both are nil until they have been read.
	state  *notification.State
	secret *corev1.Secret

	pending  notification.Pending
	subjects subjectCache
	sender   sender
}

// Register adds the Notifier controller. It starts once Notifiers can be listed.
func Register(
	ctx context.Context, m *clients.Management, rotations *clients.Optional[*drover.Rotation, *drover.RotationList],
) (err error) {
	r := &reconciler{Management: m, rotations: rotations}
	r.notifiers, err = clients.NewOptional[*drover.Notifier, *drover.NotifierList](
		ctx, m.Core, drover.GroupVersion, "notifiers")
	if err != nil {
		return err
	}
	r.charts, err = clients.NewOptional[*helmv1.HelmChart, *helmv1.HelmChartList](
		ctx, m.Core, helmv1.GroupVersion, "helmcharts")
	if err != nil {
		return err
	}
	r.queue = controller.New(ctx, controller.Config[drover.Notifier, drover.NotifierStatus, memory]{
		Client: r.notifiers,
		Queue:  m.QueueOptions("notifiers", workers),
		NewState: func(n *drover.Notifier, _ *memory) *memory {
			return &memory{sender: newSender(ctx, n, func() { r.queue.Add(cache.MetaObjectToName(n)) })}
		},
		CloseState: func(mem *memory) { mem.sender.stop() },
		Reconcile:  r.reconcile,
		Status: controller.StatusConfig[drover.Notifier, drover.NotifierStatus]{
			Of:         func(n *drover.Notifier) *drover.NotifierStatus { return &n.Status },
			Conditions: func(s *drover.NotifierStatus) []fleet.Condition { return s.Conditions },
			Delay:      statusDelay,
			Recorder:   m.Recorder,
			Written:    r.recordDrops,
		},
	})
	return r.watch(ctx)
}

// reconcile notes changes even while nothing can be sent, so that a Secret that is mended later loses nothing.
func (r *reconciler) reconcile(ctx context.Context, n *drover.Notifier, mem *memory) (*drover.NotifierStatus, error) {
	key := cache.MetaObjectToName(n)
	// Only a server that has a Notifier needs this cache.
	r.charts.Start()
	// Each kind queues all Notifiers once it has been probed.
	if !r.rotations.Probed() || !r.charts.Probed() || n.DeletionTimestamp != nil {
		return nil, nil
	}
	if err := r.load(ctx, n, mem); fault.IsPermanent(err) {
		return statusOf(n, mem, err, nil), nil
	} else if err != nil {
		return nil, err
	}

	filter, errFilter := notification.FilterOf(&n.Spec)
	to, version, errReceiver := r.receiverOf(n)
	refusal := errors.Join(errFilter, errReceiver)
	next := mem.state.Clone()
	mem.sender.collect(next, version)
	pending := mem.pending
	if errFilter == nil {
		in := notification.Inputs{Filter: filter, Now: time.Now(), NewID: rand.Text}
		in.Subjects, in.Unlisted = r.subjectsOf(n.Namespace, filter, &mem.subjects)
		for _, since := range mem.subjects.returned {
			r.queue.AddAt(key, since.Add(returnGrace))
		}
		var recheck time.Time
		pending, recheck = next.Advance(in, mem.pending)
		r.queue.AddAt(key, recheck)
	}
	if err := r.store(ctx, n, mem, next); err != nil {
		return statusOf(n, mem, refusal, err), err
	}
	mem.pending, mem.sender.outcome = pending, nil

	if request := n.Annotations[drover.AnnotationTest]; request != "" && request != mem.sender.test.Request {
		mem.sender.sendTest(to, request, r.testMessage(n, filter, request), refusal)
	} else if refusal == nil {
		retry := mem.sender.sendNext(to, mem.state)
		r.queue.AddAt(key, retry)
	}
	return statusOf(n, mem, refusal, nil), nil
}

// receiverOf also returns a version that changes with whatever may mend a failing delivery.
func (r *reconciler) receiverOf(n *drover.Notifier) (_ *receiver.Receiver, version string, _ error) {
	rules, err := desired.ReadRules(r.Reader(), n.Namespace)
	if err != nil {
		return nil, "", err
	}
	secret := r.Secrets.Cached(n.Namespace, n.Spec.SecretName)
	if version = string(n.Spec.Type); secret != nil {
		version += string(secret.UID) + secret.ResourceVersion
	}
	to, err := receiver.New(n, secret, rules)
	return to, version, err
}

// statusOf takes why the Notifier is not accepted, and why its state could not be stored. Either may be nil.
func statusOf(n *drover.Notifier, mem *memory, refusal, unstored error) *drover.NotifierStatus {
	next := n.Status
	next.ObservedGeneration, next.LastDelivery = n.Generation, mem.sender.lastDelivery
	if mem.state != nil {
		next.Pending, next.Dropped = len(mem.state.Outbox), mem.state.Dropped
	}
	if test := mem.sender.test; test.Request != "" {
		next.Test = &test
	}
	if refusal != nil {
		refusal = errors.New(strings.ReplaceAll(refusal.Error(), "\n", "; "))
	}
	trouble := cmp.Or(refusal, unstored)
	if trouble == nil && mem.sender.failure != "" {
		trouble = errors.New(mem.sender.failure)
	}
	status.SetError(&next.Conditions, fleet.ConditionAccepted, n.Generation, refusal)
	status.SetError(&next.Conditions, fleet.ConditionReady, n.Generation, trouble)
	return &next
}

// statusDelay writes the result of a test at once, since someone waits for it.
func statusDelay(stored, next *drover.Notifier, usual time.Duration) time.Duration {
	if !equality.Semantic.DeepEqual(stored.Status.Test, next.Status.Test) {
		return 0
	}
	return usual
}

func (r *reconciler) recordDrops(old, written *drover.Notifier) {
	if dropped := written.Status.Dropped - old.Status.Dropped; dropped > 0 {
		r.Recorder.Eventf(written, corev1.EventTypeWarning, "Dropped",
			"%d undelivered messages were given up: the receiver rejected them, or more than %d were waiting",
			dropped, notification.MaxOutbox)
	}
}
