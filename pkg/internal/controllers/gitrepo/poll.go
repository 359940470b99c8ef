package gitrepo

import (
	"context"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

const (
	maxPollRetry = time.Minute
	// A host can send its webhook before all its replicas serve the commit, so polls are quick for a while after one.
	quickPollsFor, quickPollInterval = 30 * time.Second, 2 * time.Second
)

// request identifies the latest edit and the latest webhook, each of which calls for a poll.
type request struct{ spec, webhook string }

func requestOf(repo *fleet.GitRepo) request {
	// The UID tells a GitRepo from one that was restored from a backup, whose generation starts again.
	r := request{spec: naming.Hash(string(repo.UID), strconv.FormatInt(repo.Generation, 10))}
	if sync := repo.Annotations[fleet.AnnotationSync]; sync != "" {
		// A request to sync has the repository polled and built again, as an edit does.
		r.spec = naming.Hash(r.spec, sync)
	}
	if at := repo.Status.LastWebhookTime; at != nil {
		r.webhook = naming.Hash(strconv.FormatInt(at.Unix(), 10), repo.Status.WebhookCommit)
	}
	return r
}

// String is the stored form without its version, which says in which format the commit that answers it is built.
func (r request) String() string { return r.spec + "/" + r.webhook }

func parseRequest(stored string) request {
	_, stored, _ = strings.Cut(stored, ":")
	spec, webhook, _ := strings.Cut(stored, "/")
	return request{spec, webhook}
}

// pollPurpose is what a poll was started for. trust is as in inputs.
type pollPurpose struct {
	request
	trust string
}

type pollTask = task[pollPurpose, gitsource.Head]

// pollState follows the latest commit of a GitRepo's branch or revision.
type pollState struct {
	// head is the latest commit found, in answer to the request answered.
	head     string
	answered request

	running *pollTask
	// asked is the purpose of the latest poll that ended, and failure is its error.
	asked   pollPurpose
	failure string
	retry   retry

	last, next time.Time
	// quickUntil is set while the commit that a webhook announced has not been seen.
	quickUntil time.Time
}

// answers reports whether head was found for the GitRepo's present spec.
func (p *pollState) answers(repo *fleet.GitRepo) bool { return p.answered.spec == requestOf(repo).spec }

// advance takes the result of a poll that has ended, and starts the next one if that is due.
func (p *pollState) advance(tasks *taskRunner, in *inputs) {
	purpose := pollPurpose{requestOf(in.repo), in.trust}
	switch running := p.running; {
	case running == nil:
	case running.purpose.spec == purpose.spec && running.finished():
		p.takeResult(in)
	case running.purpose == purpose:
		return
	case running.purpose.spec == purpose.spec && running.purpose.webhook != purpose.webhook:
		// A stream of webhooks must not cancel poll after poll.
		return
	default:
		running.stop()
		p.running = nil
	}

	now := time.Now()
	failing := p.failure != ""
	switch {
	case purpose != p.asked && (p.answered != purpose.request || failing):
		if p.answered.spec != purpose.spec && p.asked != (pollPurpose{}) {
			p.failure = ""
		}
		p.retry = retry{}
		p.start(tasks, in, purpose, now)
	case failing && !p.retry.due():
		tasks.enqueueAt(in.repo, p.retry.at)
	case failing:
		p.start(tasks, in, purpose, now)
	case !in.polled() && p.quickUntil.IsZero():
	case now.Before(p.next):
		tasks.enqueueAt(in.repo, p.next)
	default:
		// Any answer since our last will do, so GitRepos that share a repository share one request.
		since := now.Add(-in.interval)
		if p.last.After(since) {
			since = p.last.Add(time.Nanosecond)
		}
		p.start(tasks, in, purpose, since)
	}
}

func (p *pollState) start(tasks *taskRunner, in *inputs, purpose pollPurpose, since time.Time) {
	p.running = startTask(tasks, tasks.polls, in, purpose, func(ctx context.Context) (gitsource.Head, error) {
		return tasks.repos.Resolve(ctx, in.remote.URL, in.remote.Ref, in.remote.Access, since)
	})
}

func (p *pollState) takeResult(in *inputs) {
	poll, head := p.running, p.running.result
	p.running, p.asked, p.last = nil, poll.purpose, head.At
	if poll.err != nil {
		p.failure = describe(poll.err)
		p.retry.failed(min(in.interval, maxPollRetry), poll.err)
		return
	}
	now := time.Now()
	if poll.purpose.webhook != p.answered.webhook {
		p.quickUntil = now.Add(quickPollsFor)
	}
	if head.Commit != p.head || head.Commit == in.repo.Status.WebhookCommit || now.After(p.quickUntil) {
		p.quickUntil = time.Time{}
	}
	p.head, p.answered, p.failure, p.retry = head.Commit, poll.purpose.request, "", retry{}
	p.next = head.At.Add(wait.Jitter(in.interval, 0.1))
	if !p.quickUntil.IsZero() {
		p.next = now.Add(min(quickPollInterval, in.interval))
	}
}
