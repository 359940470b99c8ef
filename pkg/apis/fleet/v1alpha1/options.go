package v1alpha1

import (
	"cmp"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BundleDeploymentOptions say how a release is deployed. A target's options merge over the top level's.
type BundleDeploymentOptions struct {
	// The namespace of the release, and of objects that name none. Defaults to "default".
	DefaultNamespace string `json:"defaultNamespace,omitempty"`
	// The namespace of the release, forced onto every object. Cluster-scoped objects are then refused.
	TargetNamespace string `json:"namespace,omitempty"`
	// A ServiceAccount in the downstream cluster's agent namespace, whose rights limit this deployment.
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// Whether a missing release namespace is created. Defaults to true.
	CreateNamespace *bool `json:"createNamespace,omitempty"`
	// Labels to keep on the release namespace. Other labels stay.
	NamespaceLabels map[string]string `json:"namespaceLabels,omitempty"`
	// Annotations to keep on the release namespace. Other annotations stay.
	NamespaceAnnotations map[string]string `json:"namespaceAnnotations,omitempty"`
	// Leave the release's objects and copies in place when the deployment is removed.
	KeepResources bool `json:"keepResources,omitempty"`
	// Delete the release namespace from the downstream cluster when its Bundle is deleted, but not when a cluster stops being targeted.
	DeleteNamespace bool `json:"deleteNamespace,omitempty"`
	// Delete the chart's CustomResourceDefinitions, and so their objects, on uninstall.
	DeleteCRDResources bool `json:"deleteCRDResources,omitempty"`
	// Change this number to force an upgrade.
	ForceSyncGeneration int64 `json:"forceSyncGeneration,omitempty"`
	// Whether and how changes made outside Drover are undone.
	CorrectDrift *CorrectDrift `json:"correctDrift,omitempty"`
	// What to leave out when live objects are compared with the release.
	Diff *DiffOptions `json:"diff,omitempty"`
	// What to leave out when readiness is judged.
	Ignore *IgnoreOptions `json:"ignore,omitempty"`
	// Rules of readiness, each in place of the built-in one for its kind. A target's replace those for the same kind.
	Readiness []ReadinessRule `json:"readiness,omitempty"`
	// Patches for the rendered objects and hooks, applied in order. A target's come after the top level's.
	Patches []Patch `json:"patches,omitempty"`
	// Secrets and ConfigMaps of this namespace to copy into the release namespace before Helm runs.
	DownstreamResources []DownstreamResource `json:"downstreamResources,omitempty"`
	// Options for content that is built with kustomize.
	Kustomize *KustomizeOptions `json:"kustomize,omitempty"`
	// Options for content that is plain manifests.
	YAML *YAMLOptions `json:"yaml,omitempty"`
	// The chart, its values, and how Helm runs.
	Helm *HelmOptions `json:"helm,omitempty"`
	// No effect: objects that move between the Bundles of one GitRepo are taken over without it.
	Overwrites []OverwrittenResource `json:"overwrites,omitempty"`
	// Labels that the release namespace must already have downstream. Set from a GitRepoRestriction.
	AllowedTargetNamespaceSelector *metav1.LabelSelector `json:"allowedTargetNamespaceSelector,omitempty"`
}

// CorrectDrift says how changes made outside Drover are undone.
type CorrectDrift struct {
	// Write a drifted or missing object back. This adds no Helm revision.
	Enabled bool `json:"enabled,omitempty"`
	// Replace the whole object, where a patch would keep what others added.
	Force bool `json:"force,omitempty"`
	// Has no effect: a correction adds nothing to the release's history.
	KeepFailHistory bool `json:"keepFailHistory,omitempty"`
}

// DiffOptions narrow the comparison of live objects with the release.
type DiffOptions struct {
	// Rules, each for the objects that it matches.
	ComparePatches []ComparePatch `json:"comparePatches,omitempty"`
}

// ComparePatch takes parts of matching objects out of the comparison.
type ComparePatch struct {
	// The API version to match.
	APIVersion string `json:"apiVersion,omitempty"`
	// The kind to match.
	Kind string `json:"kind,omitempty"`
	// The namespace to match. Empty matches any.
	Namespace string `json:"namespace,omitempty"`
	// The name to match, exactly or as a regular expression. Empty matches any.
	Name string `json:"name,omitempty"`
	// Operations in the form of a JSON Patch. Each takes its path out of the comparison.
	Operations []Operation `json:"operations,omitempty"`
	// Paths to drop from both sides, such as /spec/replicas.
	JSONPointers []string `json:"jsonPointers,omitempty"`
}

// Operation is one step of a JSON Patch.
type Operation struct {
	// A JSON Patch operation, or "ignore" to accept that the object is missing.
	Op string `json:"op,omitempty"`
	// The JSON Pointer that the operation acts on.
	Path string `json:"path,omitempty"`
	// The operation's value. No effect.
	Value string `json:"value,omitempty"`
}

// IgnoreOptions narrow the readiness check.
type IgnoreOptions struct {
	// A status condition that matches every pair of one entry is disregarded.
	Conditions []map[string]string `json:"conditions,omitempty"`
}

// DownstreamResource names an object to copy to the downstream cluster.
type DownstreamResource struct {
	// Secret or ConfigMap, in any letter case.
	Kind string `json:"kind,omitempty"`
	// The name of the source. It may be a template as in Helm values, such as db-${ .ClusterName }.
	Name string `json:"name,omitempty"`
	// The name of the copy. Defaults to the source's.
	As string `json:"as,omitempty"`
	// The keys to copy, each of which must exist. The others do not leave this namespace. Defaults to all.
	// +optional
	Keys []string `json:"keys,omitzero"`
}

// CopyName returns the name of the copy.
func (r DownstreamResource) CopyName() string { return cmp.Or(r.As, r.Name) }

// IsShaped reports whether the copy has another name than its source, or only some of its keys.
func (r DownstreamResource) IsShaped() bool { return r.CopyName() != r.Name || r.Keys != nil }

// KustomizeOptions locate a kustomization.
type KustomizeOptions struct {
	// The directory that holds kustomization.yaml. Defaults to the Bundle's root.
	Dir string `json:"dir,omitempty"`
}

// YAMLOptions apply to plain manifests.
type YAMLOptions struct {
	// Directories under overlays/ to lay over the manifests, in order.
	Overlays []string `json:"overlays,omitempty"`
}

// OverwrittenResource names an object that may be taken over.
type OverwrittenResource struct {
	// The object's kind.
	Kind string `json:"kind,omitempty"`
	// The object's name.
	Name string `json:"name,omitempty"`
	// The object's namespace.
	Namespace string `json:"namespace,omitempty"`
}

// HelmOptions name a chart and say how Helm runs.
type HelmOptions struct {
	// The URL of a chart repository, or oci://host/path/chart.
	Repo string `json:"repo,omitempty"`
	// The chart's name in the repository, the URL of an archive, or a directory of the Bundle.
	Chart string `json:"chart,omitempty"`
	// A version or a semver constraint. Empty means the latest stable version.
	Version string `json:"version,omitempty"`
	// The name of the release. Defaults to a name derived from the Bundle's.
	// +kubebuilder:validation:MaxLength=53
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$`
	ReleaseName string `json:"releaseName,omitempty"`
	// Values for the chart. They may hold ${ } templates, which are run for each cluster.
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	// +nullable
	Values *apiextensionsv1.JSON `json:"values,omitempty"`
	// Files of values, beside fleet.yaml, merged over values in order.
	ValuesFiles []string `json:"valuesFiles,omitempty"`
	// Templates whose output, read as YAML, replaces the top-level value of that key.
	TemplateValues map[string]string `json:"templateValues,omitempty"`
	// ConfigMaps and Secrets on the downstream cluster whose values are merged last, in order.
	ValuesFrom []ValuesFrom `json:"valuesFrom,omitempty"`
	// How long Helm waits for the objects to become ready. With zero it waits for hooks only.
	TimeoutSeconds int `json:"timeoutSeconds,omitempty"`
	// Also wait for Jobs to complete. Needs timeoutSeconds or atomic.
	WaitForJobs bool `json:"waitForJobs,omitempty"`
	// Undo an install or upgrade that fails.
	Atomic bool `json:"atomic,omitempty"`
	// Run the chart's test hooks after each install and upgrade, once its objects are ready. A failure fails the update.
	Test bool `json:"test,omitempty"`
	// Replace objects instead of patching them, and recreate workloads whose immutable fields change.
	Force bool `json:"force,omitempty"`
	// Adopt objects, copies and a release that exist already and are someone else's.
	TakeOwnership bool `json:"takeOwnership,omitempty"`
	// Make the chart's getHostByName return nothing.
	DisableDNS bool `json:"disableDNS,omitempty"`
	// Leave ${ } in values as it is, and skip templateValues.
	DisablePreProcess bool `json:"disablePreProcess,omitempty"`
	// How many revisions of the release to keep. Defaults to 2.
	MaxHistory int `json:"maxHistory,omitempty"`
	// Do not check the values against the chart's schema.
	SkipSchemaValidation bool `json:"skipSchemaValidation,omitempty"`
	// Do not download the missing dependencies of a chart in Git.
	DisableDependencyUpdate bool `json:"disableDependencyUpdate,omitempty"`
}

// ValuesFrom points at values on the downstream cluster.
type ValuesFrom struct {
	// A key of a ConfigMap.
	ConfigMapKeyRef *KeyReference `json:"configMapKeyRef,omitempty"`
	// A key of a Secret.
	SecretKeyRef *KeyReference `json:"secretKeyRef,omitempty"`
}

// KeyReference names one key of a ConfigMap or Secret.
type KeyReference struct {
	// The object's name.
	Name string `json:"name,omitempty"`
	// The object's namespace. Defaults to the release namespace.
	Namespace string `json:"namespace,omitempty"`
	// The key that holds the values. Defaults to values.yaml.
	Key string `json:"key,omitempty"`
}

// ReleaseNamespace returns the namespace that the release is installed in.
func (o *BundleDeploymentOptions) ReleaseNamespace() string {
	switch {
	case o.TargetNamespace != "":
		return o.TargetNamespace
	case o.DefaultNamespace != "":
		return o.DefaultNamespace
	}
	return metav1.NamespaceDefault
}
