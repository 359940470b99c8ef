package desired

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// HelmOpInputs are all that a HelmOp's Bundle is built from.
type HelmOpInputs struct {
	// Op has the defaults of the namespace's Policies.
	Op    *fleet.HelmOp
	Rules policy.Rules

	// Verification has the keys that must have signed each chart.
	Verification Verification

	// Ranges are the charts whose version is left open, and with keys all charts. The caller asks their repositories,
	// and adds the answers to Pins. The fields below are empty if there are none.
	Ranges []target.ChartUse
	// Login is the data of the Secret to ask with. LoginErr fails a lookup, but leaves the stored versions in use.
	Login    map[string][]byte
	LoginErr error
	// SpecDigest differs from Pins.Spec once the spec has been edited, which is when Ranges are looked up again.
	SpecDigest string
	// Pins start as the versions that the stored Bundle has for Ranges.
	Pins Pins
	// Unchecked are the stored pins that these keys are not known to have signed. A lookup tries them first,
	// so that a change of keys, or a restore from a backup, moves no version.
	Unchecked map[string]Pin
	// LookupErr is why the latest lookup failed.
	LookupErr error
}

// ReadHelmOp returns a HelmOp's inputs, or why it is not accepted. stored is its Bundle, or nil if it has none yet.
func ReadHelmOp(r Reader, op *fleet.HelmOp, stored *fleet.Bundle) (HelmOpInputs, error) {
	policies, err := r.Policies(op.Namespace)
	if err != nil {
		return HelmOpInputs{}, err
	}
	rules := policy.Combine(policies, nil)
	if op, err = rules.HelmOp(op); err != nil {
		return HelmOpInputs{}, err
	}
	if err := target.FirstRefusal(target.Refusals(op)); err != nil {
		return HelmOpInputs{}, err
	}
	top := target.ChartOf(&op.Spec.BundleDeploymentOptions)
	if _, err := chartref.FleetRef(top.Repo, top.Chart, top.Version); err != nil {
		return HelmOpInputs{}, err
	}

	in := HelmOpInputs{Op: op, Rules: rules, Verification: ReadVerification(r, op)}
	keys := in.Verification.Keys
	declared := &target.BundleOf(op).Spec
	// An invalid override is left for the Bundle to report, for the clusters that it concerns.
	in.Ranges = slices.DeleteFunc(target.Charts(declared), func(use target.ChartUse) bool {
		ref, err := chartref.FleetRef(use.Repo, use.Chart, use.Version)
		return err != nil || ref.Pinned() && keys == nil
	})
	if len(in.Ranges) > 0 {
		in.Login, in.LoginErr = ReadChartLogin(r, op.Namespace, op.Spec.HelmSecretName)
		in.SpecDigest = specDigest(op.Spec)
		if request := op.Annotations[fleet.AnnotationSync]; request != "" {
			// A request to sync has the ranges looked up again, as an edit does.
			in.SpecDigest += ":" + naming.Hash(request)[:12]
		}
		in.Pins = storedPins(stored, declared, in.Ranges, in.SpecDigest)
		if keys != nil && stored != nil {
			in.Unchecked = in.Pins.keepVerified(stored, keys.Sealed(stored), in.Ranges, in.SpecDigest)
		}
	}
	return in, nil
}

// BundleFor returns a HelmOp's Bundle, with exact versions in place of its ranges.
// The error is a fault.Waiting while the top-level chart has no version.
func BundleFor(in HelmOpInputs) (*fleet.Bundle, error) {
	if in.Verification.Err != nil {
		return nil, in.Verification.Err
	}
	bundle := target.BundleOf(in.Op)
	bundle.Finalizers = []string{fleet.Finalizer}
	// With it, a cached Bundle of an earlier generation never passes for this one's, whatever its spec.
	metav1.SetMetaDataAnnotation(&bundle.ObjectMeta, fleet.AnnotationOwnerGeneration, strconv.FormatInt(in.Op.Generation, 10))
	if len(in.Ranges) == 0 {
		return bundle, nil
	}

	top := target.ChartOf(&bundle.Spec.BundleDeploymentOptions)
	versions := map[target.ChartUse]string{}
	var verified []fleet.VerifiedChart
	for _, use := range in.Ranges {
		pin, found := in.Pins.Versions[PinKey(use)]
		if use == top && !found {
			return nil, fault.Waiting("%w", cmp.Or(in.LookupErr, errors.New("the chart's version is not resolved")))
		}
		if !chartref.Ref(use).Pinned() {
			// A target's unresolved range holds that target's clusters, and no others.
			versions[use] = cmp.Or(pin.Version, use.Version, "*")
		}
		if found {
			exact := pin.applyTo(use)
			verified = append(verified, fleet.VerifiedChart{
				Repo: exact.Repo, Chart: exact.Chart, Version: exact.Version, ChartDigests: pin.Digests,
			})
		}
	}
	target.Pin(&bundle.Spec, versions)
	if keys := in.Verification.Keys; keys != nil {
		keys.Seal(bundle, verified)
	}
	pins, err := json.Marshal(in.Pins)
	metav1.SetMetaDataAnnotation(&bundle.ObjectMeta, fleet.AnnotationVersions, string(pins))
	return bundle, err
}

// BundleNameTaken is the error for a HelmOp whose name another Bundle has.
func BundleNameTaken(op *fleet.HelmOp) error {
	return fault.Permanent("a Bundle named %s/%s exists and is not this HelmOp's: delete it, or give the HelmOp another name",
		op.Namespace, op.Name)
}
