package target

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// Merge lays a target's options over base. An empty option changes nothing, so a
// target can set a boolean but not clear it. The result shares nothing with the inputs.
func Merge(base, over fleet.BundleDeploymentOptions) (_ fleet.BundleDeploymentOptions, err error) {
	o, over := base.DeepCopy(), *over.DeepCopy()
	replace(&o.DefaultNamespace, over.DefaultNamespace)
	replace(&o.TargetNamespace, over.TargetNamespace)
	replace(&o.ServiceAccount, over.ServiceAccount)
	replace(&o.CreateNamespace, over.CreateNamespace)
	replace(&o.KeepResources, over.KeepResources)
	replace(&o.DeleteNamespace, over.DeleteNamespace)
	replace(&o.DeleteCRDResources, over.DeleteCRDResources)
	replace(&o.ForceSyncGeneration, max(over.ForceSyncGeneration, 0))
	replace(&o.CorrectDrift, over.CorrectDrift)
	o.NamespaceLabels = perKey(o.NamespaceLabels, over.NamespaceLabels)
	o.NamespaceAnnotations = perKey(o.NamespaceAnnotations, over.NamespaceAnnotations)
	o.Readiness = mergeByKey(o.Readiness, over.Readiness, readinessKey)
	o.Patches = append(o.Patches, over.Patches...)
	o.DownstreamResources = mergeCopies(o.DownstreamResources, over.DownstreamResources)
	o.Overwrites = mergeByKey(o.Overwrites, over.Overwrites, overwriteKey)
	o.AllowedTargetNamespaceSelector = BothSelectors(o.AllowedTargetNamespaceSelector, over.AllowedTargetNamespaceSelector)
	if over.Diff != nil {
		o.Diff = cmp.Or(o.Diff, &fleet.DiffOptions{})
		o.Diff.ComparePatches = mergeByKey(o.Diff.ComparePatches, over.Diff.ComparePatches, comparePatchKey)
	}
	if over.Ignore != nil {
		o.Ignore = cmp.Or(o.Ignore, &fleet.IgnoreOptions{})
		o.Ignore.Conditions = mergeByKey(o.Ignore.Conditions, over.Ignore.Conditions, conditionKey)
	}
	if over.Kustomize != nil {
		o.Kustomize = cmp.Or(o.Kustomize, &fleet.KustomizeOptions{})
		replace(&o.Kustomize.Dir, over.Kustomize.Dir)
	}
	if over.YAML != nil {
		o.YAML = cmp.Or(o.YAML, &fleet.YAMLOptions{})
		o.YAML.Overlays = append(o.YAML.Overlays, over.YAML.Overlays...)
	}
	if over.Helm != nil {
		o.Helm = cmp.Or(o.Helm, &fleet.HelmOptions{})
		err = mergeHelm(o.Helm, over.Helm)
	}
	return *o, err
}

func mergeHelm(h, over *fleet.HelmOptions) error {
	replace(&h.Repo, over.Repo)
	replace(&h.Chart, over.Chart)
	replace(&h.Version, over.Version)
	replace(&h.ReleaseName, over.ReleaseName)
	replace(&h.WaitForJobs, over.WaitForJobs)
	replace(&h.Atomic, over.Atomic)
	replace(&h.Test, over.Test)
	replace(&h.Force, over.Force)
	replace(&h.TakeOwnership, over.TakeOwnership)
	replace(&h.DisableDNS, over.DisableDNS)
	replace(&h.DisablePreProcess, over.DisablePreProcess)
	replace(&h.MaxHistory, max(over.MaxHistory, 0))
	replace(&h.SkipSchemaValidation, over.SkipSchemaValidation)
	replace(&h.DisableDependencyUpdate, over.DisableDependencyUpdate)
	h.ValuesFiles = append(h.ValuesFiles, over.ValuesFiles...)
	h.TemplateValues = perKey(h.TemplateValues, over.TemplateValues)
	h.ValuesFrom = mergeByKey(h.ValuesFrom, over.ValuesFrom, valuesFromKey)
	if over.TimeoutSeconds != 0 {
		// A negative timeout turns off the one below.
		h.TimeoutSeconds = max(over.TimeoutSeconds, 0)
	}
	if over.Values == nil {
		return nil
	}
	below, errBelow := values.FromJSON(h.Values)
	above, errAbove := values.FromJSON(over.Values)
	err := cmp.Or(errBelow, errAbove)
	if err == nil {
		h.Values, err = values.ToJSON(values.Merge(below, above))
	}
	return err
}

// replace writes over onto base, unless it is empty.
func replace[T comparable](base *T, over T) { *base = cmp.Or(over, *base) }

func perKey(base, over map[string]string) map[string]string {
	if base == nil {
		return over
	}
	maps.Copy(base, over)
	return base
}

// mergeByKey replaces entries with an equal key in place and appends the others.
func mergeByKey[T any, K comparable](base, over []T, key func(T) K) []T {
	places := map[K][]int{}
	for i, entry := range base {
		places[key(entry)] = append(places[key(entry)], i)
	}
	for _, entry := range over {
		k := key(entry)
		if len(places[k]) == 0 {
			places[k] = []int{len(base)}
			base = append(base, entry)
		}
		for _, i := range places[k] {
			base[i] = entry
		}
	}
	return base
}

func readinessKey(r fleet.ReadinessRule) [2]string { return [2]string{r.APIVersion, r.Kind} }

func overwriteKey(r fleet.OverwrittenResource) fleet.OverwrittenResource { return r }

func conditionKey(condition map[string]string) string { return fmt.Sprintf("%q", condition) }

func comparePatchKey(p fleet.ComparePatch) [4]string {
	return [4]string{p.APIVersion, p.Kind, p.Namespace, p.Name}
}

func valuesFromKey(from fleet.ValuesFrom) (key [2]fleet.KeyReference) {
	if from.ConfigMapKeyRef != nil {
		key[0] = *from.ConfigMapKeyRef
	}
	if from.SecretKeyRef != nil {
		key[1] = *from.SecretKeyRef
	}
	return key
}

// BothSelectors returns a selector that matches what both match, where nil is no
// limit. Limits on namespaces combine this way so that none can be loosened.
func BothSelectors(a, b *metav1.LabelSelector) *metav1.LabelSelector {
	if a == nil {
		return b.DeepCopy()
	}
	out := a.DeepCopy()
	if b == nil {
		return out
	}
	more := b.DeepCopy().MatchExpressions
	for _, key := range slices.Sorted(maps.Keys(b.MatchLabels)) {
		if value, found := a.MatchLabels[key]; !found || value != b.MatchLabels[key] {
			more = append(more, metav1.LabelSelectorRequirement{
				Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{b.MatchLabels[key]},
			})
		}
	}
	for _, requirement := range more {
		same := func(have metav1.LabelSelectorRequirement) bool { return reflect.DeepEqual(have, requirement) }
		if !slices.ContainsFunc(out.MatchExpressions, same) {
			out.MatchExpressions = append(out.MatchExpressions, requirement)
		}
	}
	return out
}
