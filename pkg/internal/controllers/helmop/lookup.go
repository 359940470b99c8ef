package helmop

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/source"
)

const (
	firstRetry = time.Second
	lastRetry  = 30 * time.Second
)

// lookup is one question to a HelmOp's repositories. It runs apart from the
// HelmOp's task, so that a slow repository delays neither edits nor status.
type lookup struct {
	// spec and login are digests of what it was asked with. login covers the patterns too.
	spec, login string
	uses        []target.ChartUse
	access      source.Access
	accessErr   error
	// patterns are those of the namespace's Policies for chart repositories.
	patterns []string
	asked    time.Time
	// maxAge is how much older than the question an index may be.
	maxAge time.Duration
	// before is the answer to the last lookup for the same spec, and failures counts the errors in a row.
	before   *answer
	failures int
	// settled are the versions that are not asked for, since only an edit or a poll may move them.
	settled map[string]string
	// polled is, for a retry, when the lookup that it repeats was answered. The next poll counts from then.
	polled time.Time

	// ctx ends when another lookup takes this one's place.
	ctx    context.Context
	cancel context.CancelFunc
	answer atomic.Pointer[answer]
}

type answer struct {
	// versions lacks the uses that failed, and err is the first such failure.
	versions map[string]string
	err      error
	at       time.Time
	retryAt  time.Time
}

// lookupFor returns the lookup that counts for this spec, and starts one when it is time. It is nil if none was ever needed.
func (p *pass) lookupFor(op *fleet.HelmOp, uses []target.ChartUse, spec string, have pins, interval time.Duration) *lookup {
	next := &lookup{spec: spec, uses: uses, asked: p.now}
	next.login, next.access, next.accessErr = p.access(op)
	next.patterns = policy.Combine(p.Policies.In(op.Namespace), nil).ChartRepoPatterns()
	next.login = naming.Hash(append([]string{next.login}, next.patterns...)...)

	last := p.memory.lookup.Load()
	if last == nil || last.spec != spec {
		p.memory.replace(nil)
		switch {
		case have.Spec != spec, interval > 0 && !p.until(p.firstPoll(interval)):
		case len(have.Versions) < len(uses):
			next.settled = maps.Clone(have.Versions)
		default:
			return nil
		}
		return p.start(next)
	}
	got := last.answer.Load()
	if got == nil && last.login != next.login {
		next.before, next.settled, next.polled = last.before, last.settled, last.polled
		return p.start(next)
	}
	if got == nil {
		return last
	}
	next.before = got
	if got.err != nil && last.login == next.login {
		next.failures = last.failures + 1
	}
	switch polled := cmp.Or(last.polled, got.at); {
	case interval > 0 && !p.until(polled.Add(interval)):
		if got.err == nil {
			// HelmOps that poll one repository share its index.
			next.maxAge = interval / 2
		}
		p.start(next)
	case got.err != nil && (last.login != next.login || !p.until(got.retryAt)):
		next.settled, next.polled = got.versions, polled
		if p.start(next); last.login != next.login {
			return next
		}
	}
	// The last answer is taken even so, or quick polls could outrun the passes.
	return last
}

// until reports whether t is still ahead, and asks for a pass then.
func (p *pass) until(t time.Time) bool {
	if t.After(p.now) {
		p.queue.AddAfter(p.key, t.Sub(p.now))
	}
	return t.After(p.now)
}

// firstPoll is when a process that has just started polls. It keeps the rhythm that the last one had.
func (p *pass) firstPoll(interval time.Duration) time.Time {
	if p.memory.nextPoll.IsZero() {
		p.memory.nextPoll = p.now
		if last := p.op.Status.LastPollingTriggered; last != nil {
			p.memory.nextPoll = p.now.Add(interval - max(0, p.now.Sub(last.Time))%interval)
		}
	}
	return p.memory.nextPoll
}

func (p *pass) start(l *lookup) *lookup {
	l.ctx, l.cancel = context.WithCancel(p.ctx)
	p.memory.replace(l)
	p.lookups.Add(p.key)
	return l
}

// replace ends the last lookup, so that a mended address does not wait for the one that hangs.
func (m *memory) replace(l *lookup) {
	if last := m.lookup.Swap(l); last != nil {
		last.cancel()
	}
}

// endObsoleteLookup cancels the lookup of a HelmOp that is being deleted, whose removal may take long.
func (h *handler) endObsoleteLookup(key cache.ObjectName, op *fleet.HelmOp) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if m := h.memories[key]; m != nil && op != nil && op.UID == m.uid && op.DeletionTimestamp != nil {
		m.replace(nil)
	}
}

func (p *pass) access(op *fleet.HelmOp) (digest string, access source.Access, err error) {
	data, err := p.Sources.ChartAccess(op.Namespace, op.Spec.HelmSecretName)
	if err != nil {
		return "", access, err
	}
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(data)) {
		parts = append(parts, key, string(data[key]))
	}
	if access, err = source.AccessFromSecret(data); err != nil {
		err = fmt.Errorf("helmSecretName %s/%s: %w", op.Namespace, op.Spec.HelmSecretName, err)
	}
	access.InsecureSkipTLSVerify = op.Spec.InsecureSkipTLSVerify
	return naming.Hash(parts...), access, err
}

func (h *handler) lookUp(ctx context.Context, key cache.ObjectName) error {
	h.mu.Lock()
	m := h.memories[key]
	h.mu.Unlock()
	if m == nil {
		return nil
	}
	l := m.lookup.Load()
	if l == nil || l.answer.Load() != nil {
		return nil
	}
	got := &answer{versions: map[string]string{}, err: l.accessErr}
	maps.Copy(got.versions, l.settled)
	if got.err == nil {
		got.err = work.Guard(h.Log, func() error { return h.resolve(ctx, l, got.versions) })
	}
	if l.ctx.Err() != nil {
		return nil
	}
	got.at = time.Now()
	got.retryAt = got.at.Add(wait.Jitter(max(min(firstRetry<<min(l.failures, 5), lastRetry), fault.Delay(got.err)), 0.2))
	l.answer.Store(got)
	h.queue.Add(key)
	return nil
}

func (h *handler) resolve(ctx context.Context, l *lookup, into map[string]string) (first error) {
	// The task's context lets it give up its slot while a repository is slow.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	for _, use := range l.uses {
		if l.settled[useKey(use)] != "" {
			continue
		}
		access := l.access
		access.Addresses = source.ChartRule(l.patterns, refOf(use))
		version, err := h.charts.Resolve(ctx, refOf(use), access, l.maxAge+time.Since(l.asked))
		if err != nil {
			first = cmp.Or(first, fmt.Errorf("finding the version of %s: %w", refOf(use), err))
			continue
		}
		into[useKey(use)] = version
	}
	return first
}
