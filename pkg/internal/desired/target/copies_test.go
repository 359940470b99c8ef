package target

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
)

func resolvedCopies(t *testing.T, top, ofTarget string) ([]fleet.DownstreamResource, error) {
	spec := decode[fleet.BundleSpec](t, "downstreamResources: ["+top+"]\n"+
		"targets: [{clusterName: edge, downstreamResources: ["+ofTarget+"]}]")
	written := spec.DeepCopy()
	out, err := Resolve(spec, edge(t), nil)
	if diff := cmp.Diff(written, spec); diff != "" {
		t.Errorf("the spec was changed: %s", diff)
	}
	return out.Options.DownstreamResources, err
}

func TestCopiesAreResolvedForTheCluster(t *testing.T) {
	for name, c := range map[string]struct{ top, ofTarget, want string }{
		"plain entries stay as written": {
			`{kind: secret, name: A}, {kind: secret, name: A}`, ``, `{kind: secret, name: A}, {kind: secret, name: A}`},
		"a name is a template": {
			`{name: "db-${ .ClusterName }-${ .ClusterLabels.env }-${ .ClusterValues.replicas }", as: db}`, ``,
			`{name: db-edge-prod-3, as: db}`},
		"as may repeat the name": {`{name: "${ .ClusterName }", as: edge}`, ``, `{name: edge}`},
		"keys are a set":         {`{name: db, keys: [b, a, b]}`, ``, `{name: db, keys: [a, b]}`},
		"one source twice":       {`{name: db}`, `{name: db, as: user, keys: [a]}`, `{name: db}, {name: db, as: user, keys: [a]}`},
		"a target replaces the source": {
			`{name: db, keys: [a]}, {name: ca}`, `{name: db-prod, as: db}`, `{name: db-prod, as: db}, {name: ca}`},
		"a target replaces the keys": {`{name: db, keys: [a]}`, `{name: db, keys: [b]}`, `{name: db, keys: [b]}`},
	} {
		got, err := resolvedCopies(t, c.top, c.ofTarget)
		if diff := cmp.Diff(*decode[[]fleet.DownstreamResource](t, "["+c.want+"]"), got); diff != "" || err != nil {
			t.Errorf("%s: %v %s", name, err, diff)
		}
	}
}

func TestCopiesThatCannotBeResolved(t *testing.T) {
	for entries, want := range map[string]string{
		`{name: "db-${ .ClusterName"}`:                      "name",
		`{name: "db-${ .ClusterLabels.region }"}`:           "region",
		`{name: "db-${ index .ClusterLabels \"region\" }"}`: "not a name",
		`{name: "${ .ClusterNamespace }/db"}`:               `gives "ws/db", which is not a name`,
		`{name: "db-${ randAlpha 4 | lower }"}`:             "random",
		`{name: db, as: "${ .ClusterName }"}`:               "cannot be a template",
		`{name: db, keys: []}`:                              "keys is empty",
		`{name: db, keys: ["a,b"]}`:                         "not a key",
		`{name: db, keys: [""]}`:                            "not a key",
		`{name: a, as: db}, {name: b, as: db}`:              "clash",
		`{name: db}, {name: db, keys: [a]}`:                 "clash",
		`{name: "${ .ClusterName }"}, {name: db, as: edge}`: "clash",
	} {
		for _, lists := range [][2]string{{entries, ""}, {"", entries}} {
			_, err := resolvedCopies(t, lists[0], lists[1])
			if !fault.IsPermanent(err) || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", lists, err, want)
			}
		}
	}
}
