package agent

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	// transferTimeout bounds a request that may carry a megabyte over a slow link.
	transferTimeout = time.Minute
	// grantLag is how long the right to read a Content may trail the deployment that names it.
	grantLag = 30 * time.Second
)

// inbox shows the deployer its cluster namespace, from the agent's own watches.
type inbox struct {
	up                               *upstream
	cluster                          types.NamespacedName
	namespace                        string
	deployments, secrets, configMaps cache.SharedIndexInformer
	// own follows the Cluster.
	own     cache.SharedIndexInformer
	refused *refusedStatuses
}

func newInbox(up *upstream, name types.NamespacedName, refused *refusedStatuses) *inbox {
	namespace, core := naming.ClusterNamespace(name.Namespace, name.Name), up.k8s.CoreV1().RESTClient()
	byName := fields.OneTermEqualSelector("metadata.name", name.Name).String()
	return &inbox{
		up: up, cluster: name, namespace: namespace, refused: refused,
		deployments: clients.NewInformer(up.fleet, "bundledeployments", namespace, "", "", &fleet.BundleDeployment{}),
		secrets:     clients.NewInformer(core, "secrets", namespace, "", "", &corev1.Secret{}),
		configMaps:  clients.NewInformer(core, "configmaps", namespace, "", "", &corev1.ConfigMap{}),
		own:         clients.NewInformer(up.fleet, "clusters", name.Namespace, "", byName, &fleet.Cluster{}),
	}
}

// fill starts the watches, which end with ctx, and reports whether the caches were filled before that.
func (i *inbox) fill(ctx context.Context) bool {
	var filled []cache.InformerSynced
	for _, informer := range []cache.SharedIndexInformer{i.deployments, i.secrets, i.configMaps, i.own} {
		go informer.RunWithContext(ctx)
		filled = append(filled, informer.HasSynced)
	}
	return cache.WaitForCacheSync(ctx.Done(), filled...)
}

func cached[T any](informer cache.SharedIndexInformer, namespace, name string) *T {
	obj, _, _ := informer.GetStore().GetByKey(namespace + "/" + name)
	typed, _ := obj.(*T)
	return typed
}

func (i *inbox) Deployment(name string) *fleet.BundleDeployment {
	return cached[fleet.BundleDeployment](i.deployments, i.namespace, name)
}

func (i *inbox) Deployments() (all []*fleet.BundleDeployment) {
	for _, obj := range i.deployments.GetStore().List() {
		all = append(all, obj.(*fleet.BundleDeployment))
	}
	return all
}

func (i *inbox) Secret(name string) *corev1.Secret {
	return cached[corev1.Secret](i.secrets, i.namespace, name)
}

func (i *inbox) ConfigMap(name string) *corev1.ConfigMap {
	return cached[corev1.ConfigMap](i.configMaps, i.namespace, name)
}

func (i *inbox) Content(ctx context.Context, name string) (*fleet.Content, error) {
	for start, polls := time.Now(), 0; ; polls++ {
		content := &fleet.Content{}
		err := do(ctx, transferTimeout, i.up.fleet.Get().Resource("contents").Name(name), content)
		if !apierrors.IsForbidden(err) || time.Since(start) > grantLag || !work.Sleep(ctx, pollBackoff.Delay(polls)) {
			return content, err
		}
	}
}

func (i *inbox) UpdateStatus(ctx context.Context, bd *fleet.BundleDeployment) (*fleet.BundleDeployment, error) {
	written := &fleet.BundleDeployment{}
	// Encoding sets the kind on the object, parts of which are the cache's.
	request := i.up.fleet.Put().Namespace(i.namespace).Resource("bundledeployments").Name(bd.Name).
		SubResource("status").Body(bd.DeepCopy())
	err := do(ctx, transferTimeout, request, written)
	i.refused.record(bd, err)
	return written, err
}

func (i *inbox) Cluster() *fleet.Cluster {
	return cached[fleet.Cluster](i.own, i.cluster.Namespace, i.cluster.Name)
}

func (i *inbox) ClusterWith(scope string) *fleet.Cluster {
	if c := i.Cluster(); c != nil && deployer.ScopeOf(c.Identity()) == scope {
		return c
	}
	return nil
}

// AskFor puts the question into the Cluster's status, where the server answers it: an agent may read no other Cluster.
func (i *inbox) AskFor(ctx context.Context, scope string) (cluster string, answered bool, err error) {
	var answer string
	var asked bool
	if c := i.Cluster(); c != nil {
		answer, asked = c.Status.OtherClusters[scope]
	}
	switch {
	case answer == fleet.NoCluster:
		return "", true, nil
	case asked:
		return answer, answer != "", nil
	}
	return "", false, i.PatchClusterStatus(ctx, statusPatch{OtherClusters: map[string]string{scope: ""}}.encode())
}

func (i *inbox) PatchClusterStatus(ctx context.Context, patch []byte) error {
	_, err := i.up.patchStatus(ctx, i.cluster, patch)
	return err
}

// Confirm reads the Cluster last. It loses its identity before any of its deployments is deleted along with it.
func (i *inbox) Confirm(ctx context.Context, identity string) (*fleet.Cluster, []fleet.BundleDeployment, error) {
	list := &fleet.BundleDeploymentList{}
	if err := do(ctx, transferTimeout, i.up.fleet.Get().Namespace(i.namespace).Resource("bundledeployments"), list); err != nil {
		return nil, nil, i.up.explain(err)
	}
	c, err := i.up.cluster(ctx, i.cluster)
	if err != nil {
		return nil, nil, i.up.explain(err)
	}
	if c.Identity() != identity || cluster.IsPushed(c) {
		return nil, nil, fmt.Errorf("cluster %s is no longer the one that this agent serves", i.cluster)
	}
	return c, list.Items, nil
}
