package deployer

import (
	"errors"
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

func TestAPauseReplacesOnlyTheFailureOfCopies(t *testing.T) {
	refused, quota, other := errors.New("refused"), errors.New("quota"), errors.New("no values")
	onlyCopies, both := copies.WriteFailure(refused), errors.Join(other, copies.WriteFailure(refused))
	for name, c := range map[string]struct {
		before, now error
		// fieldLost drops the newer fields from the stored status, and remembered keeps the deployer's memory.
		fieldLost, remembered bool
		want                  string
	}{
		"copies are mended":        {before: onlyCopies},
		"copies fail in a new way": {before: onlyCopies, now: quota, want: "delivering copies: quota"},
		"another failure stands":   {before: other, want: "no values"},
		"copies fail beside it":    {before: other, now: quota, want: "no values\ndelivering copies: quota"},
		"copies are mended next":   {before: both, want: "no values"},
		"the CRD lacks the field":  {before: both, fieldLost: true, remembered: true, want: "no values"},
		"an older Drover wrote it": {before: onlyCopies, fieldLost: true, now: refused, want: "delivering copies: refused"},
		"in other words than now":  {before: onlyCopies, fieldLost: true, now: quota, want: "delivering copies: quota"},
		"an old CRD loses no cause": {
			before: other, fieldLost: true, remembered: true, now: quota, want: "no values\ndelivering copies: quota",
		},
		"an unknown failure stands": {before: other, fieldLost: true, want: "no values"},
	} {
		bd, state := &fleet.BundleDeployment{Spec: fleet.BundleDeploymentSpec{Paused: true}}, &deploymentState{}
		first := newReport(bd, state)
		first.setDeployed(c.before)
		bd.Status = first.status
		if c.remembered {
			state.deployErrors, state.attemptedID = bd.Status.DeployErrors, "attempted"
		}
		if c.fieldLost {
			bd.Status.DeployErrors, bd.Status.BlockedBy = fleet.DeployErrors{}, nil
		}
		second := newReport(bd, state)
		second.setCopiesError(c.now)
		if got := status.Find(second.status.Conditions, fleet.ConditionDeployed).Message; got != c.want {
			t.Errorf("%s: Deployed says %q, want %q", name, got, c.want)
		}
	}
}
