package connection

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

var _ applyset.Quotas = coreAPI{}

// Quotas lets a copy be recreated in a namespace whose quota is exactly full.
func (a coreAPI) Quotas(ctx context.Context, namespace string) (schema.GroupResource, []corev1.ResourceQuota, error) {
	var list corev1.ResourceQuotaList
	err := a.client.Get().Namespace(namespace).Resource("resourcequotas").Do(ctx).Into(&list)
	return corev1.Resource(a.resource), list.Items, err
}
