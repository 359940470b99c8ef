package sandbox

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"helm.sh/helm/v3/pkg/cli"
	"helm.sh/helm/v3/pkg/kube"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func TestOldEtcdIsRefused(t *testing.T) {
	assets := t.TempDir()
	ok(t, os.WriteFile(filepath.Join(assets, "etcd"), []byte("#!/bin/sh\necho 'etcd Version: 3.4.16'\n"), 0o755))
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	if _, err := Start(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), "3.5.13") {
		t.Fatalf("got %v, want a refusal that names the oldest usable version", err)
	}
}

func TestProcessesEndWithAKilledParent(t *testing.T) {
	if os.Getenv("SANDBOX_TEST_PARENT") != "" {
		s, err := Start(t.Context(), os.Stderr)
		ok(t, err)
		fmt.Println(s.etcdURL, s.Dir)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "SANDBOX_TEST_PARENT=1")
	stdin, stdout := must(parent.StdinPipe()), must(parent.StdoutPipe())
	defer func() { _ = stdin.Close() }()
	ok(t, parent.Start())
	var etcd, dir string
	_, err := fmt.Fscanln(bufio.NewReader(stdout), &etcd, &dir)
	ok(t, err)
	ok(t, probe(t.Context(), etcd+"/health"))

	ok(t, parent.Process.Signal(syscall.SIGKILL))
	_ = parent.Wait()
	eventually(t, "etcd and its folder are gone", func() bool { return probe(t.Context(), etcd+"/health") != nil && !exists(dir) })
}

const podTemplate = `template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}`

const everyWorkload = `# YAML, although it looks like JSON
{apiVersion: apps/v1, kind: Deployment, metadata: {name: w}, spec: {selector: {matchLabels: {a: b}}, ` + podTemplate + `}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: w}, spec: {selector: {matchLabels: {a: b}}, ` + podTemplate + `}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: w}, spec: {selector: {matchLabels: {a: b}}, ` + podTemplate + `}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: w}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: w}, spec: {containers: [{name: c, image: i}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: w}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: w}, spec: {type: LoadBalancer, ports: [{port: 80}]}}
`

func TestCluster(t *testing.T) {
	ctx := t.Context()
	s, err := Start(ctx, os.Stderr)
	ok(t, err)
	t.Cleanup(s.Close)
	c, err := s.StartCluster(ctx, "test")
	ok(t, err)
	clientFor := func(kubeconfig []byte) kubernetes.Interface {
		return kubernetes.NewForConfigOrDie(must(clientcmd.RESTConfigFromKubeConfig(kubeconfig)))
	}
	list := func(client kubernetes.Interface, patience time.Duration) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		_, err := client.CoreV1().Secrets("default").List(ctx, metav1.ListOptions{})
		return err
	}

	t.Run("reports a real version", func(t *testing.T) {
		if version := must(c.Client.Discovery().ServerVersion()); !strings.HasPrefix(version.GitVersion, "v1.") {
			t.Fatalf("the version is %s", version.GitVersion)
		}
	})

	t.Run("Helm sees workloads held, then ready", func(t *testing.T) {
		c.SetWorkloads("default", "", Unready)
		ok(t, c.Apply(ctx, "default", everyWorkload))
		settings := cli.New()
		settings.KubeConfig = c.KubeconfigFile
		objects := must(kube.New(settings.RESTClientGetter()).Build(strings.NewReader(everyWorkload), false))
		checker := kube.NewReadyChecker(c.Client, nil, kube.CheckJobs(true))
		for _, object := range objects {
			if must(checker.IsReady(ctx, object)) {
				t.Errorf("%s is ready although held", object.ObjectName())
			}
		}
		c.SetWorkloads("default", "", "")
		for _, object := range objects {
			eventually(t, object.ObjectName()+" is ready", func() bool { return must(checker.IsReady(ctx, object)) })
		}
	})

	t.Run("a Job fails on request", func(t *testing.T) {
		ok(t, c.Apply(ctx, "default", `{apiVersion: batch/v1, kind: Job, metadata: {name: bad, annotations: {`+StateAnnotation+`: failed}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}`))
		eventually(t, "it has failed", func() bool {
			return must(c.Client.BatchV1().Jobs("default").Get(ctx, "bad", metav1.GetOptions{})).Status.Failed > 0
		})
	})

	t.Run("accounts get tokens and are held to RBAC", func(t *testing.T) {
		ok(t, c.Apply(ctx, "default", `
apiVersion: v1
kind: ServiceAccount
metadata: {name: a}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {name: a, annotations: {kubernetes.io/service-account.name: a}}`))
		if err := list(clientFor(c.KubeconfigFor(c.URL, must(c.AccountToken(ctx, "default", "a")))), time.Minute); !apierrors.IsForbidden(err) {
			t.Errorf("got %v, want Forbidden", err)
		}
		eventually(t, "the token Secret is filled", func() bool {
			var secret corev1.Secret
			ok(t, c.Get(ctx, "Secret", "default", "a", &secret))
			return len(secret.Data["token"]) > 0
		})
	})

	t.Run("a proxy fails alone", func(t *testing.T) {
		proxy := must(c.NewProxy("/k8s/clusters/c-1"))
		defer proxy.Close()
		client := clientFor(proxy.Kubeconfig())
		watch := must(client.CoreV1().ConfigMaps("default").Watch(ctx, metav1.ListOptions{}))
		defer watch.Stop()
		before := must(c.Counters(ctx))
		must(client.CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{}))
		<-watch.ResultChan()
		if writes := proxy.Writes(""); len(writes) != 1 || writes[0].Status != http.StatusCreated {
			t.Errorf("the proxy saw writes %v", writes)
		}
		eventually(t, "the API server has counted the write", func() bool {
			return must(c.Counters(ctx)).Since(before).Sum(func(k RequestKind) bool { return k.IsWrite() && k.Resource == "configmaps" }) == 1
		})

		proxy.Inject(Fault{Path: "/secrets", Status: http.StatusInternalServerError, Times: 1})
		if err := list(client, time.Minute); !apierrors.IsInternalError(err) {
			t.Errorf("got %v, want the injected fault", err)
		}
		for _, fail := range []func(){proxy.Hang, proxy.Cut} {
			fail()
			if list(client, 200*time.Millisecond) == nil {
				t.Error("a request got through")
			}
			ok(t, list(c.Client, time.Minute))
			proxy.Restore()
			ok(t, list(client, time.Minute))
		}
	})

	t.Run("data outlives a freeze and a restart", func(t *testing.T) {
		ok(t, c.Apply(ctx, "", "{apiVersion: v1, kind: Namespace, metadata: {name: lasting}}"))
		c.Freeze()
		eventually(t, "requests hang", func() bool { return list(c.Client, 200*time.Millisecond) != nil })
		ok(t, c.Resume(ctx))
		ok(t, c.Restart(ctx))
		ok(t, c.Delete(ctx, "Namespace", "", "lasting"))
		eventually(t, "the namespace controller has removed it", func() bool {
			return apierrors.IsNotFound(c.Get(ctx, "Namespace", "", "lasting", &corev1.Namespace{}))
		})
	})
}
