package registration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

func TestStatusRestoresOnlyTheClaimThatHasAnAccount(t *testing.T) {
	cluster := func(annotation, reported string) *fleet.Cluster {
		c := &fleet.Cluster{}
		c.Namespace, c.Name, c.Status.Agent.Registration = "workspace", "edge", reported
		if annotation != "" {
			c.Annotations = map[string]string{fleet.AnnotationRegistration: annotation}
		}
		return c
	}
	live := map[applyset.Key]applyset.Object{agentAccount(cluster("joined", "")).key("ServiceAccount"): &corev1.ServiceAccount{}}
	for name, c := range map[string]struct{ annotation, reported, want string }{
		"replaced":                  {"", "joined", "joined"},
		"the status names another":  {"", "other", ""},
		"never joined":              {"", "", ""},
		"a successor has the claim": {"successor", "joined", ""},
	} {
		got := ""
		if restored := withLostClaim(cluster(c.annotation, c.reported), live); restored != nil {
			got = claimOf(restored)
		}
		if got != c.want {
			t.Errorf("%s: the claim becomes %q, want %q", name, got, c.want)
		}
	}
}
