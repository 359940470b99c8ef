package desired

import (
	"encoding/json"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

func chartFrom(repo string) fleet.BundleDeploymentOptions {
	return fleet.BundleDeploymentOptions{Helm: &fleet.HelmOptions{Repo: repo, Chart: "web", Version: "1.0.0"}}
}

func TestALoginGoesOnlyWithItsOwnChart(t *testing.T) {
	cluster, b := &fleet.Cluster{}, &fleet.Bundle{}
	cluster.Name = "one"
	b.Spec.BundleDeploymentOptions, b.Spec.HelmOpOptions = chartFrom("https://new.example"), &fleet.BundleHelmOptions{}
	b.Spec.Helm.Values = &apiextensionsv1.JSON{Raw: []byte(`{"a":1}`)}
	b.Spec.Targets = []fleet.BundleTarget{{ClusterMatcher: fleet.ClusterMatcher{ClusterName: "one"}}}
	in := &BundleInputs{Spec: &b.Spec, Resolver: target.NewResolver(&b.Spec)}
	d, _ := DeploymentFor(b, in, nil, ClusterInputs{Cluster: cluster})
	if d.Err != nil {
		t.Fatal(d.Err)
	}
	access := func(user string) ChartAccess {
		return ChartAccess{Download: &fleet.BundleHelmOptions{}, Login: map[string][]byte{"username": []byte(user)}}
	}
	old := Revision{ID: ":v1:old", Options: chartFrom("https://old.example")}
	stored := &fleet.BundleDeployment{Spec: fleet.BundleDeploymentSpec{DeploymentID: old.ID, Options: old.Options}}

	for name, test := range map[string]struct {
		step       RolloutStep
		runs, user string
	}{
		"staged":      {RolloutStep{}, old.ID, ""},
		"released":    {RolloutStep{Release: true}, d.Revision.ID, "new"},
		"rolled back": {RolloutStep{Release: true, Restore: &Fallback{old, access("old")}}, old.ID, "old"},
	} {
		step := test.step
		step.Cluster, step.Name, step.Stored, step.Access = cluster, "web", stored, new(access("new"))
		bd, secrets := d.Objects(b, in, step)
		var user string
		isLogin := func(secret *corev1.Secret) bool { return secret.Name == naming.AccessSecret("web") }
		if i := slices.IndexFunc(secrets, isLogin); i >= 0 {
			user = string(secrets[i].Data["username"])
		}
		if bd.Spec.DeploymentID != test.runs || bd.Spec.StagedDeploymentID != d.Revision.ID || user != test.user {
			t.Errorf("%s: runs %s as %q, with %s staged", name, bd.Spec.DeploymentID, user, bd.Spec.StagedDeploymentID)
		}
		if bd.Spec.Options.Helm.Values != nil || bd.Spec.StagedOptions.Helm.Values != nil {
			t.Errorf("%s: the values are in the deployment", name)
		}
	}
}

func TestTheStoredFormOfAFallback(t *testing.T) {
	const stored = `{"id":"i","options":{},"values":"dg==","salt":"cw==","valuesHash":"h",` +
		`"download":{"helmOpSecretName":"n"},"access":{"username":"dQ=="}}`
	var fallback Fallback
	if err := json.Unmarshal([]byte(stored), &fallback); err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(fallback); string(again) != stored {
		t.Errorf("got %s", again)
	}
}
