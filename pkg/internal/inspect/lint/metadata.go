package lint

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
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

// verifySecret checks the annotation that names public keys.
func (c *checker) verifySecret(object metav1.Object) {
	const path, key = "metadata.annotations", fleet.AnnotationVerifySecret
	if _, annotated := object.GetAnnotations()[key]; !annotated {
		return
	}
	switch object.(type) {
	case *fleet.HelmOp, *fleet.GitRepo, *helmv1.HelmChart:
		if name := desired.VerifySecretOf(object); len(validation.IsDNS1123Subdomain(name)) > 0 {
			c.add(path, "%s must name a Secret of public keys, and %.80q is no such name", key, name)
		}
	default:
		// A Bundle has it from its owner.
		if labels := object.GetLabels(); labels[fleet.LabelHelmOp]+labels[fleet.LabelRepo] == "" {
			c.add(path, "%s is for a HelmOp, a GitRepo or a HelmChart: nothing else has signatures to check", key)
		}
	}
}

// credentialProvider checks the annotation that names one.
func (c *checker) credentialProvider(object metav1.Object) {
	const path, key = "metadata.annotations", fleet.AnnotationCredentialProvider
	name, annotated := object.GetAnnotations()[key]
	switch cluster, isCluster := object.(*fleet.Cluster); {
	case !annotated:
	case !isCluster:
		c.add(path, "%s is for a Cluster: a chart's login names its provider in the key %s of its Secret",
			key, fleet.KeyCredentialProvider)
	case cluster.Spec.KubeConfigSecret == "":
		c.add(path, "%s has no effect without spec.kubeConfigSecret", key)
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		c.add(path, "%s must be the name of a provider that the operator has listed, and %.80q cannot be", key, name)
	}
}

// misplacedFreeze finds the annotation on a kind that it does not stop.
func (c *checker) misplacedFreeze(object metav1.Object) {
	switch object.(type) {
	case *fleet.HelmOp, *fleet.GitRepo, *fleet.Bundle, *fleet.Cluster, *fleet.ClusterGroup:
	default:
		if _, found := object.GetAnnotations()[fleet.AnnotationFreeze]; found {
			c.add("metadata.annotations",
				"%s has no effect here: it freezes a HelmOp, GitRepo, Bundle, Cluster or ClusterGroup",
				fleet.AnnotationFreeze)
		}
	}
}

// misplacedRestart finds the annotation where other tools want it, such as on the Secret.
func (c *checker) misplacedRestart(object metav1.Object) {
	_, annotated := object.GetAnnotations()[fleet.AnnotationRestartOnChange]
	ignoring := []string{"Secret", "ConfigMap", "HelmChart", "HelmChartConfig", "Rotation"}
	if annotated && slices.Contains(ignoring, live.KindOf(object).Kind) {
		c.aboutCopies(func() {
			c.add("metadata.annotations", "the annotation %s has no effect here: "+
				"put it on a HelmOp, GitRepo or Bundle, or set spec.restart in a Rotation",
				fleet.AnnotationRestartOnChange)
		})
	}
}
