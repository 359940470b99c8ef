package target

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestRemovalAwaitsOnlyGroupsThatCouldSelectTheCluster(t *testing.T) {
	cluster := &fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "one", Labels: map[string]string{"env": "prod"}}}
	empty := &fleet.ClusterGroup{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "empty"}}
	const customized = "spec: {targetRestrictions: [{clusterName: two}], targets: [{clusterGroup: gone}, {clusterName: two}]}\n"
	for text, want := range map[string][]string{
		"spec: {targets: [{clusterGroup: gone}]}":                                             {"gone"},
		"spec: {targets: [{clusterGroup: empty}]}":                                            nil,
		"spec: {targets: [{clusterGroup: gone, clusterName: two}]}":                           nil,
		"spec: {targets: [{clusterGroup: gone, doNotDeploy: true}]}":                          nil,
		"spec: {targets: [{clusterName: one, doNotDeploy: true}, {clusterGroup: gone}]}":      nil,
		"spec: {targetRestrictions: [{clusterGroup: gone}], targets: [{clusterGroup: also}]}": {"also", "gone"},
		customized: nil,
		customized + "status: {clusterGroups: [{namespace: ns, name: gone, selector: env=prod}]}": {"gone"},
		customized + "status: {clusterGroups: [{namespace: ns, name: gone, selector: env=dev}]}":  nil,
	} {
		var b fleet.Bundle
		if err := yaml.UnmarshalStrict([]byte(text), &b); err != nil {
			t.Fatal(err)
		}
		if got, held := RemovalAwaits(&b, cluster, []*fleet.ClusterGroup{empty}); !slices.Equal(got, want) || held != (want != nil) {
			t.Errorf("%s: got %v, %t; want %v", text, got, held, want)
		}
	}
}
