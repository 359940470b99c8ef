package gitrepo

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

const (
	// Polls are cheap and builds are not, so each kind has its own slots.
	pollSlots, buildSlots = 16, 4
	// No host gets them all, so one that hangs leaves some for the others.
	pollSlotsPerHost, buildSlotsPerHost = 12, 3
)

// task is one poll or one build. Its result and err may be read once it has finished.
type task[Purpose, Result any] struct {
	purpose Purpose
	cancel  context.CancelFunc
	done    atomic.Bool
	result  Result
	err     error
}

func (t *task[Purpose, Result]) finished() bool { return t.done.Load() }

// stop cancels the task, if there is one.
func (t *task[Purpose, Result]) stop() {
	if t != nil {
		t.cancel()
	}
}

type taskRunner struct {
	ctx           context.Context
	log           *logrus.Entry
	repos         *gitsource.Repos
	polls, builds *hostQueues
	// gitRepos is the controller's queue.
	gitRepos *work.Queue[cache.ObjectName]
}

func newTaskRunner(ctx context.Context, m *clients.Management, gitRepos *work.Queue[cache.ObjectName]) *taskRunner {
	return &taskRunner{
		ctx: ctx, log: m.Log, gitRepos: gitRepos,
		repos:  gitsource.New(gitsource.Options{OnFetch: m.Metrics.SourceFetch}),
		polls:  newHostQueues(m.QueueOptions("git-poll", pollSlots), pollSlotsPerHost),
		builds: newHostQueues(m.QueueOptions("git-build", buildSlots), buildSlotsPerHost),
	}
}

// enqueueAt has the GitRepo reconciled at the given time, unless that is zero.
func (r *taskRunner) enqueueAt(repo *fleet.GitRepo, at time.Time) {
	r.gitRepos.AddAt(cache.MetaObjectToName(repo), at)
}

// startTask queues do for the repository's host, and has the GitRepo reconciled when it ends.
func startTask[Purpose, Result any](
	r *taskRunner, queues *hostQueues, in *inputs, purpose Purpose, do func(context.Context) (Result, error),
) *task[Purpose, Result] {
	ctx, cancel := context.WithCancel(r.ctx)
	t := &task[Purpose, Result]{purpose: purpose, cancel: cancel}
	queues.add(r.ctx, in.remote.URL, func() {
		defer cancel()
		if ctx.Err() != nil {
			return
		}
		t.result, t.err = work.GuardValue(r.log, func() (Result, error) { return do(ctx) })
		// What a stop of the server interrupted is not a failure to report.
		if ctx.Err() == nil {
			t.done.Store(true)
			r.gitRepos.Add(cache.MetaObjectToName(in.repo))
		}
	})
	return t
}

// hostQueues gives each host a queue of its own for the slots that all of them share.
type hostQueues struct {
	options work.Options
	perHost int

	mu sync.Mutex
	// queues are by host and port. Their keys are pointers, since functions cannot be compared.
	queues map[[2]string]*work.Queue[*func()]
}

func newHostQueues(options work.Options, perHost int) *hostQueues {
	return &hostQueues{options: options, perHost: perHost, queues: map[[2]string]*work.Queue[*func()]{}}
}

func (q *hostQueues) add(ctx context.Context, u gitsource.URL, run func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	host := [2]string{u.Host, u.Port}
	if q.queues[host] == nil {
		options := q.options
		options.Slots = slices.Concat([]*work.Slots{work.NewSlots(q.perHost)}, options.Slots)
		q.queues[host] = work.New(ctx, options, func(_ context.Context, run *func()) error {
			(*run)()
			return nil
		})
	}
	q.queues[host].Add(&run)
}

// maxRetryAfter bounds the delay that a Git host or a chart repository can ask for.
const maxRetryAfter = time.Hour

// retry says when to repeat a step that has failed. Its zero value has nothing to repeat.
type retry struct {
	failures int
	at       time.Time
}

func (r *retry) failed(limit time.Duration, errs ...error) {
	var asked time.Duration
	for _, err := range errs {
		asked = max(asked, min(fault.Delay(err), maxRetryAfter))
	}
	backoff := fault.Backoff{First: time.Second, Max: limit}
	r.at = time.Now().Add(wait.Jitter(max(backoff.Delay(r.failures), asked), 0.1))
	r.failures++
}

func (r *retry) due() bool { return !r.at.IsZero() && !time.Now().Before(r.at) }
