package downstream

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
)

const (
	// discoveryLag is how long discovery may trail the change of a CRD.
	discoveryLag = 2 * time.Second
	// discoveryPause spares the API server when many callers ask during that time.
	discoveryPause = 200 * time.Millisecond
	// discoveryTTL bounds how long a change that no watch shows, such as an upgrade behind a load balancer, goes unseen.
	discoveryTTL = time.Minute
)

// Resource is how one kind is reached.
type Resource struct {
	meta.RESTMapping
	Watchable bool
}

func (r *Resource) Namespaced() bool { return r.Scope.Name() == meta.RESTScopeNameNamespace }

// APIs is what a cluster served at one moment.
type APIs struct {
	Version version.Info
	// Names holds each "group/version" and "group/version/Kind", as charts ask for them.
	Names []string

	taken     time.Time
	exact     map[schema.GroupVersionKind]*Resource
	preferred map[schema.GroupKind]*Resource
	// unanswered holds the groups whose aggregated API server is down.
	unanswered map[string]bool
}

// movedKinds says where kinds went when the extensions group was dissolved.
var movedKinds = map[string]string{
	"Deployment": "apps", "DaemonSet": "apps", "ReplicaSet": "apps",
	"Ingress": "networking.k8s.io", "NetworkPolicy": "networking.k8s.io",
}

// Exact returns the resource of a kind in the given version, or nil.
func (a *APIs) Exact(gvk schema.GroupVersionKind) *Resource { return a.exact[gvk] }

// Nearest returns the resource that holds objects of a kind today, in another version
// if need be. It is nil if the kind is gone, and an error if that cannot be known.
func (a *APIs) Nearest(gvk schema.GroupVersionKind) (*Resource, error) {
	if resource := a.exact[gvk]; resource != nil {
		return resource, nil
	}
	if group, moved := movedKinds[gvk.Kind]; moved && gvk.Group == "extensions" {
		gvk.Group = group
	}
	resource := a.preferred[gvk.GroupKind()]
	if resource == nil && a.unanswered[gvk.Group] {
		return nil, fmt.Errorf("the cluster's API for %s does not answer", gvk.Group)
	}
	return resource, nil
}

type apiCache struct {
	mu      sync.Mutex
	current *APIs
	failed  time.Time
	err     error
	watch   sync.Once
	// changed is when a CRD or an APIService was last seen to change, in Unix nanoseconds.
	changed atomic.Int64
}

// APIs returns what the cluster serves. It asks again only after a CRD, an APIService or the version has changed,
// or after a minute.
func (c *Connection) APIs() (*APIs, error) {
	c.apis.watch.Do(c.watchAPIs)
	changed := time.Unix(0, c.apis.changed.Load())
	return c.apisIf(func(taken time.Time) bool {
		age := time.Since(taken)
		return taken.After(changed) && age < discoveryPause || taken.After(changed.Add(discoveryLag)) && age < discoveryTTL
	})
}

// watchAPIs returns once the watches have begun, so that no change falls between them and the first discovery.
func (c *Connection) watchAPIs() {
	var mirrors []*Mirror
	for _, resource := range []schema.GroupVersionResource{
		{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
		{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
	} {
		sink := &changeSink{skipFirst: true, changed: func() { c.apis.changed.Store(time.Now().UnixNano()) }}
		mirrors = append(mirrors, c.Mirror(c.ctx, Query{Resource: resource, MetadataOnly: true}, sink))
	}
	for _, mirror := range mirrors {
		// An account that may not list these still gets discovery results, which expire.
		_ = mirror.Wait(c.ctx)
	}
}

// FreshAPIs asks the cluster again, for a caller that has missed a kind.
func (c *Connection) FreshAPIs() (*APIs, error) {
	return c.apisIf(func(time.Time) bool { return false })
}

// apisIf returns the last discovery if it is fresh by the time it was made, and makes another otherwise.
func (c *Connection) apisIf(fresh func(taken time.Time) bool) (*APIs, error) {
	asked := time.Now()
	c.apis.mu.Lock()
	defer c.apis.mu.Unlock()
	if known := c.apis.current; known != nil && (known.taken.After(asked) || fresh(known.taken)) {
		return known, nil
	}
	if c.apis.failed.After(asked) {
		// Those who queued up behind a discovery that hung do not each wait as long again.
		return nil, c.apis.err
	}
	apis, err := c.discover()
	if err != nil {
		c.apis.failed, c.apis.err = time.Now(), fmt.Errorf("reading the cluster's APIs: %w", err)
		return nil, c.apis.err
	}
	c.apis.current = apis
	return apis, nil
}

func (c *Connection) discover() (*APIs, error) {
	apis := &APIs{
		taken:      time.Now(),
		exact:      map[schema.GroupVersionKind]*Resource{},
		preferred:  map[schema.GroupKind]*Resource{},
		unanswered: map[string]bool{},
	}
	client, err := discovery.NewDiscoveryClientForConfigAndClient(c.Own.Config, c.Own.HTTP)
	if err != nil {
		return nil, err
	}
	info, err := client.ServerVersion()
	if err != nil {
		return nil, err
	}
	apis.Version = *info
	groups, lists, err := client.ServerGroupsAndResources()
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for groupVersion := range partial.Groups {
			apis.unanswered[groupVersion.Group] = true
		}
	} else if err != nil {
		return nil, err
	}

	preferred := map[string]bool{}
	for _, group := range groups {
		preferred[group.PreferredVersion.GroupVersion] = true
		for _, v := range group.Versions {
			apis.Names = append(apis.Names, v.GroupVersion)
		}
	}
	for _, list := range lists {
		for _, served := range list.APIResources {
			apis.add(list.GroupVersion, served, preferred[list.GroupVersion])
		}
	}
	slices.Sort(apis.Names)
	apis.Names = slices.Compact(apis.Names)
	return apis, nil
}

func (a *APIs) add(groupVersion string, served metav1.APIResource, preferred bool) {
	a.Names = append(a.Names, groupVersion+"/"+served.Kind)
	if strings.Contains(served.Name, "/") {
		return
	}
	gvk := schema.FromAPIVersionAndKind(groupVersion, served.Kind)
	resource := &Resource{
		RESTMapping: meta.RESTMapping{
			Resource: gvk.GroupVersion().WithResource(served.Name), GroupVersionKind: gvk, Scope: meta.RESTScopeRoot,
		},
		Watchable: slices.Contains(served.Verbs, "watch"),
	}
	if served.Namespaced {
		resource.Scope = meta.RESTScopeNamespace
	}
	a.exact[gvk] = resource
	if preferred || a.preferred[gvk.GroupKind()] == nil {
		a.preferred[gvk.GroupKind()] = resource
	}
}
