package action

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/inspect/inventory"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

func TestDrainListsReleasesInTheOrderOfTheirRemoval(t *testing.T) {
	selecting := func(key, value string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
	}
	for name, c := range map[string]struct {
		entry fleet.BundleRef
		// workspace is that of db, and is empty for the one that web is in.
		workspace, first string
	}{
		"by name":                       {fleet.BundleRef{Name: "db"}, "", "web"},
		"by a label of the deployment":  {fleet.BundleRef{Selector: selecting(fleet.LabelBundleName, "db")}, "", "web"},
		"by a label across workspaces":  {fleet.BundleRef{Selector: selecting(fleet.LabelBundleName, "db")}, "other", "web"},
		"by a name across workspaces":   {fleet.BundleRef{Name: "db"}, "other", "db"},
		"by a name and a missing label": {fleet.BundleRef{Name: "db", Selector: selecting("tier", "data")}, "", "db"},
	} {
		var releases []inventory.Installed
		deployments := map[live.Ref]*fleet.BundleDeployment{}
		for _, b := range []*fleet.Bundle{
			{ObjectMeta: metav1.ObjectMeta{Namespace: c.workspace, Name: "db"}},
			{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: fleet.BundleSpec{DependsOn: []fleet.BundleRef{c.entry}}},
		} {
			releases = append(releases, inventory.Installed{Bundle: live.RefOf(b)})
			deployments[live.RefOf(b)] = desired.Outline(b, &fleet.Cluster{})
		}
		if got := dependantsFirst(releases, deployments)[0].Bundle.Name; got != c.first {
			t.Errorf("%s: %s comes first, want %s", name, got, c.first)
		}
	}
}
