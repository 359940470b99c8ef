package main

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rancher/lasso/pkg/controller"
	"github.com/rancher/wrangler/v3/pkg/crd"
	"github.com/rancher/wrangler/v3/pkg/generic"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/controllers"
)

const (
	workers     = 5
	syncTimeout = 5 * time.Minute
)

type host struct {
	config *rest.Config
	// factory is on Wrangler's global scheme, where Cluster is the host's own type.
	factory *generic.Factory
	metrics *prometheus.Registry
	tasks   controllers.Tasks
}

func newHost(config *rest.Config) (*host, error) {
	factory, err := generic.NewFactoryFromConfigWithOptions(config, nil)
	return &host{config: config, factory: factory, metrics: prometheus.NewRegistry()}, err
}

func (h *host) installCRDs(ctx context.Context) error {
	definitions, err := controllers.CRDs()
	if err != nil {
		return err
	}
	config := rest.CopyConfig(h.config)
	config.QPS = -1
	client, err := apiextensionsclient.NewForConfig(config)
	if err != nil {
		return err
	}
	return crd.BatchCreateCRDs(ctx, client.CustomResourceDefinitions(), labels.Everything(), time.Minute, definitions)
}

// lead starts what only the leader runs, until ctx ends.
func (h *host) lead(ctx context.Context) error {
	// A scheme holds one Go type per kind, so Drover's types get a factory of their own.
	guest, err := controllers.NewFactory(h.config)
	if err != nil {
		return err
	}
	return startWithTransaction(ctx, []controller.SharedControllerFactory{h.factory.ControllerFactory(), guest}, func(ctx context.Context) error {
		registerClusterNames(ctx, h.factory.ControllerFactory())
		return h.registerDrover(ctx, guest)
	})
}

func (h *host) registerDrover(ctx context.Context, factory controller.SharedControllerFactory) error {
	return controllers.Register(ctx, controllers.Options{Config: h.config, Factory: factory, Name: "example-host", Metrics: h.metrics, Tasks: &h.tasks})
}

// startWithTransaction attaches the handlers of register only once all caches are full, and none if it fails.
func startWithTransaction(ctx context.Context, factories []controller.SharedControllerFactory, register func(context.Context) error) error {
	transaction := controller.NewHandlerTransaction(ctx)
	// After a commit there is nothing left to roll back.
	defer transaction.Rollback()
	if err := register(transaction); err != nil {
		return err
	}
	syncing, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	for _, factory := range factories {
		if err := factory.SharedCacheFactory().Start(ctx); err != nil {
			return err
		}
		for kind, synced := range factory.SharedCacheFactory().WaitForCacheSync(syncing) {
			if !synced {
				return fmt.Errorf("the cache of %s did not fill", kind)
			}
		}
	}
	transaction.Commit()
	for _, factory := range factories {
		if err := factory.Start(ctx, workers); err != nil {
			return err
		}
	}
	return nil
}
