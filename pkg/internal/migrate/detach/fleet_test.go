package detach

import (
	"strings"
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestCopiesThatFleetCannotMakeAreNamed(t *testing.T) {
	for _, c := range []struct {
		entry fleet.DownstreamResource
		warns bool
	}{
		{fleet.DownstreamResource{Name: "db", As: "db"}, false},
		{fleet.DownstreamResource{Name: "db", As: "login"}, true},
		{fleet.DownstreamResource{Name: "db", Keys: []string{"user"}}, true},
		{fleet.DownstreamResource{Name: "db-${ .ClusterName }"}, true},
	} {
		bundle := &fleet.Bundle{Spec: fleet.BundleSpec{Targets: make([]fleet.BundleTarget, 1)}}
		bundle.Name, bundle.Finalizers = "web", []string{fleet.Finalizer}
		bundle.Spec.Targets[0].DownstreamResources = []fleet.DownstreamResource{c.entry}
		var p plan
		p.addBundle(client{}, bundle)
		if got := strings.Join(p.warnings, "\n"); strings.Contains(got, "downstreamResources") != c.warns {
			t.Errorf("%+v: the warnings are %q", c.entry, got)
		}
	}
}
