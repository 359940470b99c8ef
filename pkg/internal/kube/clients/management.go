// Package clients holds what every controller needs of the management cluster: typed clients, caches and their indexes.
package clients

import (
	"context"
	"fmt"

	"github.com/rancher/lasso/pkg/controller"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// Core is what both APIs need.
type Core struct {
	Config   *rest.Config
	Factory  controller.SharedControllerFactory
	K8s      kubernetes.Interface
	Log      *logrus.Entry
	Recorder record.EventRecorder
	Metrics  *metrics.Metrics
	// Running goes into the options of every work.Queue, so that a stop can wait for their tasks.
	Running *work.Tracker
	// Refusals is set by AddCaches.
	Refusals *Refusals
	// declaredBy returns the object that the user wrote, and that led to obj. That is often obj itself.
	declaredBy func(obj applyset.Object) runtime.Object
	// Policies is nil unless Fleet's API is served. They bind HelmCharts too.
	Policies *Kind[*fleet.Policy, *fleet.PolicyList]

	Secrets    *Kind[*corev1.Secret, *corev1.SecretList]
	ConfigMaps *Kind[*corev1.ConfigMap, *corev1.ConfigMapList]
	Namespaces *Kind[*corev1.Namespace, *corev1.NamespaceList]
}

// AddCaches requests the caches of the core kinds.
func (c *Core) AddCaches() {
	c.Factory, c.Refusals = coreFactory{c.Factory, c}, NewRefusals(c.Log, c.Metrics)
	c.declaredBy = func(obj applyset.Object) runtime.Object { return obj }
	group := corev1.SchemeGroupVersion
	c.Secrets = NewKind[*corev1.Secret, *corev1.SecretList](c.Factory, group, "secrets", true)
	c.ConfigMaps = NewKind[*corev1.ConfigMap, *corev1.ConfigMapList](c.Factory, group, "configmaps", true)
	c.Namespaces = NewKind[*corev1.Namespace, *corev1.NamespaceList](c.Factory, group, "namespaces", false)
}

// QueueOptions returns the options of a queue that runs up to slots tasks at once.
func (c *Core) QueueOptions(name string, slots int) work.Options {
	return work.Options{
		Slots:   []*work.Slots{work.NewSlots(slots)},
		Log:     c.Log.WithField("queue", name),
		Depth:   c.Metrics.QueueDepth(name),
		Running: c.Running,
	}
}

// Management is what the controllers of Fleet's API need.
type Management struct {
	*Core
	// SystemNamespace holds installation-wide objects, such as the known SSH hosts.
	SystemNamespace string

	HelmOps      *Kind[*fleet.HelmOp, *fleet.HelmOpList]
	GitRepos     *Kind[*fleet.GitRepo, *fleet.GitRepoList]
	Bundles      *Kind[*fleet.Bundle, *fleet.BundleList]
	Deployments  *Kind[*fleet.BundleDeployment, *fleet.BundleDeploymentList]
	Contents     *Kind[*fleet.Content, *fleet.ContentList]
	Clusters     *Kind[*fleet.Cluster, *fleet.ClusterList]
	Groups       *Kind[*fleet.ClusterGroup, *fleet.ClusterGroupList]
	Mappings     *Kind[*fleet.BundleNamespaceMapping, *fleet.BundleNamespaceMappingList]
	Restrictions *Kind[*fleet.GitRepoRestriction, *fleet.GitRepoRestrictionList]
	Schedules    *Kind[*fleet.Schedule, *fleet.ScheduleList]

	// Sets applies sets of Secrets, ConfigMaps, Bundles and BundleDeployments.
	Sets *applyset.Client
	// Unstaged is written by the Cluster controller, and reported by the Bundle controller.
	Unstaged *Unstaged
	Sums     *OwnerSums
	// Gate, if set before the controllers are registered, blocks while they must not work.
	Gate func(context.Context)
}

// QueueOptions is Core's, for a queue that waits at the gate.
func (m *Management) QueueOptions(name string, slots int) work.Options {
	options := m.Core.QueueOptions(name, slots)
	options.Gate = m.Gate
	return options
}

// NewManagement requests the caches of Fleet's kinds and indexes them.
func NewManagement(core *Core, systemNamespace string) (*Management, error) {
	factory, group := core.Factory, fleet.GroupVersion
	m := &Management{
		Core:            core,
		SystemNamespace: systemNamespace,

		HelmOps:      NewKind[*fleet.HelmOp, *fleet.HelmOpList](factory, group, "helmops", true),
		GitRepos:     NewKind[*fleet.GitRepo, *fleet.GitRepoList](factory, group, "gitrepos", true),
		Bundles:      NewKind[*fleet.Bundle, *fleet.BundleList](factory, group, "bundles", true),
		Deployments:  NewKind[*fleet.BundleDeployment, *fleet.BundleDeploymentList](factory, group, "bundledeployments", true),
		Contents:     NewKind[*fleet.Content, *fleet.ContentList](factory, group, "contents", false),
		Clusters:     NewKind[*fleet.Cluster, *fleet.ClusterList](factory, group, "clusters", true),
		Groups:       NewKind[*fleet.ClusterGroup, *fleet.ClusterGroupList](factory, group, "clustergroups", true),
		Mappings:     NewKind[*fleet.BundleNamespaceMapping, *fleet.BundleNamespaceMappingList](factory, group, "bundlenamespacemappings", true),
		Restrictions: NewKind[*fleet.GitRepoRestriction, *fleet.GitRepoRestrictionList](factory, group, "gitreporestrictions", true),
		Schedules:    NewKind[*fleet.Schedule, *fleet.ScheduleList](factory, group, "schedules", true),
	}
	core.declaredBy = m.DeclaredBy
	core.Policies = NewKind[*fleet.Policy, *fleet.PolicyList](factory, group, "policies", true)
	m.Unstaged = &Unstaged{m: m, failures: map[string]map[desired.CopySource]string{}}
	m.Sums = &OwnerSums{m: m, byBundle: map[ownedBundle]*ownerSum{}}
	// This fails only if the cache runs already, and then costs some memory.
	_ = m.Deployments.Informer().SetTransform(shareDeployment)
	m.addIndexes()

	bundles, deployments := m.Bundles.Settable(), m.Deployments.Settable()
	bundles.BeforeCreate, deployments.BeforeCreate = m.confirmOwner, m.confirmOwner
	var err error
	m.Sets, err = applyset.New(core.Metrics, m.Secrets.Settable(), m.ConfigMaps.Settable(), bundles, deployments)
	return m, err
}

// GetOwner reads the owner of a set, which is a HelmOp, a GitRepo or a Bundle, from the API server.
func (m *Management) GetOwner(set applyset.Set) (metav1.Object, error) {
	switch set.Owner.Kind {
	case "HelmOp":
		return m.HelmOps.Get(set.Namespace, set.Name, metav1.GetOptions{})
	case "GitRepo":
		return m.GitRepos.Get(set.Namespace, set.Name, metav1.GetOptions{})
	}
	return m.Bundles.Get(set.Namespace, set.Name, metav1.GetOptions{})
}

// confirmOwner asks the API server whether the owner of a set exists.
//
// After a restore of etcd, a cache can still hold an owner that is newer than the snapshot. Its Bundle or deployments
// would be created again, and deleted as abandoned once the cache has caught up, which would uninstall the release.
func (m *Management) confirmOwner(_ context.Context, set applyset.Set) error {
	if _, err := m.GetOwner(set); err != nil {
		return fmt.Errorf("confirming that %s %s/%s exists: %w", set.Owner.Kind, set.Namespace, set.Name, err)
	}
	return nil
}

// ProvideNamespace creates a namespace, unless it exists.
func (c *Core) ProvideNamespace(ctx context.Context, name string) error {
	if c.Namespaces.Cached("", name) != nil {
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := c.K8s.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating the namespace %s: %w", name, err)
	}
	return nil
}
