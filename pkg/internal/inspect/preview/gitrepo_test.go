package preview

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

func TestAGitRepoIsReadWithoutKeysThatOnlyTheServerHas(t *testing.T) {
	view := live.NewView(t.Context(), nil)
	// An empty name is refused on the server too.
	for secret, refused := range map[string]bool{"keys": false, "": true} {
		repo := &fleet.GitRepo{ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "apps", Annotations: map[string]string{fleet.AnnotationVerifySecret: secret},
		}}
		if _, _, err := New(view, view).readGitRepo(repo); (err != nil) != refused {
			t.Errorf("with the Secret %q: %v", secret, err)
		}
	}
}
