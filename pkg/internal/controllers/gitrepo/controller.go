// Package gitrepo turns the commits of a GitRepo into Bundles, and reports on them.
//
// The handler decides and writes. Whatever needs the network runs as a task on
// another queue, which hands its result back and touches no object.
package gitrepo

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/bundleset"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

const (
	// Polls are cheap and builds are not, so each kind has its own slots.
	pollSlots, buildSlots = 16, 4
	// No host gets them all, so one that hangs leaves some for the others.
	pollSlotsPerHost, buildSlotsPerHost = 12, 3

	writeTimeout = 2 * time.Minute
)

// Options configure the controller.
type Options struct {
	// Charts is the process's cache of charts.
	Charts *source.Charts
	// InsecureSkipHostKeyChecks accepts any SSH host key.
	InsecureSkipHostKeyChecks bool
}

type handler struct {
	*clients.Management
	ctx           context.Context
	options       Options
	repos         *gitsource.Repos
	polls, builds *hostQueues
	pacer         status.Pacer

	mu       sync.Mutex
	trackers map[types.NamespacedName]*tracker
}

// Register starts handling GitRepos, and finishes the folder moves of drover apply.
func Register(ctx context.Context, m *clients.Management, options Options) error {
	h := &handler{
		Management: m, ctx: ctx, options: options,
		repos:    gitsource.New(gitsource.Options{OnFetch: m.Metrics.SourceFetch}),
		polls:    newHostQueues(m.QueueOptions("git-poll", pollSlots), pollSlotsPerHost),
		builds:   newHostQueues(m.QueueOptions("git-build", buildSlots), buildSlotsPerHost),
		trackers: map[types.NamespacedName]*tracker{},
	}
	m.GitRepos.OnChange(ctx, "drover-gitrepo", func(key string, repo *fleet.GitRepo) (*fleet.GitRepo, error) {
		name, err := cache.ParseObjectName(key)
		if err != nil {
			return repo, err
		}
		return repo, work.Guard(m.Log, func() error { return h.onChange(name.AsNamespacedName(), repo) })
	})
	return h.watch(ctx)
}

func (h *handler) set(key types.NamespacedName) bundleset.Set {
	return bundleset.Set{
		Client: h.Sets, Namespace: key.Namespace, Name: key.Name,
		Labelled:    func() []*fleet.Bundle { return h.BundlesOf(fleet.LabelRepo, key.Namespace, key.Name) },
		Bundle:      func(name string) *fleet.Bundle { return h.Bundles.Cached(key.Namespace, name) },
		Deployments: func(bundle string) []*fleet.BundleDeployment { return h.DeploymentsOf(key.Namespace, bundle) },
	}
}

func (h *handler) onChange(key types.NamespacedName, repo *fleet.GitRepo) error {
	ctx, cancel := context.WithTimeout(h.ctx, writeTimeout)
	defer cancel()
	set := h.set(key)
	if repo == nil {
		h.forget(key)
		_, err := h.finishMoves(ctx, set, true)
		return err
	}
	if repo.DeletionTimestamp != nil {
		h.forget(key)
		return h.remove(ctx, set, repo)
	}
	repo, err := h.GitRepos.AddFinalizer(repo, fleet.Finalizer, fleet.FleetFinalizerGitRepo)
	if err != nil {
		return err
	}

	t := h.track(key, repo)
	t.blocked = ""
	in, refusal := h.read(repo)
	report := progress{refusal: refusal}
	if refusal != nil {
		t.abandon()
	} else if report.current, err = h.advance(ctx, set, t, in); err != nil {
		return err
	}

	var writeErr, moveErr error
	if report.current {
		writeErr = h.dropUnusedValues(ctx, set)
	} else {
		writeErr = h.carry(ctx, set, repo)
	}
	report.waiting, moveErr = h.finishMoves(ctx, set, report.current || t.blocked != "" && t.building == nil)
	return errors.Join(writeErr, moveErr, h.report(ctx, set, repo, t, report))
}

func (h *handler) carry(ctx context.Context, set bundleset.Set, repo *fleet.GitRepo) error {
	live, err := set.Read(ctx)
	if err != nil {
		return err
	}
	return set.Carry(ctx, live, bundledir.ForGitRepo(repo))
}
