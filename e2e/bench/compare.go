package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// recordSize is about that of the small chart's release record.
const recordSize = 2048

// eachDeployment runs do for every deployment of the load, and prints how long that took, also against a phase of Drover's.
func (b *bench) eachDeployment(title, phase string, do func(cluster *sandbox.Cluster, i int) error) error {
	start := time.Now()
	if err := b.times(b.deployments(), func(n int) error { return do(b.serverOf(n%b.clusters), n) }); err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	took := time.Since(start).Seconds()
	b.printf("%s: %.1f s. Drover took %.2f times that.\n", title, took, b.walls[phase].Seconds()/took)
	return nil
}

// provide creates a deployment's namespace and its copied Secret.
func provide(ctx context.Context, cluster *sandbox.Cluster, namespace string) error {
	core := cluster.Client.CoreV1()
	if _, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err := core.Secrets(namespace).Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}, StringData: map[string]string{"password": "first"}}, metav1.CreateOptions{})
	return err
}

// measureFloors sends the fewest writes that each phase needs.
func (b *bench) measureFloors() error {
	if err := b.installFloor(); err != nil {
		return err
	}
	if err := b.eachDeployment("The floor of the upgrades", "upgrade", b.upgradeFloor); err != nil {
		return err
	}
	return b.eachDeployment("The floor of the deletions", "delete", b.deleteFloor)
}

// installFloor sends the fewest writes that the installs need, with no reads, no rendering and no server.
// Downstream those are a namespace, the copy, three objects, and a record that is written twice. On the
// management cluster they are a deployment and its status, and for each HelmOp the same of it and of its Bundle.
func (b *bench) installFloor() error {
	objects, err := sandbox.Decode(strings.NewReplacer("{{ .Release.Name }}", "app", "{{ .Values.message }}", "first").Replace(smallObjects))
	if err != nil {
		return err
	}
	var configMap corev1.ConfigMap
	var service corev1.Service
	var deployment appsv1.Deployment
	for i, into := range []runtime.Object{&configMap, &service, &deployment} {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(objects[i].Object, into); err != nil {
			return err
		}
	}
	return b.eachDeployment("The floor of the installs", "install", func(cluster *sandbox.Cluster, n int) error {
		namespace, core, create := fmt.Sprint("floor", n), cluster.Client.CoreV1(), metav1.CreateOptions{}
		for _, kind := range b.floorKinds(n) {
			if err := b.writeWithStatus(kind, namespace); err != nil {
				return err
			}
		}
		if err := provide(b.ctx, cluster, namespace); err != nil {
			return err
		}
		record, err := core.Secrets(namespace).Create(b.ctx, newRecord("record"), create)
		if err == nil {
			_, err = core.ConfigMaps(namespace).Create(b.ctx, &configMap, create)
		}
		if err == nil {
			_, err = core.Services(namespace).Create(b.ctx, &service, create)
		}
		if err == nil {
			_, err = cluster.Client.AppsV1().Deployments(namespace).Create(b.ctx, &deployment, create)
		}
		if err == nil {
			record.Labels = map[string]string{"status": "deployed"}
			_, err = core.Secrets(namespace).Update(b.ctx, record, metav1.UpdateOptions{})
		}
		return err
	})
}

func (b *bench) writeWithStatus(kind, name string) error {
	client := b.fleetClient(kind)
	obj := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"paused": true}}}
	obj.SetGroupVersionKind(fleet.GroupVersion.WithKind(kind))
	obj.SetName(name)
	obj, err := client.Create(b.ctx, obj, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	obj.Object["status"] = map[string]any{"observedGeneration": int64(1)}
	_, err = client.UpdateStatus(b.ctx, obj, metav1.UpdateOptions{})
	return err
}

// helmCLI does the same installs and upgrades with Helm 3 in a parallel loop. It gets the chart as a file, and does not wait for readiness.
func (b *bench) helmCLI() error {
	helm, err := sandbox.Helm3.Find(b.ctx, b.out)
	if err != nil {
		return err
	}
	archive, err := b.box.WriteFile(b.chart.FileName(), b.chart.Archive())
	if err != nil {
		return err
	}
	run := func(cluster *sandbox.Cluster, n int, verb, message string) error {
		command := exec.CommandContext(b.ctx, helm, verb, "app", archive, "--namespace", fmt.Sprint("cli", n), "--set", "message="+message, "--kubeconfig", cluster.KubeconfigFile)
		command.Env = append(os.Environ(), "HOME="+filepath.Dir(archive), "KUBECACHEDIR="+filepath.Join(b.box.Dir, "kube-cache"))
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("helm %s: %w: %s", verb, err, output)
		}
		return nil
	}
	err = b.eachDeployment("The Helm CLI, installs", "install", func(cluster *sandbox.Cluster, n int) error {
		if err := provide(b.ctx, cluster, fmt.Sprint("cli", n)); err != nil {
			return err
		}
		return run(cluster, n, "install", "first")
	})
	if err != nil {
		return err
	}
	return b.eachDeployment("The Helm CLI, upgrades", "upgrade", func(cluster *sandbox.Cluster, n int) error { return run(cluster, n, "upgrade", "second") })
}
