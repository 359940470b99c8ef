package target

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestARollbackTargetsWhatEitherSpecDoes(t *testing.T) {
	var earlier, present fleet.BundleSpec
	for spec, text := range map[*fleet.BundleSpec]string{
		&earlier: `{helm: {version: "1"}, targets: [{name: a, clusterName: dropped}, {name: b, clusterName: before, defaultNamespace: b1}]}`,
		&present: `{helm: {version: "2"}, targets: [{name: b, clusterName: widened, defaultNamespace: b2}, {name: c, clusterName: added, defaultNamespace: c2}]}`,
	} {
		if err := yaml.UnmarshalStrict([]byte(text), spec); err != nil {
			t.Fatal(err)
		}
	}
	resolver := NewRollbackResolver(&earlier, &present)
	for name, want := range map[string]string{"dropped": "1 ", "before": "1 b1", "widened": "1 b1", "added": "1 c2", "other": ""} {
		out, err := resolver.Resolve(&fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil)
		var got string
		if out.Deploy {
			got = out.Options.Helm.Version + " " + out.Options.DefaultNamespace
		}
		if out.Dropped != (name == "dropped" || name == "before") {
			t.Errorf("cluster %s counts as dropped: %v", name, out.Dropped)
		}
		if err != nil || got != want {
			t.Errorf("cluster %s gets %q (%v), want %q", name, got, err, want)
		}
	}
}
