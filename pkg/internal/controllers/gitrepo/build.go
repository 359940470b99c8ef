package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/controllers/bundleset"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

const (
	maxPollRetry  = time.Minute
	maxBuildRetry = 2 * time.Minute
	// A host can send its webhook before all its replicas serve the commit.
	chaseFor, chaseEvery = 30 * time.Second, 2 * time.Second
)

// advance takes in what tasks have found, writes it, and starts what is due.
// It reports whether the Bundles are what the spec and the latest commit ask for.
func (h *handler) advance(ctx context.Context, set bundleset.Set, t *tracker, in *inputs) (current bool, err error) {
	h.advancePoll(t, in)
	if t.answered.spec != requestOf(in.repo).spec {
		// The commit that is known may be of another branch or repository.
		t.building, t.built, t.buildError = keepIf(t.building, ""), nil, ""
		return false, nil
	}
	return h.advanceBuild(ctx, set, t, in)
}

func (h *handler) wakeAt(in *inputs, at time.Time) {
	if !at.IsZero() {
		h.GitRepos.EnqueueAfter(in.repo.Namespace, in.repo.Name, max(time.Until(at), time.Millisecond))
	}
}

func (h *handler) advancePoll(t *tracker, in *inputs) {
	wanted := requestOf(in.repo)
	purpose := wanted.String() + in.trust
	if t.polling != nil && t.polling.request.spec == wanted.spec && t.polling.finished() {
		t.takePoll(in)
	}
	if t.polling != nil && t.polling.request != wanted && t.polling.request.spec == wanted.spec {
		return // a stream of webhooks must not cancel poll after poll
	}
	if t.polling = keepIf(t.polling, purpose); t.polling != nil {
		return
	}

	now := time.Now()
	failing := t.pollError != ""
	switch {
	case purpose != t.asked && (t.answered != wanted || failing):
		if t.answered.spec != wanted.spec && t.asked != "" {
			t.pollError = ""
		}
		t.pollRetry, t.polling = retry{}, h.startPoll(in, purpose, now)
	case failing && !t.pollRetry.due():
		h.wakeAt(in, t.pollRetry.at)
	case failing:
		t.polling = h.startPoll(in, purpose, now)
	case !in.polled() && t.chaseUntil.IsZero():
	case now.Before(t.nextPoll):
		h.wakeAt(in, t.nextPoll)
	default:
		// Any answer since our last will do, so GitRepos that share a repository share one request.
		since := now.Add(-in.interval)
		if t.lastPoll.After(since) {
			since = t.lastPoll.Add(time.Nanosecond)
		}
		t.polling = h.startPoll(in, purpose, since)
	}
}

func (t *tracker) takePoll(in *inputs) {
	poll := t.polling
	t.polling, t.asked, t.lastPoll = nil, poll.purpose, poll.head.At
	if poll.err != nil {
		t.pollError = describe([]error{poll.err})
		t.pollRetry.failed(min(in.interval, maxPollRetry), poll.err)
		return
	}
	now := time.Now()
	if poll.request.webhook != t.answered.webhook {
		t.chaseUntil = now.Add(chaseFor)
	}
	if poll.head.Commit != t.head || poll.head.Commit == in.repo.Status.WebhookCommit || now.After(t.chaseUntil) {
		t.chaseUntil = time.Time{}
	}
	t.head, t.answered, t.pollError, t.pollRetry = poll.head.Commit, poll.request, "", retry{}
	t.nextPoll = poll.head.At.Add(wait.Jitter(in.interval, 0.1))
	if !t.chaseUntil.IsZero() {
		t.nextPoll = now.Add(min(chaseEvery, in.interval))
	}
}

