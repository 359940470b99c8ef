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

// kubeClient is the cluster as Helm's actions see it. Helm's own client flattens
// errors to text, ignores failed deletions, deletes what other releases have taken
// over, and cannot be cancelled.
type kubeClient struct{ op *operation }

var _ interface {
	kube.Interface
	kube.InterfaceExt
	kube.InterfaceThreeWayMerge
	kube.InterfaceDeletionPropagation
} = kubeClient{}

// run keeps the cause of a failure, which Helm would flatten. Helm calls from goroutines of its own, where a panic would end the process.
func (k kubeClient) run(do func() error) error {
	err := work.Guard(k.op.engine.connection.Log, do)
	if k.op.cause == nil {
		k.op.cause = err
	}
	return err
}

func (k kubeClient) IsReachable() error { return nil }

func (k kubeClient) Build(reader io.Reader, _ bool) (list kube.ResourceList, err error) {
	err = k.run(func() error {
		manifest, err := io.ReadAll(reader)
		if err != nil {
			return err
		}
		read, isHook := k.op.itemsOf, k.isHook(string(manifest))
		if isHook {
			read = k.op.hookItems
		}
		items, err := read(string(manifest))
		if err != nil {
			return err
		}
		for _, i := range items {
			if i.resource == nil {
				continue
			}
			client, err := k.op.objects.rest(i.resource.Resource.GroupVersion())
			if err != nil {
				return err
			}
			info := &resource.Info{Client: client, Mapping: &i.resource.RESTMapping, Namespace: i.GetNamespace(), Name: i.GetName(), Object: i.DeepCopy()}
			if list = append(list, info); isHook {
				k.op.hooks[info] = true
			}
		}
		return nil
	})
	return list, err
}

// isHook goes by the record, since the items of a list bear no annotation. Helm runs only the latest revision's hooks.
func (k kubeClient) isHook(manifest string) bool {
	latest := k.op.history.latest()
	return latest != nil && slices.ContainsFunc(latest.Hooks, func(hook *helm.Hook) bool { return hook.Manifest == manifest })
}

func (k kubeClient) items(list kube.ResourceList) []item {
	items := make([]item, len(list))
	for n, info := range list {
		items[n] = item{Unstructured: info.Object.(*unstructured.Unstructured), resource: k.op.apis.Exact(info.Mapping.GroupVersionKind)}
		items[n].SetGroupVersionKind(info.Mapping.GroupVersionKind)
	}
	return items
}

func (k kubeClient) Create(list kube.ResourceList) (*kube.Result, error) {
	if len(list) > 0 && !k.op.hooks[list[0]] {
		return k.Update(nil, list, false)
	}
	k.op.objects.memory.turn(false)
	return &kube.Result{}, k.run(func() error { return k.op.byKind(k.items(list), k.op.createHook) })
}

// Update disregards what Helm takes for the original. That is one revision, and failed ones leave objects too.
func (k kubeClient) Update(_, target kube.ResourceList, force bool) (*kube.Result, error) {
	defer k.op.objects.memory.turn(false)
	return &kube.Result{}, k.run(func() error {
		items := k.items(target)
		if err := k.op.byKind(items, func(i item) error { return k.op.converge(i, force) }); err != nil {
			return err
		}
		return k.op.pruneDropped(items)
	})
}

func (k kubeClient) UpdateThreeWayMerge(original, target kube.ResourceList, force bool) (*kube.Result, error) {
	return k.Update(original, target, force)
}

// Delete is called for hooks only.
func (k kubeClient) Delete(list kube.ResourceList) (*kube.Result, []error) {
	k.op.objects.memory.turn(false)
	return deleted(k.run(func() error { return k.op.each(k.items(list), k.op.deleteHook) }))
}

// DeleteWithPropagationPolicy is called for an uninstall only.
func (k kubeClient) DeleteWithPropagationPolicy(kube.ResourceList, metav1.DeletionPropagation) (*kube.Result, []error) {
	k.op.pruned = true
	// A hook that is also post-delete is about to lose the note of its first run.
	k.op.history.latest().dropPreDelete()
	return deleted(k.run(func() error { return k.op.prune(k.op.spared, k.op.desired.Removal) }))
}

func deleted(err error) (*kube.Result, []error) {
	if err != nil {
		return nil, []error{err}
	}
	return &kube.Result{}, nil
}

func (k kubeClient) WaitForDelete(list kube.ResourceList, _ time.Duration) error {
	return k.run(func() error { return k.op.each(k.items(list), k.op.awaitHookGone) })
}

func (k kubeClient) Wait(list kube.ResourceList, _ time.Duration) error {
	return k.run(func() error { return k.op.awaitReady(list, false) })
}

func (k kubeClient) WaitWithJobs(list kube.ResourceList, _ time.Duration) error {
	return k.run(func() error { return k.op.awaitReady(list, true) })
}

func (k kubeClient) WatchUntilReady(list kube.ResourceList, _ time.Duration) error {
	return k.run(func() error {
		for _, hook := range k.items(list) {
			if err := k.op.awaitHook(hook); err != nil {
				return err
			}
		}
		return nil
	})
}

func (k kubeClient) WaitAndGetCompletedPodPhase(string, time.Duration) (corev1.PodPhase, error) {
	return corev1.PodUnknown, errors.New("chart tests are not run")
}
