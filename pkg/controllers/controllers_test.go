package controllers

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rancher/lasso/pkg/controller"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
)

func TestRegisterTakesOnlyAFactoryWithDroversTypes(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	config := &rest.Config{Host: server.URL}
	factoryWith := func(add func(*runtime.Scheme) error) controller.SharedControllerFactory {
		t.Helper()
		scheme := runtime.NewScheme()
		if err := errors.Join(corev1.AddToScheme(scheme), rbacv1.AddToScheme(scheme), add(scheme)); err != nil {
			t.Fatal(err)
		}
		factory, err := controller.NewSharedControllerFactoryFromConfig(config, scheme)
		if err != nil {
			t.Fatal(err)
		}
		return factory
	}
	hosts := factoryWith(func(scheme *runtime.Scheme) error {
		scheme.AddKnownTypeWithName(fleet.GroupVersion.WithKind("Bundle"), &corev1.ConfigMap{})
		scheme.AddKnownTypeWithName(fleet.GroupVersion.WithKind("BundleList"), &corev1.ConfigMapList{})
		return helmv1.AddToScheme(scheme)
	})
	for kind, factory := range map[string]controller.SharedControllerFactory{"Bundle.fleet.cattle.io": hosts, "HelmChart.helm.cattle.io": factoryWith(fleet.AddToScheme)} {
		if err := Register(t.Context(), Options{Config: config, Factory: factory}); err == nil || !strings.Contains(err.Error(), kind) || !strings.Contains(err.Error(), "NewFactory") {
			t.Errorf("a factory without Drover's %s gives %v", kind, err)
		}
	}

	own, err := NewFactory(config)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(checkFactory(own, nil), checkFactory(factoryWith(AddToScheme), nil), checkFactory(hosts, []API{HelmChart})); err != nil {
		t.Error(err)
	}
}

func TestAddToSchemeHasATypeForEveryCRD(t *testing.T) {
	scheme := runtime.NewScheme()
	definitions, err := CRDs()
	if err := errors.Join(err, AddToScheme(scheme)); err != nil || len(definitions) == 0 {
		t.Fatalf("%d CRDs, and the error %v", len(definitions), err)
	}
	for _, crd := range definitions {
		version := fleet.GroupVersion
		version.Group, version.Version = crd.Spec.Group, crd.Spec.Versions[0].Name
		for _, kind := range []string{crd.Spec.Names.Kind, crd.Spec.Names.Kind + "List"} {
			if !scheme.Recognizes(version.WithKind(kind)) {
				t.Errorf("the scheme lacks %s of %s", kind, version)
			}
		}
	}
}