func (h *handler) advanceBuild(ctx context.Context, set bundleset.Set, t *tracker, in *inputs) (current bool, err error) {
	digest := in.digest(t.head)
	// A build of the previous commit runs to its end, or frequent commits would starve a slow build.
	prefix := in.settings + in.trust + "/"
	purpose := prefix + t.head
	if t.building != nil && (t.building.finished() || !strings.HasPrefix(t.building.purpose, prefix)) {
		if strings.HasPrefix(t.building.purpose, prefix) {
			t.takeBuild()
		} else {
			t.building = keepIf(t.building, purpose)
		}
	}
	if t.built != nil && !strings.HasPrefix(t.built.purpose, prefix) {
		t.built = nil
	}
	if t.built != nil {
		if err := h.writeBuild(ctx, set, t, in); err != nil {
			return false, err
		}
	}

	live, err := set.Read(ctx)
	if err != nil {
		return false, err
	}
	switch {
	case t.building != nil:
	case t.built != nil && t.built.purpose == purpose && !t.buildRetry.due():
		h.wakeAt(in, t.buildRetry.at)
	case t.built != nil && t.built.purpose == purpose:
		t.building = h.startBuild(in, purpose, t.head)
	case t.built == nil && t.inputs == digest && t.bundles == live.Digest():
		t.buildError = ""
		return true, nil
	default:
		if t.built != nil {
			t.buildError = ""
		}
		t.built, t.buildRetry, t.building = nil, retry{}, h.startBuild(in, purpose, t.head)
	}
	return false, nil
}

func (t *tracker) takeBuild() {
	t.built, t.building, t.writeRetry = t.building, nil, retry{}
	result := &t.built.result
	if t.built.err != nil {
		result.Errors = append(result.Errors, t.built.err)
	} else {
		var lines []string
		for _, w := range result.Warnings {
			lines = append(lines, w.String())
		}
		t.warnings = list(lines)
	}
	t.buildRetry.at = time.Time{}
	// A chart that is missing now may be published soon, so only faults in the files wait for a commit.
	if slices.ContainsFunc(result.Errors, func(err error) bool { return !fault.IsPermanent(err) }) {
		t.buildRetry.failed(maxBuildRetry, result.Errors...)
	}
}

// writeBuild writes what could be built. A build with errors is kept, and
// written again on each run, so that its Bundles are restored like any others.
func (h *handler) writeBuild(ctx context.Context, set bundleset.Set, t *tracker, in *inputs) error {
	build := t.built
	outcome, err := set.Write(ctx, build.result.Bundles, bundleset.ExtentOf(build.result))
	if err != nil {
		outcome.Errors = append(outcome.Errors, err)
	}
	if len(outcome.Errors) > 0 {
		if t.writeRetry.at.IsZero() || t.writeRetry.due() {
			t.writeRetry.failed(maxPollRetry)
		}
		h.wakeAt(in, t.writeRetry.at)
	}
	if errs := slices.Concat(build.result.Errors, outcome.Errors); len(errs) > 0 {
		if t.buildError = describe(errs); build.commit != "" {
			t.buildError = status.Clip(fmt.Sprintf("commit %.12s: %s", build.commit, t.buildError), status.MaxMessage)
		}
		// A build that is undone by a revert must not pass for the one before it.
		t.inputs = ""
		return nil
	}
	if len(outcome.Waiting) > 0 {
		// The build is kept, and the Bundle's going brings the next run.
		t.inputs, t.buildError, t.blocked = "", "", describe(outcome.Waiting)
		return nil
	}
	live, err := set.Read(ctx)
	if err != nil {
		return err
	}
	_, head, _ := strings.Cut(build.purpose, "/")
	t.commit, t.inputs, t.bundles = build.commit, in.digest(head), live.Digest()
	t.built, t.buildError, t.buildRetry, t.forced = nil, "", retry{}, in.repo.Spec.ForceSyncGeneration
	return nil
}

// localAddress is the part of a network error that differs on every attempt.
var localAddress = regexp.MustCompile(`\b(tcp|udp) \S+->`)

// describe gives the same text for the same trouble, so that a retry writes no status.
func describe(errs []error) string {
	var lines []string
	for _, err := range errs {
		lines = append(lines, localAddress.ReplaceAllString(err.Error(), "$1 "))
	}
	return list(lines)
}

func list(lines []string) string {
	const shown = 20
	var parts []string
	for _, line := range lines[:min(shown, len(lines))] {
		parts = append(parts, status.Clip(line, status.MaxMessage/min(len(lines), 8)))
	}
	if len(lines) > shown {
		parts = append(parts, fmt.Sprintf("and %d more", len(lines)-shown))
	}
	return status.Clip(strings.Join(parts, "; "), status.MaxMessage)
}

func errorOf(message string) error {
	if message == "" {
		return nil
	}
	return errors.New(message)
}
