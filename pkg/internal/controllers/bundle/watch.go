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
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	indexByInput     = "drover.io/bundle-by-input"
	indexByRandomKey = "drover.io/by-random-key"
	// inputData marks a Secret whose data a Bundle reads.
	// Of a Secret in downstreamResources, it only needs to know that it may be copied, and which keys it has.
	inputData = "data"
	// anyName stands for the name of a source that is a template.
	anyName = "*"

	// fanOutDelay gathers the events of one command that changes many objects.
	fanOutDelay = 20 * time.Millisecond
	// delayPerCluster gathers the changes of a large Bundle's clusters, since its status has a line for each.
	delayPerCluster = 300 * time.Microsecond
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
	for _, name := range desired.StorageSecretsOf(&b.Spec) {
		keys = append(keys, inputKey(inputData, b.Namespace, name))
	}
	if b.RollbackRequest() != "" {
		// What an earlier entry reads is not in the spec.
		for _, kind := range []string{inputData, "Secret", "ConfigMap"} {
			keys = append(keys, inputKey(kind, b.Namespace, anyName))
		}
	}
	if name := desired.VerifySecretOf(b); name != "" {
		keys = append(keys, inputKey(inputData, b.Namespace, name))
	}
	entries := slices.Clone(b.Spec.DownstreamResources)
	for i := range b.Spec.Targets {
		entries = append(entries, b.Spec.Targets[i].DownstreamResources...)
	}
	for _, entry := range entries {
		if values.Templated(entry.Name) {
			entry.Name = anyName
		}
		keys = append(keys, inputKey(entry.Kind, b.Namespace, entry.Name))
	}
	return keys, nil
}

// watcher queues the Bundles that a change to another object concerns.
// It queues them through Wrangler, whose workers start only once every cache is filled.
type watcher struct {
	*clients.Management
	// fanOut is keyed by a namespace whose Clusters may have to be targeted again.
	fanOut *work.Queue[string]
	// stateOf returns nil for a Bundle that has not been reconciled.
	stateOf func(cache.ObjectName) *state
}

func watch(ctx context.Context, m *clients.Management, stateOf func(cache.ObjectName) *state) error {
	w := &watcher{Management: m, stateOf: stateOf}
	w.fanOut = work.New(ctx, m.QueueOptions("retargeting", 1), func(_ context.Context, namespace string) error {
		w.touchAll(w.candidates(namespace))
		return nil
	})
	m.Bundles.Cache().AddIndexer(indexByInput, inputsOf)
	m.Clusters.Cache().AddIndexer(indexByRandomKey, func(c *fleet.Cluster) ([]string, error) {
		if name := c.Annotations[fleet.AnnotationRandomKey]; name != "" {
			return []string{c.Namespace + "/" + name}, nil
		}
		return nil, nil
	})
	m.Unstaged.OnChange(func(bd *fleet.BundleDeployment) { w.touchBundleOf(bd, 0) })
	return errors.Join(
		w.Deployments.Observe(ctx, w.deploymentChanged),
		w.Clusters.Observe(ctx, w.clusterChanged),
		w.Secrets.Observe(ctx, w.secretChanged),
		w.ConfigMaps.Observe(ctx, func(old, now *corev1.ConfigMap) {
			if c := clients.Either(old, now); old == nil || now == nil || !sameKeys(old, now) {
				w.touchCopiers("ConfigMap", c.Namespace, c.Name)
			}
		}),
		w.Namespaces.Observe(ctx, w.namespaceChanged),
		w.Groups.ObserveEdits(ctx, w.retarget),
		w.Schedules.ObserveEdits(ctx, w.retarget),
		w.Mappings.ObserveEdits(ctx, w.retarget),
		w.Policies.ObserveEdits(ctx, w.retarget),
		w.Restrictions.ObserveEdits(ctx, w.retarget),
		w.HelmOps.Observe(ctx, func(old, now *fleet.HelmOp) {
			if op := clients.Either(old, now); old == nil || now == nil || gatesChanged(old, now) {
				w.touch(cache.MetaObjectToName(op))
			}
		}),
		w.ObserveDecryptionSecrets(ctx, func(namespace, name string) {
			w.touchReaders(inputData, namespace, name)
			w.touchCopiers("Secret", namespace, name)
		}),
		w.ObserveKubeconfigs(ctx, w.kubeconfigChanged),
		w.GitRepos.Observe(ctx, w.gitRepoChanged),
	)
}

