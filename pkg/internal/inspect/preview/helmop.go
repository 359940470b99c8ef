package preview

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"helm.sh/helm/v3/pkg/chart"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// indexAge makes one reading of an index serve a whole command.
const indexAge = time.Hour

// SourceError is a failure to ask a chart repository or a Git server.
type SourceError struct{ error }

func (e SourceError) Unwrap() error { return e.error }

// HelmOp returns the Bundle that the server writes for op.
func (p *Previewer) HelmOp(op *fleet.HelmOp) (*Bundle, error) {
	stored, err := live.Get[fleet.Bundle](p.Base, op.Namespace, op.Name)
	if err != nil {
		return nil, err
	}
	if earlier := p.rolledBackHelmOp(op, stored); earlier != nil {
		return p.Bundle(earlier)
	}
	in, err := desired.ReadHelmOp(p.View.Reader(), op, stored)
	in.Verification, _ = readableKeys(p.View, in.Verification)
	if err = cmp.Or(err, in.Verification.Err); err != nil {
		return nil, err
	}
	if stored != nil && stored.Spec.HelmOpOptions == nil {
		return nil, desired.BundleNameTaken(op)
	}
	if len(in.Ranges) > 0 {
		in.Login, in.LoginErr = chartLogin(p.View, op.Namespace, in.Op.Spec.HelmSecretName)
		versions := map[string]desired.Pin{}
		if in.Pins.Spec == in.SpecDigest {
			// Until the spec is edited, the server asks only for the versions that it lacks.
			maps.Copy(versions, in.Pins.Versions)
		}
		in.LookupErr = p.charts.ResolveRanges(p.View.Context(), in, time.Now().Add(-indexAge), versions)
		in.Pins.Add(in.SpecDigest, versions)
	}
	bundle, err := desired.BundleFor(in)
	if err != nil {
		return nil, SourceError{err}
	}
	b, err := p.Bundle(bundle)
	if err != nil {
		return nil, err
	}
	b.lookupErr = in.LookupErr
	return b, nil
}

// chartLogin is desired.ReadChartLogin, except that without a cluster a missing Secret means no login.
func chartLogin(view *live.View, namespace, name string) (map[string][]byte, error) {
	login, err := desired.ReadChartLogin(view.Reader(), namespace, name)
	if fault.IsWaiting(err) && view.Offline() {
		return desired.ReadChartLogin(view.Reader(), namespace, "")
	}
	return login, err
}

// download fetches a chart as the deployers of a Bundle in that namespace would.
func (p *Previewer) download(
	ctx context.Context, namespace string, options fleet.BundleHelmOptions, ref chartref.Ref,
	digests fleet.ChartDigests,
) (*chart.Chart, error) {
	login, err := chartLogin(p.View, namespace, options.SecretName)
	if err != nil {
		return nil, err
	}
	rules, err := desired.ReadRules(p.View.Reader(), namespace)
	if err != nil {
		return nil, err
	}
	options.AllowedRepoPatterns = rules.ChartRepoPatterns()
	access, err := deployer.ChartAccess(&options, login, ref)
	if err != nil {
		return nil, err
	}
	access.Digests, access.Workspace = digests, namespace
	loaded, err := p.charts.Load(ctx, ref, access)
	if err != nil && p.View.Offline() && options.SecretName != "" {
		err = fmt.Errorf("%w; without a cluster, Secret %s is used only if -f gives it", err, options.SecretName)
	}
	return loaded, err
}
