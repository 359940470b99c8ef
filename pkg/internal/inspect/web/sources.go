package web

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/action"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// source is a Secret or ConfigMap that is copied to clusters. It is known from what lists it, and is never read.
type source struct {
	live.Ref
	Uses []*use
	// Releases are those of the Uses, and Clusters counts theirs, each once.
	Releases []link
	Clusters int
}

// use is one entry of a Bundle's downstreamResources.
type use struct {
	Bundle live.Ref
	// Release is the Bundle's owner, if it has one.
	Release link
	Entry   fleet.DownstreamResource
	// Clusters are namespace/name.
	Clusters []string
}

var fingerprintSeed = maphash.MakeSeed()

// knownSources returns every source. Names that differ by cluster take long to resolve, so the answer is kept.
func (r request) knownSources() (answer[[]*source], error) {
	bundles, err := live.List[fleet.Bundle](r.view, r.Namespace)
	if err != nil {
		return answer[[]*source]{}, err
	}
	rotations, _ := r.view.Rotations(r.Namespace)
	clusters, _ := live.List[fleet.Cluster](r.view, r.Namespace)
	var inputs maphash.Hash
	inputs.SetSeed(fingerprintSeed)
	for _, b := range bundles {
		deployed := 0
		for _, group := range b.Status.Running {
			deployed += group.Count
		}
		_, _ = fmt.Fprint(&inputs, b.UID, b.Generation, b.Status.ObservedGeneration, deployed)
	}
	for _, c := range clusters {
		_, _ = fmt.Fprint(&inputs, c.UID, c.Generation, c.Labels)
	}
	for _, rotation := range rotations {
		_, _ = fmt.Fprint(&inputs, rotation.UID, rotation.Generation)
	}
	return r.sources.get(r.server, r.Namespace, fmt.Sprint(inputs.Sum64()), func(view *live.View) ([]*source, error) {
		return sourcesOf(view, bundles, rotations), nil
	}), nil
}

func sourcesOf(view *live.View, bundles []*fleet.Bundle, rotations []*drover.Rotation) []*source {
	byRef := map[live.Ref]*source{}
	find := func(ref live.Ref) *source {
		if byRef[ref] == nil {
			byRef[ref] = &source{Ref: ref}
		}
		return byRef[ref]
	}
	for _, rotation := range rotations {
		find(live.SourceOf(rotation))
	}
	clusters := live.IndexClusters(view)
	for _, bundle := range bundles {
		// A user who may not read the owner is shown the Bundle.
		owner, _ := action.Declaring(view, bundle)
		release := linkTo(live.RefOf(owner))
		for _, u := range usesOf(bundle, clusters) {
			kind, copyable := desired.CopyKind(u.Entry.Kind)
			if !copyable {
				continue
			}
			s := find(live.Ref{Kind: kind, Namespace: bundle.Namespace, Name: u.Entry.Name})
			u.Bundle, u.Release = live.RefOf(bundle), release
			if s.Uses = append(s.Uses, u); !slices.Contains(s.Releases, release) {
				s.Releases = append(s.Releases, release)
			}
		}
	}
	for _, s := range byRef {
		s.Clusters = len(s.clusterIDs())
	}
	return slices.SortedFunc(maps.Values(byRef), func(a, b *source) int { return a.Compare(b.Ref) })
}

func (s *source) clusterIDs() map[string]bool {
	ids := map[string]bool{}
	for _, u := range s.Uses {
		for _, id := range u.Clusters {
			ids[id] = true
		}
	}
	return ids
}

// usesOf resolves a Bundle's downstreamResources for the clusters that it is deployed to.
func usesOf(bundle *fleet.Bundle, clusters *live.ClusterIndex) (uses []*use) {
	templated := func(entry fleet.DownstreamResource) bool { return values.Templated(entry.Name) }
	hasCopies := func(t fleet.BundleTarget) bool { return len(t.DownstreamResources) > 0 }
	spec := bundle.Spec
	byTarget := slices.ContainsFunc(spec.Targets, hasCopies)
	if !byTarget && len(spec.DownstreamResources) == 0 {
		return nil
	}
	var ids []string
	for _, group := range bundle.Status.Running {
		for _, name := range group.Clusters {
			ids = append(ids, live.ClusterID(bundle.Namespace, name))
		}
	}
	slices.Sort(ids)
	if !byTarget && !slices.ContainsFunc(spec.DownstreamResources, templated) {
		for _, entry := range spec.DownstreamResources {
			uses = append(uses, &use{Entry: entry, Clusters: ids})
		}
		return uses
	}
	// Values have no say in the copies, and take the longest.
	spec.Helm, spec.Targets = nil, slices.Clone(spec.Targets)
	for i := range spec.Targets {
		spec.Targets[i].Helm = nil
	}
	resolver, byEntry := target.NewResolver(&spec), map[[4]string]*use{}
	for _, id := range ids {
		cluster := clusters.Get(id)
		if cluster == nil {
			continue
		}
		outcome, err := resolver.Resolve(cluster, clusters.GroupsIn(cluster.Namespace))
		if err != nil {
			// It is among the Bundle's failures.
			continue
		}
		for _, entry := range outcome.Options.DownstreamResources {
			from := desired.SourceOfEntry(bundle.Namespace, entry)
			key := [4]string{from.Kind, from.Name, from.Keys, entry.As}
			if byEntry[key] == nil {
				byEntry[key] = &use{Entry: entry}
				uses = append(uses, byEntry[key])
			}
			byEntry[key].Clusters = append(byEntry[key].Clusters, id)
		}
	}
	return uses
}
