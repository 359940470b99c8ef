package deployer

import (
	"context"
	"errors"
	"fmt"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

// errNotYet ends a pass without a word: what it lacks is on its way, and its arrival starts the next.
var errNotYet = errors.New("not yet")

// pass is one look at one deployment.
type pass struct {
	*Deployer
	ctx   context.Context
	bd    *fleet.BundleDeployment
	state *deployment
	// status is what the pass will write.
	status  fleet.BundleDeploymentStatus
	desired release.Desired
	watched map[downstream.ObjectRef]func()
	// namespaceReady is set once the release's namespace is known to exist.
	namespaceReady bool
	handover       handover
	// altered names the copies that do not stay as they are written. They are there, so the release goes ahead.
	altered error
}

func (d *Deployer) reconcile(ctx context.Context, name string) error {
	if !d.isWorking() {
		return nil
	}
	bd := d.Inbox.Deployment(name)
	if bd == nil {
		d.forget(name)
		if !d.copies.wasRemoved(name) {
			d.chores.AddAfter(chore{do: sweep}, sweepGrace)
		}
		return nil
	}
	if !bd.Spec.Remove && (bd.DeletionTimestamp != nil || bd.Annotations[fleet.AnnotationClusterIdentity] != d.Identity) {
		// The server has yet to say what becomes of it.
		return nil
	}

	state := d.stateOf(bd)
	d.mu.Lock()
	if state.written != nil && applyset.Newer(state.written, bd) {
		bd = state.written
	}
	d.mu.Unlock()
	bd = desired.WithEffectiveOptions(bd)
	p := &pass{Deployer: d, ctx: ctx, bd: bd, state: state, status: bd.Status, desired: d.describe(bd), watched: map[downstream.ObjectRef]func(){}}
	p.handover.pass, p.desired.Waiting = p, p.reportWaiting
	defer p.dropUnusedWatches()

	var err error
	switch spec := bd.Spec; {
	case spec.Remove:
		err = p.remove()
	case spec.Paused || spec.OffSchedule || spec.WaitingForValues || spec.DeploymentID == "" || isRetiring(bd):
		err = p.standBy()
	default:
		err = p.deploy()
	}
	if errors.Is(err, errNotYet) || ctx.Err() != nil {
		return nil
	}
	if writeErr := p.writeStatus(); writeErr != nil {
		return writeErr
	}
	if fault.IsWaiting(err) && fault.Delay(err) == 0 {
		// What it waits for is watched.
		return nil
	}
	return err
}

// deploy delivers the copies, ensures the release, drops what it no longer needs, and judges it.
func (p *pass) deploy() error {
	var result release.Result
	var tried bool
	var download chartDownload
	err := work.Guard(p.Log, func() (err error) {
		if err := p.prepare(); err != nil {
			return err
		}
		tried = true
		defer p.handover.end()
		download.watch(p.Inbox, p.bd, &p.desired)
		result, err = p.state.handle.Ensure(p.ctx, p.desired)
		return err
	})
	p.notice(download.notices...)
	p.notice(result.Notices...)
	p.reportUnverified(result)
	if errors.Is(err, errNotYet) || download.cancelled || tried && p.obsolete() && err != nil {
		return errNotYet
	}

	gaveUp := tried && fault.IsPermanent(err)
	if err == nil {
		// Where no upgrade was needed, nothing was rendered.
		err = p.handover.Rendered(result.Objects)
	}
	if err == nil {
		err = p.finish()
	}
	p.reportDeploy(err, gaveUp)
	if !tried {
		return errors.Join(err, p.observe())
	}
	// What a failed upgrade wrote differs from the revision that runs. That is nobody's edit, and its values are not shown.
	result.LooksUp = result.LooksUp || err != nil
	return errors.Join(err, p.altered, p.judge(result, err == nil))
}

// prepare gathers the release's inputs, and provides what must be there before Helm runs.
func (p *pass) prepare() error {
	for _, step := range []func() error{
		p.readValues, p.awaitDependencies, p.chooseAccount, p.checkNamespace, p.deliverCopies, p.readValuesFrom, p.chooseChart,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	p.desired.BeforeInstall = func(context.Context) error { return p.provideNamespace() }
	p.desired.Obsolete, p.desired.Copies = p.obsolete, &p.handover
	p.desired.Deployed, _ = deployedRef(p.bd)
	p.desired.Succeeds = p.predecessorsOf(p.bd)
	if _, deployed := deployedRef(p.bd); !deployed || p.bd.Status.AppliedDeploymentID == p.bd.Spec.DeploymentID {
		p.state.watcher.Track(p.desired.Ref)
	}
	return p.markNamespace()
}

// finish drops what only the previous release needed.
func (p *pass) finish() error {
	if p.bd.Status.AppliedDeploymentID != p.bd.Spec.DeploymentID && p.Contact().Leftovers != "" {
		p.chores.AddAfter(chore{do: sweep}, sweepGrace)
	}
	if err := p.copies.settle(p.ctx, p.bd, p.bd.Spec.Options.DownstreamResources); err != nil || !p.mayHaveFleetCopies() {
		return err
	}
	return p.pruneFleetCopies()
}

// obsolete reports whether the deployment has since been given another revision, or is to be removed.
func (p *pass) obsolete() bool {
	now := p.Inbox.Deployment(p.bd.Name)
	return now != nil && now.Generation > p.bd.Generation && (now.Spec.Remove || now.Spec.DeploymentID != p.bd.Spec.DeploymentID && !now.Spec.Paused)
}

// observe judges the release that runs, and changes nothing.
func (p *pass) observe() error {
	ref, deployed := deployedRef(p.bd)
	if !deployed {
		return nil
	}
	return p.observeAt(ref)
}

func (p *pass) observeAt(ref release.Ref) error {
	p.state.watcher.Track(ref)
	result, err := p.state.handle.Observe(p.ctx, ref)
	if err != nil {
		p.reportMonitor(monitor.Report{}, err)
		return err
	}
	p.verifyRecord(result)
	// The values are not at hand to be masked, so none is shown.
	result.LooksUp = true
	return p.judge(result, false)
}

// judge reports the readiness and drift of what runs, and corrects drift if it may.
func (p *pass) judge(result release.Result, mayCorrect bool) error {
	p.reportRelease(result)
	if result.Revision == 0 {
		return nil
	}
	options := p.bd.Spec.Options
	rules := monitor.Rules{Secrets: p.desired.Secrets}
	if options.Ignore != nil {
		rules.IgnoreConditions = options.Ignore.Conditions
	}
	if options.Diff != nil {
		rules.ComparePatches = options.Diff.ComparePatches
	}
	p.state.watcher.Recall(p.bd.Status.NonReadyStatus)
	report, err := p.state.watcher.Check(p.ctx, result, rules)
	if correction := p.correction(); err == nil && mayCorrect && correction.Enabled && len(report.Drifted) > 0 && p.correctionIsDue() {
		corrected, correctErr := p.state.handle.Correct(p.ctx, p.desired, report.Drifted, correction.Force)
		p.notice(corrected.Notices...)
		result.Written = corrected.Written
		if report, err = p.state.watcher.Check(p.ctx, result, rules); correctErr != nil {
			p.reportMonitor(report, nil)
			p.setCondition(fleet.ConditionMonitored, correctErr)
			return fmt.Errorf("%s", correctErr.Error())
		}
	}
	p.reportMonitor(report, err)
	if report.Recheck > 0 {
		p.releases.AddAfter(p.bd.Name, report.Recheck)
	}
	return err
}

func (p *pass) correction() fleet.CorrectDrift {
	for _, correction := range []*fleet.CorrectDrift{p.bd.Spec.CorrectDrift, p.bd.Spec.Options.CorrectDrift} {
		if correction != nil {
			return *correction
		}
	}
	return fleet.CorrectDrift{}
}

// Drift that keeps coming back is another controller's work. Correcting it ever more slowly keeps the two from racing.
const (
	freeCorrections = 5
	slowestPace     = time.Minute
	calmAfter       = 2 * slowestPace
)

func (p *pass) correctionIsDue() bool {
	s, since := p.state, time.Since(p.state.corrected)
	if since > calmAfter {
		s.corrections = 0
	}
	if extra := s.corrections - freeCorrections; extra >= 0 {
		if pause := min(time.Second<<min(extra, 10), slowestPace); since < pause {
			p.releases.AddAfter(p.bd.Name, pause-since)
			return false
		}
	}
	s.corrections, s.corrected = s.corrections+1, time.Now()
	return true
}
