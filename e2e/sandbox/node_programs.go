package sandbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// The further programs of a cluster with a node. They are never built from source.
var (
	Kubelet   = Program{name: "kubelet", assets: true, conda: "kubernetes-node=1.34.3", source: "kubelet"}
	Scheduler = Program{name: "kube-scheduler", assets: true, conda: APIServer.conda, source: APIServer.source}
)

// runtimePackages are Debian's. They are unpacked and not installed, so that no service starts.
var runtimePackages = []string{"containerd", "runc", "containernetworking-plugins"}

// ContainerRuntime returns a folder that has containerd, runc and the CNI plugins where Debian puts them.
func ContainerRuntime(ctx context.Context, progress io.Writer) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	root := filepath.Join(cache, "container-runtime")
	unlock, err := lock(root + ".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(root) {
		return root, nil
	}
	if _, err := exec.LookPath("apt-get"); err != nil {
		return "", fmt.Errorf("the node's container runtime comes from the packages %q of Debian or Ubuntu: %w", runtimePackages, err)
	}
	dir, err := os.MkdirTemp(cache, "container-runtime-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	const script = `apt-get update -qq && apt-get download -qq "$@" && for package in *.deb; do dpkg -x "$package" root || exit; done`
	unpack := exec.CommandContext(ctx, "sh", append([]string{"-c", script, "sh"}, runtimePackages...)...)
	unpack.Dir = dir
	if err := runSlow(unpack, "unpacking containerd, runc and the CNI plugins from Debian's packages", progress); err != nil {
		return "", err
	}
	return root, os.Rename(filepath.Join(dir, "root"), root)
}
