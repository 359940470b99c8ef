package detach

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

const keyFleetStagedValues = "stagedValues"

// addDeployments makes each deployment one that Fleet could have written, which is also one that Drover can take over.
func (p *plan) addDeployments(ctx context.Context, c client) error {
	kind := live.KindFor[fleet.BundleDeployment]()
	return each(ctx, c, kind, "", func(bd *fleet.BundleDeployment) {
		e := c.edit(kind, bd)
		e.dropFinalizers(isDrovers)
		switch {
		case bd.DeletionTimestamp != nil:
			if len(e.does) > 0 {
				p.warnings = append(p.warnings, fmt.Sprintf(
					"%s was being removed: its release stays, until Fleet's agent sweeps it or you uninstall it", e.ref()))
			}
		case bd.Annotations[fleet.AnnotationClusterIdentity] != "":
			unmark(e, bd)
			if bd.Spec.ValuesHash != "" {
				e.does = append(e.does, "store the values where Fleet reads them")
				e.before = e.moveValues
			}
		}
		e.addTo(&p.rest)
	})
}

// droverAnnotations are those that only Drover writes on a deployment.
var droverAnnotations = []string{
	fleet.AnnotationClusterIdentity, fleet.AnnotationLastReady, fleet.AnnotationReleasedAt,
	rollout.AnnotationAddedWhileHeld, rollout.AnnotationStandingError,
}

func unmark(e *edit, bd *fleet.BundleDeployment) {
	e.does = append(e.does, "drop Drover's marks")
	if id := bd.Spec.DeploymentID; bd.Spec.OCIContents && !desired.IsFleetID(id) && !desired.FilesOf(id).InRegistry {
		// It only kept an old agent of Drover's away, and would send Fleet's to a registry.
		e.main.Spec["ociContents"] = nil
	}
	for key, value := range bd.Labels {
		if applyset.IsMark(key, value) {
			e.main.Metadata.Labels[key] = nil
		}
	}
	for key, value := range bd.Annotations {
		if applyset.IsMark(key, value) || slices.Contains(droverAnnotations, key) {
			e.main.Metadata.Annotations[key] = nil
		}
	}
}

// moveValues writes the Secret of the deployment's own name, and adds its hash to the edit. Fleet waits until the two agree.
func (e *edit) moveValues(ctx context.Context) error {
	name, secrets := e.object.GetName(), e.client.k8s.CoreV1().Secrets(e.object.GetNamespace())
	ours, err := secrets.Get(ctx, naming.ValuesSecret(name), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		e.warning = fmt.Sprintf("%s has lost its values Secret, so Fleet cannot read it until you delete it, "+
			"with Fleet's agent stopped", e.ref())
		return nil
	}
	if err != nil {
		return err
	}
	values := ours.Data[fleet.KeyValues]
	staged := slices.Concat(values, blankSalt())
	hash := sha256.Sum256(slices.Concat(values, staged))

	theirs := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: e.kind.GroupVersion().String(), Kind: e.kind.Kind, Name: name, UID: e.object.GetUID(), Controller: new(true)},
		}},
		Type: fleet.SecretTypeDeployment,
		Data: map[string][]byte{fleet.KeyValues: values, keyFleetStagedValues: staged},
	}
	switch stored, readErr := secrets.Get(ctx, name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(readErr):
		_, err = secrets.Create(ctx, theirs, metav1.CreateOptions{})
	case readErr != nil:
		return readErr
	case stored.Type != theirs.Type:
		e.warning = fmt.Sprintf(
			"%s keeps Drover's values hash, since another Secret has the name that Fleet keeps its values under", e.ref())
		return nil
	default:
		stored.Data = theirs.Data
		_, err = secrets.Update(ctx, stored, metav1.UpdateOptions{})
	}
	e.main.Spec["valuesHash"] = new(hex.EncodeToString(hash[:]))
	return err
}

// blankSalt is 128 random bits, written as white space, which may follow JSON. Fleet's
// hash has no key, and without a salt it would let a reader of the deployment test guesses at a password.
func blankSalt() []byte {
	salt := make([]byte, 128)
	_, _ = rand.Read(salt) // it never fails
	for i, random := range salt {
		salt[i] = " \t"[random&1]
	}
	return salt
}
