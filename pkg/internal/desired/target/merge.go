package target

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// A rule writes over, which is not empty, onto base.
type rule func(base, over reflect.Value) error

// rules says how each option of a target combines with the one below it. A
// struct without a rule of its own merges field by field.
var rules = map[string]rule{
	"defaultNamespace":     replace,
	"namespace":            replace,
	"serviceAccount":       replace,
	"createNamespace":      replace,
	"namespaceLabels":      typed(perKey),
	"namespaceAnnotations": typed(perKey),
	"keepResources":        replace,
	"deleteNamespace":      replace,
	"deleteCRDResources":   replace,
	"forceSyncGeneration":  replaceIfPositive,
	"correctDrift":         replace,
	"diff.comparePatches": keyed(func(p fleet.ComparePatch) [4]string {
		return [4]string{p.APIVersion, p.Kind, p.Namespace, p.Name}
	}),
	"ignore.conditions":              keyed(func(condition map[string]string) string { return fmt.Sprintf("%q", condition) }),
	"readiness":                      keyed(func(r fleet.ReadinessRule) [2]string { return [2]string{r.APIVersion, r.Kind} }),
	"patches":                        appendAll,
	"downstreamResources":            typed(mergeCopies),
	"kustomize.dir":                  replace,
	"yaml.overlays":                  appendAll,
	"overwrites":                     keyed(func(r fleet.OverwrittenResource) fleet.OverwrittenResource { return r }),
	"allowedTargetNamespaceSelector": typed(BothSelectors),

	"helm.repo":                    replace,
	"helm.chart":                   replace,
	"helm.version":                 replace,
	"helm.releaseName":             replace,
	"helm.values":                  mergeValues,
	"helm.valuesFiles":             appendAll,
	"helm.templateValues":          typed(perKey),
	"helm.valuesFrom":              keyed(valuesFromKey),
	"helm.timeoutSeconds":          typed(func(_, over int) int { return max(over, 0) }),
	"helm.waitForJobs":             replace,
	"helm.atomic":                  replace,
	"helm.test":                    replace,
	"helm.force":                   replace,
	"helm.takeOwnership":           replace,
	"helm.disableDNS":              replace,
	"helm.disablePreProcess":       replace,
	"helm.maxHistory":              replaceIfPositive,
	"helm.skipSchemaValidation":    replace,
	"helm.disableDependencyUpdate": replace,
}

// Merge lays a target's options over base. An empty option changes nothing, so a
// target can set a boolean but not clear it. The result shares nothing with the inputs.
func Merge(base, over fleet.BundleDeploymentOptions) (fleet.BundleDeploymentOptions, error) {
	out := base.DeepCopy()
	if err := mergeFields("", reflect.ValueOf(out).Elem(), reflect.ValueOf(over.DeepCopy()).Elem()); err != nil {
		return fleet.BundleDeploymentOptions{}, err
	}
	return *out, nil
}

func mergeFields(prefix string, base, over reflect.Value) error {
	for i := range over.NumField() {
		if over.Field(i).IsZero() {
			continue
		}
		if err := mergeField(prefix+jsonName(over.Type().Field(i)), base.Field(i), over.Field(i)); err != nil {
			return err
		}
	}
	return nil
}

func mergeField(path string, base, over reflect.Value) error {
	if apply, found := rules[path]; found {
		return apply(base, over)
	}
	if over.Kind() != reflect.Pointer || over.Elem().Kind() != reflect.Struct {
		return fmt.Errorf("option %s has no merge rule", path)
	}
	if base.IsNil() {
		base.Set(reflect.New(base.Type().Elem()))
	}
	return mergeFields(path+".", base.Elem(), over.Elem())
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

func replace(base, over reflect.Value) error {
	base.Set(over)
	return nil
}

func replaceIfPositive(base, over reflect.Value) error {
	if over.Int() > 0 {
		base.Set(over)
	}
	return nil
}

func appendAll(base, over reflect.Value) error {
	base.Set(reflect.AppendSlice(base, over))
	return nil
}

func typed[T any](combine func(base, over T) T) rule {
	return func(base, over reflect.Value) error {
		base.Set(reflect.ValueOf(combine(base.Interface().(T), over.Interface().(T))))
		return nil
	}
}

func perKey(base, over map[string]string) map[string]string {
	if base == nil {
		return over
	}
	maps.Copy(base, over)
	return base
}

func keyed[T any, K comparable](key func(T) K) rule {
	return typed(func(base, over []T) []T { return mergeByKey(base, over, key) })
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

func valuesFromKey(from fleet.ValuesFrom) (key [2]fleet.KeyReference) {
	if from.ConfigMapKeyRef != nil {
		key[0] = *from.ConfigMapKeyRef
	}
	if from.SecretKeyRef != nil {
		key[1] = *from.SecretKeyRef
	}
	return key
}

func mergeValues(base, over reflect.Value) error {
	below, err := values.FromJSON(base.Interface().(*apiextensionsv1.JSON))
	if err != nil {
		return err
	}
	above, err := values.FromJSON(over.Interface().(*apiextensionsv1.JSON))
	if err != nil {
		return err
	}
	merged, err := values.ToJSON(values.Merge(below, above))
	base.Set(reflect.ValueOf(merged))
	return err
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
