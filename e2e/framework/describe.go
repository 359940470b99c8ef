package framework

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// describe is printed when a test fails: the state of the workspace, and what the server said about it.
func (w *Workspace) describe() string {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	var out strings.Builder
	fmt.Fprintf(&out, "workspace %s\n", w.NS)
	for _, kind := range []string{"HelmOp", "GitRepo", "HelmChart", "Bundle", "Rotation", "Cluster.fleet.cattle.io"} {
		w.describeKind(ctx, &out, kind, w.NS, "")
	}
	w.describeKind(ctx, &out, "BundleDeployment", "", "fleet.cattle.io/bundle-namespace="+w.NS)

	var events []corev1.Event
	_ = w.API.List(ctx, "Event", w.NS, "", &events) // the cluster may be down; the rest is still worth having
	for _, e := range events[max(0, len(events)-15):] {
		fmt.Fprintf(&out, "Event on %s %s: %s %s x%d: %.400s\n", e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Type, e.Reason, e.Count, e.Message)
	}
	lines := w.Log()
	for _, line := range lines[max(0, len(lines)-25):] {
		fmt.Fprintf(&out, "log: %.500s\n", line)
	}
	return out.String()
}

func (w *Workspace) describeKind(ctx context.Context, out *strings.Builder, kind, namespace, selector string) {
	var objects []conditioned
	_ = w.API.List(ctx, kind, namespace, selector, &objects) // the kind may not be served
	for _, o := range objects[:min(len(objects), 12)] {
		m := o.Metadata
		fmt.Fprintf(out, "%s %s/%s, generation %d, observed %d", kind, m.Namespace, m.Name, m.Generation, o.Status.ObservedGeneration)
		if m.DeletionTimestamp != nil {
			fmt.Fprintf(out, ", deleting, held by %v", m.Finalizers)
		}
		out.WriteString("\n")
		for _, c := range o.Status.Conditions {
			fmt.Fprintf(out, "    %s=%s %s %.600s\n", c.Type, c.Status, c.Reason, c.Message)
		}
	}
}
