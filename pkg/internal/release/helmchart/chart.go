package helmchart

import (
	"cmp"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/release"
)

// These are helm-controller's names, so that charts can move between it and Drover in both directions.
const (
	AnnotationManagedBy = "helmcharts.cattle.io/managed-by"
	annotationUnmanaged = "helmcharts.helm.cattle.io/unmanaged"
)

// IsUnmanaged reports whether a HelmChart is annotated so that even its deletion does nothing.
func IsUnmanaged(chart *helmv1.HelmChart) bool {
	_, unmanaged := chart.Annotations[annotationUnmanaged]
	return unmanaged
}

// OtherManager returns the controller that has claimed a HelmChart, or "" if none but the named one has.
func OtherManager(chart *helmv1.HelmChart, controllerName string) string {
	if manager := chart.Annotations[AnnotationManagedBy]; manager != controllerName {
		return manager
	}
	return ""
}

// IsEmpty reports whether a HelmChart names no chart at all.
func IsEmpty(chart *helmv1.HelmChart) bool {
	return chart.Spec.Chart == "" && chart.Spec.ChartContent == ""
}

// SupportedVersion reports whether the chart's helmVersion is one that Drover serves.
func SupportedVersion(chart *helmv1.HelmChart) bool {
	return chart.Spec.HelmVersion == "" || chart.Spec.HelmVersion == "v3"
}

// Driver is where the records of the chart's release are kept: secret or configmap.
func Driver(chart *helmv1.HelmChart) string { return cmp.Or(chart.Spec.Driver, "secret") }

// Namespace is where the chart's release goes.
func Namespace(chart *helmv1.HelmChart) string {
	return cmp.Or(chart.Spec.TargetNamespace, chart.Namespace)
}

// CheckMissingNamespace is for a chart whose target namespace was not found. It returns an error unless that is no obstacle.
func CheckMissingNamespace(chart *helmv1.HelmChart) error {
	if name := Namespace(chart); name != chart.Namespace && !chart.Spec.CreateNamespace {
		return fault.Waiting("targetNamespace %q does not exist: create it, or set createNamespace", name)
	}
	return nil
}

// ReleaseRef names the chart's release.
func ReleaseRef(chart *helmv1.HelmChart) release.Ref {
	ref := release.Ref{Namespace: Namespace(chart), Name: chart.Name}
	if release.Driver(Driver(chart)) == release.ConfigMaps {
		ref.Driver = release.ConfigMaps
	}
	return ref
}
