package cluster

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

const (
	localNamespace = "fleet-local"
	localName      = "local"
)

// fleetLocalSecret is the kubeconfig that Fleet made for the local Cluster. Its token ends with Fleet.
const fleetLocalSecret = "local-cluster"

func isLocal(cluster *fleet.Cluster) bool {
	secret := cluster.Spec.KubeConfigSecret
	return cluster.Namespace == localNamespace && cluster.Name == localName && (secret == "" || secret == fleetLocalSecret)
}

// createLocal creates what is missing of the workspace for the management cluster itself.
func createLocal(ctx context.Context, m *clients.Management, agentNamespace string) error {
	errs := []error{m.ProvideNamespace(ctx, localNamespace)}
	collect := func(err error) {
		if !apierrors.IsAlreadyExists(err) {
			errs = append(errs, err)
		}
	}
	labels := map[string]string{"name": localName}
	if m.Clusters.Cached(localNamespace, localName) == nil {
		_, err := m.Clusters.Create(&fleet.Cluster{
			ObjectMeta: metav1.ObjectMeta{Namespace: localNamespace, Name: localName, Labels: labels},
			Spec:       fleet.ClusterSpec{AgentNamespace: agentNamespace},
		})
		collect(err)
	}
	if m.Groups.Cached(localNamespace, "default") == nil {
		_, err := m.Groups.Create(&fleet.ClusterGroup{
			ObjectMeta: metav1.ObjectMeta{Namespace: localNamespace, Name: "default"},
			Spec:       fleet.ClusterGroupSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}},
		})
		collect(err)
	}
	err := errors.Join(errs...)
	if err != nil {
		m.Log.Warnf("Creating the local Cluster failed, and is retried: %v", err)
	}
	return err
}
