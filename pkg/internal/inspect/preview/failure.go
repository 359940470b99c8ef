package preview

import (
	"context"
	"errors"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/release"
)

// UncertainError is a failure to render that the target cluster may not have, since
// inputs that only it has were left out.
type UncertainError struct {
	Cause   error
	Unknown []string
}

func (e *UncertainError) Error() string {
	return e.Cause.Error() + "\nIt may render on the cluster: " + strings.Join(e.Unknown, "; ")
}

// describeFailure returns what may be said of a chart that was loaded and did not render.
func (r *Release) describeFailure(ctx context.Context, err error, d release.Desired, kubeVersion string, loaded *chart.Chart) error {
	// Helm has no type for a template that does not parse, which no input mends.
	malformed := strings.HasPrefix(err.Error(), "parse error ")
	if isolate.IsStopped(err) {
		return err
	}
	if d.Secrets = redact.FromTree(values.SecretPart(r.Layers)); len(d.Secrets) > 0 {
		// Told of the secret values, the engine words the failure as it does for a condition.
		if _, err = render(ctx, d, kubeVersion); err == nil {
			err = errors.New("the chart does not always render: " + redact.Withheld)
		}
		err = errors.New(strings.ReplaceAll(err.Error(), redact.Mask, manifest.Hidden))
	}
	unknown := slices.Clip(r.Unknown)
	if uses(loaded, d.Values, callsLookup) {
		unknown = append(unknown, lookupNote)
	}
	if malformed || len(unknown) == 0 {
		return err
	}
	return &UncertainError{Cause: err, Unknown: unknown}
}
