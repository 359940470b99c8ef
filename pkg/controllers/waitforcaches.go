package controllers

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// slowCatchUp is longer than an informer's longest back-off.
const slowCatchUp = 90 * time.Second

// cacheWaiter holds work back, after the management cluster has been away, until the caches have caught up with it.
//
// It may have returned from an etcd snapshot, and the caches learn that one by one. In between, a HelmOp that
// only its cache still has would get its Bundle again, which would later be deleted and take the release along.
type cacheWaiter struct {
	*clients.Management
	local *connection.Shared

	mu sync.Mutex
	// checked is the count of interruptions after which the caches were last seen to be current.
	checked int64
}

// staleObject is an object of a cache that the API server does not have in that form.
type staleObject struct {
	store  cache.Store
	object metav1.Object
}

func (s staleObject) isStillCached() bool {
	cached, _, _ := s.store.Get(s.object)
	now, found := cached.(metav1.Object)
	return found && now.GetResourceVersion() == s.object.GetResourceVersion()
}

func (c *cacheWaiter) wait(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	interruptions := c.local.Interruptions()
	if interruptions == c.checked {
		return
	}
	stale, err := c.findStale(ctx)
	if err != nil {
		// Nothing can be written there either, and work on other clusters should go on. The next task asks again.
		c.Log.Debugf("Comparing the caches with the management cluster: %v", err)
		return
	}
	warning := time.AfterFunc(slowCatchUp, func() {
		c.Log.Warn("Work waits, since the caches do not catch up with the management cluster: " +
			"if its etcd was restored, restart Drover")
	})
	defer warning.Stop()
	for slices.ContainsFunc(stale, staleObject.isStillCached) {
		if !work.Sleep(ctx, checkEvery) {
			return
		}
	}
	c.checked = interruptions
}

func (c *cacheWaiter) findStale(ctx context.Context) (stale []staleObject, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client, err := metadata.NewForConfig(c.Config)
	if err != nil {
		return nil, err
	}
	for resource, informer := range map[string]cache.SharedIndexInformer{
		"helmops": c.HelmOps.Informer(), "gitrepos": c.GitRepos.Informer(), "bundles": c.Bundles.Informer(),
		"bundledeployments": c.Deployments.Informer(), "clusters": c.Clusters.Informer(),
		"clustergroups": c.Groups.Informer(), "bundlenamespacemappings": c.Mappings.Informer(),
	} {
		cached := informer.GetStore().List()
		if len(cached) == 0 {
			continue
		}
		list, err := client.Resource(fleet.GroupVersion.WithResource(resource)).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		live := map[types.UID]*metav1.ObjectMeta{}
		for i := range list.Items {
			live[list.Items[i].UID] = &list.Items[i].ObjectMeta
		}
		for _, item := range cached {
			object := item.(metav1.Object)
			now := live[object.GetUID()]
			if now == nil || now.Generation != object.GetGeneration() || !maps.Equal(now.Labels, object.GetLabels()) {
				stale = append(stale, staleObject{informer.GetStore(), object})
			}
		}
	}
	return stale, nil
}
