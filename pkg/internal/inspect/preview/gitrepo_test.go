package preview

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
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

func TestSkippedFilesAreCheckedAgainstABundleInARegistry(t *testing.T) {
	registry, err := sandbox.NewRegistry(sandbox.Access{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(registry.Close)
	view := live.NewView(t.Context(), nil)
	view.Put(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: fleet.DefaultOCIStorageSecret},
		Type:       fleet.SecretTypeOCIStorage,
		Data:       map[string][]byte{"reference": []byte(registry.Host + "/bundles"), "basicHTTP": []byte("true")},
	})
	storage, err := desired.ReadStorage(view.Reader(), policy.Rules{}, "ws", "")
	if err != nil {
		t.Fatal(err)
	}
	built := func(manifest string) bundledir.Result {
		b := &fleet.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: "ws", Name: "web"}}
		b.Spec.Targets = []fleet.BundleTarget{{ClusterMatcher: fleet.ClusterMatcher{ClusterName: "one"}}}
		b.Spec.Resources = []fleet.BundleResource{{Name: "cm.yaml", Content: manifest}}
		return bundledir.Result{Bundles: []bundledir.Built{{Bundle: b, Source: "web"}}}
	}
	const unversioned = "kind: ConfigMap\nmetadata: {name: a}\n"
	p, first := New(view, view), built("apiVersion: v1\n"+unversioned)
	if first.Push(t.Context(), p.charts, storage); first.Err() != nil {
		t.Fatal(first.Err())
	}
	stored := first.Bundles[0].Bundle
	stored.Spec.Resources = nil
	view.Put(stored)

	_, err = p.newBuild(bundledir.Options{}, built(unversioned), true)
	if err == nil || !strings.Contains(err.Error(), "ConfigMap a would be pruned") {
		t.Errorf("with the files in the registry: %v", err)
	}
	stored.Spec.ContentsID = "s-" + strings.Repeat("0", 61)
	if _, err := p.newBuild(bundledir.Options{}, built(unversioned), true); err != nil {
		t.Errorf("with files that the registry has lost: %v", err)
	}
	stored.Spec.ContentsID = "x"
	if _, err := desired.ReadBundleStorage(view.Reader(), stored); !fault.IsPermanent(err) {
		t.Errorf("with an ID that is no digest: %v", err)
	}
}
