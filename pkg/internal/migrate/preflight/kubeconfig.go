package preflight

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// checkKubeconfig reports one that the server refuses, as it does those that managed clusters hand out.
func checkKubeconfig(f *findings, view *live.View, cluster *fleet.Cluster) {
	spec := cluster.Spec
	namespace := cmp.Or(spec.KubeConfigSecretNamespace, cluster.Namespace)
	// A user who may not read it learns the same from the Cluster's conditions.
	secret, _ := live.Get[corev1.Secret](view, namespace, spec.KubeConfigSecret)
	if secret == nil {
		return
	}
	if _, err := downstream.ParseKubeconfig(secret.Data["value"]); err != nil {
		f.add(&f.Differences, cluster, "the kubeconfig in Secret %s is refused: %v", spec.KubeConfigSecret, err)
	}
}
