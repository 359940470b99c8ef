package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover-io/drover/e2e/sandbox"
)

const (
	workspace = "bench"
	// parallel is how many requests or programs the benchmark itself runs at once.
	parallel = 8
	// patience bounds each phase.
	patience = 15 * time.Minute
)

type bench struct {
	options
	ctx        context.Context
	out        io.Writer
	box        *sandbox.Sandbox
	management *sandbox.Cluster
	servers    []*sandbox.Cluster
	repository *sandbox.Repository
	server     *sandbox.Daemon
	// walls holds the time of each phase.
	walls      map[string]time.Duration
	peakMiB    int64
	sampledMiB atomic.Int64
}

// newBench builds Drover, and starts etcd and the chart repository.
func newBench(ctx context.Context, out io.Writer, o options) (b *bench, binary string, err error) {
	if binary, err = sandbox.BuildDrover(ctx, out); err != nil {
		return nil, "", err
	}
	if o.profiles != "" {
		if err := os.MkdirAll(o.profiles, 0o750); err != nil {
			return nil, "", err
		}
	}
	b = &bench{options: o, ctx: ctx, out: out, walls: map[string]time.Duration{}}
	if b.repository, err = sandbox.NewRepository(sandbox.Access{}, o.chart); err != nil {
		return nil, "", err
	}
	if b.box, err = sandbox.Start(ctx, out); err != nil {
		b.repository.Close()
		return nil, "", err
	}
	return b, binary, nil
}

func (b *bench) close() {
	b.box.Close()
	b.repository.Close()
}

// startDownstream starts the downstream API servers, a few at once, since many would not be ready in time.
func (b *bench) startDownstream(count int) error {
	b.servers = make([]*sandbox.Cluster, count)
	return b.times(count, func(i int) (err error) {
		b.servers[i], err = b.box.StartCluster(b.ctx, fmt.Sprint("downstream", i))
		return err
	})
}

func (b *bench) withServerLog(err error) error {
	if err == nil {
		return nil
	}
	lines := strings.Split(b.server.Log(), "\n")
	return fmt.Errorf("%w\nThe server's last lines:\n%s", err, strings.Join(lines[max(len(lines)-10, 0):], "\n"))
}

func runPushed(ctx context.Context, out io.Writer, o options) error {
	b, binary, err := newBench(ctx, out, o)
	if err != nil {
		return err
	}
	defer b.close()
	if b.management, err = b.box.StartCluster(ctx, "management"); err != nil {
		return err
	}
	if err := b.startDownstream(o.apiServers); err != nil {
		return err
	}
	if b.server, err = b.box.Daemon("server", binary, b.management.Kubeconfig(), "server", "--leader-elect=false", "--pprof"); err != nil {
		return err
	}
	if err := b.server.Up(ctx); err != nil {
		return err
	}
	sampling, stop := context.WithCancel(ctx)
	defer stop()
	go b.sampleMemory(sampling)
	if err := errors.Join(b.printMemory("With no Cluster"), b.register(), b.printMemory("With the Clusters reached")); err != nil {
		return err
	}

	b.printf("%d HelmOps on %d Clusters, which are on %d API servers: %d deployments. %d cores, %s/%s.\n\n",
		o.helmOps, o.clusters, min(o.clusters, len(b.servers)), o.deployments(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	if err := b.drover(); err != nil {
		return b.withServerLog(err)
	}
	if o.floors {
		if err := b.measureFloors(); err != nil {
			return err
		}
	}
	if o.helm {
		return b.helmCLI()
	}
	return nil
}

func (b *bench) printMemory(when string) error {
	now, err := b.memory()
	if err == nil {
		b.printf("%s, the server has %s.\n", when, now)
	}
	return err
}

func (b *bench) printf(format string, args ...any) { _, _ = fmt.Fprintf(b.out, format, args...) }

// times runs do for 0 to n-1, a few at once.
func (b *bench) times(n int, do func(i int) error) error {
	group, ctx := errgroup.WithContext(b.ctx)
	group.SetLimit(parallel)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func (b *bench) serverOf(cluster int) *sandbox.Cluster { return b.servers[cluster%len(b.servers)] }

// register creates the workspace, the Secret to copy and the Clusters, and waits until those are reached.
func (b *bench) register() error {
	manifests := fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n%s", workspace, login("first"))
	for _, server := range b.servers {
		manifests += fmt.Sprintf("\n---\n{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {value: %q}}", server.Name, server.Kubeconfig())
	}
	if err := b.management.Apply(b.ctx, workspace, manifests); err != nil {
		return err
	}
	err := b.times(b.clusters, func(i int) error {
		return b.management.Apply(b.ctx, workspace, fmt.Sprintf(
			"{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: c%04d}, spec: {kubeConfigSecret: %s}}", i, b.serverOf(i).Name))
	})
	if err != nil {
		return err
	}
	return b.await(b.management, query{kind: "Cluster.fleet.cattle.io", namespace: workspace}, b.clusters, isReady)
}

func login(password string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: %s}}", password)
}

func (b *bench) helmOp(i int) string {
	name := fmt.Sprintf("app%04d", i)
	targets := []string{"{clusterSelector: {}}"}
	if b.clusters > len(b.servers) {
		targets = nil
		for cluster := range b.clusters {
			targets = append(targets, fmt.Sprintf("{clusterName: c%04d, defaultNamespace: %s-%04[1]d}", cluster, name))
		}
	}
	return fmt.Sprintf(`apiVersion: fleet.cattle.io/v1alpha1
kind: HelmOp
metadata: {name: %[1]s}
spec:
  defaultNamespace: %[1]s
  helm: {repo: %[2]q, chart: %[3]s, version: 1.0.0, values: {message: first}}
  downstreamResources: [{kind: Secret, name: login}]
  targets: [%[4]s]`, name, b.repository.URL, chartName, strings.Join(targets, ", "))
}
