package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// attempts returns how many requests the simulated and the real agents have sent.
func (f *fleetBench) attempts() (simulated, real float64) {
	for _, agent := range f.agents {
		simulated += float64(agent.link.sent())
	}
	for _, proxy := range f.proxies {
		real += float64(len(proxy.Requests("")))
	}
	return simulated, real
}

// harm returns how often a simulated agent's Cluster has been called unreachable, and how often one has deployed again.
func (f *fleetBench) harm() (silent, redeployed int64) {
	for _, agent := range f.agents {
		silent, redeployed = silent+agent.calledSilent.Load(), redeployed+agent.redeployed.Load()
	}
	return silent, redeployed
}

// measureOutage kills the API server. The server loses its Lease and exits, and is started again as a kubelet would.
func (f *fleetBench) measureOutage() error {
	silentBefore, redeployedBefore := f.harm()
	simulated, real := f.attempts()
	f.management.Halt()
	for _, half := range []string{"first", "second"} {
		if err := f.pause(f.outage / 2); err != nil {
			return err
		}
		simulatedNow, realNow := f.attempts()
		seconds := f.outage.Seconds() / 2
		f.printf("Outage of %s, %s half: %.1f attempts a second from %d simulated agents (%.3f each), and %.3f from "+
			"each real one.\n",
			f.outage, half, (simulatedNow-simulated)/seconds, len(f.agents),
			(simulatedNow-simulated)/seconds/float64(len(f.agents)), (realNow-real)/seconds/float64(len(f.proxies)))
		simulated, real = simulatedNow, realNow
	}
	start := time.Now()
	if err := f.management.Resume(f.ctx); err != nil {
		return err
	}
	if err := f.awaitLeader(); err != nil {
		return err
	}
	heard := f.everyAgent(func(a *simAgent) bool { return a.lastBeat.Load().After(start) })
	if err := f.until("every agent's heartbeat", heard); err != nil {
		return err
	}
	back := time.Since(start)
	if err := f.awaitIdle(); err != nil {
		return err
	}
	silent, redeployed := f.harm()
	f.printf("After it, the server led and every agent had reported in %.0f s. "+
		"Called silent: %d. Deployed again: %d.\n",
		back.Seconds(), silent-silentBefore, redeployed-redeployedBefore)
	return nil
}

// awaitLeader starts the server whenever it has ended, until it leads with its caches filled.
func (f *fleetBench) awaitLeader() error {
	return f.until("the server to lead", func() bool {
		if f.server.Up(f.ctx) != nil {
			return false
		}
		leads, err := f.metric("drover_leader")
		// A replica is also ready before it leads.
		return err == nil && leads == 1 && f.pause(time.Second) == nil && f.server.Up(f.ctx) == nil
	})
}

func (f *fleetBench) measureRestart() error {
	if err := f.server.Stop(); err != nil {
		return err
	}
	before, err := f.management.Counters(f.ctx)
	if err != nil {
		return err
	}
	start := time.Now()
	if err := errors.Join(f.awaitLeader(), f.awaitIdle()); err != nil {
		return err
	}
	wall, cpu := time.Since(start)-idleSpan, cpuOf(f.server.Process)
	after, err := f.management.Counters(f.ctx)
	if err != nil {
		return err
	}
	now, err := f.memory()
	f.printf("Restart: at rest after %.0f s and %.1f s of CPU, with %d writes. The server has %s.\n",
		wall.Seconds(), cpu.Seconds(), after.Since(before).Sum(isWork), now)
	return err
}

// measureSecrets adds Secrets that nothing lists, and reads the server's memory then and after a restart.
func (f *fleetBench) measureSecrets() error {
	const namespace, size = "unrelated", 100 << 10
	before, err := f.memory()
	if err != nil {
		return err
	}
	if err := f.management.Apply(f.ctx, "", namespaceNamed(namespace)); err != nil {
		return err
	}
	if err := f.times(f.secrets, func(i int) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("s", i)},
			Data: map[string][]byte{"key": make([]byte, size)}}
		_, _ = rand.Read(secret.Data["key"])
		_, err := f.management.Client.CoreV1().Secrets(namespace).Create(f.ctx, secret, metav1.CreateOptions{})
		return err
	}); err != nil {
		return err
	}
	if err := f.awaitIdle(); err != nil {
		return err
	}
	now, err := f.memory()
	if err != nil {
		return err
	}
	f.printf("%d Secrets of 100 KiB that nothing lists: %.1f MiB more heap, %.1f MiB more resident.\n",
		f.secrets, (now.heap-before.heap)/(1<<20), (now.resident-before.resident)/(1<<20))
	return errors.Join(f.saveProfile("secrets-heap", "heap"), f.measureRestart())
}