// gatesChanged reports a change of the annotations that are read from a Bundle's owner itself.
func gatesChanged(old, now metav1.Object) bool {
	return !equality.Semantic.DeepEqual(hold.Freeze("", old), hold.Freeze("", now)) ||
		old.GetAnnotations()[fleet.AnnotationApprove] != now.GetAnnotations()[fleet.AnnotationApprove]
}

func (w *watcher) gitRepoChanged(old, now *fleet.GitRepo) {
	if old != nil && now != nil && !gatesChanged(old, now) {
		return
	}
	repo := clients.Either(old, now)
	w.touchAll(w.BundlesOf(fleet.LabelRepo, repo.Namespace, repo.Name))
	if old == nil || hold.Freeze("", old) == nil {
		return
	}
	// The freeze has also held the deployments of any Bundle whose finalizer was forced off.
	for _, bd := range w.Deployments.In("") {
		if bd.Labels[fleet.LabelRepo] == repo.Name && bd.Labels[fleet.LabelBundleNamespace] == repo.Namespace {
			w.touchBundleOf(bd, 0)
		}
	}
}

func (w *watcher) retarget(namespace string) { w.fanOut.AddAfter(namespace, fanOutDelay) }

// candidates returns the Bundles that could target a Cluster in the namespace.
func (w *watcher) candidates(namespace string) (bundles []*fleet.Bundle) {
	namespaces := map[string]bool{namespace: true}
	for _, mapping := range w.Mappings.In("") {
		namespaces[mapping.Namespace] = true
	}
	for namespace := range namespaces {
		bundles = append(bundles, w.Bundles.In(namespace)...)
	}
	return bundles
}

// touch asks for a reconcile that reads and compares all of a Bundle's clusters.
func (w *watcher) touch(key cache.ObjectName) {
	if st := w.stateOf(key); st != nil {
		st.changes.addAll()
	}
	w.Bundles.Enqueue(key.Namespace, key.Name)
}

// touchIn asks for a reconcile that reads and compares one cluster namespace.
func (w *watcher) touchIn(key cache.ObjectName, clusterNamespace string, delay time.Duration) {
	if st := w.stateOf(key); st != nil {
		st.changes.add(clusterNamespace)
		delay += time.Duration(st.size.Load()) * delayPerCluster
	}
	w.Bundles.EnqueueAfter(key.Namespace, key.Name, delay)
}

// touchBundleOf is touchIn for the Bundle that obj belongs to, and reports whether there is one.
func (w *watcher) touchBundleOf(obj metav1.Object, delay time.Duration) bool {
	key, ok := bundleOf(obj)
	if ok {
		w.touchIn(key, obj.GetNamespace(), delay)
	}
	return ok
}

// touchCluster has a Cluster read again by the Bundles that could target it, and by those that have a deployment there.
func (w *watcher) touchCluster(c *fleet.Cluster) {
	namespace := naming.ClusterNamespace(c.Namespace, c.Name)
	for _, b := range w.candidates(c.Namespace) {
		w.touchIn(cache.MetaObjectToName(b), namespace, fanOutDelay)
	}
	for _, bd := range w.Deployments.In(namespace) {
		w.touchBundleOf(bd, fanOutDelay)
	}
}

func (w *watcher) touchAll(bundles []*fleet.Bundle) {
	for _, b := range bundles {
		w.touch(cache.MetaObjectToName(b))
	}
}

func (w *watcher) touchReaders(kind, namespace, name string) {
	w.touchAll(w.Bundles.Indexed(indexByInput, inputKey(kind, namespace, name)))
}

// touchCopiers touches the Bundles that may list an object in downstreamResources.
func (w *watcher) touchCopiers(kind, namespace, name string) {
	w.touchReaders(kind, namespace, name)
	w.touchReaders(kind, namespace, anyName)
}

func sameKeys(a, b metav1.Object) bool { return slices.Equal(desired.KeysOf(a), desired.KeysOf(b)) }

