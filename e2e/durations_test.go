package e2e

import (
	"fmt"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/drover-io/drover/e2e/framework"
)

// durationFields are objects with a %q for each duration that the CRDs have.
var durationFields = []string{
	"kind: HelmOp, spec: {pollingInterval: %q}",
	"kind: GitRepo, spec: {repo: 'https://example.invalid/a', pollingInterval: %q}",
	"kind: GitRepo, spec: {repo: 'https://example.invalid/a', imageScanInterval: %q}",
	"kind: ClusterRegistrationToken, spec: {ttl: %q}",
	"kind: Schedule, spec: {schedule: '* * * * *', duration: %q}",
}

func TestDurationsAreCheckedAtAdmission(t *testing.T) {
	w := framework.NewWorkspace(t)
	for _, field := range durationFields {
		var good, bad []string
		for i, text := range []string{"0", "1h30m", "1.5s", "300µs"} {
			good = append(good, durationObject(field, fmt.Sprint("good", i), text))
		}
		texts := []string{"1d", "1w", "15", "5 m", "", "9999999999h"}
		for i, text := range texts {
			bad = append(bad, durationObject(field, fmt.Sprint("bad", i), text))
		}
		create := w.Kubectl("create", "--dry-run=server", "-n", "$NS", "-f", "-")
		create.Stdin = strings.Join(append(good, bad...), "\n---\n")
		result := create.Run()
		if strings.Count(result.Stdout, "/good") != len(good) || strings.Contains(result.Stdout, "/bad") ||
			strings.Count(result.Stderr, "write a day as 24h") != len(texts) {
			t.Errorf("%s: got %+v", field, result)
		}
	}
}

func durationObject(field, name, text string) string {
	return fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, metadata: {name: %s}, %s}", name, fmt.Sprintf(field, text))
}

func TestAStoredDurationThatIsInvalidStillOpens(t *testing.T) {
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t)).Workspace(t)
	w.Token("short", "")
	kept := w.Untouched("Secret", "short")
	w.WhileDown(func() {
		// Without the rules, the CRDs are those that the objects were stored under.
		for _, name := range []string{"helmops.fleet.cattle.io", "clusterregistrationtokens.fleet.cattle.io"} {
			versions := framework.Get[apiextensionsv1.CustomResourceDefinition](w.In(""), name).Spec.Versions
			fields := versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties
			for key, field := range fields {
				field.XValidations = nil
				fields[key] = field
			}
			w.In("").Patch("CustomResourceDefinition", name, "spec: {versions: "+framework.ToJSON(versions)+"}")
		}
		w.Eventually(func() error { return w.TryApply(durationObject(durationFields[0], "web", "1d")) },
			func() error { return w.TryApply(durationObject(durationFields[3], "short", "2 days")) })
	})
	w.Eventually(func() error {
		err := w.TryApply(durationObject(durationFields[0], "web", "2d"))
		if err == nil {
			framework.NoError(t, w.TryApply(durationObject(durationFields[0], "web", "1d")))
		}
		return framework.Expect(err != nil, "the server has not put the rules back")
	})
	w.Eventually(w.Condition("HelmOp", "web", "Accepted", "False"), w.NotReady("ClusterRegistrationToken", "short", "2 days"), kept)
	w.Patch("HelmOp", "web", "spec: {paused: true}")
	w.Eventually(w.Field("HelmOp", "web", ".status.conditions[?(@.type==\"Accepted\")].observedGeneration", fmt.Sprint(w.Meta("HelmOp", "web").Generation)))
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"))
}
