package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/Masterminds/semver/v3"
)

// A Program is an executable that the sandbox or a test runs, and the ways to get it.
type Program struct {
	name   string // of the executable
	assets bool   // whether KUBEBUILDER_ASSETS may supply it
	onPath bool   // whether PATH may supply it, as a last resort
	conda  string // conda-forge package and version, if that build is usable
	module string // folder of the Go module that builds it, from the repository's root
	pkg    string // its main package
	source string // name and version of that module's build, for the cache
	stamp  string // linker flags that set the version it reports
	cold   string // how long a first build takes on two cores
}

const kubernetesStamp = "-X k8s.io/component-base/version.gitVersion=v1.37.2" +
	" -X k8s.io/component-base/version.gitMajor=1 -X k8s.io/component-base/version.gitMinor=37"

// The programs that Find knows.
var (
	// Etcd never comes from conda-forge, whose build is older than minEtcd.
	Etcd = Program{
		name: "etcd", assets: true, module: "e2e/sandbox/programs/etcd",
		pkg: "go.etcd.io/etcd/server/v3", source: "etcd-v3.7.0", cold: "about a minute",
	}
	APIServer         = kubernetesProgram("kube-apiserver", "kubernetes-server=1.34.3")
	ControllerManager = kubernetesProgram("kube-controller-manager", "kubernetes-server=1.34.3")
	Kubectl           = kubernetesProgram("kubectl", "kubernetes-client=1.34.3")
	// Helm3 is built from the main module, so it shares Drover's compiled libraries.
	Helm3 = Program{
		name: "helm", module: ".", pkg: "helm.sh/helm/v3/cmd/helm", source: "helm-v3.22.1",
		stamp: "-X helm.sh/helm/v3/internal/version.version=v3.22.1", cold: "under a minute",
	}
	Helm4 = Program{
		name: "helm", conda: "kubernetes-helm=4.2.0", module: "e2e/sandbox/programs/helm4",
		pkg: "helm.sh/helm/v4/cmd/helm", source: "helm-v4.2.4",
		stamp: "-X helm.sh/helm/v4/internal/version.version=v4.2.4", cold: "several minutes",
	}
	// SOPS is never built from source, which would compile the clients of every cloud.
	SOPS = Program{name: "sops", assets: true, onPath: true, conda: "go-sops=3.13.1", source: "sops-v3.13.1"}
	// Cosign is never built from source either.
	Cosign = Program{name: "cosign", assets: true, onPath: true, conda: "cosign=3.0.4", source: "cosign-v3.0.4"}
)

func kubernetesProgram(name, conda string) Program {
	return Program{
		name: name, assets: true, conda: conda, module: "e2e/sandbox/programs/kubernetes",
		pkg: "k8s.io/kubernetes/cmd/" + name, source: "kubernetes-v1.37.2", stamp: kubernetesStamp,
		cold: "up to a quarter of an hour; KUBEBUILDER_ASSETS or micromamba avoids it",
	}
}

// On an older etcd the API server answers a watch without a resource version
// with an error event, and watchers silently see nothing.
var minEtcd = semver.MustParse("3.5.13")

// CacheDir is where fetched and built programs are kept: $DROVER_CACHE, else
// "drover" in the user's cache folder.
func CacheDir() (string, error) {
	if dir := os.Getenv("DROVER_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no cache folder; set DROVER_CACHE: %w", err)
	}
	return filepath.Join(dir, "drover"), nil
}

