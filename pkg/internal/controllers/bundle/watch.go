package bundle

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

const (
	indexByInput = "drover.io/bundle-by-input"
	// inputData marks a Secret whose data a Bundle reads. Of a listed source it only needs to know that it may be copied.
	inputData = "data"

	// fanOutDelay gathers the events of one command that changes many Clusters.
	fanOutDelay = 20 * time.Millisecond
	// statusDelayPerCluster gathers status changes, since a pass costs time for every cluster.
	statusDelayPerCluster = 300 * time.Microsecond
)

func inputKey(kind, namespace, name string) string {
	return strings.ToLower(kind) + "/" + namespace + "/" + name
}

func inputsOf(b *fleet.Bundle) (keys []string, _ error) {
	if b.Spec.ValuesHash != "" {
		keys = append(keys, inputKey(inputData, b.Namespace, b.Name))
	}
	if o := b.Spec.HelmOpOptions; o != nil && o.SecretName != "" {
		keys = append(keys, inputKey(inputData, b.Namespace, o.SecretName))
	}
	entries := slices.Clone(b.Spec.DownstreamResources)
	for i := range b.Spec.Targets {
		entries = append(entries, b.Spec.Targets[i].DownstreamResources...)
	}
	for _, entry := range entries {
		keys = append(keys, inputKey(entry.Kind, b.Namespace, entry.Name))
	}
	return keys, nil
}

func (h *handler) watch(ctx context.Context) error {
	return errors.Join(
		h.Bundles.Observe(ctx, func(old, now *fleet.Bundle) {
			if old != nil && now != nil && declarationChanged(old, now) {
				h.touchAll([]*fleet.Bundle{now})
			}
		}),
		h.Deployments.Observe(ctx, h.deploymentChanged),
		h.Clusters.Observe(ctx, h.clusterChanged),
		h.Secrets.Observe(ctx, h.secretChanged),
		h.ConfigMaps.Observe(ctx, func(old, now *corev1.ConfigMap) {
			if c := clients.Either(old, now); old == nil || now == nil {
				h.touchReaders("ConfigMap", c)
			}
		}),
		h.Namespaces.Observe(ctx, func(old, now *corev1.Namespace) {
			if old != nil && now != nil && !maps.Equal(old.Labels, now.Labels) && len(h.Mappings.In("")) > 0 {
				h.retarget(now.Name)
			} else if old == nil && len(h.Clusters.In(now.Name)) > 0 {
				// The cache of Clusters may be ahead of this one.
				h.retarget(now.Name)
			}
		}),
		h.Groups.Observe(ctx, retargetOnChange[*fleet.ClusterGroup](h)),
		h.Mappings.Observe(ctx, retargetOnChange[*fleet.BundleNamespaceMapping](h)),
		h.Policies.Observe(ctx, retargetOnChange[*fleet.Policy](h)),
		h.Restrictions.Observe(ctx, retargetOnChange[*fleet.GitRepoRestriction](h)),
		h.HelmOps.Observe(ctx, func(old, now *fleet.HelmOp) {
			if op := clients.Either(old, now); old == nil || now == nil {
				h.Bundles.Enqueue(op.Namespace, op.Name)
			}
		}),
		h.GitRepos.Observe(ctx, func(old, now *fleet.GitRepo) {
			if repo := clients.Either(old, now); old == nil || now == nil {
				h.touchAll(h.BundlesOf(fleet.LabelRepo, repo.Namespace, repo.Name))
			}
		}),
	)
}

// declarationChanged is false for a change of status alone.
func declarationChanged(old, now metav1.Object) bool {
	return old.GetUID() != now.GetUID() || old.GetGeneration() != now.GetGeneration() ||
		!maps.Equal(old.GetLabels(), now.GetLabels()) || !maps.Equal(old.GetAnnotations(), now.GetAnnotations()) ||
		!slices.Equal(old.GetFinalizers(), now.GetFinalizers())
}

