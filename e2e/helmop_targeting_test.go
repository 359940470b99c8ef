package e2e

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestTargetsFirstMatchAndDoNotDeploy(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one", "env=dev"), w.Cluster("two", "env=prod")
	w.HelmOp("web", `
labels: {team: a}
helm: {values: {a: top, b: top}}
targets:
  - {clusterSelector: {matchLabels: {skip: "yes"}}, doNotDeploy: true}
  - {clusterSelector: {matchLabels: {env: dev}}, helm: {values: {b: dev}}}
  - {clusterSelector: {}, helm: {values: {c: all}}}`)
	w.Eventually(w.Ready("HelmOp", "web"), one.Values("web", "{a: top, b: dev}"), two.Values("web", "{a: top, b: top, c: all}"))
	w.Now(w.Field("Bundle", "web", ".spec.targets[*].name", "target000 target001 target002"))
	labelled := framework.List[fleet.BundleDeployment](w.In(one.ClusterNS), "team=a", "fleet.cattle.io/fleet-helm-name=web", "fleet.cattle.io/bundle-name=web",
		"fleet.cattle.io/bundle-namespace=$NS", "fleet.cattle.io/cluster=one", "fleet.cattle.io/cluster-namespace=$NS", "fleet.cattle.io/managed=true")
	if len(labelled) != 1 || labelled[0].Spec.Options.Helm.Values != nil || labelled[0].Spec.StagedOptions.Helm.Values != nil {
		t.Errorf("want one deployment with Fleet's labels and no values, got %s", framework.ToJSON(labelled))
	}

	w.Label(one, "skip=yes")
	w.Label(two, "env=dev")
	w.Eventually(nothingLeft(w, one), two.Values("web", "{a: top, b: dev}"), w.Ready("HelmOp", "web"), w.Field("HelmOp", "web", ".status.display.readyBundleDeployments", "1/1"))
}

func TestTargetRestrictionsAndAllMatches(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one", "env=dev", "gpu=yes"), w.Cluster("two", "gpu=yes")
	const spec = `
targetRestrictions: [{clusterSelector: {matchLabels: {env: dev}}}]
targets:
  - {clusterSelector: {matchLabels: {env: dev}}, helm: {values: {dev: 1}}}
  - {clusterSelector: {matchLabels: {gpu: "yes"}}, helm: {values: {gpu: 1}}}
  - {clusterSelector: {}, helm: {values: {base: 1}}}
`
	w.HelmOp("web", spec)
	w.Eventually(w.Ready("HelmOp", "web"), one.Values("web", "{dev: 1}"))
	w.HelmOp("web", spec+"targetCustomizationMode: AllMatches")
	w.Eventually(w.Ready("HelmOp", "web"), one.Values("web", "{base: 1, dev: 1, gpu: 1}"))
	w.Now(two.NoRelease("web"))
}

func TestTargetsFollowClusterGroups(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one", "env=dev"), w.Cluster("two", "env=prod")
	w.HelmOp("web", "targets: null")
	w.Eventually(w.Ready("HelmOp", "web"), w.Condition("HelmOp", "web", "TargetsMatched", "False", "no ClusterGroup default"), w.Event("HelmOp", "web", "no cluster"))

	w.ClusterGroup("default", "{matchLabels: {env: dev}}")
	w.Eventually(one.Deployed("web", 1), w.LacksCondition("HelmOp", "web", "TargetsMatched"))
	w.ClusterGroup("default", "{matchLabels: {env: prod}}")
	w.Eventually(one.NoRelease("web"), two.Deployed("web", 1), w.Ready("HelmOp", "web"))

	// A selector that cannot be read is not an empty one.
	w.ClusterGroup("default", "{matchExpressions: [{key: env, operator: Sometimes}]}")
	w.Eventually(w.NotReady("HelmOp", "web", "ClusterGroup default", "Sometimes"), w.Condition("ClusterGroup", "default", "Processed", "False", "Sometimes"))
	w.Consistently(two.Deployed("web", 1))
}

func TestNamespaceMappingReachesOtherWorkspaces(t *testing.T) {
	w := framework.NewWorkspace(t)
	other := w.Another()
	one, two := other.Cluster("one"), other.Cluster("two")
	w.Set("OTHER", other.NS)
	other.HelmOp("web", "helm: {values: {from: own}}")
	other.Eventually(other.Ready("HelmOp", "web"))
	w.HelmOp("web", "{labels: {shared: 'yes'}, helm: {values: {from: guest}}, defaultNamespace: $OTHER}")
	guest := fmt.Sprintf("web-%.6x", sha256.Sum256([]byte(w.NS)))
	w.Eventually(w.Condition("HelmOp", "web", "TargetsMatched", "False"))

	w.Apply(`
apiVersion: fleet.cattle.io/v1alpha1
kind: BundleNamespaceMapping
metadata: {name: share}
bundleSelector: {matchLabels: {shared: "yes"}}
namespaceSelector: {matchLabels: {open-to: $NS}}`)
	w.Patch("Namespace", "$OTHER", "metadata: {labels: {open-to: $NS}}")
	w.Eventually(w.Ready("HelmOp", "web"), haveValues(guest, "{from: guest}", one, two))
	w.Now(haveValues("web", "{from: own}", one, two))

	// The releases keep their names when the Bundles reach a re-created Cluster in the other order.
	other.Delete("Cluster", "one")
	other.Eventually(other.Absent("Cluster", "one"), other.Absent("Namespace", one.ClusterNS))
	other.HelmOp("web", "{helm: {values: {from: own}}, targets: [{clusterName: two}]}")
	other.Eventually(other.Ready("HelmOp", "web"))
	one = other.ClusterOn(one.API, "one")
	inbox := other.In(one.ClusterNS)
	w.Eventually(inbox.Field("BundleDeployment", "web", ".status.release", other.NS+"/"+guest+":1"))
	other.HelmOp("web", "helm: {values: {from: own}}")
	w.Eventually(inbox.Field("BundleDeployment", fmt.Sprintf("web-%.6x", sha256.Sum256([]byte(other.NS))), ".status.release", other.NS+"/web:1"),
		other.Ready("HelmOp", "web"), w.Ready("HelmOp", "web"))

	// A workspace that has its label from the start gets its first Cluster later.
	w.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-late, labels: {open-to: $NS}}}")
	late := w.In("$NS-late")
	late.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: edge}, spec: {clientID: edge}}")
	w.Eventually(w.Field("HelmOp", "web", ".status.summary.desiredReady", "3"))
	late.Delete(framework.FleetCluster, "edge")
	w.Eventually(late.Absent(framework.FleetCluster, "edge"))

	w.Delete("BundleNamespaceMapping", "share")
	w.Eventually(one.NoRelease(guest), two.NoRelease(guest))
	w.Now(one.Deployed("web", 1), two.Deployed("web", 1), other.Ready("HelmOp", "web"))
}

