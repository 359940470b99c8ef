// Package preview works out which release a cluster gets, and renders it, away from the server.
// It calls the server's own builders, and adds only what a command line needs: a missing input is
// described instead of awaited, and whatever comes from a Secret is hidden.
package preview

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

type Previewer struct {
	// View is the management cluster with the user's files applied, and Base is that cluster as it is.
	View, Base *live.View

	charts *source.Charts
	repos  *gitsource.Repos
	stored *storedInputs
	// workloads are those of each Release that Restarts has rendered, by its Key.
	workloads map[string]workloads
}

// New returns a Previewer of view, which is base or a fork of it.
func New(view, base *live.View) *Previewer {
	charts := source.NewCharts(source.Options{Patient: true, Providers: credential.FromEnvironment()})
	return &Previewer{
		View:   view,
		Base:   base,
		charts: charts,
		repos:  gitsource.New(gitsource.Options{}),
		stored: &storedInputs{
			view: base, charts: charts, values: map[string]*corev1.Secret{}, files: map[filesKey]storedFiles{},
		},
		workloads: map[string]workloads{},
	}
}

// Before returns a Previewer of the cluster as it is, which shares p's downloads.
func (p *Previewer) Before() *Previewer {
	before := *p
	before.View = p.Base
	return &before
}
