// Package controllers is how Drover runs inside a host, of which "drover server" is the first.
//
// A host installs CRDs, makes a factory with NewFactory, and calls Register once it
// leads. It then starts that factory, as it does its own.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rancher/lasso/pkg/controller"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/crds"
	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// API is one of the APIs that Drover serves.
type API string

// The APIs.
const (
	// Fleet is fleet.cattle.io/v1alpha1, with the Rotations and Notifiers of drover.io/v1alpha1.
	Fleet API = "fleet"
	// HelmChart is helm.cattle.io/v1.
	HelmChart API = "helmchart"
)

var groups = map[API]string{Fleet: fleet.GroupVersion.Group, HelmChart: helmv1.GroupVersion.Group}

func checkAPIs(apis []API) error {
	for _, api := range apis {
		if groups[api] == "" {
			return fmt.Errorf("%q is no API of Drover's: choose from %s and %s", api, Fleet, HelmChart)
		}
	}
	return nil
}

func serves(apis []API, api API) bool { return len(apis) == 0 || slices.Contains(apis, api) }

// CRDs returns the definitions of the given APIs, or of both when none is given.
func CRDs(apis ...API) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	if err := checkAPIs(apis); err != nil {
		return nil, err
	}
	var names []string
	for _, api := range apis {
		if names = append(names, groups[api]); api == Fleet {
			names = append(names, drover.GroupVersion.Group)
		}
	}
	return crds.List(names...)
}

// AddToScheme registers Drover's Go types for both APIs.
// A host that binds its own types to either group must not use its scheme here.
func AddToScheme(scheme *runtime.Scheme) error {
	return errors.Join(fleet.AddToScheme(scheme), helmv1.AddToScheme(scheme), drover.AddToScheme(scheme))
}

// NewFactory returns a factory for Register, on a scheme of its own. It serves one call of Register.
func NewFactory(config *rest.Config) (controller.SharedControllerFactory, error) {
	return clients.NewFactory(config, "")
}

// checkFactory refuses a factory whose caches would hold other Go types than the handlers expect.
func checkFactory(factory controller.SharedControllerFactory, apis []API) error {
	own := clients.NewScheme()
	needed := map[string]bool{
		corev1.GroupName: true, rbacv1.GroupName: serves(apis, Fleet),
		groups[Fleet]: serves(apis, Fleet), groups[HelmChart]: serves(apis, HelmChart),
	}
	types := own.AllKnownTypes()
	byName := func(a, b schema.GroupVersionKind) int { return strings.Compare(a.String(), b.String()) }
	for _, kind := range slices.SortedFunc(maps.Keys(types), byName) {
		listType := types[kind.GroupVersion().WithKind(kind.Kind+"List")]
		if !needed[kind.Group] || listType == nil || listType.PkgPath() == reflect.TypeFor[metav1.List]().PkgPath() {
			continue
		}
		object, list, err := factory.SharedCacheFactory().SharedClientFactory().NewObjects(kind)
		if err != nil || reflect.TypeOf(object) != reflect.PointerTo(types[kind]) ||
			reflect.TypeOf(list) != reflect.PointerTo(listType) {
			return fmt.Errorf("the Factory's scheme does not bind %s and its list to the types of %s: "+
				"give Drover a factory of its own, from NewFactory", kind.GroupKind(), listType.PkgPath())
		}
	}
	return nil
}

// Tasks lets a host stop gently. Its zero value is ready to use.
type Tasks struct {
	tracker   work.Tracker
	heartbeat atomic.Pointer[heartbeat.Sender]
}

// Finish starts no more work, and returns when what is under way has ended, or ctx has.
// Cancelling Register's context then cuts off the rest, which the next start takes up.
// It also ends the heartbeat, so that commands see the stop at once.
func (t *Tasks) Finish(ctx context.Context) {
	t.tracker.Close()
	t.tracker.Wait(ctx)
	if sender := t.heartbeat.Load(); sender != nil {
		sender.Stop(ctx)
	}
}

// RenderLimits bound the loading or rendering of one chart, and one kustomize build.
type RenderLimits struct {
	// Timeout is 30 seconds if it is zero.
	Timeout time.Duration
	// Memory is in bytes: 512 MiB if it is zero, and at least 64 MiB.
	Memory int64
}

// IsolateRendering has charts and kustomizations loaded and rendered in child processes, which are
// stopped at the limits. Without it they run in the host's process, where one bad chart can hang or end it.
//
// Call it first in main, before flags are parsed. A child is the host's own binary, started with
// the argument render-worker, and in a child this call never returns.
func IsolateRendering(limits RenderLimits) { isolate.Enable(isolate.Limits(limits)) }
