package detach

import (
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

func TestOCIContentsStaysOnlyForFilesInARegistry(t *testing.T) {
	for id, dropped := range map[string]bool{
		":v3:digest":                 true,
		"s-1:v3:digest:v1-files::":   true,
		"s-1:v3:digest:v2-files::":   false,
		"s-1:0123456789abcdef012345": false,
	} {
		bd := &fleet.BundleDeployment{Spec: fleet.BundleDeploymentSpec{DeploymentID: id, OCIContents: true}}
		e := client{}.edit(live.KindFor[fleet.BundleDeployment](), bd)
		unmark(e, bd)
		if _, got := e.main.Spec["ociContents"]; got != dropped {
			t.Errorf("%s: dropped is %t", id, got)
		}
	}
}

func TestLosingTheCheckOfSignaturesIsAWarning(t *testing.T) {
	var p plan
	repo := &fleet.GitRepo{}
	repo.Annotations = map[string]string{fleet.AnnotationVerifySecret: "keys"}
	if p.addGitRepo(client{}, repo); len(p.warnings) != 1 {
		t.Errorf("got %q", p.warnings)
	}
}
