package gitrepo

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

// buildTimeout covers the fetch and every chart download of one commit.
const buildTimeout = 15 * time.Minute

// task is one poll or one build. Its result may be read once done is closed.
type task struct {
	// purpose says what it was started for. When that changes, it is cancelled.
	purpose string
	run     func()
	cancel  context.CancelFunc
	done    chan struct{}

	// request is what a poll answers.
	request request
	head    gitsource.Head
	err     error

	// commit is the whole ID of what a build fetched.
	commit string
	result bundledir.Result
}

// hostQueues gives each host a line of its own for the slots that all of them share.
type hostQueues struct {
	options work.Options
	perHost int

	mu     sync.Mutex
	queues map[[2]string]*work.Queue[*task]
}

func newHostQueues(options work.Options, perHost int) *hostQueues {
	return &hostQueues{options: options, perHost: perHost, queues: map[[2]string]*work.Queue[*task]{}}
}

func (q *hostQueues) of(ctx context.Context, u gitsource.URL) *work.Queue[*task] {
	q.mu.Lock()
	defer q.mu.Unlock()
	host := [2]string{u.Host, u.Port}
	if q.queues[host] == nil {
		options := q.options
		options.Slots = slices.Concat([]*work.Slots{work.NewSlots(q.perHost)}, options.Slots)
		q.queues[host] = work.New(ctx, options, runTask)
	}
	return q.queues[host]
}

func runTask(_ context.Context, t *task) error {
	t.run()
	return nil
}

func (t *task) finished() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

func (h *handler) start(queues *hostQueues, in *inputs, t *task, do func(context.Context) error) *task {
	ctx, cancel := context.WithCancel(h.ctx)
	t.cancel, t.done = cancel, make(chan struct{})
	t.run = func() {
		defer cancel()
		if ctx.Err() != nil {
			return
		}
		t.err = work.Guard(h.Log, func() error { return do(ctx) })
		// What a stop of the server interrupted is not a failure to report.
		if ctx.Err() == nil {
			close(t.done)
			h.GitRepos.Enqueue(in.repo.Namespace, in.repo.Name)
		}
	}
	queues.of(h.ctx, in.url).Add(t)
	return t
}

func (h *handler) startPoll(in *inputs, purpose string, since time.Time) *task {
	t := &task{purpose: purpose, request: requestOf(in.repo)}
	return h.start(h.polls, in, t, func(ctx context.Context) (err error) {
		t.head, err = h.repos.Resolve(ctx, in.url, in.ref, in.access, since)
		return err
	})
}

func (h *handler) startBuild(in *inputs, purpose, commit string) *task {
	t := &task{purpose: purpose}
	return h.start(h.builds, in, t, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeoutCause(ctx, buildTimeout, fmt.Errorf("the build took longer than the limit of %s", buildTimeout))
		defer cancel()
		t.commit, t.result, err = bundledir.BuildCommit(ctx, in.url, commit, in.access, in.build)
		return err
	})
}
