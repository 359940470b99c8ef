package deployer

import (
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// noteDecrypted finds out whether the deployment's generated names may be hashes of what SOPS had encrypted.
func (s *deploymentState) noteDecrypted(inbox Inbox, bd *fleet.BundleDeployment) {
	if s.decryptedID != bd.Spec.DeploymentID {
		if packed, stale := readSecretFiles(inbox, bd); stale == "" {
			s.decryptedID = bd.Spec.DeploymentID
			// It stays set, since the objects of an earlier revision may still be reported.
			s.decrypted = s.decrypted || bundledir.DecryptedInPacked(packed).HasFiles()
		}
	}
	s.hideNameHashes = s.decrypted || s.decryptedID != bd.Spec.DeploymentID
}

// masked hides the suffixes of generated names from those who read a status or the log, and may read no Secret.
func (s *deploymentState) masked(text string) string {
	if s.hideNameHashes {
		return redact.NameHashes(text)
	}
	return text
}

// statusText is what every message passes on its way into the status. It is masked before it is clipped, which could
// leave a part of a hash, and before it is compared with the stored message, which would otherwise always differ.
func (s *deploymentState) statusText(text string) string {
	return status.Clip(s.masked(text), maxMessage)
}

// withoutNameHashes returns a copy of a status in which the lists of objects are masked.
func withoutNameHashes(given *fleet.BundleDeploymentStatus) fleet.BundleDeploymentStatus {
	s := given.DeepCopy()
	hideName := func(key *fleet.ResourceKey) {
		if key.Kind == "Secret" || key.Kind == "ConfigMap" {
			key.Name = redact.NameHashes(key.Name)
		}
	}
	for i := range s.Resources {
		hideName(&s.Resources[i].ResourceKey)
	}
	for i, modified := range s.ModifiedStatus {
		hideName(&s.ModifiedStatus[i].ResourceKey)
		s.ModifiedStatus[i].Patch = redact.NameHashes(modified.Patch)
	}
	for i, notReady := range s.NonReadyStatus {
		hideName(&s.NonReadyStatus[i].ResourceKey)
		for j, message := range notReady.Summary.Message {
			notReady.Summary.Message[j] = redact.NameHashes(message)
		}
	}
	return *s
}
