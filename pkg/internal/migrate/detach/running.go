package detach

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
)

// probeTime is how long a server gets to put a finalizer back. It takes one request to do so.
const probeTime = 3 * time.Second

// heldLeases describes the Leases that a server of the chosen APIs holds and still renews. It waits for the
// others to run out: a server cannot free its Leases once "helm uninstall" has taken its rights away.
func heldLeases(ctx context.Context, c client, options Options) (reasons []string, err error) {
	type observation struct{ renewed, at time.Time }
	first := map[types.UID]observation{}
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		waiting := false
		err := each(ctx, c, live.KindFor[coordinationv1.Lease](), "", func(lease *coordinationv1.Lease) {
			chosen := options.Fleet && lease.Name == "drover-fleet" ||
				options.HelmChart && strings.HasPrefix(lease.Name, "drover-helmchart")
			until := heartbeat.HeldUntil(lease)
			if !chosen || !time.Now().Before(until) {
				return
			}
			lasts := until.Sub(lease.Spec.RenewTime.Time)
			seen, known := first[lease.UID]
			if !known {
				seen = observation{renewed: lease.Spec.RenewTime.Time, at: time.Now()}
				first[lease.UID] = seen
				options.Progress(fmt.Sprintf("Waiting up to %s to see whether the Lease %s/%s is still renewed",
					lasts, lease.Namespace, lease.Name))
			}
			if !seen.renewed.Equal(lease.Spec.RenewTime.Time) {
				reasons = append(reasons, fmt.Sprintf(
					"a Drover server is still at work: %s holds the Lease %s/%s (stop every replica)",
					*lease.Spec.HolderIdentity, lease.Namespace, lease.Name))
			}
			// The server's clock may be ahead of this one.
			waiting = waiting || time.Since(seen.at) < lasts
		})
		return !waiting || len(reasons) > 0, err
	})
	return reasons, err
}

// A probe finds a server that holds no Lease of Drover's: one with election off, or one inside a host.
type probe struct {
	*edit
	finalizer func(string) bool
}

// offerProbe takes the first object of each API that can lose its finalizer for a moment without harm.
func (p *plan) offerProbe(e *edit, finalizer func(string) bool) {
	if e.object.GetDeletionTimestamp() != nil || slices.ContainsFunc(p.probes, func(other probe) bool {
		return other.kind.Group == e.kind.Group
	}) {
		return
	}
	if alone := e.client.edit(e.kind, e.object); alone.dropFinalizers(finalizer) {
		p.probes = append(p.probes, probe{alone, finalizer})
	}
}

func (p probe) read(ctx context.Context) (metav1.Object, error) {
	return p.client.resource(p.kind, p.object.GetNamespace()).Get(ctx, p.object.GetName(), metav1.GetOptions{})
}

// probeForServer takes the finalizer off each probe, and refuses if it comes back.
func probeForServer(ctx context.Context, probes []probe, report *Report) (err error) {
	var sent []probe
	defer func() {
		for _, p := range sent {
			if err == nil {
				report.addChanges(p.edit)
			} else {
				err = errors.Join(err, p.restore(context.WithoutCancel(ctx)))
			}
		}
	}()
	for _, p := range probes {
		if err := p.run(ctx); apierrors.IsConflict(err) {
			return refusal(fmt.Sprintf(
				"%s has just been written, so a controller may still be at work (stop it, and detach again)", p.ref()))
		} else if err != nil {
			return fmt.Errorf("detaching %s: %w", p.ref(), err)
		}
		sent = append(sent, p)
	}
	deadline := time.Now().Add(probeTime)
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		over := len(sent) == 0 || time.Now().After(deadline)
		for _, p := range sent {
			stored, err := p.read(ctx)
			if err != nil {
				return false, fmt.Errorf("reading %s: %w", p.ref(), err)
			}
			if slices.ContainsFunc(stored.GetFinalizers(), p.finalizer) {
				return false, refusal(fmt.Sprintf("a Drover server is still at work: "+
					"it put the finalizer of %s back (stop it, or the host that embeds it)", p.ref()))
			}
		}
		return over, nil
	})
}

// restore puts the finalizer back where no server has, so that a refusal leaves everything as it was.
func (p probe) restore(ctx context.Context) error {
	stored, err := p.read(ctx)
	if err == nil && !slices.ContainsFunc(stored.GetFinalizers(), p.finalizer) {
		var patch mergePatch
		patch.Metadata.Finalizers = stored.GetFinalizers()
		for _, finalizer := range p.object.GetFinalizers() {
			if p.finalizer(finalizer) {
				patch.Metadata.Finalizers = append(patch.Metadata.Finalizers, finalizer)
			}
		}
		_, err = p.send(ctx, patch, stored.GetResourceVersion())
	}
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("%s is without its finalizer until a server starts: %w", p.ref(), err)
	}
	return nil
}
