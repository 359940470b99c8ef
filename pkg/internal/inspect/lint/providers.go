package lint

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/inspect/input"
)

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

// providersFile checks a file for --credential-providers.
func providersFile(d *input.Document) []input.Finding {
	if _, err := credential.Parse(d.JSON); err != nil {
		return []input.Finding{d.At("credentialProviders", "%v", err)}
	}
	return nil
}
