package gitrepo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/controllers/bundleset"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

const (
	// buildTimeout covers the fetch and every chart download of one commit.
	buildTimeout  = 15 * time.Minute
	maxBuildRetry = 2 * time.Minute
	maxWriteRetry = time.Minute
)

// buildPurpose is what a build was started for. config joins the settings and the trust of its inputs.
type buildPurpose struct{ config, head string }

type buildResult struct {
	bundledir.Result
	// commit is the whole ID of what was fetched.
	commit string
}

type buildTask = task[buildPurpose, buildResult]

// writtenBuild describes the last build that was written in full. inputs and bundles are digests.
type writtenBuild struct {
	commit, inputs, bundles string
	forceSync               int64
}

// storedBuild is a build that the Bundles come from, all of them or some.
type storedBuild struct {
	gitsource.Description
	// head is what the poll found, and commit is its whole ID.
	head, commit string
	incomplete   bool
	// bundles are those that were built, if that has just happened.
	bundles []bundledir.Built
}

// buildState turns a GitRepo's latest commit into Bundles.
type buildState struct {
	running *buildTask
	// pending is a finished build that is not yet written in full.
	pending *buildTask
	written writtenBuild
	// onlyWhole keeps a build with errors from being written.
	onlyWhole bool

	failure, warnings      string
	buildRetry, writeRetry retry
	// broken is the commit of the last build, if that has a permanent error.
	broken string
}

// buildProgress says how far the Bundles have come after one run.
type buildProgress struct {
	// current is set when the Bundles are those of the spec and the latest commit.
	current bool
	// blocked says what a build without errors waits for to be written in full.
	blocked string
	// stored is set if the Bundles are current, or a build has just been written to them.
	stored *storedBuild
}

// discard drops the builds that are not written yet.
func (b *buildState) discard() {
	b.running.stop()
	b.running, b.pending, b.failure = nil, nil, ""
}

// advance writes a build that has ended, and starts another unless the Bundles are those of head.
func (b *buildState) advance(
	ctx context.Context, tasks *taskRunner, set bundleset.Set, in *inputs, head string,
) (progress buildProgress, err error) {
	purpose := buildPurpose{in.settings + in.trust, head}
	// A build of the previous commit runs to its end, or frequent commits would starve a slow build.
	if b.running != nil && b.running.purpose.config != purpose.config {
		b.running.stop()
		b.running = nil
	} else if b.running != nil && b.running.finished() {
		b.takeResult()
	}
	if b.pending != nil && b.pending.purpose.config != purpose.config {
		b.pending = nil
	}
	if b.pending != nil {
		built := b.pending
		if progress.blocked, err = b.write(ctx, tasks, set, in); err != nil {
			return progress, err
		}
		if built.result.commit != "" && (!b.onlyWhole || len(built.result.Errors) == 0) {
			progress.stored = &storedBuild{
				Description: built.result.Description, head: built.purpose.head, commit: built.result.commit,
				incomplete: b.pending != nil, bundles: built.result.Bundles,
			}
		}
	}

	live, err := set.Read(ctx)
	if err != nil {
		return progress, err
	}
	switch {
	case b.running != nil:
	case b.pending != nil && b.pending.purpose == purpose && !b.buildRetry.due():
		tasks.enqueueAt(in.repo, b.buildRetry.at)
	case b.pending != nil && b.pending.purpose == purpose:
		b.start(tasks, in, purpose)
	case b.pending == nil && b.written.inputs == in.digest(head) && b.written.bundles == live.Digest():
		b.failure, progress.current = "", true
		progress.stored = cmp.Or(progress.stored, &storedBuild{head: head, commit: b.written.commit})
	default:
		if b.pending != nil {
			b.failure = ""
		}
		b.pending, b.buildRetry = nil, retry{}
		b.start(tasks, in, purpose)
	}
	return progress, nil
}

func (b *buildState) start(tasks *taskRunner, in *inputs, purpose buildPurpose) {
	options, storage := in.build, in.storageFor(purpose.head)
	options.InRegistry = storage != nil
	b.running = startTask(tasks, tasks.builds, in, purpose, func(ctx context.Context) (built buildResult, err error) {
		tooLong := fmt.Errorf("the build took longer than the limit of %s", buildTimeout)
		ctx, cancel := context.WithTimeoutCause(ctx, buildTimeout, tooLong)
		defer cancel()
		ctx = source.WithRetry(ctx, in.repo.Annotations[fleet.AnnotationSync])
		built.commit, built.Result, err = bundledir.BuildCommit(ctx,
			in.remote.URL, purpose.head, in.remote.Access, options)
		if storage != nil {
			built.Push(ctx, in.build.Downloads.Charts, storage)
		}
		return built, err
	})
}

func (b *buildState) takeResult() {
	b.pending, b.running, b.writeRetry = b.running, nil, retry{}
	result := &b.pending.result
	if b.pending.err != nil {
		result.Errors = append(result.Errors, b.pending.err)
	} else {
		var lines []string
		for _, w := range result.Warnings {
			lines = append(lines, w.String())
		}
		b.warnings = joinLines(lines)
	}
	b.buildRetry.at, b.broken = time.Time{}, ""
	if slices.ContainsFunc(result.Errors, fault.IsPermanent) {
		b.broken = b.pending.purpose.head
	}
	// A chart that is missing now may be published soon, so only faults in the files wait for a commit.
	if slices.ContainsFunc(result.Errors, func(err error) bool { return !fault.IsPermanent(err) }) {
		b.buildRetry.failed(maxBuildRetry, result.Errors...)
	}
}

// write writes what could be built. A build with errors is kept, and written
// again on each run, so that its Bundles are restored like any others.
func (b *buildState) write(ctx context.Context, tasks *taskRunner, set bundleset.Set, in *inputs) (
	blocked string, _ error,
) {
	built := b.pending.result
	if b.onlyWhole && len(built.Errors) > 0 {
		built.Bundles = nil
	}
	outcome, err := set.Write(ctx, built.Bundles, bundleset.ExtentOf(built.Result))
	if err != nil {
		outcome.Errors = append(outcome.Errors, err)
	}
	if len(outcome.Errors) > 0 {
		if b.writeRetry.at.IsZero() || b.writeRetry.due() {
			b.writeRetry.failed(maxWriteRetry)
		}
		tasks.enqueueAt(in.repo, b.writeRetry.at)
	}
	if errs := slices.Concat(built.Errors, outcome.Errors); len(errs) > 0 {
		if b.failure = describe(errs...); built.commit != "" {
			b.failure = status.Clip(fmt.Sprintf("commit %.12s: %s", built.commit, b.failure), status.MaxMessage)
		}
		// Some Bundles may have changed, so a revert to the last complete build has to be built again.
		b.written.inputs = ""
		return "", nil
	}
	if len(outcome.Waiting) > 0 {
		// The build is kept, and the deletion of the Bundle in its way brings the next run.
		b.written.inputs, b.failure = "", ""
		return describe(outcome.Waiting...), nil
	}
	live, err := set.Read(ctx)
	if err != nil {
		return "", err
	}
	b.written = writtenBuild{
		commit: built.commit, inputs: in.digest(b.pending.purpose.head), bundles: live.Digest(),
		forceSync: in.repo.Spec.ForceSyncGeneration,
	}
	b.pending, b.failure, b.buildRetry = nil, "", retry{}
	return "", nil
}
