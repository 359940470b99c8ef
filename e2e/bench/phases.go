package main

import (
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	// idleTime is how long the idle fleet is observed.
	idleTime = 20 * time.Second
	edits    = 9
)

var helmOps = query{kind: "HelmOp", namespace: workspace}

func (b *bench) drover() error {
	b.printHeader()
	for _, phase := range []phase{
		{name: "install", run: b.install, ownWrites: b.helmOps, check: b.atRevision(1), profiled: true},
		{name: "upgrade", run: b.upgrade, ownWrites: b.helmOps, check: b.atRevision(2), profiled: true},
		{name: "rotate", run: b.rotate, ownWrites: 1, check: b.atRevision(2)},
		{
			name: "idle", run: func() error { return b.pause(idleTime) },
			check: func() error { return b.printMemory("At rest") },
		},
		{name: "drift", run: b.drift},
		{name: "restart", run: b.restart, check: b.atRevision(2)},
	} {
		if err := b.measure(phase); err != nil {
			return fmt.Errorf("%s: %w", phase.name, err)
		}
	}
	latencies, err := b.editLatencies()
	if err != nil {
		return fmt.Errorf("single edits: %w", err)
	}
	if err := b.measure(phase{name: "delete", run: b.delete, ownWrites: b.helmOps, check: b.nothingLeft}); err != nil {
		return fmt.Errorf("delete: %w", err)
	}
	if err := b.stopServer(); err != nil {
		return err
	}
	b.printf("\nPeak memory of the server: %d MiB\n", b.peakMiB)
	if len(latencies) == 0 {
		return nil
	}
	b.printf("From one edit to its arrival on the first cluster: median %d ms, worst of %d edits %d ms\n",
		latencies[len(latencies)/2].Milliseconds(), len(latencies), latencies[len(latencies)-1].Milliseconds())
	return nil
}

func (b *bench) pause(span time.Duration) error {
	select {
	case <-b.ctx.Done():
		return b.ctx.Err()
	case <-time.After(span):
		return nil
	}
}

func (b *bench) awaitReady() error {
	return b.await(b.management, helmOps, b.helmOps, func(op *unstructured.Unstructured) bool {
		ready, _, _ := unstructured.NestedInt64(op.Object, "status", "summary", "ready")
		return isReady(op) && ready == int64(b.clusters)
	})
}

func (b *bench) install() error {
	if err := b.times(b.helmOps, func(i int) error { return b.management.Apply(b.ctx, workspace, b.helmOp(i)) }); err != nil {
		return err
	}
	return b.awaitReady()
}

func (b *bench) setMessage(i int, message string) error {
	return b.management.Patch(b.ctx, "HelmOp", workspace, fmt.Sprintf("app%04d", i), "spec: {helm: {values: {message: "+message+"}}}")
}

func (b *bench) upgrade() error {
	if err := b.times(b.helmOps, func(i int) error { return b.setMessage(i, "second") }); err != nil {
		return err
	}
	return b.awaitReady()
}

// atRevision checks on the downstream clusters that every release is deployed at one revision.
func (b *bench) atRevision(revision int) func() error {
	return func() error {
		return b.awaitEverywhere(query{kind: "Secret", labels: fmt.Sprintf("owner=helm,status=deployed,version=%d", revision)}, exists)
	}
}

func (b *bench) rotate() error {
	if err := b.management.Apply(b.ctx, workspace, login("second")); err != nil {
		return err
	}
	return b.awaitEverywhere(query{kind: "Secret", fields: "metadata.name=login"}, hasField(base64.StdEncoding.EncodeToString([]byte("second")), "data", "password"))
}

// drift changes the status of one deployment twice, by editing one of its objects and undoing that.
func (b *bench) drift() error {
	for modified, message := range slices.Backward([]string{"second", "edited"}) {
		if err := b.servers[0].Patch(b.ctx, "ConfigMap", b.firstNamespace(), "app0000", "data: {message: "+message+"}"); err != nil {
			return err
		}
		err := b.await(b.management, query{kind: "HelmOp", namespace: workspace, fields: "metadata.name=app0000"}, 1, func(op *unstructured.Unstructured) bool {
			count, _, _ := unstructured.NestedInt64(op.Object, "status", "summary", "modified")
			return count == int64(modified)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// firstNamespace is that of the first HelmOp's release on the first Cluster.
func (b *bench) firstNamespace() string {
	if b.clusters > len(b.servers) {
		return "app0000-0000"
	}
	return "app0000"
}

// restart ends when the new process has looked at everything, which shows as its going quiet.
func (b *bench) restart() error {
	if err := b.stopServer(); err != nil {
		return err
	}
	if err := b.server.Up(b.ctx); err != nil {
		return err
	}
	return b.awaitQuiet()
}

// editLatencies times single edits on the idle fleet, and returns the times in order.
func (b *bench) editLatencies() (latencies []time.Duration, err error) {
	if b.clusters > len(b.servers) {
		// Each edit is a rollout to every cluster, and the upgrade has timed one of those.
		return nil, nil
	}
	arrived := query{kind: "ConfigMap", namespace: b.firstNamespace(), fields: "metadata.name=app0000"}
	for n := range edits {
		message, start := fmt.Sprint("edit", n), time.Now()
		if err := b.setMessage(0, message); err != nil {
			return nil, err
		}
		if err := b.await(b.servers[0], arrived, 1, hasField(message, "data", "message")); err != nil {
			return nil, err
		}
		latencies = append(latencies, time.Since(start))
		if err := b.awaitReady(); err != nil {
			return nil, err
		}
	}
	slices.Sort(latencies)
	return latencies, b.awaitQuiet()
}

func (b *bench) delete() error {
	if err := b.times(b.helmOps, func(i int) error { return b.management.Delete(b.ctx, "HelmOp", workspace, fmt.Sprintf("app%04d", i)) }); err != nil {
		return err
	}
	return b.await(b.management, helmOps, 0, exists)
}

func (b *bench) nothingLeft() error {
	return b.times(len(b.servers), func(i int) error {
		for _, left := range []query{{kind: "Secret", labels: "owner=helm"}, {kind: "Secret", fields: "metadata.name=login"}, {kind: "Deployment"}} {
			if err := b.await(b.servers[i], left, 0, exists); err != nil {
				return err
			}
		}
		return nil
	})
}
