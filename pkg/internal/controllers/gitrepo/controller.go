// Package gitrepo turns the commits of a GitRepo into Bundles, and reports on them.
//
// The controller decides and writes. Polls and builds need the network, so they run as
// tasks on other queues, which hand their result back and touch no object.
package gitrepo

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/bundleset"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

const (
	workers      = 4
	writeTimeout = 2 * time.Minute
)

type Options struct {
	// Charts is the process's cache of charts.
	Charts *source.Charts
	// InsecureSkipHostKeyChecks accepts any SSH host key.
	InsecureSkipHostKeyChecks bool
}

type reconciler struct {
	*clients.Management
	options Options
	tasks   *taskRunner
}

// Register starts handling GitRepos, and finishes the folder moves of drover apply.
func Register(ctx context.Context, m *clients.Management, options Options) error {
	r := &reconciler{Management: m, options: options}
	c := controller.New(ctx, controller.Config[fleet.GitRepo, fleet.GitRepoStatus, state]{
		Client:         m.GitRepos,
		Queue:          m.QueueOptions("gitrepos", workers),
		SetFinalizers:  m.GitRepos.AddFinalizer,
		FleetFinalizer: fleet.FleetFinalizerGitRepo,
		NewState:       restoreState,
		CloseState:     (*state).cancelTasks,
		Reconcile:      r.reconcile,
		Finalize:       r.finalize,
		Gone:           r.gone,
		Status: controller.StatusConfig[fleet.GitRepo, fleet.GitRepoStatus]{
			Of:            func(repo *fleet.GitRepo) *fleet.GitRepoStatus { return &repo.Status },
			Conditions:    func(s *fleet.GitRepoStatus) []fleet.Condition { return s.Conditions },
			SetConditions: func(s *fleet.GitRepoStatus, conditions []fleet.Condition) { s.Conditions = conditions },
			Delay:         statusDelay,
			Recorder:      m.Recorder,
		},
	})
	r.tasks = newTaskRunner(ctx, m, c.Queue)
	m.GitRepos.OnChange(ctx, "drover-gitrepo", c.OnChange)
	return watch(ctx, m)
}

// reconcile takes in what the polls and builds have found, writes the Bundles, and starts the tasks that are due.
func (r *reconciler) reconcile(ctx context.Context, repo *fleet.GitRepo, s *state) (*fleet.GitRepoStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	set := r.bundlesOf(cache.MetaObjectToName(repo))

	in, refusal := r.read(repo)
	if refusal != nil {
		s.cancelTasks()
	} else {
		s.poll.advance(r.tasks, in)
	}
	past, err := historyset.Read(ctx, r.Management, repo, repo.Status.HistoryStatus, &s.history)
	if err != nil {
		return nil, err
	}
	outcome := outcome{refusal: refusal, history: past}
	if err := r.syncBundles(ctx, repo, in, s, &outcome); err != nil {
		return nil, err
	}

	var writeErr, moveErr error
	switch {
	case outcome.rolledBack:
	case outcome.current && !past.Requested():
		writeErr = set.DropUnusedValues(ctx)
	default:
		writeErr = set.PassOnSafeguards(ctx, bundledir.ForGitRepo(repo))
	}
	writeErr = errors.Join(outcome.writeErr, writeErr)
	mayRemove := !past.Requested() && (outcome.current || outcome.blocked != "" && s.build.running == nil)
	outcome.moves, moveErr = r.finishMoves(ctx, set, mayRemove)

	live, err := set.Read(ctx)
	if err != nil {
		return nil, errors.Join(writeErr, moveErr, err)
	}
	return statusOf(repo, s, outcome, r.owned(repo, live)), errors.Join(writeErr, moveErr)
}

// gone finishes the moves of Bundles that have a repository's label and no GitRepo, as drover apply writes them.
func (r *reconciler) gone(ctx context.Context, key cache.ObjectName, s *state) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	s.cancelTasks()
	_, err := r.finishMoves(ctx, r.bundlesOf(key), true)
	return err
}

func (r *reconciler) bundlesOf(key cache.ObjectName) bundleset.Set {
	return bundleset.Set{
		Client: r.Sets, Namespace: key.Namespace, Name: key.Name,
		Labelled: func() []*fleet.Bundle { return r.BundlesOf(fleet.LabelRepo, key.Namespace, key.Name) },
		Bundle:   func(name string) *fleet.Bundle { return r.Bundles.Cached(key.Namespace, name) },
		Pull: func(ctx context.Context, b *fleet.Bundle) ([]fleet.BundleResource, error) {
			return bundledir.PullBundle(ctx, r.options.Charts, r.Reader(), b)
		},
		Deployments: func(bundle string) []*fleet.BundleDeployment { return r.DeploymentsOf(key.Namespace, bundle) },
	}
}

// state is what is known of one GitRepo between runs. The status trails it, since writes are paced.
type state struct {
	poll    pollState
	build   buildState
	history historyset.State
	// restored stands for the Bundles as a rollback last wrote them.
	restored string
}

// restoreState starts from the status. Failures stay reported until they have been tried again,
// so that a restart writes nothing.
func restoreState(repo *fleet.GitRepo, _ *state) *state {
	stored := &repo.Status
	condition := func(conditionType string, is corev1.ConditionStatus) (message string, found bool) {
		if c := status.Current(stored.Conditions, conditionType, repo.Generation); c != nil && c.Status == is {
			return c.Message, true
		}
		return "", false
	}
	pollFailure, pollFailed := condition(fleet.ConditionGitPolling, corev1.ConditionFalse)
	_, refused := condition(fleet.ConditionAccepted, corev1.ConditionFalse)
	s := &state{
		poll: pollState{head: stored.PollingCommit, answered: parseRequest(stored.Handled.Request), failure: pollFailure},
		build: buildState{written: writtenBuild{
			commit: stored.Commit, inputs: stored.Handled.Inputs, bundles: stored.Handled.Bundles,
			forceSync: stored.UpdateGeneration,
		}},
	}
	s.build.broken = stored.Handled.BrokenCommit
	s.build.warnings, _ = condition(fleet.ConditionWarnings, corev1.ConditionTrue)
	// Stalled shows a refusal, or else the build's failure, or else the poll's. A build that fails clears handled.inputs.
	if !refused && (!pollFailed || stored.Handled.Inputs == "") {
		s.build.failure, _ = condition(fleet.ConditionStalled, corev1.ConditionTrue)
	}
	return s
}

func (s *state) cancelTasks() {
	s.poll.running.stop()
	s.build.running.stop()
	s.poll.running, s.build.running = nil, nil
}
