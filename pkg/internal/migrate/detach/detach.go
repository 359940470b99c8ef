// Package detach takes Drover's hold off a management cluster's objects, and leaves every release running.
//
// Afterwards no deletion waits for Drover, Fleet and helm-controller find the
// objects as they keep them, and a Drover that starts again adopts what is
// declared without removing what went in the meantime.
package detach

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

const (
	parallelWrites = 8
	// maxRounds bounds how often the objects are read anew, after an agent or a user wrote one in between.
	maxRounds = 5
)

// Options configure Run.
type Options struct {
	// Fleet and HelmChart choose the APIs.
	Fleet, HelmChart bool
	// DryRun only reads.
	DryRun bool
	// Force goes ahead although a server seems to be at work, or a folder move is unfinished.
	Force bool
	// Progress is told what Run waits for.
	Progress func(string)
}

// A step is what is done to one object.
type step struct {
	object live.Ref
	does   []string
	run    func(context.Context) error
}

// A plan is what is left to do.
type plan struct {
	// first stops the agents, which would take a deployment that vanishes for one that was removed.
	first, rest []step
	// probes are objects whose finalizer a server would put back at once, one for each API.
	probes             []probe
	warnings, blockers []string
}

// Run detaches. The report covers what was done, also when there is an error. A run that failed can be repeated.
func Run(ctx context.Context, config *rest.Config, options Options) (*Report, error) {
	report := &Report{DryRun: options.DryRun, changes: map[live.Ref][]string{}}
	c, err := connect(config, report.warn)
	if err != nil {
		return report, err
	}
	p, err := survey(ctx, c, options)
	if err != nil {
		return report, err
	}
	report.warnings = p.warnings
	if !options.Force {
		held, err := heldLeases(ctx, c, options)
		if err != nil {
			return report, err
		}
		p.blockers = append(held, p.blockers...)
	}
	if options.DryRun || options.Force {
		report.warnings = append(report.warnings, p.blockers...)
	} else if len(p.blockers) > 0 {
		return report, refusal(p.blockers...)
	}
	if options.DryRun {
		for _, s := range slices.Concat(p.first, p.rest) {
			report.note(s)
		}
		return report, nil
	}
	if !options.Force {
		if err := probeForServer(ctx, p.probes, report); err != nil {
			return report, err
		}
	}
	return report, finish(ctx, c, options, report)
}

func refusal(reasons ...string) error {
	return fmt.Errorf("nothing was detached, since %s; --force goes ahead regardless", strings.Join(reasons, ", and "))
}

func survey(ctx context.Context, c client, options Options) (*plan, error) {
	p := &plan{}
	if options.Fleet {
		if err := p.addFleet(ctx, c); err != nil {
			return nil, err
		}
	}
	if options.HelmChart {
		return p, p.addHelmCharts(ctx, c)
	}
	return p, nil
}

// finish works until a fresh look finds nothing to do.
func finish(ctx context.Context, c client, options Options, report *Report) error {
	for round := 0; ; round++ {
		p, err := survey(ctx, c, options)
		if err != nil {
			return err
		}
		steps := p.first
		if len(steps) == 0 {
			steps = p.rest
		}
		if len(steps) == 0 {
			return nil
		}
		if round > maxRounds {
			return fmt.Errorf("%s keeps changing, so a controller is still at work: stop it, and detach again", steps[0].object)
		}
		if err := runSteps(ctx, steps, report); err != nil {
			return fmt.Errorf("%w; no release was touched, and detaching again takes up the rest", err)
		}
	}
}

func runSteps(ctx context.Context, steps []step, report *Report) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelWrites)
	for _, s := range steps {
		group.Go(func() error {
			switch err := s.run(ctx); {
			case err == nil:
				report.note(s)
			case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
				return fmt.Errorf("detaching %s: %w", s.object, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// Report says what was done, or would be.
type Report struct {
	DryRun bool

	mu       sync.Mutex
	changes  map[live.Ref][]string
	warnings []string
}

func (r *Report) warn(warning string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

func (r *Report) note(s step) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, change := range s.does {
		if !slices.Contains(r.changes[s.object], change) {
			r.changes[s.object] = append(r.changes[s.object], change)
		}
	}
}

// Print lists the objects, and then what the user should know before starting another controller.
func (r *Report) Print(p *console.Printer) {
	for _, object := range slices.SortedFunc(maps.Keys(r.changes), func(a, b live.Ref) int { return strings.Compare(a.String(), b.String()) }) {
		p.Line(console.Plain, "%s: %s", object, strings.Join(r.changes[object], ", "))
	}
	for _, warning := range r.warnings {
		p.Line(console.Yellow, "Warning: %s", warning)
	}
}

// Summary is the last line of a run that succeeded.
func (r *Report) Summary() string {
	count := console.Count(len(r.changes), "object")
	switch {
	case len(r.changes) == 0:
		return "Nothing to detach."
	case r.DryRun:
		return "Would detach " + count + ". Nothing was changed."
	}
	return "Detached " + count + ". Every release keeps running."
}
