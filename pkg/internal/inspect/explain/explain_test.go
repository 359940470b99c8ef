package explain

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

func TestWhatHoldsAReleaseIsNamed(t *testing.T) {
	meta := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "shop", Name: name} }
	everywhere := fleet.ClusterMatcher{ClusterSelector: &metav1.LabelSelector{}}
	frozen := &fleet.Cluster{ObjectMeta: meta("edge")}
	frozen.Annotations = map[string]string{fleet.AnnotationFreeze: "incident 42"}
	// A Schedule that cannot be read opens no window, whatever the time is.
	closed := &fleet.Schedule{ObjectMeta: meta("nights"), Spec: fleet.ScheduleSpec{Schedule: "never", Duration: "1h"}}
	closed.Spec.Targets.Clusters = []fleet.Selection{{ClusterMatcher: everywhere}}
	held := &fleet.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: "inbox", Name: "web"}}
	held.Labels = map[string]string{
		fleet.LabelBundleNamespace: "shop", fleet.LabelBundleName: "web",
		fleet.LabelClusterNamespace: "shop", fleet.LabelCluster: "edge",
	}
	held.Spec.Hold = &fleet.Hold{Reason: fleet.HoldFrozen, By: "ClusterGroup shop/prod"}

	for want, cause := range map[string]metav1.Object{
		"writes to be allowed again: Cluster shop/edge is frozen (incident 42), " +
			"until: drover unfreeze -n shop cluster/edge": frozen,
		"writes to be allowed again: Schedule shop/nights opens no window": closed,
		"is held back, because ClusterGroup shop/prod is frozen":           held,
	} {
		view, bundle := live.NewView(t.Context(), nil), &fleet.Bundle{ObjectMeta: meta("web")}
		bundle.Spec.Targets = []fleet.BundleTarget{{ClusterMatcher: everywhere}}
		view.Put(bundle)
		view.Put(&fleet.Cluster{ObjectMeta: meta("edge")})
		view.Put(cause)
		report, err := Object(preview.New(view, view), bundle, "edge")
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(report.Cases[0].WaitingFor, "\n"); !strings.Contains(got, want) {
			t.Errorf("%q is missing in:\n%s", want, got)
		}
	}
}

func TestADependencyWithoutARevisionIsPending(t *testing.T) {
	db := &fleet.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Name: "db", Labels: map[string]string{fleet.LabelBundleName: "db"}}}
	for accepted, want := range map[fleet.BundleState]string{
		fleet.Pending: "", fleet.NotReady: "its dependency db, which is Pending on this cluster",
	} {
		web := &fleet.BundleDeployment{}
		web.Spec.DependsOn = []fleet.BundleRef{{Name: "db", AcceptedStates: []fleet.BundleState{accepted}}}
		if got := strings.Join(unmetDependencies(web, []*fleet.BundleDeployment{db}), "; "); got != want {
			t.Errorf("where %s is accepted: got %q, want %q", accepted, got, want)
		}
	}
}
