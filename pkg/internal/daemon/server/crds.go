package server

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v3/pkg/kube"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/controllers"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

const crdTimeout = time.Minute

// provideCRDs installs the definitions that differ, keeping others' labels on them, and waits until all are served.
// Each gets Helm's keep policy: a release that once held it would otherwise delete it,
// with every object, when an upgrade drops it.
func provideCRDs(ctx context.Context, options Options) error {
	definitions, err := controllers.CRDs(options.APIs...)
	if err != nil {
		return err
	}
	config := clients.Unthrottled(options.Config)
	config.Timeout = crdTimeout / 2
	client, err := apiextensionsclient.NewForConfig(config)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, definition := range definitions {
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(definition)
		metav1.SetMetaDataAnnotation(&definition.ObjectMeta, kube.ResourcePolicyAnno, kube.KeepPolicy)
		// The server runs without Drover's own kinds, where older CRDs or rights lack them. Their controller says so.
		optional := definition.Spec.Group == drover.GroupVersion.Group
		if optional && options.SkipCRDs {
			continue
		}
		group.Go(func() error {
			err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, crdTimeout, true, func(ctx context.Context) (bool, error) {
				return provideCRD(ctx, client.CustomResourceDefinitions(), definition, options.SkipCRDs)
			})
			if err != nil && (!optional || !apierrors.IsForbidden(err)) {
				return fmt.Errorf("installing the CRD %s on %s: %w", definition.Name, config.Host, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func provideCRD(
	ctx context.Context, client apiextensionsclient.CustomResourceDefinitionInterface,
	want *apiextensionsv1.CustomResourceDefinition, onlyWait bool,
) (served bool, err error) {
	live, err := client.Get(ctx, want.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && onlyWait:
		return false, nil
	case apierrors.IsNotFound(err):
		_, err = client.Create(ctx, want, metav1.CreateOptions{})
	case err != nil:
	case onlyWait ||
		equality.Semantic.DeepEqual(live.Spec, want.Spec) && live.Annotations[kube.ResourcePolicyAnno] == kube.KeepPolicy:
		return apihelpers.IsCRDConditionTrue(live, apiextensionsv1.Established), nil
	default:
		live.Spec = want.Spec
		metav1.SetMetaDataAnnotation(&live.ObjectMeta, kube.ResourcePolicyAnno, kube.KeepPolicy)
		if live, err = client.Update(ctx, live, metav1.UpdateOptions{}); err == nil {
			return apihelpers.IsCRDConditionTrue(live, apiextensionsv1.Established), nil
		}
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		// Another replica is installing it too.
		return false, nil
	}
	return false, err
}
