package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const randomValues = `helm: {values: {password: "x${ randAlphaNum 32 }", since: "at ${ now }"}, templateValues: {id: "${ uuidv4 }"}}`

func drawnValue(t *testing.T, s *framework.Cluster, release, key string) string {
	t.Helper()
	data, err := s.ReadData("ConfigMap", release)
	framework.NoError(t, err)
	var values map[string]string
	framework.NoError(t, json.Unmarshal([]byte(data["values"]), &values))
	if len(values[key]) < 32 {
		t.Fatalf("the value %s is %q", key, values[key])
	}
	return values[key]
}

// replaceCluster deletes a Cluster, and restores it with another UID.
func replaceCluster(w *framework.Workspace, s *framework.Cluster, meanwhile func()) {
	w.T.Helper()
	saved := framework.Get[fleet.Cluster](w, s.Name)
	w.Delete(framework.FleetCluster, s.Name)
	w.Eventually(w.Absent(framework.FleetCluster, s.Name), w.In(s.ClusterNS).Absent("BundleDeployment", "random"))
	meanwhile()
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: " + s.Name + ", annotations: " + framework.ToJSON(saved.Annotations) +
		"}, spec: " + framework.ToJSON(saved.Spec) + "}")
}

func TestRandomValuesComeFromAKeyInASecret(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, c := w.Cluster("one"), framework.NewTerminal(w)
	file := func(values string) string {
		return helmOpFile("random", "{defaultNamespace: $NS, targets: [{clusterSelector: {}}], "+
			strings.Replace(values, "helm: {", "helm: {repo: $REPO, chart: app, version: 1.0.0, ", 1)+"}")
	}
	w.Apply(file(randomValues))
	w.Eventually(w.Ready("HelmOp", "random"))
	password, id := drawnValue(t, one, "random", "password"), drawnValue(t, one, "random", "id")

	// A call that is added before the others leaves their results alone.
	more := file(strings.Replace(randomValues, "values: {", `values: {admin: "x${ randAlphaNum 32 }", `, 1))
	for _, result := range []framework.CommandResult{
		c.Run(0, file(randomValues), "diff", "-f", "-"), c.Run(1, more, "diff", "-f", "-"),
		c.Run(0, more, "render", "-f", "-", "--cluster", "one"), c.Run(0, "", "explain", "helmop/random", "--cluster", "one"),
	} {
		result.MustNotSay(t, password[1:], id)
	}
	w.Apply(more)
	w.Eventually(one.Deployed("random", 2), w.Ready("HelmOp", "random"))
	if drawnValue(t, one, "random", "password") != password || drawnValue(t, one, "random", "admin") == password {
		t.Error("a new call has changed the password, or gives the same")
	}

	// A Cluster that is restored ahead of its key waits for it.
	var key corev1.Secret
	for _, secret := range framework.List[corev1.Secret](w) {
		if secret.Type == "drover.io/random-key" {
			key = secret
		}
	}
	if key.Name == "" {
		t.Fatal("no Secret holds a key")
	}
	replaceCluster(w, one, func() { w.Delete("Secret", key.Name) })
	w.Eventually(w.NotReady("HelmOp", "random", key.Name, "restore it"))
	w.Apply("{apiVersion: v1, kind: Secret, metadata: {name: " + key.Name + "}, type: drover.io/random-key, data: " + framework.ToJSON(key.Data) + "}")
	w.Eventually(w.Ready("HelmOp", "random"), w.In(one.ClusterNS).Ready("BundleDeployment", "random"))
	w.Now(one.Deployed("random", 2))

	w.Patch("HelmOp", "random", "metadata: {annotations: {drover.io/renew-random: '1'}}")
	w.Eventually(one.Deployed("random", 3))
	if drawnValue(t, one, "random", "password") == password || drawnValue(t, one, "random", "id") == id {
		t.Error("the values were not renewed")
	}
}
