package detach

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

const (
	requestTimeout = time.Minute
	pageSize       = 500
)

type client struct {
	dynamic dynamic.Interface
	k8s     kubernetes.Interface
}

func connect(config *rest.Config) (c client, err error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, requestTimeout
	if c.dynamic, err = dynamic.NewForConfig(config); err == nil {
		c.k8s, err = kubernetes.NewForConfig(config)
	}
	if err != nil {
		return c, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	return c, nil
}

func (c client) resource(kind live.Kind, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(kind.GroupVersion().WithResource(kind.Resource)).Namespace(namespace)
}

// each visits the objects of a kind in all namespaces. A kind that the cluster lacks has none.
func each[T any](ctx context.Context, c client, kind live.Kind, selector string, visit func(*T)) error {
	options := metav1.ListOptions{LabelSelector: selector, Limit: pageSize}
	for {
		page, err := c.resource(kind, "").List(ctx, options)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("listing %s: %w", kind.Resource, err)
		}
		for _, item := range page.Items {
			object := new(T)
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, object); err != nil {
				return fmt.Errorf("reading %s %s/%s: %w", kind.Kind, item.GetNamespace(), item.GetName(), err)
			}
			visit(object)
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return nil
		}
	}
}