func TestPlainBundleIsDeployedAndItsContentCollected(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	bundle := func(value string) string {
		w.Apply(`
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata: {name: files}
spec:
  defaultNamespace: $NS
  targets: [{clusterSelector: {}}]
  resources: [{name: map.yaml, content: '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "map"}, "data": {"key": "$NS-` + value + `"}}'}]`)
		w.Eventually(w.Ready("Bundle", "files"), one.Data("ConfigMap", "map", "key", "$NS-"+value), two.Data("ConfigMap", "map", "key", "$NS-"+value))
		return w.In(one.ClusterNS).Meta("BundleDeployment", "files").Labels[fleet.LabelContent]
	}
	first, second := bundle("first"), bundle("second")
	// The history needs the first one.
	w.Now(w.Exists("Content", first), w.Exists("Content", second))
	uid := w.UID("Content", second)
	w.Delete("Content", second)
	w.Eventually(framework.Matches(w, second, func(c *fleet.Content) error {
		return framework.Expect(c.UID != uid, "the Content is not written again")
	}))

	long := strings.Repeat("x", 64)
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: " + long + "}, spec: {targets: [{clusterSelector: {}}]}}")
	w.Eventually(w.NotReady("Bundle", long, "give the Bundle a shorter one"))
	w.Delete("Bundle", long)
	w.Eventually(w.Absent("Bundle", long))

	// Content in a registry leaves resources empty, which must not be deployed.
	w.Patch("Bundle", "files", "spec: {resources: null, contentsId: s-0123}")
	w.Eventually(w.NotReady("Bundle", "files", "contentsId"), w.Event("Bundle", "files", "contentsId"))
	w.Consistently(one.Exists("ConfigMap", "map"), w.Exists("Content", second))

	w.Delete("Bundle", "files")
	w.Eventually(w.Absent("Bundle", "files"), w.Absent("Content", first), w.Absent("Content", second), nothingLeft(w, one), nothingLeft(w, two))
}

func TestHelmOpThatIsNotAccepted(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: taken}, spec: {paused: true}}")
	cases := map[string][2]string{
		"taken":   {"", "is not this HelmOp's"},
		"oci":     {"helm: {repo: null, chart: 'oci://example.invalid/app'}", "put it in helm.repo"},
		"path":    {"helm: {repo: null, chart: /etc, version: null}", "never from a path"},
		"nothing": {"helm: null", "no chart"},
		"version": {"helm: {version: newest}", "newest"},
		"labels":  {"labels: {'a b': c}", "spec.labels"},
	}
	for name, c := range cases {
		w.HelmOp(name, c[0])
	}
	for name, c := range cases {
		w.Eventually(w.Condition("HelmOp", name, "Accepted", "False", c[1]), w.NotReady("HelmOp", name, c[1]), w.Event("HelmOp", name, "Warning", c[1]),
			w.Field("HelmOp", name, ".status.summary.errApplied", "1"))
	}
	w.Now(w.Field("Bundle", "taken", ".spec.paused", "true"), nothingLeft(w, one))

	w.Delete("Bundle", "taken")
	w.HelmOp("version", "")
	w.Eventually(w.Ready("HelmOp", "taken"), w.Ready("HelmOp", "version"), w.Silent("HelmOp", "version", "newest"))
	w.HelmOp("version", "{paused: true, helm: {version: newest}}")
	w.Eventually(w.NotReady("HelmOp", "version", "newest"), w.Field("Bundle", "version", ".spec.paused", "true"))
	w.Consistently(one.Deployed("version", 1))
	w.HelmOp("version", "")
	w.Eventually(w.Ready("HelmOp", "version"), w.Field("Bundle", "version", ".spec.paused", ""))
}

func TestUnsupportedFieldsAreReported(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Cluster("one")
	w.HelmOp("web", "{resources: [{name: a.yaml}], kustomize: {dir: base}}")
	w.Eventually(w.Ready("HelmOp", "web"), w.Condition("HelmOp", "web", "Unsupported", "True", "resources", "kustomize.dir"), w.Event("HelmOp", "web", "kustomize.dir"))
	w.HelmOp("web", "")
	w.Eventually(w.Ready("HelmOp", "web"), w.LacksCondition("HelmOp", "web", "Unsupported"))
}
