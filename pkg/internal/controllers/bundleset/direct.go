package bundleset

import (
	"context"
	"fmt"
	"slices"
	"time"

	lasso "github.com/rancher/lasso/pkg/client"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

const requestTimeout = time.Minute

// snapshot is a cache that is filled once, by hand. A CI job then needs no right
// to watch anything, nor to list Secrets.
type snapshot struct{ cache.SharedIndexInformer }

func (snapshot) HasSynced() bool { return true }

// directKind returns a kind with an empty snapshot, and its client.
func directKind(client rest.Interface, gvk schema.GroupVersionKind, resource string, example applyset.Object) (
	applyset.Kind, *lasso.Client,
) {
	api := lasso.NewClient(gvk.GroupVersion().WithResource(resource), gvk.Kind, true, client, requestTimeout)
	informer := snapshot{cache.NewSharedIndexInformer(&cache.ListWatch{}, example, 0, cache.Indexers{})}
	return applyset.Kind{GVK: gvk, Namespaced: true, Example: example, API: api, Informer: informer}, api
}

// Direct returns the Set for a process without caches, good for one Write of the named Bundles.
func Direct(ctx context.Context, config *rest.Config, namespace, name string, wanted []string) (Set, error) {
	config = clients.Unthrottled(config)
	config.NegotiatedSerializer = serializer.NewCodecFactory(clients.NewScheme()).WithoutConversion()
	api, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return Set{}, err
	}
	bundles, bundleAPI := directKind(api, fleet.GroupVersion.WithKind("Bundle"), "bundles", &fleet.Bundle{})
	secrets, _ := directKind(api, corev1.SchemeGroupVersion.WithKind("Secret"), "secrets", &corev1.Secret{})
	uncounted, err := metrics.New(nil)
	if err != nil {
		return Set{}, err
	}
	client, err := applyset.New(uncounted, bundles, secrets)
	if err != nil {
		return Set{}, err
	}

	var list fleet.BundleList
	err = bundleAPI.List(ctx, namespace, &list, metav1.ListOptions{LabelSelector: fleet.LabelRepo + "=" + name})
	if apierrors.IsNotFound(err) {
		return Set{}, fmt.Errorf("the cluster does not serve Bundles: "+
			"install Drover there, or choose another context: %w", err)
	}
	if err != nil {
		return Set{}, fmt.Errorf("listing Bundles: %w", err)
	}
	var labelled []*fleet.Bundle
	known := map[string]*fleet.Bundle{}
	for i := range list.Items {
		b := &list.Items[i]
		labelled, known[b.Name] = append(labelled, b), b
	}
	for _, name := range slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return known[name] != nil }) {
		b := &fleet.Bundle{}
		if found, err := load(ctx, bundles, namespace, name, b); err != nil {
			return Set{}, err
		} else if found {
			if known[name] = b; hasNoOwner(b) {
				labelled = append(labelled, b)
			}
		}
	}
	for _, b := range labelled {
		if err := bundles.Informer.GetIndexer().Add(b); err != nil {
			return Set{}, err
		}
		if b.Spec.ValuesHash != "" {
			if _, err := load(ctx, secrets, namespace, b.Name, &corev1.Secret{}); err != nil {
				return Set{}, err
			}
		}
	}
	return Set{
		Client: client, Namespace: namespace, Name: name, AdoptsUnlabelled: true,
		Labelled:    func() []*fleet.Bundle { return labelled },
		Bundle:      func(name string) *fleet.Bundle { return known[name] },
		Deployments: func(string) []*fleet.BundleDeployment { return nil },
	}, nil
}

// load reads one object into its kind's snapshot, and reports whether it exists.
func load(ctx context.Context, kind applyset.Kind, namespace, name string, into applyset.Object) (bool, error) {
	switch err := kind.API.Get(ctx, namespace, name, into, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("reading %s %s: %w", kind.GVK.Kind, name, err)
	}
	return true, kind.Informer.GetIndexer().Add(into)
}
