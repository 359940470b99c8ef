package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

const (
	packagedVersion = "1.2.3-rc.1"
	systemNamespace = "cattle-fleet-system"
)

// A shipment is what scripts/package wrote, unpacked outside the checkout, and the cluster to install it on.
type shipment struct {
	dir     string
	cluster *sandbox.Cluster
}

func runProgram(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func newShipment(t *testing.T) shipment {
	t.Helper()
	return shipment{dir: packageRelease(t), cluster: framework.NewCluster(t)}
}

// packageRelease runs scripts/package with further arguments, and returns the folder that has its files and the unpacked binary.
func packageRelease(t *testing.T, args ...string) string {
	t.Helper()
	helm, err := sandbox.Helm3.Find(t.Context(), os.Stderr)
	framework.NoError(t, err)
	dir := t.TempDir()
	runProgram(t, "", []string{"HELM=" + helm}, "../scripts/package", append(args, "--host", "--out", dir, "v"+packagedVersion)...)
	runProgram(t, dir, nil, "tar", "-xzf", fmt.Sprintf("drover_%s_%s_%s.tar.gz", packagedVersion, runtime.GOOS, runtime.GOARCH))
	return dir
}

func (s shipment) binary() string { return filepath.Join(s.dir, "drover") }

func (s shipment) system(t *testing.T) framework.Client {
	return framework.Client{T: t, API: s.cluster, NS: systemNamespace}
}

// install installs or upgrades a packaged chart, as a release of the chart's name.
func (s shipment) install(t *testing.T, chart, values string) {
	t.Helper()
	helm := s.system(t).Helm3("upgrade", "--install", "--reset-values", "--values=-", chart, filepath.Join(s.dir, chart+"-"+packagedVersion+".tgz"))
	helm.Stdin = values
	helm.Output()
}

// replica runs the binary as the installed Deployment's pod would, but for its kubeconfig and port.
func (s shipment) replica(t *testing.T) *framework.Installation {
	t.Helper()
	template := framework.Get[appsv1.Deployment](s.system(t), "drover").Spec.Template
	container := template.Spec.Containers[0]
	token, err := s.cluster.AccountToken(t.Context(), systemNamespace, template.Spec.ServiceAccountName)
	framework.NoError(t, err)

	in := &framework.Installation{Management: s.cluster}
	in.API, err = s.cluster.NewProxy("")
	framework.NoError(t, err)
	t.Cleanup(in.API.Close)
	in.Daemon, err = framework.Sandbox(t).Daemon("replica", s.binary(), s.cluster.KubeconfigFor(in.API.URL, token), container.Args...)
	framework.NoError(t, err)
	for _, variable := range container.Env {
		in.Env = append(in.Env, variable.Name+"="+variable.Value)
	}
	t.Cleanup(func() {
		in.Halt()
		if t.Failed() {
			t.Logf("refused: %v\n%s", refusals(in.API), in.Log())
		}
	})
	framework.NoError(t, in.Resume())
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		// A replica that comes to lead is not ready while it fills its caches.
		framework.NoError(t, in.Await(t.Context(), func(ctx context.Context) error {
			_, err := in.Fetch(ctx, probe.HTTPGet.Path)
			return err
		}))
	}
	return in
}

// admitPod asks the API server whether the Deployment's pod may run in its namespace.
func (s shipment) admitPod(t *testing.T) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "drover"}, Spec: framework.Get[appsv1.Deployment](s.system(t), "drover").Spec.Template.Spec}
	_, err := s.cluster.Client.CoreV1().Pods(systemNamespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// refusals lists the distinct requests that RBAC refused.
func refusals(proxy *sandbox.Proxy) (refused []string) {
	for _, request := range proxy.Requests("") {
		if request.Status == http.StatusForbidden && !slices.Contains(refused, request.String()) {
			refused = append(refused, request.String())
		}
	}
	return refused
}
