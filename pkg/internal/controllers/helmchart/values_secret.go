package helmchart

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// AnnotationBound holds the values Secret's own UID, written while its HelmChart was being served.
// A bound Secret without a HelmChart shows that the chart was deleted behind Drover's back.
// A restored Secret has a new UID and so is not bound: its HelmChart may be yet to come.
const AnnotationBound = "drover.io/bound-uid"

// PurposeValues is the purpose of the set that holds a values Secret. The set's scope is the controller's name.
const PurposeValues = "chart-values"

// valuesSecrets writes each HelmChart's values Secret, as an apply set of one member.
type valuesSecrets struct {
	sets  *applyset.Client
	scope string
}

func (v valuesSecrets) set(key cache.ObjectName) applyset.Set {
	return applyset.Set{Purpose: PurposeValues, Owner: chartKind, Namespace: key.Namespace, Name: key.Name, Scope: v.scope}
}

// get returns the chart's values Secret, or nil unless this controller wrote it.
func (v valuesSecrets) get(ctx context.Context, key cache.ObjectName) (*corev1.Secret, error) {
	members, err := v.sets.Members(ctx, v.set(key))
	member := applyset.Key{Kind: "Secret", Namespace: key.Namespace, Name: helmchart.ValuesSecretName(key.Name)}
	secret, _ := members[member].(*corev1.Secret)
	return secret, err
}

func isBound(secret *corev1.Secret) bool {
	return secret != nil && secret.Annotations[AnnotationBound] == string(secret.UID)
}

func (v valuesSecrets) applyMembers(ctx context.Context, key cache.ObjectName, members ...applyset.Member) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return applyset.Err(v.sets.Apply(ctx, v.set(key), members))
}

// apply writes the Secret and binds it. A new one takes two writes, since the first gives it its UID.
func (v valuesSecrets) apply(ctx context.Context, chart *helmv1.HelmChart, want *corev1.Secret) error {
	key := keyOf(chart)
	adopt := func(live applyset.Object) bool { return isValuesSecret(live.(*corev1.Secret), chart) }
	for range 2 {
		live, err := v.get(ctx, key)
		if err != nil {
			return err
		}
		if live != nil {
			want.Annotations = map[string]string{AnnotationBound: string(live.UID)}
		}
		err = v.applyMembers(ctx, key, applyset.Member{Object: want, Adopt: adopt})
		if _, foreign := errors.AsType[*applyset.ForeignError](err); foreign {
			return fmt.Errorf("%w: delete it, or give the HelmChart another name", err)
		}
		if err != nil || live != nil {
			return err
		}
	}
	return nil
}

func (v valuesSecrets) remove(ctx context.Context, key cache.ObjectName) error {
	return v.applyMembers(ctx, key)
}

// unbind keeps the Secret from ever standing for a chart that has vanished.
func (v valuesSecrets) unbind(ctx context.Context, key cache.ObjectName, live *corev1.Secret) error {
	if !isBound(live) {
		return nil
	}
	return v.applyMembers(ctx, key, applyset.Member{Object: &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: live.Namespace, Name: live.Name},
		Type:       live.Type,
		Data:       live.Data,
	}})
}

// isValuesSecret recognises what any helm-controller wrote, also where a backup tool has stripped its annotations.
func isValuesSecret(secret *corev1.Secret, chart *helmv1.HelmChart) bool {
	if generatedFor(secret, chart) || secret.Type == helmchart.ValuesSecretType {
		return true
	}
	for key := range secret.Data {
		if key != "values-01_HelmChart.yaml" && key != "values-10_HelmChartConfig.yaml" && key != "ca-file.pem" {
			return false
		}
	}
	return len(secret.Data) > 0
}
