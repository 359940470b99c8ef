package deployer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// ValuesSource is one reference of helm.valuesFrom: a key of a Secret or ConfigMap on the downstream cluster.
type ValuesSource struct{ Kind, Namespace, Name, Key string }

// ValuesSources returns the references of helm.valuesFrom in the order in which they merge, up to the first invalid one.
func ValuesSources(options fleet.BundleDeploymentOptions) (sources []ValuesSource, err error) {
	for _, from := range cmp.Or(options.Helm, &fleet.HelmOptions{}).ValuesFrom {
		for _, kind := range []string{"ConfigMap", "Secret"} {
			ref := from.ConfigMapKeyRef
			if kind == "Secret" {
				ref = from.SecretKeyRef
			}
			if ref == nil {
				continue
			}
			if ref.Name == "" {
				return sources, fault.Permanent("valuesFrom has a %s reference without a name", kind)
			}
			s := ValuesSource{Kind: kind, Namespace: ref.Namespace, Name: ref.Name, Key: cmp.Or(ref.Key, "values.yaml")}
			// An object that downstreamResources lists is put in the release's namespace.
			copied := slices.ContainsFunc(options.DownstreamResources, func(entry fleet.DownstreamResource) bool {
				return strings.EqualFold(entry.Kind, kind) && entry.CopyName() == ref.Name
			})
			if copied || s.Namespace == "" {
				s.Namespace = options.ReleaseNamespace()
			}
			sources = append(sources, s)
		}
	}
	return sources, nil
}

func (s ValuesSource) String() string { return fmt.Sprintf("%s %s/%s", s.Kind, s.Namespace, s.Name) }

// Layer parses the values in the Secret or ConfigMap that s refers to.
func (s ValuesSource) Layer(obj metav1.Object) (values.Layer, error) {
	content, found := copies.Data(obj)[s.Key]
	if !found {
		return values.Layer{}, fault.Waiting("valuesFrom: %s has no key %q", s, s.Key)
	}
	tree, err := values.Parse(fmt.Sprintf("key %s of %s", s.Key, s), content)
	if err != nil {
		return values.Layer{}, fault.Waiting("valuesFrom: %w", err)
	}
	name := fmt.Sprintf("valuesFrom (%s %s, key %s)", s.Kind, s.Name, s.Key)
	return values.Layer{Name: name, Values: tree, Secret: s.Kind == "Secret"}, nil
}

// readValuesFrom reads the values that are kept on the downstream cluster, as the deployment's account, and watches them.
func readValuesFrom(
	ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState, as account,
) ([]values.Layer, error) {
	sources, invalid := ValuesSources(bd.Spec.Options)
	if len(sources) == 0 {
		return nil, invalid
	}
	caller, err := as.caller(ctx)
	if err != nil {
		return nil, err
	}
	var layers []values.Layer
	for _, s := range sources {
		state.watch(coreRef(s.Kind, s.Namespace, s.Name))
		var obj metav1.Object
		if s.Kind == "Secret" {
			obj, err = caller.Core.Secrets(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
		} else {
			obj, err = caller.Core.ConfigMaps(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
		}
		switch {
		case apierrors.IsNotFound(err):
			return layers, fault.Waiting("valuesFrom: %s not found on the downstream cluster: "+
				"create it there, or list it in downstreamResources", s)
		case err != nil:
			return layers, fmt.Errorf("valuesFrom: reading %s: %w", s, err)
		}
		layer, err := s.Layer(obj)
		if err != nil {
			return layers, err
		}
		layers = append(layers, layer)
	}
	return layers, invalid
}
