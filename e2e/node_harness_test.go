//go:build node

package e2e

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// A nodeCluster runs containers, and has what scripts/package made to install on it.
type nodeCluster struct {
	shipment
	t    *testing.T
	node *sandbox.Node
	// public has Drover's image and "workload". private has "workload" behind a login.
	public, private *sandbox.Registry
	// repo is the address of a chart repository that outlasts each step.
	repo string
	// server stands for the server's pods, which the tests' helpers neither start nor watch.
	server *framework.Installation
}

func startNodeCluster(t *testing.T) *nodeCluster {
	t.Helper()
	n := &nodeCluster{t: t}
	var err error
	n.public, err = sandbox.NewRegistry(sandbox.Access{})
	framework.NoError(t, err)
	n.private, err = sandbox.NewRegistry(sandbox.Access{Username: "puller", Password: "private-password"})
	framework.NoError(t, err)
	image := workloadImage(t)
	for registry, login := range map[*sandbox.Registry]authn.Authenticator{
		n.public: authn.Anonymous, n.private: &authn.Basic{Username: "puller", Password: "private-password"},
	} {
		t.Cleanup(registry.Close)
		tag, err := name.NewTag(registry.Host + "/workload:1")
		framework.NoError(t, err)
		framework.NoError(t, remote.Write(tag, image, remote.WithAuth(login)))
	}
	repo, err := sandbox.NewRepository(sandbox.Access{}, sandbox.App("app", "1.0.0"))
	framework.NoError(t, err)
	t.Cleanup(repo.Close)
	n.repo = n.expose(repo.URL)
	n.dir = packageRelease(t, "--push", n.public.Host+"/drover")

	n.node, err = framework.Sandbox(t).StartNode(t.Context(), n.public.Host+"/workload:1", os.Stderr)
	framework.NoError(t, err)
	n.cluster = n.node.Cluster
	daemon, err := framework.Sandbox(t).Daemon("unused", n.binary(), nil)
	framework.NoError(t, err)
	n.server = &framework.Installation{Daemon: daemon, Management: n.cluster}
	n.server.ExpectDown(true)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(n.describe(t))
		}
	})
	return n
}

func workloadImage(t *testing.T) v1.Image {
	t.Helper()
	path := filepath.Join(t.TempDir(), "workload")
	runProgram(t, "", []string{"CGO_ENABLED=0"}, "go", "build", "-ldflags=-s -w", "-o", path, "./workload")
	binary, err := os.ReadFile(path)
	framework.NoError(t, err)
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	framework.NoError(t, files.WriteHeader(&tar.Header{Name: "workload", Mode: 0o755, Size: int64(len(binary))}))
	_, err = files.Write(binary)
	framework.NoError(t, errors.Join(err, files.Close()))

	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Entrypoint: []string{"/workload"}},
	})
	framework.NoError(t, err)
	image, err = mutate.AppendLayers(image, static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer))
	framework.NoError(t, err)
	return image
}

// Workspace returns a workspace whose $REPO the pods can reach, and which has $IMAGE.
func (n *nodeCluster) workspace(t *testing.T, namespace string) *framework.Workspace {
	t.Helper()
	w := n.server.WorkspaceNamed(t, namespace)
	w.Set("REPO", n.repo)
	w.Set("IMAGE", n.public.Host+"/workload:1")
	return w
}

// expose returns an address at which pods reach a server on the loopback interface.
func (n *nodeCluster) expose(address string) string {
	n.t.Helper()
	target, err := url.Parse(address)
	framework.NoError(n.t, err)
	listener, err := net.Listen("tcp", sandbox.NodeAddress+":0")
	framework.NoError(n.t, err)
	forward := &http.Server{Handler: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})}
	go func() { _ = forward.Serve(listener) }()
	n.t.Cleanup(func() { _ = forward.Close() })
	return "http://" + listener.Addr().String() + target.Path
}

// helm runs the Helm CLI in a namespace. An argument such as "@drover" is a packaged chart.
func (n *nodeCluster) helm(t *testing.T, namespace, values string, args ...string) {
	t.Helper()
	for i, arg := range args {
		if chart, packaged := strings.CutPrefix(arg, "@"); packaged {
			args[i] = filepath.Join(n.dir, chart+"-"+packagedVersion+".tgz")
		}
	}
	if values != "" {
		args = append(args, "--values=-")
	}
	command := n.system(t).In(namespace).Helm3(args...)
	command.Stdin = values
	command.Output()
}

// podsSay checks that the log of some pod that matches the selector has the text.
func podsSay(at framework.Client, selector, text string) framework.Check {
	return func() error {
		var logs []string
		for _, pod := range framework.List[corev1.Pod](at, selector) {
			// A container that has not started has no log yet.
			log, _ := at.API.Client.CoreV1().Pods(at.NS).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(at.T.Context())
			logs = append(logs, string(log))
		}
		all := strings.Join(logs, "\n")
		return framework.Expect(strings.Contains(all, text), "the pods %s have not said %q: %.2000s", selector, text, all)
	}
}

func (n *nodeCluster) describe(t *testing.T) string {
	var out strings.Builder
	for _, args := range [][]string{
		{"get", "pods", "-A"}, {"get", "events", "-A", "--field-selector=type=Warning"},
		{"logs", "-n", systemNamespace, "-l", "app.kubernetes.io/name=drover", "--tail=30"},
	} {
		path, _ := sandbox.Kubectl.Find(t.Context(), os.Stderr) // it was found before the node started
		fmt.Fprintf(&out, "%s\n", runProgramAnyway(path, append(args, "--kubeconfig="+n.cluster.KubeconfigFile)...))
	}
	for _, log := range []string{n.node.Kubelet.Log(), n.node.Containerd.Log()} {
		out.WriteString(log[max(0, len(log)-3000):])
	}
	return out.String()
}

// runProgramAnyway serves a clean-up, when the test's context has ended and a failure no longer matters.
func runProgramAnyway(program string, args ...string) []byte {
	out, _ := exec.Command(program, args...).CombinedOutput()
	return out
}
