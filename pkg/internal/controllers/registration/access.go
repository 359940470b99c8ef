package registration

import (
	"context"
	"errors"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
)

// accountNamespace holds the agents' accounts. In its cluster namespace an
// account would be lost with that, and an agent could read its successor's token.
const accountNamespace = "drover-agent-accounts"

// agentAccount depends on the registration, so that joining again ends the earlier agent's access.
func agentAccount(c *fleet.Cluster) account {
	return account{Namespace: accountNamespace, Name: "agent-" + naming.Hash(c.Namespace, c.Name, claimOf(c))}
}

// agentRole names each of an agent's roles and bindings.
func agentRole(c *fleet.Cluster) string { return "drover-agent-" + naming.Hash(c.Namespace, c.Name) }

func agentSubjects(c *fleet.Cluster) []rbacv1.Subject {
	if claimOf(c) != "" {
		return []rbacv1.Subject{agentAccount(c).subject()}
	}
	// Fleet keeps an agent's account in the cluster namespace, and nothing else has one there.
	group := "system:serviceaccounts:" + naming.ClusterNamespace(c.Namespace, c.Name)
	return []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group}}
}

// contentsOf returns the Contents that deployments run, or are about to.
func contentsOf(deployments ...*fleet.BundleDeployment) (names []string) {
	for _, bd := range deployments {
		if bd != nil {
			names = append(names, desired.ContentOf(bd.Spec.DeploymentID), desired.ContentOf(bd.Spec.StagedDeploymentID))
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// reconcileAccess applies the set that holds the account and the rights of a Cluster's agent.
// It has no status, finalizer or state, so it runs on a plain queue.
func (m management) reconcileAccess(ctx context.Context, name cache.ObjectName) error {
	c, set := m.Clusters.Cached(name.Namespace, name.Name), setOf(purposeAccess, name)
	if c == nil || c.DeletionTimestamp != nil {
		return m.apply(ctx, set, nil)
	}
	err := m.provideAccess(ctx, c, set)
	if err != nil && ctx.Err() == nil && !errors.Is(err, errNoBearerYet) && !apierrors.IsConflict(err) {
		m.Recorder.Eventf(c, corev1.EventTypeWarning, "AgentAccessFailed",
			"Giving the agent its account and rights failed, and is retried: %v", err)
	}
	return err
}

func (m management) provideAccess(ctx context.Context, c *fleet.Cluster, set applyset.Set) error {
	live, err := m.sets.Members(ctx, set)
	if err != nil {
		return err
	}
	if restored := withLostClaim(c, live); restored != nil {
		// The change starts the next run.
		_, err := m.Clusters.Update(restored)
		return err
	}
	clusterNamespace := naming.ClusterNamespace(c.Namespace, c.Name)
	rights := rightsOf(c, m.Namespaces.Cached("", clusterNamespace), m.Deployments.In(clusterNamespace))
	if claimOf(c) == "" {
		return m.apply(ctx, set, rights)
	}
	if err := m.ProvideNamespace(ctx, accountNamespace); err != nil {
		return err
	}
	if err := m.apply(ctx, set, append(agentAccount(c).members(live), rights...)); err != nil {
		return err
	}
	return m.awaitBearer(ctx, agentAccount(c), live)
}

// withLostClaim returns the Cluster with the annotation that a "kubectl replace" took from it, or nil if it lost none.
// An agent writes the status, so that is believed only where it names the account that the server has made already.
func withLostClaim(c *fleet.Cluster, live map[applyset.Key]applyset.Object) *fleet.Cluster {
	if claimOf(c) != "" || c.Status.Agent.Registration == "" {
		return nil
	}
	restored := c.DeepCopy()
	metav1.SetMetaDataAnnotation(&restored.ObjectMeta, fleet.AnnotationRegistration, c.Status.Agent.Registration)
	if live[agentAccount(restored).key("ServiceAccount")] == nil {
		return nil
	}
	return restored
}

// rightsOf returns all that an agent may do, given its cluster namespace and the deployments there.
// While a Cluster is pushed to, its agent keeps its account and may do nothing.
func rightsOf(c *fleet.Cluster, own *corev1.Namespace, deployments []*fleet.BundleDeployment) []applyset.Member {
	if cluster.IsPushed(c) || own == nil || own.DeletionTimestamp != nil ||
		own.Annotations[fleet.LabelClusterNamespace] != c.Namespace || own.Annotations[fleet.LabelCluster] != c.Name {
		return nil
	}
	name, subjects, group := agentRole(c), agentSubjects(c), fleet.GroupVersion.Group
	get, read := []string{"get"}, []string{"get", "list", "watch"}
	members := slices.Concat(
		grant(own.Name, name, subjects,
			rule(read, group, "bundledeployments"), rule([]string{"update", "patch"}, group, "bundledeployments/status"),
			rule(read, "", "secrets"), rule(read, "", "configmaps"), rule(get, "", "namespaces", own.Name),
			rule([]string{"create", "patch"}, coordinationv1.GroupName, "leases", heartbeat.AgentLease)),
		grant(c.Namespace, name, subjects,
			rule(read, group, "clusters", c.Name), rule([]string{"patch"}, group, "clusters/status", c.Name)),
	)
	// A rule without names would be for every Content.
	if contents := contentsOf(deployments...); len(contents) > 0 {
		members = append(members, grant("", name, subjects, rule(get, group, "contents", contents...))...)
	}
	return members
}

// credentialOf returns the token of a Cluster's agent once it has its rights, and "" until then.
func (m management) credentialOf(ctx context.Context, c *fleet.Cluster) (string, error) {
	live, err := m.sets.Members(ctx, setOf(purposeAccess, cache.MetaObjectToName(c)))
	if err != nil {
		return "", err
	}
	for _, namespace := range []string{c.Namespace, naming.ClusterNamespace(c.Namespace, c.Name)} {
		binding, _ := live[applyset.Key{Kind: "RoleBinding", Namespace: namespace, Name: agentRole(c)}].(*rbacv1.RoleBinding)
		if binding == nil || !slices.Equal(binding.Subjects, agentSubjects(c)) {
			return "", nil
		}
	}
	return agentAccount(c).bearer(live), nil
}
