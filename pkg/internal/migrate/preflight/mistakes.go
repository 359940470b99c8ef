package preflight

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/notifier/receiver"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rotation"
	"github.com/drover-io/drover/pkg/internal/inspect/lint"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

func checkRotations(f *findings, view *live.View, namespace string) {
	rotations, err := view.Rotations(namespace)
	f.readFailed(err)
	for _, r := range rotations {
		checkUnsupported(f, r)
		source := live.SourceOf(r)
		beside := slices.DeleteFunc(slices.Clone(rotations), func(other *drover.Rotation) bool {
			return other.Namespace != r.Namespace
		})
		if acting := rotation.Acting(beside, r.Spec.Source); acting != nil && acting.Name != r.Name {
			f.add(&f.Mistakes, r, "Rotation %s acts on %s already, and a source can have only one", acting.Name, source)
		}
		found, err := view.Client.Metadata(view.Context(), source)
		if f.readFailed(err); found == nil && err == nil {
			f.add(&f.Mistakes, r, "its source, %s, does not exist", source)
		}
		listed, err := isListed(view, r)
		if f.readFailed(err); !listed && err == nil {
			f.add(&f.Mistakes, r, "no release lists %s in downstreamResources", source)
		}
	}
}

func isListed(view *live.View, r *drover.Rotation) (bool, error) {
	bundles, err := live.List[fleet.Bundle](view, r.Namespace)
	if err != nil {
		return false, err
	}
	source := desired.CopySource{Kind: r.Spec.Source.Kind, Namespace: r.Namespace, Name: r.Spec.Source.Name}
	isSource := func(use desired.CopyUse) bool { return use.Listed && use.Source.Whole() == source }
	for _, bundle := range bundles {
		if named, might := lint.Lists(&bundle.Spec, r.Spec.Source); named {
			return true, nil
		} else if !might {
			continue
		}
		// The deployments have the names that the templates gave.
		deployments, err := view.Deployments(bundle.Namespace, bundle.Name)
		if err != nil {
			return false, err
		}
		for _, bd := range deployments {
			if slices.ContainsFunc(desired.CopyUses(bd), isSource) {
				return true, nil
			}
		}
	}
	ops, err := live.List[fleet.HelmOp](view, r.Namespace)
	return slices.ContainsFunc(ops, func(op *fleet.HelmOp) bool {
		named, _ := lint.Lists(&op.Spec.BundleSpec, r.Spec.Source)
		return named
	}), err
}

// checkNotifiers reports those that the server refuses. It sends nothing.
func checkNotifiers(f *findings, view *live.View, namespace string) {
	notifiers, err := live.ListIfAllowed[drover.Notifier](view, namespace)
	f.readFailed(err)
	for _, n := range notifiers {
		for _, fault := range lint.Object(n) {
			f.add(&f.Mistakes, n, "%s", fault.Message)
		}
		rules, err := desired.ReadRules(view.Reader(), n.Namespace)
		f.readFailed(err)
		secret, err := live.Get[corev1.Secret](view, n.Namespace, n.Spec.SecretName)
		if err != nil {
			f.readFailed(err)
		} else if _, err := receiver.New(n, secret, rules); err != nil {
			f.add(&f.Mistakes, n, "%v", err)
		}
	}
}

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
