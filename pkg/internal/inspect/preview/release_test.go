package preview

import (
	"context"
	"strings"
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestFailureQuotesNoSecretDataOfTheFiles(t *testing.T) {
	err := renderError(t, []fleet.BundleResource{
		{Name: "Chart.yaml", Content: "{apiVersion: v2, name: app, version: 1.0.0}"},
		{Name: "tls.key", Content: "hunter2"},
		{Name: "templates/secret.yaml", Content: "kind: Secret\nstringData:\n  key: {{ .Files.Get \"tls.key\" | fail }}"},
	})
	if err == nil || !strings.Contains(err.Error(), "templates/secret.yaml") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestAChartThatDoesNotLoadQuotesNoSecretData(t *testing.T) {
	err := renderError(t, []fleet.BundleResource{
		{Name: "Chart.yaml", Content: "{apiVersion: v2, name: app, version: hunter2}"},
		{Name: "templates/secret.yaml", Content: "kind: Secret\nstringData: {key: hunter2}"},
	})
	if err == nil || !strings.Contains(err.Error(), "(hidden)") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

// renderError returns the error of rendering a deployment of these files.
func renderError(t *testing.T, resources []fleet.BundleResource) error {
	t.Helper()
	files := func(context.Context) ([]fleet.BundleResource, error) { return resources, nil }
	bd := &fleet.BundleDeployment{}
	bd.Name, bd.Spec.DeploymentID = "web", "s-files"
	r, err := new(Previewer).releaseOf(bd, deploymentInputs{files: files})
	if err != nil {
		t.Fatal(err)
	}
	_, err = r.Render(t.Context(), "")
	return err
}
