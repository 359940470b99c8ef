package detach

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// warnOfPatches names the patches, rules of readiness and tests that the next controller would drop in silence.
func (p *plan) warnOfPatches(e *edit, next string, all ...*fleet.BundleDeploymentOptions) {
	var fields []string
	for _, options := range all {
		fields = append(fields, desired.PatchFormatFields(options)...)
	}
	if slices.Sort(fields); len(fields) > 0 {
		p.warnings = append(p.warnings, fmt.Sprintf("%s has %s, which %s would deploy it without",
			e.ref(), strings.Join(slices.Compact(fields), " and "), next))
	}
}

func optionsOfChart(spec *helmv1.HelmChartSpec) *fleet.BundleDeploymentOptions {
	helm := &fleet.HelmOptions{Test: ptr.Deref(spec.Helm.Test, false)}
	return &fleet.BundleDeploymentOptions{Patches: spec.Patches, Readiness: spec.Readiness, Helm: helm}
}

// warnOfAnnotations names those without which an object is no longer checked, or no longer reached.
func (p *plan) warnOfAnnotations(e *edit, annotations map[string]string) {
	for _, key := range []string{fleet.AnnotationVerifySecret, fleet.AnnotationCredentialProvider} {
		if annotations[key] != "" {
			p.warnings = append(p.warnings, fmt.Sprintf("%s has the annotation %s, which only Drover reads", e.ref(), key))
		}
	}
}

func shapesCopies(spec *fleet.BundleSpec) bool {
	shaped := func(entry fleet.DownstreamResource) bool { return entry.IsShaped() || values.Templated(entry.Name) }
	return slices.ContainsFunc(target.AllOptions(spec), func(options *fleet.BundleDeploymentOptions) bool {
		return slices.ContainsFunc(options.DownstreamResources, shaped)
	})
}
