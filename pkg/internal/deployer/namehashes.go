package deployer

import (
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// noteDecrypted finds out whether the deployment's generated names may be hashes of what SOPS had encrypted.
func (s *deploymentState) noteDecrypted(inbox Inbox, bd *fleet.BundleDeployment) {
	if s.decryptedID == bd.Spec.DeploymentID {
		return
	}
	packed, stale := readSecretFiles(inbox, bd)
	if stale == "" {
		s.decryptedID = bd.Spec.DeploymentID
		// It stays set, since the objects of an earlier revision may still be reported.
		s.decrypted = s.decrypted || bundledir.DecryptedInPacked(packed).HasFiles()
	}
	s.hideNameHashes = s.decrypted || stale != ""
}

// withoutNameHashes masks the suffixes of generated names in a status, which people read who may read no Secret.
func withoutNameHashes(given *fleet.BundleDeploymentStatus) *fleet.BundleDeploymentStatus {
	s := given.DeepCopy()
	hide := func(texts ...*string) {
		for _, text := range texts {
			*text = redact.NameHashes(*text)
		}
	}
	hideName := func(key *fleet.ResourceKey) {
		if key.Kind == "Secret" || key.Kind == "ConfigMap" {
			hide(&key.Name)
		}
	}
	for i := range s.Resources {
		hideName(&s.Resources[i].ResourceKey)
	}
	for i := range s.ModifiedStatus {
		hideName(&s.ModifiedStatus[i].ResourceKey)
		hide(&s.ModifiedStatus[i].Patch)
	}
	for i := range s.NonReadyStatus {
		hideName(&s.NonReadyStatus[i].ResourceKey)
		for j := range s.NonReadyStatus[i].Summary.Message {
			hide(&s.NonReadyStatus[i].Summary.Message[j])
		}
	}
	for i := range s.Conditions {
		hide(&s.Conditions[i].Message)
	}
	for i := range s.Copies {
		hide(&s.Copies[i].Waiting, &s.Copies[i].Failure)
	}
	hide(&s.DeployErrors.Copies, &s.DeployErrors.Other, &s.Display.Deployed, &s.Display.Monitored)
	return s
}
