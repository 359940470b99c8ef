package applyset

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

var testSet = Set{Purpose: "deployments", Owner: fleet.GroupVersion.WithKind("Bundle"), Namespace: "fleet-default", Name: "web"}

type filledCache struct{ cache.SharedIndexInformer }

func (filledCache) HasSynced() bool { return true }

// cachedClient returns a client whose caches hold the given objects. It has no API, so it can make no request.
func cachedClient(t testing.TB, objects ...Object) *Client {
	kinds := []Kind{
		{GVK: corev1.SchemeGroupVersion.WithKind("Secret"), Example: &corev1.Secret{}},
		{GVK: fleet.GroupVersion.WithKind("BundleDeployment"), Example: &fleet.BundleDeployment{}},
	}
	for i, kind := range kinds {
		informer := cache.NewSharedIndexInformer(&cache.ListWatch{}, kind.Example, 0, cache.Indexers{})
		kinds[i].Namespaced, kinds[i].Informer = true, filledCache{informer}
	}
	c, err := New(nil, kinds...)
	if err != nil {
		t.Fatal(err)
	}
	for _, obj := range objects {
		if err := c.caches[KeyOf(obj).Kind].Informer.GetIndexer().Add(obj); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

// stored returns obj as a write to testSet leaves it.
func stored[T Object](declared T) T {
	labels, annotations := testSet.marks().labels, testSet.marks().annotations
	labels[labelMember] = memberMark(declared)
	annotations[annotationDeclared] = keyList(declared.GetLabels()) + ";" + keyList(declared.GetAnnotations())
	maps.Copy(labels, declared.GetLabels())
	maps.Copy(annotations, declared.GetAnnotations())
	obj := declared.DeepCopyObject().(T)
	obj.SetUID("uid")
	obj.SetLabels(labels)
	obj.SetAnnotations(annotations)
	return obj
}

// wideSet returns a Bundle's set on many clusters: a deployment and its values for each.
func wideSet(size int) (members []Member, live []Object) {
	for i := range size / 2 {
		meta := metav1.ObjectMeta{Namespace: fmt.Sprintf("cluster-fleet-default-%d", i), Name: "web"}
		secret := &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"values": []byte(strings.Repeat("x", 500))}}
		meta.Labels = map[string]string{fleet.LabelBundleName: "web", fleet.LabelCluster: strconv.Itoa(i)}
		options := fleet.BundleDeploymentOptions{Helm: &fleet.HelmOptions{Chart: "web", Version: "1.0.0"}}
		spec := fleet.BundleDeploymentSpec{DeploymentID: "id", Options: options, StagedOptions: options}
		bd := &fleet.BundleDeployment{ObjectMeta: meta, Spec: spec}
		members = append(members, Member{Object: secret}, Member{Object: bd, After: []Key{KeyOf(secret)}})
		live = append(live, stored(secret), stored(bd))
	}
	return members, live
}

func TestApplyInLeavesOtherNamespacesAlone(t *testing.T) {
	members, live := wideSet(6)
	// The client can make no request, so a write or a prune would fail.
	c, first := cachedClient(t, live...), sets.New(live[0].GetNamespace())
	if result, err := c.ApplyIn(t.Context(), testSet, first, members[:2]); err != nil || result.Err() != nil ||
		len(result.Live) != 2 {
		t.Errorf("got %d members, %v and %v", len(result.Live), err, result.Err())
	}
	if _, err := c.ApplyIn(t.Context(), testSet, first, members); err == nil {
		t.Error("a member of another namespace is accepted")
	}
}

func BenchmarkApply(b *testing.B) {
	for _, size := range []int{2, 1000, 3000} {
		b.Run(fmt.Sprintf("%d unchanged", size), func(b *testing.B) {
			members, live := wideSet(size)
			c := cachedClient(b, live...)
			_, _ = c.Apply(b.Context(), testSet, members)
			for b.Loop() {
				if result, err := c.Apply(b.Context(), testSet, members); err != nil || len(result.Live) != size {
					b.Fatal(err, result.Err())
				}
			}
		})
		b.Run(fmt.Sprintf("%d with one changed", size), func(b *testing.B) {
			members, live := wideSet(size)
			// The changed member is being deleted, so its write ends before the request.
			live[1].SetDeletionTimestamp(new(metav1.Now()))
			c := cachedClient(b, live...)
			for i := 0; b.Loop(); i++ {
				members[1].Object.(*fleet.BundleDeployment).Spec.DeploymentID = strconv.Itoa(i)
				if result, err := c.Apply(b.Context(), testSet, members); err != nil || len(result.Failed) != 1 {
					b.Fatal(err, result.Err())
				}
			}
		})
	}
}
