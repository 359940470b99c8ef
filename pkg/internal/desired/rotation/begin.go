package rotation

import (
	"bytes"
	"maps"
	"slices"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
)

// Staged is a staged copy of the source.
type Staged struct {
	ClusterNamespace string
	Content          Content
	// Whole is false for a copy of some keys.
	Whole bool
}

func StagedOf(staged desired.Object) Staged {
	return Staged{
		ClusterNamespace: staged.GetNamespace(),
		Content:          ContentOf(desired.DeliveredCopy(staged, "", "")),
		Whole:            desired.SourceOfCopy(staged).Keys == "",
	}
}

// madeFrom reports whether staging c would leave the copy as it is.
func (s Staged) madeFrom(c Content) bool {
	if s.Whole {
		return s.Content.Equal(c)
	}
	for key, value := range s.Content.Data {
		if other, found := c.Data[key]; !found || !bytes.Equal(value, other) {
			return false
		}
	}
	return true
}

// Begin returns the first state of a Rotation, in which every cluster keeps what is staged for it.
//
// That is nearly always the source's content. But the source may have changed before the server saw the Rotation.
// The staged copies are then all that is left of the old content, and the change is rolled out like any other.
func Begin(r *drover.Rotation, key []byte, source Content, staged []Staged) (*State, Contents) {
	old := source
	for _, s := range staged {
		if s.Whole && !s.madeFrom(source) {
			old = s.Content
			break
		}
	}
	old.Data, old.Binary = maps.Collect(maps.All(old.Data)), slices.Clone(old.Binary)
	for _, s := range staged {
		if !s.Whole && !s.madeFrom(source) {
			maps.Copy(old.Data, s.Content.Data)
			old.Binary = slices.Compact(slices.Sorted(slices.Values(append(old.Binary, s.Content.Binary...))))
		}
	}

	state := &State{
		Source: r.Spec.Source, Key: key, Target: source.Version(key), Complete: old.Version(key),
		Retry: r.Annotations[drover.AnnotationRetry], Clusters: map[string]ClusterState{},
	}
	for _, s := range staged {
		if state.returning() {
			break
		}
		if s.madeFrom(source) && !s.madeFrom(old) {
			state.Clusters[s.ClusterNamespace] = ClusterState{Version: state.Target}
		} else if _, decided := state.Clusters[s.ClusterNamespace]; !decided {
			state.Clusters[s.ClusterNamespace] = ClusterState{Version: state.Complete}
		}
	}
	return state, Contents{state.Complete: old, state.Target: source}
}

// FindContent returns one version of the content from a staged copy that has it.
func FindContent(staged []Staged, key []byte, version string) (_ Content, found bool) {
	for _, s := range staged {
		if s.Whole && s.Content.Version(key) == version {
			return s.Content, true
		}
	}
	return Content{}, false
}
