package main

import (
	"crypto/rand"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// floorKinds are the management objects of the nth deployment. The first of each HelmOp stands for that too.
func (b *bench) floorKinds(n int) []string {
	if n%b.clusters == 0 {
		return []string{"BundleDeployment", "HelmOp", "Bundle"}
	}
	return []string{"BundleDeployment"}
}

func (b *bench) fleetClient(kind string) dynamic.ResourceInterface {
	return b.management.Dynamic.Resource(fleet.GroupVersion.WithResource(strings.ToLower(kind) + "s")).Namespace(workspace)
}

// upgradeFloor changes what installFloor made. Downstream those are two objects, a new record that is
// written twice, and the old record. On the management cluster they are each object and its status.
func (b *bench) upgradeFloor(cluster *sandbox.Cluster, n int) error {
	namespace, core, options := fmt.Sprint("floor", n), cluster.Client.CoreV1(), metav1.PatchOptions{}
	for _, kind := range b.floorKinds(n) {
		client := b.fleetClient(kind)
		if _, err := client.Patch(b.ctx, namespace, types.MergePatchType, []byte(`{"spec":{"paused":false}}`),
			options); err != nil {
			return err
		}
		status := []byte(`{"status":{"observedGeneration":2}}`)
		if _, err := client.Patch(b.ctx, namespace, types.MergePatchType, status, options, "status"); err != nil {
			return err
		}
	}
	record, err := core.Secrets(namespace).Create(b.ctx, newRecord("record2"), metav1.CreateOptions{})
	if err == nil {
		_, err = core.ConfigMaps(namespace).Patch(b.ctx, "app", types.MergePatchType,
			[]byte(`{"data":{"message":"second"}}`), options)
	}
	if err == nil {
		patch := `{"spec":{"template":{"spec":{"containers":[{"name":"app","env":[{"name":"MESSAGE","value":"second"}]}]}}}}`
		_, err = cluster.Client.AppsV1().Deployments(namespace).Patch(b.ctx, "app", types.StrategicMergePatchType,
			[]byte(patch), options)
	}
	if err == nil {
		superseded := []byte(`{"metadata":{"labels":{"status":"superseded"}}}`)
		_, err = core.Secrets(namespace).Patch(b.ctx, "record", types.MergePatchType, superseded, options)
	}
	if err == nil {
		record.Labels = map[string]string{"status": "deployed"}
		_, err = core.Secrets(namespace).Update(b.ctx, record, metav1.UpdateOptions{})
	}
	return err
}

// deleteFloor deletes each object that the other two made, but for the namespace.
func (b *bench) deleteFloor(cluster *sandbox.Cluster, n int) error {
	namespace, core, options := fmt.Sprint("floor", n), cluster.Client.CoreV1(), metav1.DeleteOptions{}
	err := cluster.Client.AppsV1().Deployments(namespace).Delete(b.ctx, "app", options)
	if err == nil {
		err = core.Services(namespace).Delete(b.ctx, "app", options)
	}
	if err == nil {
		err = core.ConfigMaps(namespace).Delete(b.ctx, "app", options)
	}
	for _, name := range []string{"record", "record2", "login"} {
		if err == nil {
			err = core.Secrets(namespace).Delete(b.ctx, name, options)
		}
	}
	for _, kind := range b.floorKinds(n) {
		if err == nil {
			err = b.fleetClient(kind).Delete(b.ctx, namespace, options)
		}
	}
	return err
}

func newRecord(name string) *corev1.Secret {
	record := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name},
		Data: map[string][]byte{"release": make([]byte, recordSize)}}
	_, _ = rand.Read(record.Data["release"])
	return record
}