// Find returns the program's path. It looks in KUBEBUILDER_ASSETS and the
// cache, then installs from conda-forge if micromamba is on PATH, and builds
// from source otherwise. Slow steps are reported to progress.
func (p Program) Find(ctx context.Context, progress io.Writer) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" && p.assets {
		if path := filepath.Join(dir, p.name); exists(path) {
			return filepath.Abs(path)
		}
	}
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	if path, ok := p.cached(cache); ok {
		return path, nil
	}
	unlock, err := lock(filepath.Join(cache, p.source+".lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	if path, ok := p.cached(cache); ok {
		return path, nil
	}
	if micromamba, err := exec.LookPath("micromamba"); err == nil && p.conda != "" {
		path, err := p.install(ctx, micromamba, cache, progress)
		if err == nil || ctx.Err() != nil {
			return path, err
		}
		// conda-forge lacks some packages on some platforms.
		_, _ = fmt.Fprintf(progress, "%v\n", err)
	}
	if path, err := exec.LookPath(p.name); err == nil && p.onPath {
		return path, nil
	}
	if p.pkg == "" {
		return "", fmt.Errorf("%s was not found: put micromamba on PATH, or the program in the folder KUBEBUILDER_ASSETS", p.name)
	}
	return p.build(ctx, cache, progress)
}

func (p Program) condaPrefix(cache string) string {
	return filepath.Join(cache, "conda-"+strings.ReplaceAll(p.conda, "=", "-"))
}

func (p Program) cached(cache string) (string, bool) {
	if prefix := p.condaPrefix(cache); p.conda != "" && exists(filepath.Join(prefix, "complete")) {
		return filepath.Join(prefix, "bin", p.name), true
	}
	path := filepath.Join(cache, p.source, p.name)
	return path, exists(path)
}

func (p Program) install(ctx context.Context, micromamba, cache string, progress io.Writer) (string, error) {
	// A conda prefix cannot be renamed into place, so a marker tells a whole one from an interrupted one.
	prefix := p.condaPrefix(cache)
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, micromamba, "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", p.conda)
	if err := runSlow(cmd, "installing "+p.conda+" from conda-forge", progress); err != nil {
		return "", err
	}
	return filepath.Join(prefix, "bin", p.name), os.WriteFile(filepath.Join(prefix, "complete"), nil, 0o644)
}

func (p Program) build(ctx context.Context, cache string, progress io.Writer) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, p.source, p.name)
	cmd := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w "+p.stamp, "-o", path+".partial", p.pkg)
	cmd.Dir = filepath.Join(root, p.module)
	what := fmt.Sprintf("building %s from source, once (%s)", p.name, p.cold)
	if err := runSlow(cmd, what, progress); err != nil {
		return "", err
	}
	return path, os.Rename(path+".partial", path)
}

// Root returns the root of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, Etcd.module, "go.mod")) {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not inside a checkout of Drover")
}

func checkEtcd(ctx context.Context, path string) error {
	out, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return fmt.Errorf("running %s --version: %w", path, err)
	}
	match := regexp.MustCompile(`etcd Version: (\d+\.\d+\.\d+)`).FindSubmatch(out)
	if match == nil {
		return fmt.Errorf("%s --version names no etcd version: %q", path, out)
	}
	version, err := semver.NewVersion(string(match[1]))
	if err != nil {
		return fmt.Errorf("%s --version: %w", path, err)
	}
	if version.LessThan(minEtcd) {
		return fmt.Errorf("%s is etcd %s, and watches need %s or newer: remove it from KUBEBUILDER_ASSETS, and a newer one is built",
			path, version, minEtcd)
	}
	return nil
}

// runSlow runs a step that may take minutes, and shows that it is still alive.
func runSlow(cmd *exec.Cmd, what string, progress io.Writer) error {
	_, _ = fmt.Fprintf(progress, "%s\n", what)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	done := make(chan error, 1)
	go func() { done <- cmd.Run() }()
	started, ticker := time.Now(), time.NewTicker(20*time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_, _ = fmt.Fprintf(progress, "  still at it after %s\n", time.Since(started).Round(time.Second))
		case err := <-done:
			if err != nil {
				return fmt.Errorf("%s: %w\n%s", what, err, lastLines(output.String(), 30))
			}
			return nil
		}
	}
}

// lock keeps test binaries that run side by side from building one program twice.
func lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return func() { _ = file.Close() }, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
