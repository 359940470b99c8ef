package copies

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
)

// deployments is an Inbox in which nothing is staged.
type deployments []*fleet.BundleDeployment

func (d deployments) Deployments() []*fleet.BundleDeployment  { return d }
func (deployments) Deployment(string) *fleet.BundleDeployment { return nil }
func (deployments) Secret(string) *corev1.Secret              { return nil }
func (deployments) ConfigMap(string) *corev1.ConfigMap        { return nil }

func secret(name string, keys ...string) desired.CopySource {
	return desired.SourceOfEntry("team", fleet.DownstreamResource{Kind: "Secret", Name: name, Keys: keys})
}

func TestAnOrphansCopyKeepsItsLabelUntilADeploymentListsIt(t *testing.T) {
	for listed, want := range map[string]string{"other": "orphan", "login": "neighbour"} {
		neighbour := &fleet.BundleDeployment{}
		neighbour.Spec.Options.DownstreamResources = []fleet.DownstreamResource{{Kind: "Secret", Name: listed}}
		member, _ := declare(&Options{Inbox: deployments{neighbour}}, request{}, destination{
			ID: ID{"Secret", "login"}, namespace: neighbour.Spec.Options.ReleaseNamespace(),
			claimants: []claimant{{deployment: nobody}, {deployment: "neighbour", claimedCopy: claimedCopy{wanted: secret("login")}}},
			live: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
				Labels:      map[string]string{fleet.LabelFleetCopy: "orphan"},
				Annotations: map[string]string{desired.AnnotationCopySource: "team/login"},
			}},
		})
		if got := member.Object.GetLabels()[fleet.LabelFleetCopy]; got != want {
			t.Errorf("with %s listed, the copy is labelled %q, want %q", listed, got, want)
		}
	}
}
