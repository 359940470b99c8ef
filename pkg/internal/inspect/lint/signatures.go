package lint

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired"
)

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
