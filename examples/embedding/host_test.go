package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rancher/lasso/pkg/controller"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-io/drover/e2e/sandbox"
	"github.com/drover-io/drover/pkg/controllers"
)

// asHost makes the test binary the host, which spares linking a second one.
const asHost = "RUN_AS_EXAMPLE_HOST"

func TestMain(m *testing.M) {
	if os.Getenv(asHost) != "" {
		main()
	}
	os.Exit(m.Run())
}

const declared = `
apiVersion: fleet.cattle.io/v1alpha1
kind: HelmOp
metadata: {name: web}
spec:
  defaultNamespace: apps
  helm: {repo: $REPO, chart: app, version: 1.0.0, valuesFrom: [{secretKeyRef: {name: login, key: values.yaml}}]}
  downstreamResources: [{kind: Secret, name: login}]
---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: addon}
spec: {repo: $REPO, chart: app, version: 1.0.0, valuesSecrets: [{name: login, keys: [values.yaml]}]}
`

// world is one cluster that the host runs on and deploys to.
type world struct {
	*testing.T
	box     *sandbox.Sandbox
	cluster *sandbox.Cluster
}

func (w world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w world) eventually(check func(context.Context) error) {
	w.Helper()
	var last error
	if wait.PollUntilContextTimeout(w.Context(), 100*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		last = check(w.Context())
		return last == nil, nil
	}) != nil {
		w.Fatal(last)
	}
}

func (w world) setPassword(password string) {
	w.Helper()
	w.check(w.cluster.Apply(w.Context(), "fleet-local", "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {values.yaml: 'password: "+password+"'}}"))
}

func (w world) awaitPassword(password string) {
	w.Helper()
	for namespace, release := range map[string]string{"apps": "web", "fleet-local": "addon"} {
		w.eventually(func(ctx context.Context) error {
			var values corev1.ConfigMap
			err := w.cluster.Get(ctx, "ConfigMap", namespace, release, &values)
			if err == nil && !strings.Contains(values.Data["values"], password) {
				err = fmt.Errorf("release %s has the values %s", release, values.Data["values"])
			}
			return err
		})
	}
}

func TestHost(t *testing.T) {
	w := world{T: t}
	var err error
	w.box, err = sandbox.Start(t.Context(), os.Stderr)
	w.check(err)
	t.Cleanup(w.box.Close)
	w.cluster, err = w.box.StartCluster(t.Context(), "host")
	w.check(err)
	repo, err := sandbox.NewRepository(sandbox.Access{}, sandbox.App("app", "1.0.0").With("values.yaml", "password: {type: table}"))
	w.check(err)
	t.Cleanup(repo.Close)

	if t.Run("deploys beside its own controller, and logs no Secret", func(t *testing.T) { runAsProcess(world{t, w.box, w.cluster}, repo) }) {
		t.Run("does nothing after a rollback, and can register again", func(t *testing.T) { rollBack(world{t, w.box, w.cluster}) })
	}
}

func runAsProcess(w world, repo *sandbox.Repository) {
	self, err := os.Executable()
	w.check(err)
	process, err := w.box.Daemon("host", self, w.cluster.Kubeconfig(), "--debug")
	w.check(err)
	process.Env = append(process.Env, asHost+"=1")
	w.check(process.Up(w.Context()))
	defer func() {
		if process.Kill(); w.Failed() {
			w.Log(process.Log())
		}
	}()

	w.eventually(func(ctx context.Context) error {
		var local Cluster
		err := w.cluster.Get(ctx, "Cluster.fleet.cattle.io", "fleet-local", "local", &local)
		if err == nil && (local.Labels[labelDisplayName] != "local" || len(local.Finalizers) == 0) {
			err = fmt.Errorf("not both controllers have seen the Cluster: %+v", local.ObjectMeta)
		}
		return err
	})
	passwords := []string{"first-hunter2", "second-hunter2"}
	for _, password := range passwords {
		w.setPassword(password)
		w.check(w.cluster.Apply(w.Context(), "fleet-local", strings.ReplaceAll(declared, "$REPO", repo.URL)))
		w.awaitPassword(password)
	}
	if metrics, err := process.Fetch(w.Context(), "/metrics"); err != nil || !strings.Contains(metrics, `drover_cluster_reachable{cluster="local"`) {
		w.Errorf("the host's registry lacks Drover's metrics: %v\n%s", err, metrics)
	}
	leases, err := w.cluster.Client.CoordinationV1().Leases("kube-system").List(w.Context(), metav1.ListOptions{
		LabelSelector: "!apiserver.kubernetes.io/identity,!drover.io/cluster-lease",
	})
	w.check(err)
	if len(leases.Items) != 1 || leases.Items[0].Name != leaseName {
		w.Errorf("want only the host's Lease, got %v", leases.Items)
	}
	w.check(process.Stop())

	log := process.Log()
	if !strings.Contains(log, "level=debug") {
		w.Error("the host did not log at debug level")
	}
	for _, password := range passwords {
		for _, form := range []string{password, base64.StdEncoding.EncodeToString([]byte("password: " + password))} {
			if strings.Contains(log, form) {
				w.Errorf("the log holds %s", form)
			}
		}
	}
}

func rollBack(w world) {
	proxy, err := w.cluster.NewProxy("")
	w.check(err)
	defer proxy.Close()
	config, err := clientcmd.RESTConfigFromKubeConfig(proxy.Kubeconfig())
	w.check(err)
	h, err := newHost(config)
	w.check(err)
	guest, err := controllers.NewFactory(config)
	w.check(err)

	ctx, cancel := context.WithCancel(w.Context())
	defer cancel()
	failure := errors.New("a later registration fails")
	if err := startWithTransaction(ctx, []controller.SharedControllerFactory{guest}, func(ctx context.Context) error {
		return errors.Join(h.registerDrover(ctx, guest), failure)
	}); err.Error() != failure.Error() {
		w.Fatal(err)
	}

	// The worst case: the context lives on, and the factory starts all the same. A handler
	// outside the transaction shows that each edit has gone through the factory's workers.
	var seen sync.Map
	kinds := map[string]string{"Secret": "login", "HelmOp": "web", "Bundle": "web", "Cluster": "local", "HelmChart": "addon"}
	for kind := range kinds {
		client, err := w.cluster.Resource(kind, "fleet-local")
		w.check(err)
		object, err := client.Get(ctx, kinds[kind], metav1.GetOptions{})
		w.check(err)
		shared, err := guest.ForKind(object.GroupVersionKind())
		w.check(err)
		shared.RegisterHandler(ctx, "witness", controller.SharedControllerHandlerFunc(func(_ string, obj runtime.Object) (runtime.Object, error) {
			if object, ok := obj.(metav1.Object); ok {
				seen.Store(kind+object.GetLabels()["round"], true)
			}
			return obj, nil
		}))
	}
	w.check(guest.Start(ctx, workers))
	for _, round := range []string{"one", "two", "three"} {
		w.setPassword(round)
		for kind, name := range kinds {
			w.check(w.cluster.Patch(ctx, kind, "fleet-local", name, "metadata: {finalizers: null, labels: {round: "+round+"}}"))
			w.eventually(func(context.Context) error {
				if _, ok := seen.Load(kind + round); !ok {
					return fmt.Errorf("the factory has not seen round %s of %s", round, kind)
				}
				return nil
			})
		}
	}
	if writes := proxy.Writes(""); len(writes) > 0 {
		w.Errorf("after the rollback, Drover wrote: %v", writes)
	}

	cancel()
	w.check(h.lead(w.Context()))
	w.awaitPassword("three")
}
