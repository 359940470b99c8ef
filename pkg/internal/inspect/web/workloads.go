package web

import (
	"cmp"
	"errors"
	"fmt"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

// workloads are those of a release that use the copies of a source, as it renders for one of its clusters.
type workloads struct {
	// Known is false for a release that has not been rendered yet.
	Known   bool
	Users   []live.Ref
	Restart bool
	Err     error
}

// usesPerPage is also in the template. Only the releases that are shown are rendered.
const usesPerPage = 10

type workloadsKey struct {
	source live.Ref
	start  int
}

func (r request) workloadsOf(s *source) answer[map[string]workloads] {
	start, end := window(r.query("use"), usesPerPage, len(s.Uses))
	uses, inputs := s.Uses[start:end], ""
	for _, u := range uses {
		if bundle, _ := live.Get[fleet.Bundle](r.view, u.Bundle.Namespace, u.Bundle.Name); bundle != nil {
			inputs += fmt.Sprint(bundle.UID, bundle.Generation, len(u.Clusters) > 0)
		}
	}
	key := workloadsKey{s.Ref, start}
	return r.workloads.get(r.server, key, inputs, func(view *live.View) (map[string]workloads, error) {
		found, previewer, clusters := map[string]workloads{}, preview.New(view, view), live.IndexClusters(view)
		for _, u := range uses {
			if _, done := found[u.Bundle.Name]; !done && len(u.Clusters) > 0 {
				w := renderWorkloads(previewer, s.Ref, u.Bundle, clusters.Get(u.Clusters[0]))
				w.Known = true
				found[u.Bundle.Name] = w
			}
		}
		return found, nil
	})
}

func renderWorkloads(p *preview.Previewer, source, ref live.Ref, cluster *fleet.Cluster) (w workloads) {
	stored, err := live.Get[fleet.Bundle](p.View, ref.Namespace, ref.Name)
	if stored == nil || cluster == nil {
		return workloads{Err: cmp.Or(err, errors.New("the Bundle or its Cluster cannot be read"))}
	}
	bundle, err := p.BundleAsReadable(stored)
	if err != nil {
		return workloads{Err: err}
	}
	decision := bundle.Decide(cluster)
	if decision.Release == nil {
		return workloads{Err: cmp.Or(decision.Err, errors.New("the cluster is no longer targeted"))}
	}
	// A deployment only tells which names are no secret, so a user who may not read it sees fewer.
	deployments, _ := p.View.Deployments(ref.Namespace, ref.Name)
	for _, c := range decision.Release.Copies {
		if c.SourceRef() == source {
			users, err := p.Users(decision.Release, c, deployments[cluster.Namespace+"/"+cluster.Name])
			w = workloads{Users: append(w.Users, users...), Restart: c.Details(nil).Restart, Err: cmp.Or(w.Err, err)}
		}
	}
	return w
}
