package release

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/storage"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// operation is the work of one call on one release.
type operation struct {
	ctx     context.Context
	engine  *Engine
	owner   Owner
	ref     Ref
	desired *Desired
	// relatives are the owner's other releases, and those that it succeeds. Objects pass between them and this one.
	relatives []Ref
	// heirs holds the objects that the relatives run on, as they declare them. It is filled in for an uninstall.
	heirs map[objectID]item
	// uninstalling is set for the length of an uninstall, and spared holds what that leaves.
	uninstalling bool
	spared       map[objectID]bool

	caller  *downstream.Caller
	objects *objectClient
	lookups *lookups
	apis    *downstream.APIs
	history *history
	driver  *helmDriver

	// manifests holds each manifest that was parsed, since Helm asks for the same one several times.
	manifests map[string][]item
	// earlier holds the declarations of each object that the release may have made, oldest first.
	earlier map[objectID][]item
	// ranWith holds those objects that the running revision declares.
	ranWith map[objectID]bool

	// stamp goes on each record that Helm creates, and begun is the last such record.
	stamp stamp
	begun *record
	// cause is the first failure of the cluster's client, before Helm has flattened it.
	cause error
	// resuming marks the attempt that follows an interrupted one. The others say how far Helm has come.
	resuming, rendered, pruned, undone bool
	// hooks tells the objects that Helm has built from hooks from those of the manifest.
	hooks map[*resource.Info]bool
	// fromCRDs holds the objects of the chart's crds directories.
	fromCRDs []item

	mu      sync.Mutex
	written []*unstructured.Unstructured
	notices []Notice
	// started holds the hooks that this operation has created, by hookKey, as the API server returned them.
	started map[string]*unstructured.Unstructured
	// redefined says when this operation changed the definition of a kind.
	redefined map[schema.GroupKind]time.Time
}

func (e *Engine) newOperation(ctx context.Context, owner Owner, desired *Desired) (*operation, error) {
	// Rendering is shared fairly among the namespaces that declare releases.
	ctx = isolate.For(ctx, owner.Namespace, owner.Scope)
	caller, err := e.connection.As(ctx, desired.User)
	if err != nil {
		return nil, err
	}
	op := &operation{
		ctx: ctx, engine: e, owner: owner, ref: desired.Ref, desired: desired,
		caller:    caller,
		objects:   newObjectClient(ctx, caller, desired.Secrets),
		lookups:   &lookups{config: caller.Config, paths: map[string]bool{}},
		manifests: map[string][]item{},
		redefined: map[schema.GroupKind]time.Time{},
		started:   map[string]*unstructured.Unstructured{},
		hooks:     map[*resource.Info]bool{},
	}
	op.driver, op.objects.hasSecretInput = &helmDriver{op: op}, op.hasSecretInput
	op.apis, err = e.connection.APIs()
	return op, err
}

func (op *operation) notice(reason, format string, args ...any) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.notices = append(op.notices, Notice{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// helm returns the configuration for one action.
func (op *operation) helm() *action.Configuration {
	op.cause, op.driver.err = nil, nil
	version := op.apis.Version
	return &action.Configuration{
		RESTClientGetter: op.lookups,
		Releases:         storage.Init(op.driver),
		KubeClient:       kubeClient{op},
		Log:              discard,
		Capabilities: &chartutil.Capabilities{
			APIVersions: op.apis.Names,
			KubeVersion: chartutil.KubeVersion{Version: version.GitVersion, Major: version.Major, Minor: version.Minor},
			HelmVersion: chartutil.DefaultCapabilities.HelmVersion,
		},
	}
}

func (op *operation) newStamp() *stamp {
	s := op.stamp
	if s.Failure == "" {
		s.Lookups = op.lookups.seen()
		s.LookupDigest = op.desired.lookupDigest(s.Lookups)
	}
	return &s
}

func (op *operation) refreshAPIs() error {
	apis, err := op.engine.connection.FreshAPIs()
	if err == nil {
		op.apis = apis
	}
	return err
}

// itemsOf parses a stored manifest, in which an API may since have been dropped.
func (op *operation) itemsOf(manifest string) ([]item, error) {
	if items, parsed := op.manifests[manifest]; parsed {
		return items, nil
	}
	items, err := parseManifest(manifest)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(items, op.unserved) {
		if err := op.refreshAPIs(); err != nil {
			return nil, err
		}
	}
	if err := place(items, op.apis, op.ref.Namespace); err != nil {
		return nil, err
	}
	op.manifests[manifest] = items
	return items, nil
}

func (op *operation) unserved(i item) bool { return op.apis.Exact(i.GroupVersionKind()) == nil }

// placeStrictly places objects that are about to be written, each of which must be served as it is.
func (op *operation) placeStrictly(items []item) error {
	if slices.ContainsFunc(items, op.unserved) {
		if err := op.refreshAPIs(); err != nil {
			return err
		}
	}
	for _, i := range items {
		if err := i.checkMetadata(); err != nil {
			return err
		}
		if op.unserved(i) {
			return fmt.Errorf("the cluster does not serve %s in %s, which %q needs: install its CRD, or use a chart for this Kubernetes version", i.GetKind(), i.GetAPIVersion(), i.GetName())
		}
	}
	return place(items, op.apis, op.ref.Namespace)
}

// confine is placeStrictly for all but the definitions in crds directories, which are exempt from a forced namespace, as in Fleet.
func (op *operation) confine(items []item) error {
	if err := op.placeStrictly(items); err != nil {
		return err
	}
	return op.checkScope(items)
}

func (op *operation) checkScope(items []item) error {
	for _, i := range items {
		if op.desired.ForceNamespace && i.resource != nil && !i.resource.Namespaced() {
			return declined{fault.Permanent("%s %s is cluster-scoped, and a forced namespace allows no such object: use defaultNamespace instead", i.GetKind(), i.GetName())}
		}
	}
	return nil
}

// recall gathers the objects that the release may have made.
func (op *operation) recall() error {
	op.earlier, op.ranWith, op.stamp.Strays = map[objectID][]item{}, map[objectID]bool{}, nil
	running := op.history.running()
	for _, r := range op.history.sinceRunning() {
		items, err := op.itemsOf(r.Manifest)
		if err != nil {
			return fmt.Errorf("reading revision %d: %w", r.Version, err)
		}
		if r != running && r.Stamp != nil {
			strays, err := op.strayItems(r.Stamp.Strays)
			if err != nil {
				return err
			}
			items = append(strays, items...)
		}
		for _, i := range items {
			id := i.id()
			if r != running && len(op.earlier[id]) == 0 {
				op.stamp.Strays = append(op.stamp.Strays, id)
			}
			op.earlier[id] = append(op.earlier[id], i)
			op.ranWith[id] = op.ranWith[id] || r == running && r.verified
		}
	}
	return nil
}

func (op *operation) strayItems(ids []objectID) ([]item, error) {
	var items []item
	for _, id := range ids {
		stray := item{Unstructured: &unstructured.Unstructured{}}
		stray.SetAPIVersion(id.Group + "/")
		stray.SetKind(id.Kind)
		stray.SetNamespace(id.Namespace)
		stray.SetName(id.Name)
		items = append(items, stray)
	}
	return items, place(items, op.apis, op.ref.Namespace)
}

func (e *Engine) openRelease(ctx context.Context, owner Owner, d *Desired) (*operation, error) {
	op, err := e.newOperation(ctx, owner, d)
	if err == nil {
		op.history, err = e.records.readAs(ctx, op.caller.Core, d.Ref)
	}
	return op, err
}
