package desired

import (
	"cmp"
	"encoding/json"
	"maps"

	"github.com/Masterminds/semver/v3"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// Pins are what a HelmOp's version ranges resolved to. They are stored on its
// Bundle, so that a version moves with an edit or a poll, and never with a restart.
type Pins struct {
	// Spec is a digest of the spec that all of Versions were looked up for.
	Spec string `json:"spec"`
	// Versions are by PinKey.
	Versions map[string]Pin `json:"versions"`
}

// Pin is the chart that was chosen for a range.
type Pin struct {
	Version string
	// Digests are set if its signature was checked.
	Digests fleet.ChartDigests
}

// MarshalText gives the version alone. The digests are stored in the Bundle's spec, where its seal covers them.
func (p Pin) MarshalText() ([]byte, error) { return []byte(p.Version), nil }

func (p *Pin) UnmarshalText(text []byte) error {
	p.Version = string(text)
	return nil
}

// applyTo returns the chart as the Bundle names it.
func (p Pin) applyTo(use target.ChartUse) target.ChartUse {
	if !chartref.Ref(use).Pinned() {
		use.Version = p.Version
	}
	return use
}

// keepVerified gives the pins their digests from the Bundle that they were read from. It takes out those
// for which that does not vouch, and returns the ones among them that still answer the spec with that digest.
func (p *Pins) keepVerified(b *fleet.Bundle, sealed bool, ranges []target.ChartUse, specDigest string) map[string]Pin {
	unchecked := map[string]Pin{}
	for _, use := range ranges {
		key, ref := PinKey(use), chartref.Ref(use)
		pin, stored := p.Versions[key]
		delete(p.Versions, key)
		var found bool
		switch pin.Digests, found = VerifiedChart(b.Spec.Verified, pin.applyTo(use)); {
		case !stored || !ref.Pinned() && !ref.Admits(pin.Version):
		case sealed && found:
			p.Versions[key] = pin
		case p.Spec == specDigest:
			unchecked[key] = pin
		}
	}
	return unchecked
}

// PinKey is the key under which a range's version is stored.
func PinKey(use target.ChartUse) string { return naming.Hash(use.Repo, use.Chart, use.Version)[:16] }

// Add takes the versions that a lookup found for the spec with that digest, and reports whether any has changed.
// A range that the lookup failed for keeps the version that it has.
func (p *Pins) Add(specDigest string, found map[string]Pin) (changed bool) {
	before := maps.Clone(p.Versions)
	maps.Copy(p.Versions, found)
	// A range that failed and has no version is looked up again by itself.
	if len(p.Versions) == len(found) {
		p.Spec = specDigest
	}
	return !maps.Equal(before, p.Versions)
}

// specDigest leaves out paused, so that what is released is the version that was staged.
func specDigest(spec fleet.HelmOpSpec) string {
	spec.Paused = false
	data, _ := json.Marshal(spec) // it was decoded from JSON
	return "v1:" + naming.Hash(string(data))
}

// storedPins reads a Bundle's pins for the ranges that are still in use.
func storedPins(bundle *fleet.Bundle, declared *fleet.BundleSpec, ranges []target.ChartUse, digest string) Pins {
	pins := Pins{Versions: map[string]Pin{}}
	if bundle == nil {
		return pins
	}
	var stored Pins
	if bundle.Annotations[fleet.AnnotationOwnerGeneration] == "" {
		stored = fleetPins(&bundle.Spec, declared, digest)
	} else if json.Unmarshal([]byte(bundle.Annotations[fleet.AnnotationVersions]), &stored) != nil {
		return pins
	}
	pins.Spec = stored.Spec
	for _, use := range ranges {
		if pin, found := stored.Versions[PinKey(use)]; found {
			pins.Versions[PinKey(use)] = pin
		}
	}
	return pins
}

// fleetPins keeps the versions in a Bundle that Fleet wrote, so that taking over changes none. Each counts for its
// own place only: a target may run a later version than the top level, which would satisfy its constraint too.
func fleetPins(written, declared *fleet.BundleSpec, digest string) Pins {
	found := Pins{Spec: digest, Versions: map[string]Pin{}}
	keep := func(old, use target.ChartUse) {
		constraint, constraintErr := chartref.ParseConstraint(use.Version)
		version, err := semver.NewVersion(old.Version)
		sameChart := old.Repo == use.Repo && old.Chart == use.Chart
		if constraintErr == nil && err == nil && sameChart && chartref.Ref(old).Pinned() && constraint.Check(version) {
			found.Versions[PinKey(use)] = cmp.Or(found.Versions[PinKey(use)], Pin{Version: old.Version})
		}
	}
	keep(target.ChartOf(&written.BundleDeploymentOptions), target.ChartOf(&declared.BundleDeploymentOptions))
	for i := range min(len(written.Targets), len(declared.Targets)) {
		keep(target.ChartAt(written, i), target.ChartAt(declared, i))
	}
	return found
}
