package target

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

var setByDrover = []string{
	fleet.AnnotationRetiring, fleet.AnnotationClusterIdentity, fleet.AnnotationOwnerGeneration, fleet.AnnotationVersions,
	fleet.AnnotationRollback, fleet.AnnotationOwnerRollback,
}

// IsReadFromOwner reports an annotation of a HelmOp or GitRepo that acts on its Bundles without being copied to them.
func IsReadFromOwner(key string) bool {
	return key == fleet.AnnotationFreeze || key == fleet.AnnotationApprove
}

// BundleOf returns the Bundle that a HelmOp declares. Its versions are still the
// HelmOp's constraints: see Charts and Pin.
func BundleOf(op *fleet.HelmOp) *fleet.Bundle {
	bundle := &fleet.Bundle{
		TypeMeta:   metav1.TypeMeta{APIVersion: fleet.GroupVersion.String(), Kind: "Bundle"},
		ObjectMeta: metav1.ObjectMeta{Namespace: op.Namespace, Name: op.Name, Labels: maps.Clone(op.Spec.Labels)},
		Spec:       *op.Spec.BundleSpec.DeepCopy(),
	}
	// A Bundle that also named a GitRepo would be pruned by it.
	delete(bundle.Labels, fleet.LabelRepo)
	metav1.SetMetaDataLabel(&bundle.ObjectMeta, fleet.LabelHelmOp, op.Name)
	for key, value := range op.Annotations {
		if strings.HasPrefix(key, "drover.io/") && !slices.Contains(setByDrover, key) && !IsReadFromOwner(key) {
			metav1.SetMetaDataAnnotation(&bundle.ObjectMeta, key, value)
		}
	}
	spec := &bundle.Spec
	spec.Resources, spec.ContentsID, spec.ValuesHash, spec.Verified = nil, "", "", nil
	spec.ContentsSecretName = ""
	spec.HelmOpOptions = &fleet.BundleHelmOptions{
		SecretName: op.Spec.HelmSecretName, InsecureSkipTLSVerify: op.Spec.InsecureSkipTLSVerify,
	}
	if len(spec.Targets) == 0 {
		spec.Targets = []fleet.BundleTarget{{Name: "default", ClusterMatcher: fleet.ClusterMatcher{ClusterGroup: "default"}}}
	}
	for i := range spec.Targets {
		spec.Targets[i].Name = cmp.Or(spec.Targets[i].Name, fmt.Sprintf("target%03d", i))
	}
	return bundle
}

// ChartUse is a chart as the top level or a target asks for it.
type ChartUse struct{ Repo, Chart, Version string }

// ReleaseName returns the name of the release of a Bundle or a deployment that has these options.
func ReleaseName(name string, options *fleet.BundleDeploymentOptions) string {
	return cmp.Or(cmp.Or(options.Helm, &fleet.HelmOptions{}).ReleaseName, naming.ReleaseName(name))
}

// ChartOf returns the chart that merged options ask for.
func ChartOf(options *fleet.BundleDeploymentOptions) ChartUse {
	if options.Helm == nil {
		return ChartUse{}
	}
	return ChartUse{Repo: options.Helm.Repo, Chart: options.Helm.Chart, Version: options.Helm.Version}
}

func (u ChartUse) over(base ChartUse) ChartUse {
	return ChartUse{
		Repo: cmp.Or(u.Repo, base.Repo), Chart: cmp.Or(u.Chart, base.Chart), Version: cmp.Or(u.Version, base.Version),
	}
}

// ChartAt returns the chart that the target with that index asks for.
func ChartAt(spec *fleet.BundleSpec, i int) ChartUse {
	return ChartOf(&spec.Targets[i].BundleDeploymentOptions).over(ChartOf(&spec.BundleDeploymentOptions))
}

// Charts returns each distinct chart that spec can deploy, the top level's first.
func Charts(spec *fleet.BundleSpec) []ChartUse {
	var out []ChartUse
	add := func(use ChartUse) {
		if (use.Repo != "" || use.Chart != "") && !slices.Contains(out, use) {
			out = append(out, use)
		}
	}
	add(ChartOf(&spec.BundleDeploymentOptions))
	for i := range spec.Targets {
		if !spec.Targets[i].DoNotDeploy {
			add(ChartAt(spec, i))
		}
	}
	return out
}

// Pin writes resolved versions into spec, so that every cluster gets the same
// one. A target that names another chart gets its own version, since the one that
// it would inherit was resolved for the top level's chart.
func Pin(spec *fleet.BundleSpec, versions map[ChartUse]string) {
	top := ChartOf(&spec.BundleDeploymentOptions)
	for i := range spec.Targets {
		own := ChartOf(&spec.Targets[i].BundleDeploymentOptions)
		if version := versions[own.over(top)]; version != "" && (own.Version != "" || own.over(top) != top) {
			spec.Targets[i].Helm.Version = version
		}
	}
	if version := versions[top]; version != "" && spec.Helm != nil {
		spec.Helm.Version = version
	}
}
