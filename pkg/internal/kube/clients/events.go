package clients

import (
	"k8s.io/apimachinery/pkg/runtime"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// DeclaredBy returns the HelmOp, GitRepo or Bundle that the user wrote and that led to obj, or else obj itself.
func (m *Management) DeclaredBy(obj applyset.Object) runtime.Object {
	namespace, labels := obj.GetNamespace(), obj.GetLabels()
	switch obj.(type) {
	case *fleet.Bundle:
	case *fleet.BundleDeployment:
		namespace = labels[fleet.LabelBundleNamespace]
	default:
		return obj
	}
	if op := m.HelmOps.Cached(namespace, labels[fleet.LabelHelmOp]); op != nil {
		return op
	}
	if repo := m.GitRepos.Cached(namespace, labels[fleet.LabelRepo]); repo != nil {
		return repo
	}
	if bundle := m.Bundles.Cached(namespace, labels[fleet.LabelBundleName]); bundle != nil {
		return bundle
	}
	return obj
}
