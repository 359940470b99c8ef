package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeAddress is the node's and the API server's address. It is the first of the Service
// range too, so pods reach the Service "kubernetes" with no kube-proxy.
const NodeAddress = "10.96.0.1"

// A Node is a cluster with all of Kubernetes' controllers, a scheduler, and a kubelet that runs containers.
// It has no cluster DNS, routes no other Service, and enforces no resource limit.
type Node struct {
	*Cluster
	// Kubelet and Containerd have the logs.
	Kubelet, Containerd *Process

	runtime, dir string
}

// StartNode starts the cluster, and returns once its node is Ready. Each pod's first container runs pauseImage.
// It works only in the namespaces that scripts/test-node prepares.
func (s *Sandbox) StartNode(ctx context.Context, pauseImage string, progress io.Writer) (*Node, error) {
	if !hasLocalAddress(NodeAddress) {
		return nil, errors.New("a node needs namespaces of its own: run scripts/test-node")
	}
	kubelet, kubeletErr := Kubelet.Find(ctx, progress)
	scheduler, schedulerErr := Scheduler.Find(ctx, progress)
	runtime, err := ContainerRuntime(ctx, progress)
	if err := errors.Join(kubeletErr, schedulerErr, err); err != nil {
		return nil, err
	}
	n := &Node{runtime: runtime, dir: s.file("node")}
	if n.Cluster, err = s.startControlPlane(ctx, n.dir); err != nil {
		return nil, err
	}
	if err := n.writeConfiguration(pauseImage); err != nil {
		return nil, err
	}
	n.Containerd = s.Command("containerd", filepath.Join(runtime, "usr/bin/containerd"), "--config="+n.in("containerd.toml"))
	n.Containerd.Env = []string{"PATH=" + strings.Join([]string{n.in("bin"), filepath.Join(runtime, "usr/bin"), os.Getenv("PATH")}, ":")}
	n.Kubelet = s.Command("kubelet", kubelet, "--config="+n.in("kubelet.yaml"), "--kubeconfig="+n.KubeconfigFile,
		"--root-dir=/var/lib/kubelet", "--cert-dir="+n.in("kubelet-certs"), "--hostname-override=node", "--node-ip="+NodeAddress)
	err = errors.Join(s.Command("scheduler", scheduler, "--kubeconfig="+n.KubeconfigFile, "--leader-elect=false", "--secure-port=0").Start(), n.Containerd.Start())
	if err != nil {
		return nil, err
	}
	if err := n.Containerd.Await(ctx, func(ctx context.Context) error { return n.ctr(ctx, "version") }); err != nil {
		return nil, err
	}
	if err := n.Kubelet.Start(); err != nil {
		return nil, err
	}
	return n, n.Kubelet.Await(ctx, n.ready)
}

func hasLocalAddress(ip string) bool {
	addresses, _ := net.InterfaceAddrs() // none is an answer too
	return slices.ContainsFunc(addresses, func(address net.Addr) bool { return address.String() == ip+"/32" })
}

// startControlPlane is StartCluster with nothing left out, and nothing in the place of nodes.
func (s *Sandbox) startControlPlane(ctx context.Context, dir string) (*Cluster, error) {
	c := &Cluster{Name: "node", URL: "https://" + NodeAddress, Token: rand.Text(), sandbox: s, stop: func() {}}
	c.KubeconfigFile = filepath.Join(dir, "kubeconfig")
	if err := errors.Join(c.writeFiles(dir), c.connect()); err != nil {
		return nil, err
	}
	serving := s.CA.IssueFor(net.ParseIP(NodeAddress), "kubernetes")
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "tls.crt"), serving.Cert, 0o600), os.WriteFile(filepath.Join(dir, "tls.key"), serving.Key, 0o600)); err != nil {
		return nil, err
	}
	c.prepare(dir, NodeAddress+":443", []string{"--kubelet-preferred-address-types=InternalIP"})
	without := func(p *Process, flag string) {
		p.Args = slices.DeleteFunc(p.Args, func(arg string) bool { return strings.HasPrefix(arg, flag) })
	}
	without(c.APIServer, "--disable-admission-plugins=")
	without(c.controllerManager, "--controllers=")
	if err := c.Resume(ctx); err != nil {
		return nil, err
	}
	return c, c.controllerManager.Start()
}

func (n *Node) in(name string) string { return filepath.Join(n.dir, name) }

func (n *Node) writeConfiguration(pauseImage string) error {
	for name, content := range map[string]string{
		// The machine's cgroups are read-only here, and this mode does without them.
		"bin/runc":        fmt.Sprintf("#!/bin/sh\nexec %q --rootless=true \"$@\"\n", filepath.Join(n.runtime, "usr/sbin/runc")),
		"containerd.toml": fmt.Sprintf(containerdConfig, n.in("containerd"), pauseImage, filepath.Join(n.runtime, "usr/lib/cni"), n.in("cni")),
		"cni/10.conflist": cniConfig,
		"kubelet.yaml":    kubeletConfig,
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(n.in(name)), 0o700), os.WriteFile(n.in(name), []byte(content), 0o700)); err != nil {
			return err
		}
	}
	return nil
}

const containerdConfig = `version = 2
root = %q
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %q
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = %q
  conf_dir = %q
`

const cniConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isGateway": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.0.0/24"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
featureGates: {KubeletInUserNamespace: true}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
resolvConf: ""
# A changed Secret reaches a volume at the pod's next sync, which is otherwise a minute away.
syncFrequency: 3s
`

func (n *Node) ready(ctx context.Context) error {
	node, err := n.Client.CoreV1().Nodes().Get(ctx, "node", metav1.GetOptions{})
	if err != nil {
		return err
	}
	isReady := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}
	if !slices.ContainsFunc(node.Status.Conditions, isReady) || len(node.Spec.Taints) > 0 {
		return fmt.Errorf("the node is not ready: %v, %v", node.Status.Conditions, node.Spec.Taints)
	}
	return nil
}

// Import gives the node the images of an OCI archive.
func (n *Node) Import(ctx context.Context, archive string) error {
	return n.ctr(ctx, "images", "import", archive)
}

func (n *Node) ctr(ctx context.Context, args ...string) error {
	out, err := exec.CommandContext(ctx, filepath.Join(n.runtime, "usr/bin/ctr"), append([]string{"--namespace=k8s.io"}, args...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("ctr %q: %w: %s", args, err, out)
	}
	return nil
}
