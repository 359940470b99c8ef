package deployer

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// folder is a deployment of one repository that has yet to be upgraded.
func folder(name, release, retiring, successors string) *fleet.BundleDeployment {
	options := fleet.BundleDeploymentOptions{Helm: &fleet.HelmOptions{ReleaseName: release}}
	return &fleet.BundleDeployment{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{fleet.LabelRepo: "shop"},
			Annotations: map[string]string{fleet.AnnotationRetiring: retiring, fleet.AnnotationSuccessors: successors},
		},
		Spec: fleet.BundleDeploymentSpec{DeploymentID: "new", StagedDeploymentID: "new", Options: options, StagedOptions: options},
	}
}

func TestWhoMayTakeFromADonor(t *testing.T) {
	for name, c := range map[string]struct {
		donor *fleet.BundleDeployment
		want  bool
	}{
		"it is not marked":       {folder("a", "r", "", ""), false},
		"it goes":                {folder("a", "r", "true", "c:1"), true},
		"it gives to this one":   {folder("a", "other", "partly", "b:1"), true},
		"it gives to another":    {folder("a", "other", "partly", "c:1"), false},
		"it keeps the same name": {folder("a", "r", "partly", "b:1"), false},
	} {
		if got := mayTakeFrom(c.donor, folder("b", "r", "", "")); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAReadyDonorHoldsNoDependentUp(t *testing.T) {
	middle := folder("m", "", "", "")
	middle.Spec.DependsOn = []fleet.BundleRef{{Name: "d"}}
	for _, c := range []struct {
		retiring     string
		ready, waits bool
	}{{"partly", true, false}, {"partly", false, true}, {"", true, true}} {
		donor := folder("d", "", c.retiring, "t:2")
		donor.Status.Ready = c.ready
		if reasons, err := UnmetDependencies(middle, []*fleet.BundleDeployment{donor, middle}); err != nil || (len(reasons) > 0) != c.waits {
			t.Errorf("%+v: got %v, %v", c, reasons, err)
		}
	}
}

func TestAMarkWakesSuccessors(t *testing.T) {
	plain, marked := folder("a", "", "", ""), folder("a", "", "partly", "b:1")
	if !offerChanged(plain, marked) || !offerChanged(nil, marked) || !offerChanged(marked, folder("a", "", "partly", "c:1")) {
		t.Error("a new mark wakes nobody")
	}
	if offerChanged(marked, marked) || offerChanged(nil, plain) || offerChanged(marked, nil) {
		t.Error("the others are woken without a new mark")
	}
}
