package explain

import (
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

func TestCopyIsDeliveredOnlyOnceADeployerSaysSo(t *testing.T) {
	entry := preview.Copy{Ref: live.Ref{Kind: "Secret", Namespace: "shop", Name: "db"}}
	for name, test := range map[string]struct {
		status    fleet.BundleDeploymentStatus
		delivered bool
	}{
		"no report yet":       {},
		"reported without it": {status: fleet.BundleDeploymentStatus{ObservedGeneration: 1, AppliedDeploymentID: "earlier"}},
		"reported with it": {delivered: true, status: fleet.BundleDeploymentStatus{
			ObservedGeneration: 1, Copies: []fleet.HeldCopy{{Kind: "Secret", Namespace: "shop", Name: "db"}},
		}},
		"applied by Fleet": {delivered: true, status: fleet.BundleDeploymentStatus{AppliedDeploymentID: "current"}},
	} {
		bd := &fleet.BundleDeployment{Status: test.status}
		bd.Spec.Options.DefaultNamespace = "shop"
		bd.Spec.Options.DownstreamResources = []fleet.DownstreamResource{{Kind: "Secret", Name: "db"}}
		if got := describeCopy(entry, bd, []*fleet.BundleDeployment{bd}); got.Delivered != test.delivered {
			t.Errorf("%s: got %+v, want delivered=%t", name, got, test.delivered)
		}
	}
}