func retargetOnChange[T interface {
	comparable
	metav1.Object
}](h *handler) func(old, now T) {
	return func(old, now T) {
		var none T
		if old == none || now == none || declarationChanged(old, now) {
			h.retarget(clients.Either(old, now).GetNamespace())
		}
	}
}

func (h *handler) retarget(namespace string) {
	h.topology.Add(1)
	h.fanOut.AddAfter(namespace, fanOutDelay)
}

// touchCandidates touches the Bundles that could target a Cluster in the namespace.
func (h *handler) touchCandidates(_ context.Context, namespace string) error {
	namespaces := map[string]bool{namespace: true}
	for _, mapping := range h.Mappings.In("") {
		namespaces[mapping.Namespace] = true
	}
	for namespace := range namespaces {
		h.touchAll(h.Bundles.In(namespace))
	}
	return nil
}

// touch asks for a pass that compares the Bundle's whole set.
func (h *handler) touch(key cache.ObjectName) {
	h.memory(key).touched.Store(true)
	h.Bundles.Enqueue(key.Namespace, key.Name)
}

func (h *handler) touchAll(bundles []*fleet.Bundle) {
	for _, b := range bundles {
		h.touch(cache.MetaObjectToName(b))
	}
}

func (h *handler) touchReaders(kind string, obj metav1.Object) {
	h.touchAll(h.Bundles.Indexed(indexByInput, inputKey(kind, obj.GetNamespace(), obj.GetName())))
}

// bundleOf goes by the set's marks first, since someone may have edited the labels.
func bundleOf(obj metav1.Object) (cache.ObjectName, bool) {
	if set, ok := applyset.SetOf(obj); ok {
		return cache.NewObjectName(set.Namespace, set.Name), set.Purpose == purpose
	}
	key := cache.NewObjectName(obj.GetLabels()[fleet.LabelBundleNamespace], obj.GetLabels()[fleet.LabelBundleName])
	return key, key.Namespace != "" && key.Name != "" && !strings.Contains(key.Namespace+key.Name, "/")
}

func (h *handler) deploymentChanged(old, now *fleet.BundleDeployment) {
	key, ok := bundleOf(clients.Either(now, old))
	switch {
	case !ok:
	case old == nil || now == nil || declarationChanged(old, now):
		h.touch(key)
	default:
		h.Bundles.EnqueueAfter(key.Namespace, key.Name, time.Duration(h.memory(key).size.Load())*statusDelayPerCluster)
	}
}

func (h *handler) clusterChanged(old, now *fleet.Cluster) {
	switch {
	case old == nil || now == nil || !sameForTargeting(old, now):
		h.retarget(clients.Either(old, now).Namespace)
	case old.Identity() != now.Identity() || readsCurrentFormat(old) != readsCurrentFormat(now):
		h.fanOut.AddAfter(now.Namespace, fanOutDelay)
	case old.Unreachable() == now.Unreachable() && old.Held() == now.Held():
		return
	}
	if namespace := clients.Either(old, now).Status.Namespace; namespace != "" && old != nil {
		for _, bd := range h.Deployments.In(namespace) {
			if key, ok := bundleOf(bd); ok {
				h.Bundles.EnqueueAfter(key.Namespace, key.Name, fanOutDelay)
			}
		}
	}
}

func sameForTargeting(a, b *fleet.Cluster) bool {
	return a == b || a.UID == b.UID && a.Generation == b.Generation && maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations)
}

func (h *handler) secretChanged(old, now *corev1.Secret) {
	secret := clients.Either(now, old)
	if key, ok := bundleOf(secret); ok {
		h.touch(key)
		return
	}
	described := old == nil || now == nil || declarationChanged(old, now)
	if !described && maps.EqualFunc(old.Data, now.Data, bytes.Equal) {
		return
	}
	if secret.Type == fleet.SecretTypeRandomKey {
		h.retarget(secret.Namespace)
	}
	if clients.IsRancherCA(secret) {
		h.touchAll(h.Bundles.In(""))
	}
	if h.touchReaders(inputData, secret); described {
		h.touchReaders("Secret", secret)
	}
}
