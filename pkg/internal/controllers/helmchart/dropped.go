package helmchart

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// helm-controller and k3s install their own CRDs at each start. Those lack spec.patches, so the API server drops the
// field from every object, which looks as if someone had removed it.

var errPatchesDropped = errors.New("the release stays as it is, with its patches")

// checkPatchesRemoved is asked before a release loses patches, and fails unless someone has removed them.
func (r *reconciler) checkPatchesRemoved(ctx context.Context, in helmchart.Inputs) error {
	type holder struct{ kind, resource string }
	var without []holder
	if in.Chart.Spec.Patches == nil {
		without = append(without, holder{"HelmChart", "helmcharts"})
	}
	if in.Config != nil && in.Config.Spec.Patches == nil {
		without = append(without, holder{"HelmChartConfig", "helmchartconfigs"})
	}
	stored := conditionOf(r.status.latest(in.Chart), conditionReady)
	for _, h := range without {
		client := r.local.Dynamic.Resource(helmv1.GroupVersion.WithResource(h.resource)).Namespace(in.Chart.Namespace)
		dropped, err := hasLostPatches(ctx, client, in.Chart.Name)
		if err != nil {
			return fmt.Errorf("finding out whether spec.patches was removed from the %s: %w", h.kind, err)
		}
		if dropped {
			return patchesDropped("the " + h.kind)
		}
	}
	// An object that was created while its CRD lacked the field shows no trace of it once the CRD has it again.
	declaresNone := in.Chart.Spec.Patches == nil && (in.Config == nil || in.Config.Spec.Patches == nil)
	if declaresNone && stored.Reason == reasonPatchesDropped {
		return patchesDropped("the HelmChart or its Config")
	}
	return nil
}

func patchesDropped(from string) error {
	return fault.Waiting("spec.patches is gone from %s, since another controller has replaced the CRD with one that "+
		"lacks the field; %w. Install Drover's CRDs again, as a restart of the server does, and then apply the "+
		"patches again, or set patches: [] to deploy without them", from, errPatchesDropped)
}

// hasLostPatches reports whether an object without patches is still said to have some, or could not have any.
func hasLostPatches(ctx context.Context, client dynamic.ResourceInterface, name string) (bool, error) {
	// The cache lacks most of managedFields.
	live, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	if helmchart.OwnFieldsIn(live.GetManagedFields()...).Patches {
		return true, nil
	}
	tried, err := client.Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"patches":[]}}`), metav1.PatchOptions{
		DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationIgnore,
	})
	if err != nil {
		return false, err
	}
	_, kept, _ := unstructured.NestedFieldNoCopy(tried.Object, "spec", "patches")
	return !kept, nil
}

// keepOwnFields is the cache's transform. Unlike the usual one it keeps the entries of managedFields that show when
// rules of readiness or tests have been dropped.
func keepOwnFields(obj any) (any, error) {
	if chart, isChart := obj.(*helmv1.HelmChart); isChart {
		kept := clients.OnlyCascadeEntry(chart.ManagedFields)
		for _, entry := range chart.ManagedFields {
			if written := helmchart.OwnFieldsIn(entry); written.Readiness || written.Test {
				kept = append(kept, entry)
			}
		}
		chart.ManagedFields = kept
	}
	return obj, nil
}
