package helmop

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/source"
)

const (
	// editPatience is how long an edit waits for a fresh answer when the versions that it has will do.
	editPatience = 2 * time.Second
	minInterval  = time.Second
)

// pins are what a HelmOp's constraints resolved to. They are stored on its
// Bundle, so that a version moves with an edit or a poll, and never with a restart.
type pins struct {
	// Spec is a digest of the spec that all of Versions were looked up for.
	Spec string `json:"spec"`
	// Versions are by useKey.
	Versions map[string]string `json:"versions"`
}

// versions is what status says of them.
type versions struct {
	// known is false while the pass has nothing to say, and what status says should stay.
	known   bool
	polling bool
	// moved says that a lookup has just changed a version.
	moved bool
	err   error
}

func useKey(use target.ChartUse) string { return naming.Hash(use.Repo, use.Chart, use.Version)[:16] }

func refOf(use target.ChartUse) source.Ref {
	return source.Ref{Repo: use.Repo, Chart: use.Chart, Version: use.Version}
}

// specDigest leaves out paused, so that what is released is the version that was staged.
func specDigest(spec fleet.HelmOpSpec) string {
	spec.Paused = false
	data, _ := json.Marshal(spec) // it was decoded from JSON
	return "v1:" + naming.Hash(string(data))
}

// pin replaces the constraints in the Bundle's spec with versions. It sets waiting while it cannot yet.
func (p *pass) pin(op *fleet.HelmOp, desired *fleet.Bundle) error {
	// An invalid override is left for the Bundle to report, for the clusters that it concerns.
	uses := slices.DeleteFunc(target.Charts(&desired.Spec), func(use target.ChartUse) bool {
		ref, err := chartref.FleetRef(use.Repo, use.Chart, use.Version)
		return err != nil || ref.Pinned()
	})
	p.versions.known = true
	delete(desired.Annotations, fleet.AnnotationVersions)
	if len(uses) == 0 {
		p.memory.replace(nil)
		return nil
	}
	interval, _ := op.Spec.PollingInterval.Parse()
	if p.versions.polling = interval > 0; p.versions.polling {
		interval = max(interval, minInterval)
	}
	digest := specDigest(op.Spec)
	have := p.storedPins(&desired.Spec, uses, digest)
	if l := p.lookupFor(op, uses, digest, have, interval); l != nil {
		p.takeAnswer(l, &have)
	}
	if p.waiting != "" {
		return nil
	}

	top := target.ChartOf(&desired.Spec.BundleDeploymentOptions)
	chosen := map[target.ChartUse]string{}
	for _, use := range uses {
		if use == top && have.Versions[useKey(use)] == "" {
			return fault.Waiting("%w", cmp.Or(p.versions.err, errors.New("the chart's version is not resolved")))
		}
		// A target's unresolved constraint holds that target's clusters, and no others.
		chosen[use] = cmp.Or(have.Versions[useKey(use)], use.Version, "*")
	}
	target.Pin(&desired.Spec, chosen)
	data, err := json.Marshal(have)
	metav1.SetMetaDataAnnotation(&desired.ObjectMeta, fleet.AnnotationVersions, string(data))
	return err
}

func (p *pass) takeAnswer(l *lookup, have *pins) {
	answer := l.answer.Load()
	if answer == nil {
		p.versions.known = l.before != nil && l.before.err != nil
		if p.versions.known {
			// A retry changes nothing until it has its own answer.
			p.versions.err = l.before.err
			return
		}
		left := editPatience - p.now.Sub(l.asked)
		if len(have.Versions) < len(l.uses) || (have.Spec != l.spec && left > 0) {
			p.waiting = "looking up the chart's version"
			if left > 0 {
				p.queue.AddAfter(p.key, left)
			}
		}
		return
	}
	before := maps.Clone(have.Versions)
	maps.Copy(have.Versions, answer.versions)
	p.versions.moved = !maps.Equal(before, have.Versions)
	p.versions.err = answer.err
	// A use that failed and has no version is looked up again by itself.
	if len(have.Versions) == len(answer.versions) {
		have.Spec = l.spec
	}
}

// storedPins reads the Bundle's pins for the constraints that are still in use.
func (p *pass) storedPins(declared *fleet.BundleSpec, uses []target.ChartUse, digest string) pins {
	have := pins{Versions: map[string]string{}}
	if p.bundle == nil {
		return have
	}
	var stored pins
	if p.bundle.Annotations[fleet.AnnotationOwnerGeneration] == "" {
		stored = fleetPins(&p.bundle.Spec, declared, digest)
	} else if json.Unmarshal([]byte(p.bundle.Annotations[fleet.AnnotationVersions]), &stored) != nil {
		return have
	}
	have.Spec = stored.Spec
	for _, use := range uses {
		if version := stored.Versions[useKey(use)]; version != "" {
			have.Versions[useKey(use)] = version
		}
	}
	return have
}

// fleetPins keeps the versions in a Bundle that Fleet wrote, so that taking over changes none.
// Each counts for its own place only: a target may run a later version than the top level, which would satisfy its constraint too.
func fleetPins(written, declared *fleet.BundleSpec, digest string) pins {
	found := pins{Spec: digest, Versions: map[string]string{}}
	keep := func(old, use target.ChartUse) {
		constraint, constraintErr := semver.NewConstraint(cmp.Or(use.Version, "*"))
		version, err := semver.NewVersion(old.Version)
		if constraintErr == nil && err == nil && old.Repo == use.Repo && old.Chart == use.Chart && refOf(old).Pinned() && constraint.Check(version) {
			found.Versions[useKey(use)] = cmp.Or(found.Versions[useKey(use)], old.Version)
		}
	}
	keep(target.ChartOf(&written.BundleDeploymentOptions), target.ChartOf(&declared.BundleDeploymentOptions))
	for i := range min(len(written.Targets), len(declared.Targets)) {
		keep(target.ChartAt(written, i), target.ChartAt(declared, i))
	}
	return found
}
