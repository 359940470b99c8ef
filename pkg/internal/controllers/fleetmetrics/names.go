package fleetmetrics

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// labelClusterName holds Rancher's ID of a cluster.
const labelClusterName = "management.cattle.io/cluster-name"

const waitCheckIn = "WaitCheckIn"

// resourceCounts has the names that GitRepos and HelmOps use. Those of Clusters lack the underscores.
var resourceCounts = map[string]func(fleet.ResourceCounts) int{
	"desired_ready": func(c fleet.ResourceCounts) int { return c.DesiredReady },
	"ready":         func(c fleet.ResourceCounts) int { return c.Ready },
	"missing":       func(c fleet.ResourceCounts) int { return c.Missing },
	"modified":      func(c fleet.ResourceCounts) int { return c.Modified },
	"not_ready":     func(c fleet.ResourceCounts) int { return c.NotReady },
	"orphaned":      func(c fleet.ResourceCounts) int { return c.Orphaned },
	"unknown":       func(c fleet.ResourceCounts) int { return c.Unknown },
	"wait_applied":  func(c fleet.ResourceCounts) int { return c.WaitApplied },
}

func registerFleetNames(m *clients.Management) error {
	return errors.Join(
		gitRepos(m).register(m.Metrics), helmOps(m).register(m.Metrics), bundles(m).register(m.Metrics),
		deployments(m).register(m.Metrics), clusters(m).register(m.Metrics),
	)
}

func generation(obj metav1.Object) string { return strconv.FormatInt(obj.GetGeneration(), 10) }

// ownerCounts are the gauges that GitRepos and HelmOps share.
func ownerCounts[T any](statusOf func(T) *fleet.StatusBase) map[string]func(T) int {
	counts := map[string]func(T) int{
		"ready_clusters":         func(obj T) int { return statusOf(obj).ReadyClusters },
		"desired_ready_clusters": func(obj T) int { return statusOf(obj).DesiredReadyClusters },
	}
	for name, count := range resourceCounts {
		counts["resources_"+name] = func(obj T) int { return count(statusOf(obj).ResourceCounts) }
	}
	return counts
}

func gitRepos(m *clients.Management) family[*fleet.GitRepo] {
	return family[*fleet.GitRepo]{
		kind: "GitRepo", list: m.GitRepos.In,
		labels: []string{"name", "namespace", "repo", "branch", "paths"},
		values: func(r *fleet.GitRepo) []string {
			paths := strings.Join(r.Spec.Paths, ";")
			// Whoever can reach the port can read a label.
			return []string{r.Name, r.Namespace, redact.URL(r.Spec.Repo), r.Spec.Branch, paths}
		},
		counts: ownerCounts(func(r *fleet.GitRepo) *fleet.StatusBase { return &r.Status.StatusBase }),
	}
}

func helmOps(m *clients.Management) family[*fleet.HelmOp] {
	return family[*fleet.HelmOp]{
		kind: "HelmOp", list: m.HelmOps.In,
		labels: []string{"name", "namespace", "repo", "chart", "version"},
		values: func(op *fleet.HelmOp) []string {
			chart := target.ChartOf(&op.Spec.BundleDeploymentOptions)
			version := cmp.Or(op.Status.Version, chart.Version)
			return []string{op.Name, op.Namespace, redact.URL(chart.Repo), redact.URL(chart.Chart), version}
		},
		counts: ownerCounts(func(op *fleet.HelmOp) *fleet.StatusBase { return &op.Status.StatusBase }),
	}
}

func bundles(m *clients.Management) family[*fleet.Bundle] {
	return family[*fleet.Bundle]{
		kind: "Bundle", list: m.Bundles.In, states: status.States,
		labels: []string{"name", "namespace", "commit", "repo", "generation", "state"},
		values: func(b *fleet.Bundle) []string {
			state := fleet.Pending
			if status.IsTrue(b.Status.Conditions, fleet.ConditionReady) {
				state = fleet.Ready
			}
			return []string{
				b.Name, b.Namespace, b.Labels[fleet.LabelCommit], b.Labels[fleet.LabelRepo], generation(b),
				cmp.Or(status.Worst(b.Status.Summary), string(state)),
			}
		},
		counts: map[string]func(*fleet.Bundle) int{
			"desired_ready": func(b *fleet.Bundle) int { return b.Status.Summary.DesiredReady },
			"ready":         func(b *fleet.Bundle) int { return b.Status.Summary.Ready },
			"not_ready":     func(b *fleet.Bundle) int { return b.Status.Summary.NotReady },
			"wait_applied":  func(b *fleet.Bundle) int { return b.Status.Summary.WaitApplied },
			"err_applied":   func(b *fleet.Bundle) int { return b.Status.Summary.ErrApplied },
			"out_of_sync":   func(b *fleet.Bundle) int { return b.Status.Summary.OutOfSync },
			"modified":      func(b *fleet.Bundle) int { return b.Status.Summary.Modified },
			"pending":       func(b *fleet.Bundle) int { return b.Status.Summary.Pending },
		},
	}
}

