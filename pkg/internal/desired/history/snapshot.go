package history

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// Snapshot is one version of a Bundle. Entries in which the Bundle is the same share one.
type Snapshot struct {
	// Spec has the values inline, and no resources. It is paused only if a fleet.yaml says so.
	Spec fleet.BundleSpec `json:"spec"`
	// Labels and Annotations are those that an owner needs to write the Bundle again.
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Content names the Content with the resources, and is empty for a chart that is downloaded.
	Content string `json:"content,omitempty"`
	// SecretFiles are the packed files with Secret data, which the Content lacks.
	SecretFiles []byte `json:"-"`
	// Salt gives the deployments the IDs that they had, so that a cluster which never left them is not upgraded.
	Salt []byte `json:"salt,omitempty"`
}

// Digest stands for the snapshot of the named Bundle. plainFiles are SecretFiles without their compression.
func (x *Index) Digest(bundle string, s Snapshot, plainFiles []byte) string {
	s.Salt = nil
	document, _ := json.Marshal(s) // It was decoded from JSON.
	return x.Sum(bundle, string(document), string(plainFiles))
}

// Sum is a digest under the index's key.
func (x *Index) Sum(parts ...string) string {
	return naming.FilesDigest([]byte(x.Key), []byte(naming.Hash(parts...)))[:20]
}

func (s *Snapshot) Data() map[string][]byte {
	data := encode(s)
	if len(s.SecretFiles) > 0 {
		data[fleet.KeySecretFiles] = s.SecretFiles
	}
	return data
}

// ReadSnapshot is the reverse of Data.
func ReadSnapshot(secret *corev1.Secret) (*Snapshot, error) {
	s := &Snapshot{SecretFiles: secret.Data[fleet.KeySecretFiles]}
	return s, decode(secret, s)
}

// Restored returns the spec that a rollback deploys: the earlier one, at the pace of the present one,
// and no readier to delete anything.
func Restored(earlier, present *fleet.BundleSpec) *fleet.BundleSpec {
	spec := earlier.DeepCopy()
	spec.RolloutStrategy = present.RolloutStrategy.DeepCopy()
	spec.KeepResources = spec.KeepResources || present.KeepResources
	spec.DeleteNamespace = spec.DeleteNamespace && present.DeleteNamespace
	spec.DeleteCRDResources = spec.DeleteCRDResources && present.DeleteCRDResources

	// A login is for one source. While that is the same, the earlier login may have been replaced.
	before, now := target.ChartOf(&spec.BundleDeploymentOptions), target.ChartOf(&present.BundleDeploymentOptions)
	sameSource := before.Repo == now.Repo && (before.Repo != "" || before.Chart == now.Chart)
	login := present.HelmOpOptions
	if sameSource && login != nil && login.SecretName != "" && spec.HelmOpOptions != nil {
		spec.HelmOpOptions.SecretName = login.SecretName
	}
	return spec
}
