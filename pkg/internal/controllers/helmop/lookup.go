package helmop

import (
	"context"
	"maps"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/source"
)

var lookupBackoff = fault.Backoff{First: time.Second, Max: 30 * time.Second}

// lookup is one question to a HelmOp's repositories.
type lookup struct {
	in desired.HelmOpInputs
	// access is the accessDigest of the inputs.
	access string
	asked  time.Time
	// maxAge is how much older than the question an index may be.
	maxAge time.Duration
	// kept are the versions that are not asked for, since only an edit or a poll may change them.
	kept map[string]desired.Pin

	// previousErr is the error of the last lookup for the same spec, and failures counts the errors in a row.
	previousErr error
	failures    int
	// polled is, for a retry, when the lookup that it repeats was answered. The next poll counts from then.
	polled time.Time

	// ctx ends when another lookup takes this one's place.
	ctx    context.Context
	cancel context.CancelFunc
	answer atomic.Pointer[answer]
}

type answer struct {
	// versions lacks the ranges that failed, and err is the first such failure.
	versions    map[string]desired.Pin
	err         error
	at, retryAt time.Time
}

// accessDigest changes with the login and with the addresses that Policies allow. Either is a reason to ask again.
func accessDigest(in desired.HelmOpInputs) string {
	login := naming.HashData(in.Login, strconv.FormatBool(in.LoginErr == nil))
	return login + naming.Hash(in.Rules.ChartRepoPatterns()...)
}

// lookupState is what is kept of one HelmOp's lookups.
type lookupState struct {
	latest      atomic.Pointer[lookup]
	firstPollAt time.Time
}

// replace cancels the latest lookup, so that a mended address does not wait for the one that hangs.
func (s *lookupState) replace(l *lookup) {
	if last := s.latest.Swap(l); last != nil {
		last.cancel()
	}
}

// firstPoll is when a process that has just started polls. It keeps the rhythm that the last one had.
func (s *lookupState) firstPoll(op *fleet.HelmOp, interval time.Duration) time.Time {
	if s.firstPollAt.IsZero() {
		s.firstPollAt = time.Now()
		if last := op.Status.LastPollingTriggered; last != nil {
			s.firstPollAt = s.firstPollAt.Add(interval - max(0, time.Since(last.Time))%interval)
		}
	}
	return s.firstPollAt
}

// versionResolver runs lookups on a queue of their own, so that a slow repository delays neither edits nor status.
type versionResolver struct {
	ctx     context.Context
	log     *logrus.Entry
	charts  *source.Charts
	helmOps *controller.Controller[fleet.HelmOp, fleet.HelmOpStatus, state]
	queue   *work.Queue[cache.ObjectName]
}

func (v *versionResolver) start(s *lookupState, l *lookup) *lookup {
	l.ctx, l.cancel = context.WithCancel(v.ctx)
	s.replace(l)
	v.queue.Add(cache.MetaObjectToName(l.in.Op))
	return l
}

// run answers a HelmOp's latest lookup, and has the HelmOp reconciled.
func (v *versionResolver) run(ctx context.Context, key cache.ObjectName) error {
	s := v.helmOps.State(key)
	if s == nil {
		return nil
	}
	l := s.lookups.latest.Load()
	if l == nil || l.answer.Load() != nil {
		return nil
	}
	// Only the queue's context lets the task give up its slot while a repository is slow.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()

	ctx = source.WithRetry(ctx, l.in.Op.Annotations[fleet.AnnotationSync])
	got := &answer{versions: map[string]desired.Pin{}}
	maps.Copy(got.versions, l.kept)
	got.err = work.Guard(v.log, func() error {
		return v.charts.ResolveRanges(ctx, l.in, l.asked.Add(-l.maxAge), got.versions)
	})
	if l.ctx.Err() != nil {
		return nil
	}
	got.at = time.Now()
	got.retryAt = got.at.Add(wait.Jitter(max(lookupBackoff.Delay(l.failures), fault.Delay(got.err)), 0.2))
	l.answer.Store(got)
	v.helmOps.Add(key)
	return nil
}
