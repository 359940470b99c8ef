package release

import (
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// resolver finds the API resource and the namespace of each object of a release.
type resolver struct {
	desired    *Desired
	connection *downstream.Connection
	apis       *downstream.APIs
	// manifests holds each manifest that was parsed, since Helm asks for the same one several times.
	manifests map[string][]item
}

func (r *resolver) refresh() error {
	apis, err := r.connection.FreshAPIs()
	if err == nil {
		r.apis = apis
	}
	return err
}

func (r *resolver) unserved(i item) bool { return r.apis.Exact(i.GroupVersionKind()) == nil }

func (r *resolver) refreshIfUnserved(items []item) error {
	if slices.ContainsFunc(items, r.unserved) {
		return r.refresh()
	}
	return nil
}

func (r *resolver) capabilities() *chartutil.Capabilities {
	version := r.apis.Version
	return &chartutil.Capabilities{
		APIVersions: r.apis.Names,
		KubeVersion: chartutil.KubeVersion{Version: version.GitVersion, Major: version.Major, Minor: version.Minor},
		HelmVersion: chartutil.DefaultCapabilities.HelmVersion,
	}
}

// parseStored parses and resolves a stored manifest, in which an API may since have been dropped.
func (r *resolver) parseStored(manifest string) ([]item, error) {
	if items, parsed := r.manifests[manifest]; parsed {
		return items, nil
	}
	items, err := parseManifest(manifest)
	if err != nil {
		return nil, err
	}
	if err := r.refreshIfUnserved(items); err != nil {
		return nil, err
	}
	if err := r.resolve(items, r.desired.Namespace); err != nil {
		return nil, err
	}
	r.manifests[manifest] = items
	return items, nil
}

// resolve sets each item's resource, and its namespace if it needs one. An item of a kind that is gone has no resource.
func (r *resolver) resolve(items []item, namespace string) (err error) {
	for n := range items {
		i := &items[n]
		switch i.resource, err = r.apis.Nearest(i.GroupVersionKind()); {
		case err != nil:
			return err
		case i.resource == nil:
		case !i.resource.Namespaced():
			i.SetNamespace("")
		case i.GetNamespace() == "":
			i.SetNamespace(namespace)
		}
	}
	return nil
}

// resolveStrictly resolves objects that are about to be written, each of which must be served as it is.
func (r *resolver) resolveStrictly(items []item) error {
	if err := r.refreshIfUnserved(items); err != nil {
		return err
	}
	for _, i := range items {
		if err := i.checkMetadata(); err != nil {
			return err
		}
		if r.unserved(i) {
			return fmt.Errorf("the cluster does not serve %s in %s, which %q needs: install its CRD, "+
				"or use a chart for this Kubernetes version", i.GetKind(), i.GetAPIVersion(), i.GetName())
		}
	}
	return r.resolve(items, r.desired.Namespace)
}

// resolveInScope is resolveStrictly and checkScope. As in Fleet, only the CRDs of crds directories are exempt from it.
func (r *resolver) resolveInScope(items []item) error {
	if err := r.resolveStrictly(items); err != nil {
		return err
	}
	return r.checkScope(items)
}

// checkScope refuses cluster-scoped objects under a forced namespace.
func (r *resolver) checkScope(items []item) error {
	for _, i := range items {
		if r.desired.ForceNamespace && i.resource != nil && !i.resource.Namespaced() {
			return declined{fault.Permanent("%s %s is cluster-scoped, and a forced namespace allows no such object: "+
				"use defaultNamespace instead", i.GetKind(), i.GetName())}
		}
	}
	return nil
}
