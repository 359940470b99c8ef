// Package rotation decides which content of a source each cluster is given, when the source has a Rotation.
//
// A Rotation keeps each version of the content that is in use in a Secret (content.go), and its progress in one
// more (state.go). Advance takes that progress one step further (advance.go), and StatusFor reports it (status.go).
package rotation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// SetPurpose is the value of the label drover.io/set on a Rotation's Secrets.
const SetPurpose = "rotation"

// Validate reports every mistake in a spec, each with the path of its field.
func Validate(spec *drover.RotationSpec) error {
	var errs []error
	check := func(field string, err error) {
		if err != nil {
			errs = append(errs, &values.InputError{Name: "spec." + field, Err: err})
		}
	}
	if kind := spec.Source.Kind; kind != "Secret" && kind != "ConfigMap" {
		check("source.kind", fmt.Errorf("%q is neither Secret nor ConfigMap", kind))
	}
	if spec.Source.Name == "" {
		check("source.name", errors.New("it is missing: name the Secret or ConfigMap"))
	}
	if policy := cmp.Or(spec.OnFailure, drover.Halt); policy != drover.Halt && policy != drover.Rollback {
		check("onFailure", fmt.Errorf("%q is neither Halt nor Rollback", policy))
	}
	deadline, err := spec.ProgressDeadline.Parse()
	if err == nil && spec.ProgressDeadline != "" && deadline <= 0 {
		err = errors.New("it must be positive, such as 10m")
	}
	check("progressDeadline", err)

	names := WaveNames(spec)
	for i, wave := range spec.Waves {
		field := fmt.Sprintf("waves[%d].", i)
		if slices.Contains(names[i+1:], names[i]) {
			check(field+"name", fmt.Errorf("a later wave is named %q too: give each its own name", names[i]))
		}
		soak, err := wave.Soak.Parse()
		if soak < 0 {
			err = errors.New("it must not be negative")
		}
		check(field+"soak", err)
		check(field+"maxUnavailable", rollout.CheckMaxUnavailable(wave.MaxUnavailable))
		_, err = target.Selector(wave.ClusterSelector)
		check(field+"clusterSelector", err)
		_, err = target.Selector(wave.ClusterGroupSelector)
		check(field+"clusterGroupSelector", err)
	}
	return errors.Join(errs...)
}

// WaveNames returns the name of each listed wave, and then that of the clusters that come last.
func WaveNames(spec *drover.RotationSpec) []string {
	if len(spec.Waves) == 0 {
		return []string{"All clusters"}
	}
	var names []string
	for i, wave := range spec.Waves {
		names = append(names, cmp.Or(wave.Name, fmt.Sprintf("Wave %d", i+1)))
	}
	return append(names, rollout.RemainderName)
}

// WaveOf returns a cluster's wave as an index into WaveNames. The groups are those of the Cluster's namespace.
// With an error, the index is that of the first wave that might match.
func WaveOf(spec *drover.RotationSpec, cluster *fleet.Cluster, groups []*fleet.ClusterGroup) (int, error) {
	for i, wave := range spec.Waves {
		if matches, err := target.Matches(wave.ClusterMatcher, cluster, groups); err != nil {
			return i, fmt.Errorf("spec.waves[%d]: %w", i, err)
		} else if matches {
			return i, nil
		}
	}
	return len(spec.Waves), nil
}

// Acting returns the Rotation that acts on a source, among those of its namespace, or nil.
// That is the one that has begun to, or else the oldest.
func Acting(rotations []*drover.Rotation, source drover.RotationSource) *drover.Rotation {
	var acting *drover.Rotation
	for _, r := range rotations {
		if r.Spec.Source == source && r.DeletionTimestamp == nil && (acting == nil || precedes(r, acting)) {
			acting = r
		}
	}
	return acting
}

func precedes(a, b *drover.Rotation) bool {
	begun := func(r *drover.Rotation) bool {
		return r.Status.Version != "" && r.Status.ObservedGeneration == r.Generation
	}
	if begun(a) != begun(b) {
		return begun(a)
	}
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name)) < 0
}

// Describes reports whether a Rotation's status is about its present spec, and about the source as it is now.
// The source's metadata is enough.
func Describes(r *drover.Rotation, source metav1.Object) bool {
	return r.Status.ObservedGeneration == r.Generation &&
		r.Status.SourceUID == source.GetUID() && r.Status.SourceResourceVersion == source.GetResourceVersion()
}
