package lint

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/deployer/restart"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/history"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source/keycheck"
)

const (
	// LabelShardRef gives an object to one of Fleet's shards.
	LabelShardRef = "fleet.cattle.io/shard-ref"
	// NoShards is what follows for an object that has the label.
	NoShards = "shards are not needed, and the object is served like any other; " +
		"the server's replicas share the clusters by themselves"
)

func shardRef(object metav1.Object) []Fault {
	if object.GetLabels()[LabelShardRef] == "" {
		return nil
	}
	message := "the label " + LabelShardRef + " has no effect: " + NoShards
	return []Fault{{Path: "metadata.labels", Message: message, Unsupported: true}}
}

var knownAnnotations = []string{
	fleet.AnnotationVerifySecret, fleet.AnnotationCredentialProvider,
	fleet.AnnotationSync, fleet.AnnotationDrain, fleet.AnnotationFreeze, fleet.AnnotationRollback,
	fleet.AnnotationAllowCopy, fleet.AnnotationRecreate, fleet.AnnotationMaxRemovals, fleet.AnnotationConfirmRemoval,
	fleet.AnnotationRollbackOnFailure, fleet.AnnotationProgressDeadline, fleet.AnnotationCRDs,
	fleet.AnnotationRestartOnChange, fleet.AnnotationDecryptionSecret, drover.AnnotationApprove, drover.AnnotationRetry,
}

// checkAnnotations finds misspelt keys, and values that the server cannot read.
func checkAnnotations(f field, annotations map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if near := keycheck.Closest(key, knownAnnotations); near != "" && near != key {
			f.note("the annotation %q is ignored; did you mean %q?", key, near)
		}
	}
	if _, err := rollout.ParseRemovalLimit(annotations[fleet.AnnotationMaxRemovals]); err != nil {
		f.note("%s: %v", fleet.AnnotationMaxRemovals, err)
	}
	f.report(release.CRDPolicyOf(annotations).Check())
	_, err := restart.Enabled(annotations)
	f.aboutCopies().report(err)
	if request := annotations[fleet.AnnotationRollback]; request != "" {
		if _, err := history.ParseRequest(request); err != nil {
			f.note("%s: %v", fleet.AnnotationRollback, err)
		}
	}
	_, err = rollout.ParseWaves(annotations)
	f.report(err)
}

// checkAnnotationsOf also finds annotations on a kind that they do not act on.
func checkAnnotationsOf(f field, object metav1.Object) {
	kind, annotations := live.KindOf(object), object.GetAnnotations()
	if kind.Served() {
		checkAnnotations(f, annotations)
	}
	isOneOf := func(kinds ...string) bool { return slices.Contains(kinds, kind.Kind) }
	// Other tools want this one on the Secret.
	if _, found := annotations[fleet.AnnotationRestartOnChange]; found &&
		isOneOf("Secret", "ConfigMap", "HelmChart", "HelmChartConfig", "Rotation") {
		f.aboutCopies().note("the annotation %s has no effect here: "+
			"put it on a HelmOp, GitRepo or Bundle, or set spec.restart in a Rotation", fleet.AnnotationRestartOnChange)
	}
	if _, found := annotations[fleet.AnnotationFreeze]; found &&
		!isOneOf("HelmOp", "GitRepo", "Bundle", "Cluster", "ClusterGroup") {
		f.note("%s has no effect here: it freezes a HelmOp, GitRepo, Bundle, Cluster or ClusterGroup",
			fleet.AnnotationFreeze)
	}
	checkVerifySecret(f, object)
	checkCredentialProvider(f, object)
}

func checkVerifySecret(f field, object metav1.Object) {
	const key = fleet.AnnotationVerifySecret
	if _, annotated := object.GetAnnotations()[key]; !annotated {
		return
	}
	switch object.(type) {
	case *fleet.HelmOp, *fleet.GitRepo, *helmv1.HelmChart:
		if name := desired.VerifySecretOf(object); len(validation.IsDNS1123Subdomain(name)) > 0 {
			f.note("%s must name a Secret of public keys, and %.80q is no such name", key, name)
		}
	default:
		// A Bundle has it from its owner.
		if labels := object.GetLabels(); labels[fleet.LabelHelmOp]+labels[fleet.LabelRepo] == "" {
			f.note("%s is for a HelmOp, a GitRepo or a HelmChart: nothing else has signatures to check", key)
		}
	}
}

func checkCredentialProvider(f field, object metav1.Object) {
	const key = fleet.AnnotationCredentialProvider
	name, annotated := object.GetAnnotations()[key]
	switch cluster, isCluster := object.(*fleet.Cluster); {
	case !annotated:
	case !isCluster:
		f.note("%s is for a Cluster: a chart's login names its provider in the key %s of its Secret",
			key, fleet.KeyCredentialProvider)
	case cluster.Spec.KubeConfigSecret == "":
		f.note("%s has no effect without spec.kubeConfigSecret", key)
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		f.note("%s must be the name of a provider that the operator has listed, and %.80q cannot be", key, name)
	}
}
