package detach

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	controller "github.com/drover-io/drover/pkg/internal/controllers/helmchart"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// addHelmCharts leaves the charts that helm-controller serves alone, although their finalizer has the same name.
func (p *plan) addHelmCharts(ctx context.Context, c client) error {
	servedAs := map[types.NamespacedName]string{}
	secrets, charts := live.KindFor[corev1.Secret](), live.KindFor[helmv1.HelmChart]()
	err := each(ctx, c, secrets, applyset.LabelSet+"="+controller.PurposeValues, func(secret *metav1.PartialObjectMetadata) {
		set, ours := applyset.SetOf(secret)
		if !ours {
			return
		}
		servedAs[types.NamespacedName{Namespace: set.Namespace, Name: set.Name}] = set.Scope
		if secret.Annotations[controller.AnnotationBound] != "" {
			// A bound Secret that outlives its chart has the next server uninstall the release.
			e := c.edit(secrets, secret)
			e.main.Metadata.Annotations[controller.AnnotationBound] = nil
			e.does = append(e.does, "unbind from its release")
			e.addTo(&p.first)
		}
	})
	if err != nil {
		return err
	}
	return each(ctx, c, charts, "", func(chart *helmv1.HelmChart) {
		manager := chart.Annotations[helmchart.AnnotationManagedBy]
		name, hasSecret := servedAs[types.NamespacedName{Namespace: chart.Namespace, Name: chart.Name}]
		// A chart that has never got as far as its Secret still has the condition that helm-controller does not write.
		if manager == "" || hasSecret && name != manager ||
			!hasSecret && !slices.ContainsFunc(chart.Status.Conditions, isReadyCondition) {
			return
		}
		e := c.edit(charts, chart)
		p.warnOfPatches(e, "helm-controller", optionsOfChart(&chart.Spec))
		p.offerProbe(e, controller.IsFinalizer)
		p.warnOfAnnotations(e, chart.Annotations)
		if e.dropFinalizers(controller.IsFinalizer) && chart.DeletionTimestamp != nil {
			p.warnings = append(p.warnings, fmt.Sprintf("%s was being deleted: it goes now, and its release stays", e.ref()))
		}
		if manager != controller.DefaultName {
			e.main.Metadata.Annotations[helmchart.AnnotationManagedBy] = nil
			e.does = append(e.does, "let any controller claim it")
		}
		e.addTo(&p.rest)
	})
}

func isReadyCondition(condition helmv1.Condition) bool { return condition.Type == "Ready" }
