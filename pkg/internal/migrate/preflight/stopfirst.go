package preflight

import (
	"reflect"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	clustercontroller "github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
)

const labelJobChart = "helmcharts.helm.cattle.io/chart"

func checkClusters(f *findings, view *live.View, namespace string) {
	for _, cluster := range list[fleet.Cluster](f, view, namespace) {
		checkLabels(f, cluster)
		local := clustercontroller.IsLocal(cluster)
		if cluster.Spec.KubeConfigSecret != "" && !local {
			checkKubeconfig(f, view, cluster)
		}
		if cluster.Identity() != "" {
			if held := cluster.Held(); held != "" {
				f.add(&f.StopFirst, cluster, "%s", held)
			}
			continue
		}
		switch {
		case local:
			f.add(&f.Adopt, cluster, "is the management cluster")
		case cluster.Spec.KubeConfigSecret != "":
			f.add(&f.Adopt, cluster,
				"is deployed to by the server, with Secret %s, and needs no agent", cluster.Spec.KubeConfigSecret)
			// The charts of a GitRepo are downloaded on the management cluster by Fleet too.
			if len(list[fleet.HelmOp](f, view, namespace)) > 0 {
				f.add(&f.Differences, cluster, "its charts are downloaded by the server; "+
					"a mirror that only this cluster reaches needs \"drover agent\"")
			}
		default:
			f.add(&f.Adopt, cluster, "joined by token")
			f.add(&f.Differences, cluster, "has no kubeConfigSecret, so nothing is deployed until \"drover agent\" runs on it")
		}
		if seen := cluster.Status.Agent.LastSeen; seen != nil {
			f.add(&f.StopFirst, cluster,
				"Fleet's agent last reported at %s: scale fleet-agent to 0 on that cluster", seen.UTC().Format(time.RFC3339))
		}
	}
}

// checkRunningControllers looks everywhere, whatever namespace is checked: one Fleet serves them all.
func checkRunningControllers(f *findings, view *live.View, namespace string) {
	leases, err := live.Select[coordinationv1.Lease](view, live.Query{Fields: "metadata.namespace!=kube-node-lease"})
	f.readFailed(err)
	var held []types.NamespacedName
	for _, lease := range leases {
		if time.Now().Before(heartbeat.HeldUntil(lease)) {
			held = append(held, types.NamespacedName{Namespace: lease.Namespace, Name: lease.Name})
			checkLease(f, lease)
		}
	}
	checkBuiltInController(f, view, held)
	for _, d := range list[appsv1.Deployment](f, view, "") {
		if ptr.Deref(d.Spec.Replicas, 1) > 0 && isOtherController(d) {
			f.add(&f.StopFirst, d, "run: kubectl scale -n %s deployment/%s --replicas=0", d.Namespace, d.Name)
		}
	}
	for _, job := range helmControllerJobs(f, view, namespace) {
		if !slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
		}) {
			f.add(&f.StopFirst, job, "helm-controller's Job has not finished: let it, or delete it; Drover waits for its pod")
		}
	}
}

func helmControllerJobs(f *findings, view *live.View, namespace string) []*batchv1.Job {
	jobs, err := live.Select[batchv1.Job](view, live.Query{Namespace: namespace, Labels: labelJobChart})
	f.readFailed(err)
	return jobs
}

// builtInController says, by the name of a distribution, how to deal with the helm-controller within it.
var builtInController = map[string]string{
	"k3s": "k3s runs helm-controller inside itself, and Drover holds off: restart every server with --disable-helm-controller",
	"rke2": "RKE2 runs helm-controller inside itself and cannot turn it off: run Drover with --controller-name=drover, " +
		"and annotate the HelmCharts that it is to serve",
}

// nodeKind keeps no more of a Node than its metadata.
var nodeKind = live.Kind{
	GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Node"), Resource: "nodes",
	Type: reflect.TypeFor[metav1.PartialObjectMetadata](),
}

// checkBuiltInController goes by the same signs as the server: the nodes, or else the Leases that are held.
func checkBuiltInController(f *findings, view *live.View, held []types.NamespacedName) {
	nodes, err := view.Objects(live.Query{Kind: nodeKind})
	if !live.IsUnread(err) {
		f.readFailed(err)
	}
	distribution, node := connection.ServersAmong(nodes).Embedded(held)
	hasJob := func(c *helmv1.HelmChart) bool { return c.Status.JobName != "" }
	if distribution == "" || !slices.ContainsFunc(list[helmv1.HelmChart](f, view, ""), hasJob) {
		return
	}
	sign := live.Ref{Kind: nodeKind.Kind, Name: node}
	if node == "" {
		sign = live.Ref{Kind: "Lease", Namespace: metav1.NamespaceSystem, Name: distribution}
	}
	f.StopFirst = append(f.StopFirst, Entry{Ref: sign, Message: builtInController[distribution]})
}

func checkLease(f *findings, lease *coordinationv1.Lease) {
	switch {
	case strings.HasPrefix(lease.Name, "fleet-") && connection.IsFleetNamespace(lease.Namespace):
		f.add(&f.StopFirst, lease, "Fleet is running, as %s; Drover holds off until it is stopped", *lease.Spec.HolderIdentity)
	case strings.HasPrefix(lease.Name, "fleet-") || strings.HasPrefix(lease.Name, "gitjob-"):
		// The server also waits for a fleet-* Lease in its own namespace, which is not known here.
		f.add(&f.StopFirst, lease, "Fleet is running, as %s; stop it, since Drover may not hold off for this Lease",
			*lease.Spec.HolderIdentity)
	case lease.Name == "helm-controller-lock":
		f.add(&f.StopFirst, lease, "helm-controller is running, as %s; Drover holds off from its HelmCharts until it is stopped",
			*lease.Spec.HolderIdentity)
	}
}

func isOtherController(d *appsv1.Deployment) bool {
	inFleet := connection.IsFleetNamespace(d.Namespace)
	named := slices.ContainsFunc([]string{"fleet-controller", "fleet-agent", "gitjob", "helmops"}, func(name string) bool {
		return strings.HasPrefix(d.Name, name)
	})
	return inFleet && named || slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		return strings.Contains(c.Image, "rancher/helm-controller") || strings.Contains(c.Image, "rancher/fleet:") ||
			strings.Contains(c.Image, "rancher/fleet-agent:")
	})
}

// checkKubeconfig reports one that the server refuses, as it does those that managed clusters hand out.
func checkKubeconfig(f *findings, view *live.View, cluster *fleet.Cluster) {
	name := clients.KubeconfigOf(cluster)
	// A user who may not read it learns the same from the Cluster's conditions.
	secret, _ := live.Get[corev1.Secret](view, name.Namespace, name.Name)
	if secret == nil {
		return
	}
	if _, err := downstream.ParseKubeconfig(secret.Data["value"]); err != nil {
		f.add(&f.Differences, cluster, "the kubeconfig in Secret %s is refused: %v", name.Name, err)
	}
}
