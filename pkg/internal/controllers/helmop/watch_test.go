package helmop

import (
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestOnlyAPolicysDefaultLoginConcernsEveryHelmOp(t *testing.T) {
	policies := []*fleet.Policy{
		{},
		{HelmOp: &fleet.HelmOpPolicy{DefaultHelmSecretName: "default", AllowedHelmSecretNames: []string{"allowed"}}},
	}
	for secret, want := range map[string]bool{"default": true, "allowed": false} {
		if got := isDefaultLogin(policies, secret); got != want {
			t.Errorf("Secret %s: got %t", secret, got)
		}
	}
}
