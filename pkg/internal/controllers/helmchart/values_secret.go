package helmchart

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	plan "github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// AnnotationBound holds the values Secret's own UID, written while its HelmChart was being served.
// A bound Secret without a HelmChart shows that the chart was deleted behind Drover's back.
// A restored Secret has a new UID and so is not bound: its HelmChart may be yet to come.
const AnnotationBound = "drover.io/bound-uid"

// PurposeValues is the purpose of the set that holds a values Secret. The set's scope is the controller's name.
const PurposeValues = "chart-values"

func (c *controller) valuesSet(key types.NamespacedName) applyset.Set {
	return applyset.Set{Purpose: PurposeValues, Owner: chartKind, Namespace: key.Namespace, Name: key.Name, Scope: c.options.Name}
}

// ownSecret returns the chart's values Secret, or nil unless this controller wrote it.
func (c *controller) ownSecret(ctx context.Context, key types.NamespacedName) (*corev1.Secret, error) {
	members, err := c.sets.Members(ctx, c.valuesSet(key))
	secret, _ := members[applyset.Key{Kind: "Secret", Namespace: key.Namespace, Name: plan.ValuesSecretName(key.Name)}].(*corev1.Secret)
	return secret, err
}

func isBound(secret *corev1.Secret) bool {
	return secret != nil && secret.Annotations[AnnotationBound] == string(secret.UID)
}

func (c *controller) applySet(ctx context.Context, key types.NamespacedName, members ...applyset.Member) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := c.sets.Apply(ctx, c.valuesSet(key), members)
	return errors.Join(err, result.Err())
}

// applyValues writes the Secret and binds it. A new one takes two writes, since the first gives it its UID.
func (c *controller) applyValues(ctx context.Context, key types.NamespacedName, chart *helmv1.HelmChart, want *corev1.Secret) error {
	adopt := func(live applyset.Object) bool { return isValuesSecret(live.(*corev1.Secret), chart) }
	for range 2 {
		live, err := c.ownSecret(ctx, key)
		if err != nil {
			return err
		}
		if live != nil {
			want.Annotations = map[string]string{AnnotationBound: string(live.UID)}
		}
		err = c.applySet(ctx, key, applyset.Member{Object: want, Adopt: adopt})
		if _, foreign := errors.AsType[*applyset.ForeignError](err); foreign {
			return fmt.Errorf("%w: delete it, or give the HelmChart another name", err)
		}
		if err != nil || live != nil {
			return err
		}
	}
	return nil
}

// unbind keeps the Secret from ever standing for a chart that has vanished.
func (c *controller) unbind(ctx context.Context, key types.NamespacedName, live *corev1.Secret) error {
	if !isBound(live) {
		return nil
	}
	return c.applySet(ctx, key, applyset.Member{Object: &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: live.Namespace, Name: live.Name},
		Type:       live.Type,
		Data:       live.Data,
	}})
}

// isValuesSecret recognises what any helm-controller wrote, also where a backup tool has stripped its annotations.
func isValuesSecret(secret *corev1.Secret, chart *helmv1.HelmChart) bool {
	if generatedFor(secret, chart) || secret.Type == plan.ValuesSecretType {
		return true
	}
	for key := range secret.Data {
		if key != "values-01_HelmChart.yaml" && key != "values-10_HelmChartConfig.yaml" && key != "ca-file.pem" {
			return false
		}
	}
	return len(secret.Data) > 0
}