// bundleOf returns the Bundle that obj belongs to.
// It goes by the apply set first, since someone may have edited the labels.
func bundleOf(obj metav1.Object) (cache.ObjectName, bool) {
	if set, ok := applyset.SetOf(obj); ok {
		return cache.NewObjectName(set.Namespace, set.Name), set.Purpose == purpose
	}
	key := cache.NewObjectName(obj.GetLabels()[fleet.LabelBundleNamespace], obj.GetLabels()[fleet.LabelBundleName])
	return key, key.Namespace != "" && key.Name != "" && !strings.Contains(key.Namespace+key.Name, "/")
}

func (w *watcher) deploymentChanged(old, now *fleet.BundleDeployment) {
	// Someone may have moved it out of its set, or given it another Bundle's labels.
	for _, bd := range []*fleet.BundleDeployment{old, now} {
		if bd != nil {
			w.touchBundleOf(bd, 0)
		}
	}
}

func (w *watcher) clusterChanged(old, now *fleet.Cluster) {
	if old == nil || now == nil || !sameForTargeting(old, now) || !sameForRollout(old, now) {
		w.touchCluster(clients.Either(old, now))
	}
	// A Bundle's status names the ClusterGroups of the mapped namespaces that have Clusters.
	if now == nil && len(w.Mappings.In("")) > 0 && len(w.Clusters.In(old.Namespace)) == 0 {
		w.retarget(old.Namespace)
	}
}

// namespaceChanged has the Bundles find out again which namespaces they may target. A Cluster's own change does not.
func (w *watcher) namespaceChanged(old, now *corev1.Namespace) {
	if now == nil {
		return
	}
	// A cluster namespace comes with each join, and holds no Clusters.
	mayBeMapped := len(w.Mappings.In("")) > 0 && w.ClusterOf(now.Name) == nil
	// The cache of Clusters may be ahead of this one.
	if old == nil && (mayBeMapped || len(w.Clusters.In(now.Name)) > 0) ||
		old != nil && mayBeMapped && !maps.Equal(old.Labels, now.Labels) {
		w.retarget(now.Name)
	}
}

// kubeconfigChanged touches what reads a Secret that has become a kubeconfig or has stopped being one, since that
// decides whether it may be copied, to any cluster.
func (w *watcher) kubeconfigChanged(namespace, name string) {
	w.touchReaders(inputData, namespace, name)
	w.touchReaders("Secret", namespace, name)
	// These may name it through a template.
	for _, bd := range w.DeploymentsCopying("Secret", namespace, name) {
		w.touchBundleOf(bd, 0)
	}
}

// sameForRollout reports whether two versions of a Cluster have the same status, as far as a Bundle reads it.
func sameForRollout(a, b *fleet.Cluster) bool {
	formatA, knownA := cluster.DeployerFormat(a)
	formatB, knownB := cluster.DeployerFormat(b)
	return a.Identity() == b.Identity() && a.DeletionTimestamp.Equal(b.DeletionTimestamp) &&
		formatA == formatB && knownA == knownB && a.Unreachable() == b.Unreachable() && a.Held() == b.Held() &&
		equality.Semantic.DeepEqual(a.Status.Hold, b.Status.Hold) && a.Status.WindowCloses.Equal(b.Status.WindowCloses)
}

func (w *watcher) secretChanged(old, now *corev1.Secret) {
	secret := clients.Either(now, old)
	w.touchBundleOf(clients.Either(old, now), 0)
	if w.touchBundleOf(secret, 0) {
		return
	}
	metadataChanged := clients.Edited(old, now)
	if !metadataChanged && maps.EqualFunc(old.Data, now.Data, bytes.Equal) {
		return
	}
	if secret.Type == fleet.SecretTypeRandomKey {
		for _, c := range w.Clusters.Indexed(indexByRandomKey, secret.Namespace+"/"+secret.Name) {
			w.touchCluster(c)
		}
	}
	if name := historyset.OwnerOf(secret, "Bundle"); name != "" {
		w.touch(cache.NewObjectName(secret.Namespace, name))
	}
	w.touchReaders(inputData, secret.Namespace, anyName)
	if desired.IsRancherCA(secret) {
		w.touchAll(w.Bundles.In(""))
	}
	if w.touchReaders(inputData, secret.Namespace, secret.Name); metadataChanged || !sameKeys(old, now) {
		w.touchCopiers("Secret", secret.Namespace, secret.Name)
	}
}
