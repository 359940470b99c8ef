package desired

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/signature"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// Verification is what an object's annotation drover.io/verify-secret comes to. Its zero value checks nothing.
type Verification struct {
	// Keys is nil if there is no annotation, or Err is set.
	Keys *signature.Keys
	// Err is a fault.Waiting for a missing Secret, and a fault.Permanent for one without usable keys.
	Err error
}

// VerifySecretOf returns the name of the Secret with an object's public keys, or "".
func VerifySecretOf(object metav1.Object) string {
	return strings.TrimSpace(object.GetAnnotations()[fleet.AnnotationVerifySecret])
}

func ReadVerification(r Reader, object metav1.Object) Verification {
	if _, annotated := object.GetAnnotations()[fleet.AnnotationVerifySecret]; !annotated {
		return Verification{}
	}
	keys, err := readKeys(r, object.GetNamespace(), VerifySecretOf(object))
	if err != nil {
		return Verification{Err: fmt.Errorf("%s: %w", fleet.AnnotationVerifySecret, err)}
	}
	return Verification{Keys: keys}
}

func readKeys(r Reader, namespace, name string) (*signature.Keys, error) {
	if name == "" {
		// A template that came out empty must not turn the check off.
		return nil, fault.Permanent("it is empty: name a Secret of public keys, or remove the annotation")
	}
	secret, err := r.Secret(namespace, name)
	if err != nil {
		return nil, err
	}
	if secret == nil {
		return nil, notFound("Secret", namespace, name)
	}
	return signature.NewKeys(name, string(secret.UID), secret.Data)
}

// wanted reports whether the object has the annotation.
func (v Verification) wanted() bool { return v.Keys != nil || v.Err != nil }

// version changes with the keys, and with the reason why there are none.
func (v Verification) version() string { return fmt.Sprint(v.Keys.ID(), v.Err) }

// checkVerified says whether a Bundle's content has to be signed, and why it is not known to be.
func checkVerified(b *fleet.Bundle, rules policy.Rules, v Verification) (required bool, _ error) {
	owned := b.Labels[fleet.LabelHelmOp] != "" || b.Labels[fleet.LabelRepo] != ""
	switch by := rules.SignaturesRequiredBy(); {
	case !v.wanted() && by == "":
		return false, nil
	case !v.wanted():
		return true, fault.Permanent("%s requires signatures, and none was checked for this Bundle: "+
			"deploy it with a HelmOp or a GitRepo that has the annotation %s", by, fleet.AnnotationVerifySecret)
	case !owned:
		return true, fault.Permanent("%s is unsupported on a Bundle that is written directly, "+
			"since only a HelmOp or a GitRepo has signatures to check", fleet.AnnotationVerifySecret)
	case v.Err != nil:
		return true, v.Err
	case v.Keys.Sealed(b):
		return true, nil
	case b.Annotations[fleet.AnnotationOwnerRollback] != "":
		return true, errUnverifiedEntry
	}
	return true, fault.Permanent("no signature was checked for this Bundle, as it is now, with the keys in Secret %q: "+
		"see the conditions of its HelmOp or GitRepo, which needs the annotation %s; \"drover apply\" checks none",
		v.Keys.Secret(), fleet.AnnotationVerifySecret)
}

var errUnverifiedEntry = fault.Permanent("the rollback takes an entry of the history whose signature was not checked " +
	"with the keys that are trusted now: resume, or roll back to another entry")

// Receipt returns what a history keeps of the Bundle's verification, which is nil unless that holds.
func (in *BundleInputs) Receipt() *fleet.Verified {
	if !in.NeedsSignatures || in.Unverified != nil || in.keys == nil {
		return nil
	}
	return in.keys.Receipt(in.Spec.Verified)
}

// CheckRestored says why a spec from a history, with the Receipt that it was stored with, must not be deployed.
func (in *BundleInputs) CheckRestored(spec *fleet.BundleSpec) error {
	if in.NeedsSignatures && !in.keys.Honors(spec.Verified) {
		return errUnverifiedEntry
	}
	return nil
}

// UnverifiedError reports a chart of a HelmOp whose signature has not been found good.
type UnverifiedError struct{ Chart chartref.Ref }

func (e UnverifiedError) Error() string {
	return fmt.Sprintf("chart %s is not deployed, since no good signature was found for it: "+
		"the HelmOp's condition %s says why, if the top level or one target names that chart and version",
		e.Chart, fleet.ConditionPolled)
}

// VerifiedChart returns the digests that a Bundle has for a chart.
func VerifiedChart(v *fleet.Verified, use target.ChartUse) (fleet.ChartDigests, bool) {
	for _, c := range cmp.Or(v, &fleet.Verified{}).Charts {
		if use == (target.ChartUse{Repo: c.Repo, Chart: c.Chart, Version: c.Version}) {
			return c.ChartDigests, true
		}
	}
	return fleet.ChartDigests{}, false
}

// verifiedMark follows the digest in the ID of a revision whose signature was checked. Being part of the ID,
// it goes wherever the revision does. A downloaded chart's digests follow it.
const verifiedMark = "+v1-signed"

// verified returns a revision of a sealed Bundle with the mark.
func (r Revision) verified(spec *fleet.BundleSpec) (Revision, error) {
	parts := strings.Split(r.ID, ":")
	parts[2] += verifiedMark
	if spec.HelmOpOptions != nil {
		use := target.ChartOf(&r.Options)
		digests, found := VerifiedChart(spec.Verified, use)
		if !found {
			return Revision{}, fault.Permanent("%w", UnverifiedError{chartref.Ref(use)})
		}
		// An agent that would download the chart unchecked refuses this version.
		parts[1], parts[2] = strings.TrimSuffix(patchedVersion, ":"), parts[2]+"."+digests.Archive+"."+digests.Manifest
	}
	r.ID = strings.Join(parts, ":")
	return r, nil
}

// IsVerified reports whether a deployment ID stands for content whose signature was checked.
func IsVerified(id string) bool { return strings.Contains(id, verifiedMark) }

// DigestsOf returns the bytes that a deployment's chart must have. They are empty if no signature was checked.
func DigestsOf(id string) (digests fleet.ChartDigests) {
	if _, pinned, found := strings.Cut(id, verifiedMark+"."); found {
		pinned, _, _ = strings.Cut(pinned, ":")
		digests.Archive, digests.Manifest, _ = strings.Cut(pinned, ".")
	}
	return digests
}
