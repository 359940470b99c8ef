package clients

import (
	"errors"
	"time"

	"github.com/rancher/lasso/pkg/cache"
	"github.com/rancher/lasso/pkg/controller"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// requestTimeout bounds every request but watches, so that no worker hangs on one.
const requestTimeout = time.Minute

// NewScheme returns a scheme with every kind that the controllers use.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(corev1.AddToScheme(scheme), rbacv1.AddToScheme(scheme),
		fleet.AddToScheme(scheme), helmv1.AddToScheme(scheme), drover.AddToScheme(scheme)))
	return scheme
}

// Unthrottled returns a copy of config without a client-side rate limit. Drover
// bounds its own concurrency, and the API server's fairness rules do the rest.
func Unthrottled(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	return config
}

// NewFactory returns a lasso factory on a private scheme. With a namespace, its caches see only that one.
func NewFactory(config *rest.Config, namespace string) (controller.SharedControllerFactory, error) {
	config = Unthrottled(config)
	config.Timeout = requestTimeout

	ours := func(options *metav1.ListOptions) { options.LabelSelector = applyset.LabelSet }
	tweaks := map[schema.GroupVersionKind]cache.TweakListOptionsFunc{
		// Helm's records are large, and the release engine watches them by itself.
		corev1.SchemeGroupVersion.WithKind("Secret"): func(options *metav1.ListOptions) {
			options.FieldSelector = "type!=" + string(desired.SecretTypeHelmRelease)
		},
		corev1.SchemeGroupVersion.WithKind("ConfigMap"): func(options *metav1.ListOptions) {
			options.LabelSelector = "owner!=helm"
		},
		corev1.SchemeGroupVersion.WithKind("ServiceAccount"): ours,
	}
	for _, kind := range []string{"Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"} {
		tweaks[rbacv1.SchemeGroupVersion.WithKind(kind)] = ours
	}
	return controller.NewSharedControllerFactoryFromConfigWithOptions(config, NewScheme(), &controller.SharedControllerFactoryOptions{
		CacheOptions:       &cache.SharedCacheFactoryOptions{DefaultNamespace: namespace, KindTweakList: tweaks},
		DefaultRateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[any](10*time.Millisecond, 20*time.Second),
	})
}