func deployments(m *clients.Management) family[*fleet.BundleDeployment] {
	return family[*fleet.BundleDeployment]{
		kind: "BundleDeployment", list: m.Deployments.In, states: status.States,
		labels: []string{
			"name", "namespace", "cluster_name", "cluster_namespace", "repo", "commit", "bundle", "bundle_namespace",
			"generation", "state",
		},
		values: func(bd *fleet.BundleDeployment) []string {
			l := bd.Labels
			return []string{
				bd.Name, bd.Namespace, l[fleet.LabelCluster], l[fleet.LabelClusterNamespace], l[fleet.LabelRepo],
				l[fleet.LabelCommit], l[fleet.LabelBundleName], l[fleet.LabelBundleNamespace], generation(bd),
				string(status.Of(bd, m.ClusterOf(bd.Namespace)).State),
			}
		},
	}
}

func clusters(m *clients.Management) family[*fleet.Cluster] {
	counts := map[string]func(*fleet.Cluster) int{
		"ready_git_repos":         func(c *fleet.Cluster) int { return c.Status.ReadyGitRepos },
		"desired_ready_git_repos": func(c *fleet.Cluster) int { return c.Status.DesiredReadyGitRepos },
		"ready_helm_ops":          func(c *fleet.Cluster) int { return c.Status.ReadyHelmOps },
		"desired_ready_helm_ops":  func(c *fleet.Cluster) int { return c.Status.DesiredReadyHelmOps },
	}
	for name, count := range resourceCounts {
		name = "resources_count_" + strings.ReplaceAll(name, "_", "")
		counts[name] = func(c *fleet.Cluster) int { return count(c.Status.ResourceCounts) }
	}
	return family[*fleet.Cluster]{
		kind: "Cluster", list: m.Clusters.In, counts: counts,
		states: []fleet.BundleState{fleet.Ready, fleet.NotReady, waitCheckIn},
		labels: []string{"name", "namespace", "cluster_name", "cluster_display_name", "generation", "state"},
		values: func(c *fleet.Cluster) []string {
			state := string(fleet.NotReady)
			if c.Status.Agent.LastSeen == nil {
				state = waitCheckIn
			} else if status.IsTrue(c.Status.Conditions, fleet.ConditionReady) {
				state = string(fleet.Ready)
			}
			return []string{
				c.Name, c.Namespace, cmp.Or(c.Labels[labelClusterName], c.Name),
				cmp.Or(c.Labels[fleet.LabelDisplayName], c.Name), generation(c), state,
			}
		},
	}
}

// family is the gauges that Fleet has for one kind.
type family[T any] struct {
	kind string
	list func(namespace string) []T
	// labels are those of every gauge, and values returns an object's, in the same order.
	labels []string
	values func(T) []string
	// counts holds the gauges by the end of their names.
	counts map[string]func(T) int
	// states, if there are any, are those of the gauge "state". The last of the labels is then the object's own.
	states []fleet.BundleState
}

func (f family[T]) register(m *metrics.Metrics) (err error) {
	prefix := "fleet_" + strings.ToLower(f.kind) + "_"
	for name, count := range f.counts {
		help := "The count " + name + " in the status of each " + f.kind + "."
		err = errors.Join(err, m.Gauge(prefix+name, help, f.labels, func(report func(float64, ...string)) {
			for _, obj := range f.list("") {
				report(float64(count(obj)), f.values(obj)...)
			}
		}))
	}
	if len(f.states) == 0 {
		return err
	}
	help := "1 for the state that a " + f.kind + " is in, and 0 for the others."
	return errors.Join(err, m.Gauge(prefix+"state", help, f.labels, f.reportStates))
}

func (f family[T]) reportStates(report func(float64, ...string)) {
	last := len(f.labels) - 1
	for _, obj := range f.list("") {
		values := f.values(obj)
		for _, state := range f.states {
			current := 0.0
			if string(state) == values[last] {
				current = 1
			}
			report(current, append(slices.Clip(values[:last]), string(state))...)
		}
	}
}
