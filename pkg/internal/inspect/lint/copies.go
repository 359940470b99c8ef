package lint

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rotation"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/input"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

func checkCopies(f field, entries []fleet.DownstreamResource) {
	for i, entry := range entries {
		kind, copyable := desired.CopyKind(entry.Kind)
		if !copyable {
			f.item(i).fail("has kind %q: only a Secret or a ConfigMap can be copied", entry.Kind)
		}
		if entry.Name == "" {
			f.item(i).fail("has no name")
		}
		f.item(i).check(target.CheckCopy(entry))
		source := desired.SourceOfEntry("", entry)
		earlier := slices.IndexFunc(entries[:i], func(other fleet.DownstreamResource) bool {
			otherSource := desired.SourceOfEntry("", other)
			return otherSource.Kind == kind && other.CopyName() == entry.CopyName() && otherSource != source
		})
		if earlier >= 0 {
			f.item(i).fail("clashes with entry %d over the copy %s %q: give one of them another name with as",
				earlier, kind, entry.CopyName())
		}
	}
}

func checkRotation(f field, spec *drover.RotationSpec) {
	if name := spec.Source.Name; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		f.at("source.name").fail("cannot be %q: it names one Secret or ConfigMap, and is not templated", name)
	}
	if invalid, found := rotation.Validate(spec).(interface{ Unwrap() []error }); found {
		for _, err := range invalid.Unwrap() {
			f.add(Fault{Path: positionOf(err).Name, Message: err.Error()})
		}
		return
	}
	for i, wave := range spec.Waves {
		entry := f.at("waves").item(i)
		earlier := slices.IndexFunc(spec.Waves[:i], func(other drover.Wave) bool {
			return other.ClusterMatcher != fleet.ClusterMatcher{} && covers(other.ClusterMatcher, wave.ClusterMatcher)
		})
		if checkMatcher(entry, wave.Name, wave.ClusterMatcher) && earlier >= 0 {
			entry.fail("%scan never match: waves[%d] %scomes first and takes every cluster that it would; move it up",
				named(wave.Name), earlier, named(spec.Waves[earlier].Name))
		}
	}
}

// Lists reports whether an entry of a spec names a source, and whether one with a template might.
func Lists(spec *fleet.BundleSpec, source drover.RotationSource) (named, might bool) {
	for _, options := range target.AllOptions(spec) {
		for _, entry := range options.DownstreamResources {
			if strings.EqualFold(entry.Kind, source.Kind) {
				start, _, _ := strings.Cut(entry.Name, "${")
				named = named || entry.Name == source.Name
				might = might || values.Templated(entry.Name) && strings.HasPrefix(source.Name, start)
			}
		}
	}
	return named, might
}

// rotationsAmong finds the Rotations that share a source, and those whose source no release of the files lists.
func rotationsAmong(documents []input.Document) (findings []input.Finding) {
	first := map[live.Ref]*input.Document{}
	for i, d := range documents {
		r, isRotation := d.Object.(*drover.Rotation)
		if !isRotation || r.Spec.Source.Name == "" {
			continue
		}
		switch source := live.SourceOf(r); {
		case first[source] == nil:
			first[source] = &documents[i]
			if isUnlisted(r, documents) {
				findings = append(findings, d.At("spec.source",
					"no release in these files lists %s in downstreamResources", source))
			}
		case first[source].Object.GetName() != r.Name:
			findings = append(findings, d.At("spec.source",
				"%s also has Rotation %s, at %s:%d, and a source can have only one",
				source, first[source].Object.GetName(), first[source].File, first[source].Node.Line))
		}
	}
	return findings
}

// isUnlisted is false where the releases of the Rotation's namespace seem to be declared elsewhere.
func isUnlisted(r *drover.Rotation, documents []input.Document) bool {
	releases := 0
	for _, d := range documents {
		if d.Kind == "" {
			// A fleet.yaml does not say which namespace it is for.
			return false
		}
		var spec *fleet.BundleSpec
		switch o := d.Object.(type) {
		case *fleet.HelmOp:
			spec = &o.Spec.BundleSpec
		case *fleet.Bundle:
			spec = &o.Spec
		case *fleet.GitRepo:
		default:
			continue
		}
		if namespace := d.Object.GetNamespace(); namespace != r.Namespace && namespace != "" && r.Namespace != "" {
			continue
		}
		if spec == nil {
			return false
		}
		if named, might := Lists(spec, r.Spec.Source); named || might {
			return false
		}
		releases++
	}
	return releases > 0
}
