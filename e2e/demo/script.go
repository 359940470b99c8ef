package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const (
	patience = 90 * time.Second
	absent   = "absent"
)

// A demo is the stage and the steps played on it. After the first error every step does nothing.
type demo struct {
	ctx context.Context
	out io.Writer
	err error

	box                  *sandbox.Sandbox
	binary               string
	server               *sandbox.Daemon
	page                 *sandbox.Page
	management, one, two *sandbox.Cluster
	repository           *sandbox.Repository
	registry             *sandbox.Registry
}

func (d *demo) printf(format string, args ...any) {
	if d.err == nil {
		_, _ = fmt.Fprintf(d.out, format, args...)
	}
}

func (d *demo) title(text string) { d.printf("\n\n%s\n%s\n", text, strings.Repeat("=", len(text))) }

// change announces a step and takes it.
func (d *demo) change(what string, step func() error) {
	if d.err != nil {
		return
	}
	d.printf("\n> %s\n", what)
	if err := step(); err != nil {
		d.err = fmt.Errorf("%s: %w", what, err)
	}
}

// applyExample applies a scenario's file, and returns what it applied.
func (d *demo) applyExample(name string) (manifests string) {
	d.change("apply examples/scenarios/"+name, func() (err error) {
		if manifests, err = d.example(name); err != nil {
			return err
		}
		if err := os.WriteFile(d.local(name), []byte(manifests), 0o600); err != nil {
			return err
		}
		return d.management.Apply(d.ctx, "", manifests)
	})
	return manifests
}

// A reading is one fact about a cluster, as a line of text.
type reading struct {
	cluster *sandbox.Cluster
	subject string
	read    func() (string, error)
}

// see waits until a reading has all the wanted texts, and prints what it read.
func (d *demo) see(r reading, wanted ...string) {
	deadline := time.Now().Add(patience)
	for d.err == nil {
		got, err := r.read()
		if apierrors.IsNotFound(err) {
			got, err = absent, nil
		}
		switch {
		case err == nil && hasAll(got, wanted):
			d.printf("  %-12s %s: %s\n", r.cluster.Name, r.subject, got)
			return
		case d.ctx.Err() != nil:
			d.err = context.Cause(d.ctx)
		case time.Now().After(deadline):
			if err != nil {
				got = err.Error()
			}
			log := d.server.Log()
			d.err = fmt.Errorf("on %s, %s is %q and should have %q; the server's log ends:\n%s",
				r.cluster.Name, r.subject, got, wanted, log[max(0, len(log)-3000):])
		default:
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func (d *demo) secret(c *sandbox.Cluster, namespace, name string) reading {
	return reading{c, "Secret " + namespace + "/" + name, func() (string, error) {
		var secret corev1.Secret
		err := c.Get(d.ctx, "Secret", namespace, name, &secret)
		return fmt.Sprintf("type %s, keys %v", secret.Type, slices.Sorted(maps.Keys(secret.Data))), err
	}}
}

func (d *demo) release(c *sandbox.Cluster, namespace, name string) reading {
	return reading{c, "release " + namespace + "/" + name, func() (string, error) {
		history, err := c.History(namespace, name)
		if err != nil || len(history) == 0 {
			return absent, err
		}
		last := history[len(history)-1]
		return fmt.Sprintf("%s %s, revision %d, %s", last.Chart.Name(), last.Chart.Metadata.Version, last.Version, last.Info.Status), nil
	}}
}

// values reads what a release was rendered with, from the ConfigMap in which the local charts record it.
func (d *demo) values(c *sandbox.Cluster, namespace, name string) reading {
	return reading{c, "its values", func() (string, error) {
		var configMap corev1.ConfigMap
		err := c.Get(d.ctx, "ConfigMap", namespace, name, &configMap)
		return configMap.Data["values"], err
	}}
}

func (d *demo) helmOp(name string) reading { return d.helmOpIn(workspace, name) }

func (d *demo) helmOpIn(namespace, name string) reading {
	return reading{d.management, "HelmOp " + name, func() (string, error) {
		var op fleet.HelmOp
		if err := d.management.Get(d.ctx, "HelmOp", namespace, name, &op); err != nil {
			return "", err
		}
		for _, c := range op.Status.Conditions {
			if c.Type == fleet.ConditionReady && op.Status.ObservedGeneration == op.Generation {
				return strings.TrimSuffix(fmt.Sprintf("%d/%d clusters, Ready=%s: %s",
					op.Status.ReadyClusters, op.Status.DesiredReadyClusters, c.Status, c.Message), ": "), nil
			}
		}
		return "not yet observed", nil
	}}
}

func (d *demo) relabel(cluster *sandbox.Cluster, env string) {
	d.change("label Cluster "+cluster.Name+" env="+env, func() error {
		return d.management.Patch(d.ctx, "Cluster", workspace, cluster.Name, "metadata: {labels: {env: "+env+"}}")
	})
}

// drover runs the CLI on the management cluster and shows what it prints. It has to exit with code, and to mention the wanted texts.
func (d *demo) drover(stdin string, args []string, code int, wanted ...string) {
	d.change("drover "+strings.Join(args, " "), func() error {
		cmd := exec.CommandContext(d.ctx, d.binary, args...)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+d.management.KubeconfigFile)
		cmd.Stdin = strings.NewReader(stdin)
		out, err := cmd.CombinedOutput()
		for line := range strings.Lines(string(out)) {
			d.printf("  | %s", line)
		}
		if cmd.ProcessState == nil {
			return err
		}
		if cmd.ProcessState.ExitCode() != code || !hasAll(string(out), wanted) {
			return fmt.Errorf("it ended with %s, and should exit with %d and mention %q", cmd.ProcessState, code, wanted)
		}
		return nil
	})
}

func hasAll(text string, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(part string) bool { return !strings.Contains(text, part) })
}
