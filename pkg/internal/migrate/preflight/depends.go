package preflight

import (
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/lint"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// checkDependencies reports the entries of dependsOn that no Bundle meets.
func checkDependencies(f *findings, view *live.View, namespace string) {
	for _, bundle := range list[fleet.Bundle](f, view, namespace) {
		if len(bundle.Spec.DependsOn) == 0 {
			continue
		}
		others, err := view.DependableFrom(bundle.Namespace)
		f.readFailed(err)
		ref := live.RefOf(bundle)
		if bundle.Labels[fleet.LabelHelmOp] != "" {
			ref.Kind = "HelmOp"
		}
		for _, fault := range lint.Dangling(bundle, others, "on the cluster") {
			f.Mistakes = append(f.Mistakes, Entry{Ref: ref, Message: fault.Message})
		}
	}
}
