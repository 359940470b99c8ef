package release

import (
	"errors"
	"io"
	"slices"
	"time"

	"helm.sh/helm/v3/pkg/kube"
	helm "helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// helmClient is the cluster as Helm's actions see it. Helm's own client flattens errors to text, ignores failed
// deletions, deletes what other releases have taken over, and cannot be cancelled.
type helmClient struct {
	*operation
	hooks hookRunner
	// apply writes a manifest and prunes what it lacks. An uninstall has deleteAll in its place.
	apply     func(manifest []item, force bool) error
	deleteAll func() error

	// isHook tells the objects that Helm has built from hooks from those of the manifest.
	isHook map[*resource.Info]bool
	// err is the first failure, before Helm has flattened it.
	err error
}

var _ interface {
	kube.Interface
	kube.InterfaceExt
	kube.InterfaceThreeWayMerge
	kube.InterfaceDeletionPropagation
} = (*helmClient)(nil)

func (c *helmClient) keepFirst(err error) error {
	c.err = firstError(c.err, err)
	return err
}

// guard runs one of Helm's calls. Helm makes them from goroutines of its own, where a panic would end the process.
func (c *helmClient) guard(do func() error) error {
	return c.keepFirst(work.Guard(c.objects.connection.Log, do))
}

func (c *helmClient) IsReachable() error { return nil }

func (c *helmClient) Build(reader io.Reader, _ bool) (list kube.ResourceList, err error) {
	err = c.guard(func() error {
		manifest, err := io.ReadAll(reader)
		if err != nil {
			return err
		}
		// Helm runs only the latest revision's hooks. Annotations would not tell, since the items of a list have none.
		latest := c.history.latest()
		isHook := latest != nil &&
			slices.ContainsFunc(latest.Hooks, func(hook *helm.Hook) bool { return hook.Manifest == string(manifest) })
		parse := c.resolver.parseStored
		if isHook {
			parse = c.hooks.parse
		}
		items, err := parse(string(manifest))
		if err != nil {
			return err
		}
		for _, i := range items {
			if i.resource == nil {
				continue
			}
			info := &resource.Info{
				Mapping: &i.resource.RESTMapping, Namespace: i.GetNamespace(), Name: i.GetName(), Object: i.DeepCopy(),
			}
			if info.Client, err = c.objects.restClient(i); err != nil {
				return err
			}
			list, c.isHook[info] = append(list, info), isHook
		}
		return nil
	})
	return list, err
}

func (c *helmClient) items(list kube.ResourceList) []item {
	items := make([]item, len(list))
	for n, info := range list {
		kind := info.Mapping.GroupVersionKind
		items[n] = item{Unstructured: info.Object.(*unstructured.Unstructured), resource: c.resolver.apis.Exact(kind)}
		items[n].SetGroupVersionKind(kind)
	}
	return items
}

func (c *helmClient) Create(list kube.ResourceList) (*kube.Result, error) {
	if len(list) > 0 && !c.isHook[list[0]] {
		return c.Update(nil, list, false)
	}
	c.objects.cache.disable()
	return &kube.Result{}, c.guard(func() error { return c.objects.byKind(c.items(list), c.hooks.create) })
}

// Update disregards what Helm takes for the original, in favour of the inventory.
func (c *helmClient) Update(_, target kube.ResourceList, force bool) (*kube.Result, error) {
	defer c.objects.cache.disable()
	return &kube.Result{}, c.guard(func() error { return c.apply(c.items(target), force) })
}

func (c *helmClient) UpdateThreeWayMerge(original, target kube.ResourceList, force bool) (*kube.Result, error) {
	return c.Update(original, target, force)
}

// Delete is called for hooks only.
func (c *helmClient) Delete(list kube.ResourceList) (*kube.Result, []error) {
	c.objects.cache.disable()
	return deletion(c.guard(func() error { return c.objects.forEach(c.items(list), c.hooks.delete) }))
}

// DeleteWithPropagationPolicy is called for an uninstall only.
func (c *helmClient) DeleteWithPropagationPolicy(kube.ResourceList, metav1.DeletionPropagation) (*kube.Result, []error) {
	return deletion(c.guard(c.deleteAll))
}

func deletion(err error) (*kube.Result, []error) {
	if err != nil {
		return nil, []error{err}
	}
	return &kube.Result{}, nil
}

func (c *helmClient) WaitForDelete(list kube.ResourceList, _ time.Duration) error {
	return c.guard(func() error { return c.objects.forEach(c.items(list), c.hooks.awaitGone) })
}

func (c *helmClient) Wait(list kube.ResourceList, _ time.Duration) error {
	return c.guard(func() error { return c.wait.untilReady(list, c.items(list), false, c.hooks.pods()) })
}

func (c *helmClient) WaitWithJobs(list kube.ResourceList, _ time.Duration) error {
	return c.guard(func() error { return c.wait.untilReady(list, c.items(list), true, c.hooks.pods()) })
}

func (c *helmClient) WatchUntilReady(list kube.ResourceList, _ time.Duration) error {
	return c.guard(func() error {
		for _, hook := range c.items(list) {
			if err := c.hooks.await(hook); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *helmClient) WaitAndGetCompletedPodPhase(string, time.Duration) (corev1.PodPhase, error) {
	return corev1.PodUnknown, errors.New("none of Helm's actions calls this")
}
