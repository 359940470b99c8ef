// Package detach removes Drover's finalizers and marks from a management cluster's objects,
// and leaves every release running.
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

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

const (
	parallelWrites = 8
	// maxRounds bounds how often the objects are read anew, after an agent or a user wrote one in between.
	maxRounds = 5
)

type Options struct {
	// Fleet and HelmChart choose the APIs.
	Fleet, HelmChart bool
	// DryRun only reads.
	DryRun bool
	// Force goes ahead although a server seems to be running, or a folder move is unfinished.
	Force bool
	// Progress is told what Run waits for.
	Progress func(string)
}

// A plan is what is left to do.
type plan struct {
	// first stops the agents, which would take a deployment that vanishes for one that was removed.
	first, rest []*edit
	// probes are objects whose finalizer a server would put back at once, one for each API.
	probes             []probe
	warnings, blockers []string
}

// Run detaches. The report covers what was done, also when there is an error. A run that failed can be repeated.
func Run(ctx context.Context, config *rest.Config, options Options) (*Report, error) {
	report := &Report{DryRun: options.DryRun, changes: map[live.Ref][]string{}}
	c, err := connect(config)
	if err != nil {
		return report, err
	}
	p, err := readPlan(ctx, c, options)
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
		for _, e := range slices.Concat(p.first, p.rest) {
			report.addChanges(e)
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

func readPlan(ctx context.Context, c client, options Options) (*plan, error) {
	p := &plan{}
	if options.Fleet {
		if err := p.addFleet(ctx, c); err != nil {
			return nil, err
		}
		if err := p.addRotations(ctx, c); err != nil {
			return nil, err
		}
	}
	if options.HelmChart {
		return p, p.addHelmCharts(ctx, c)
	}
	return p, nil
}

// finish works until reading the objects again finds nothing to do.
func finish(ctx context.Context, c client, options Options, report *Report) error {
	for round := 0; ; round++ {
		p, err := readPlan(ctx, c, options)
		if err != nil {
			return err
		}
		edits := p.first
		if len(edits) == 0 {
			edits = p.rest
		}
		if len(edits) == 0 {
			return nil
		}
		if round > maxRounds {
			return fmt.Errorf("%s keeps changing, so a controller is still at work: stop it, and detach again", edits[0].ref())
		}
		if err := runEdits(ctx, edits, report); err != nil {
			return fmt.Errorf("%w; no release was touched, and detaching again takes up the rest", err)
		}
	}
}

func runEdits(ctx context.Context, edits []*edit, report *Report) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelWrites)
	done := make([]bool, len(edits))
	for i, e := range edits {
		group.Go(func() error {
			err := e.run(ctx)
			done[i] = err == nil
			if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				return fmt.Errorf("detaching %s: %w", e.ref(), err)
			}
			return nil
		})
	}
	err := group.Wait()
	for i, e := range edits {
		if done[i] {
			report.addChanges(e)
		}
		if e.warning != "" && !slices.Contains(report.warnings, e.warning) {
			report.warnings = append(report.warnings, e.warning)
		}
	}
	return err
}

// Report says what was done, or would be.
type Report struct {
	DryRun bool

	changes  map[live.Ref][]string
	warnings []string
}

func (r *Report) addChanges(e *edit) {
	r.changes[e.ref()] = status.AppendNew(r.changes[e.ref()], e.does...)
}

// Print lists the objects, and then what the user should know before starting another controller.
func (r *Report) Print(p *console.Printer) {
	for _, object := range slices.SortedFunc(maps.Keys(r.changes), live.Ref.Compare) {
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
