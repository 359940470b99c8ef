// Package inventory says what runs where: "drover status --cluster" and "drover versions". It goes by status.running
// of the Bundles and the status of the HelmCharts, and so needs no right outside their workspace.
package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Cluster is what one cluster runs.
type Cluster struct {
	live.Ref
	// Marks are what keeps it from getting changes: drained, frozen, off schedule, paused, held or unreachable.
	Marks []string `json:"marks,omitempty"`
	// Notes are the messages of its conditions.
	Notes    []string    `json:"notes,omitempty"`
	Releases []Installed `json:"releases"`
}

// Installed is one Bundle or HelmChart on one cluster.
type Installed struct {
	// Bundle is the HelmChart itself, for one of those.
	Bundle live.Ref `json:"bundle"`
	// Owner is the HelmOp or GitRepo, or the Bundle itself.
	Owner live.Ref `json:"owner"`
	fleet.Running
	// State is Unknown where the Bundle does not tell, or may not be read.
	State   fleet.BundleState `json:"state"`
	Message string            `json:"message,omitempty"`
}

// ReadCluster is ClusterOf with the Bundles that the user may read.
func ReadCluster(view *live.View, cluster *fleet.Cluster) (*Cluster, error) {
	bundles, err := ReadBundles(view, cluster)
	if err != nil {
		return nil, err
	}
	return ClusterOf(cluster, bundles), nil
}

// ReadBundles returns the Bundles of a Cluster's workspace, and those of others that it has and the user may read.
func ReadBundles(view *live.View, cluster *fleet.Cluster) ([]*fleet.Bundle, error) {
	bundles, err := live.List[fleet.Bundle](view, cluster.Namespace)
	if err != nil {
		return nil, err
	}
	for key := range cluster.Status.KnownBundles {
		if namespace, name, _ := strings.Cut(key, "/"); namespace != cluster.Namespace {
			if bundle, err := live.Get[fleet.Bundle](view, namespace, name); bundle != nil {
				bundles = append(bundles, bundle)
			} else if err != nil && !apierrors.IsForbidden(err) {
				return nil, err
			}
		}
	}
	return bundles, nil
}

// ClusterOf lists what a cluster has of the given Bundles, and by name what it has of any other.
func ClusterOf(cluster *fleet.Cluster, bundles []*fleet.Bundle) *Cluster {
	report := &Cluster{Ref: live.RefOf(cluster), Marks: status.Marks(cluster), Releases: []Installed{}}
	for _, c := range cluster.Status.Conditions {
		if c.Message != "" && c.Type != fleet.ConditionReady && !slices.Contains(report.Notes, c.Message) {
			report.Notes = append(report.Notes, c.Message)
		}
	}
	id, unlisted := cluster.Namespace+"/"+cluster.Name, maps.Clone(cluster.Status.KnownBundles)
	for _, b := range bundles {
		name, named := strings.TrimPrefix(id, b.Namespace+"/"), 0
		i := slices.IndexFunc(b.Status.Running, func(g fleet.RunningGroup) bool {
			named += len(g.Clusters)
			return slices.Contains(g.Clusters, name)
		})
		if i >= 0 || named >= b.Status.Summary.DesiredReady {
			delete(unlisted, b.Namespace+"/"+b.Name)
		}
		if i >= 0 {
			group := b.Status.Running[i]
			report.Releases = append(report.Releases, Installed{
				Bundle: live.RefOf(b), Owner: live.OwnerOf(b), Running: group.Running, State: group.State,
				Message: cmp.Or(status.InSummary(b.Status.Summary, id).Cause(),
					status.InSummary(cluster.Status.Summary, b.Name).Cause()),
			})
		}
	}
	for key := range unlisted {
		if namespace, name, _ := strings.Cut(key, "/"); !status.IsFleetAgent(name, nil) {
			ref := live.Ref{Kind: "Bundle", Namespace: namespace, Name: name}
			report.Releases = append(report.Releases, Installed{
				Bundle: ref, Owner: ref, State: "Unknown", Message: "its Bundle cannot be read, or does not tell",
			})
		}
	}
	slices.SortFunc(report.Releases, func(a, b Installed) int { return a.Bundle.Compare(b.Bundle) })
	return report
}

// Print shows a line on the cluster, and a table of its releases.
func (c *Cluster) Print(p *console.Printer) {
	heading := append([]string{console.Count(len(c.Releases), "release")}, c.Marks...)
	p.Line(console.Bold, "%s: %s", c.Ref, strings.Join(heading, ", "))
	for _, note := range c.Notes {
		p.Line(console.Yellow, "%s", note)
	}
	if len(c.Releases) == 0 {
		return
	}
	rows := []console.Row{{Colour: console.Bold, Cells: []string{"BUNDLE", "FROM", "STATE", "RUNNING", "MESSAGE"}}}
	for _, r := range c.Releases {
		row := console.Row{Colour: console.Yellow, Cells: []string{
			nameIn(c.Namespace, r.Bundle), strings.ToLower(r.Owner.Kind) + "/" + r.Owner.Name, string(r.State),
			Describe(r.Running), status.Clip(r.Message, 400),
		}}
		switch r.State {
		case fleet.Ready:
			row.Colour = console.Green
		case fleet.ErrApplied:
			row.Colour = console.Red
		}
		rows = append(rows, row)
	}
	p.Table("", rows)
}

// nameIn leaves out the namespace that the report is about.
func nameIn(namespace string, ref live.Ref) string {
	if ref.Namespace == namespace {
		return ref.Name
	}
	return ref.Namespace + "/" + ref.Name
}

// Describe is a version or a commit, with a mark if it lags or is to be removed.
func Describe(r fleet.Running) string {
	text := cmp.Or(strings.TrimSpace(fmt.Sprintf("%.7s %s", r.Commit, r.Version)), "?")
	if r.NotInstalled {
		text = "none"
	}
	switch {
	case r.Leaving:
		return text + " (leaving)"
	case r.Behind:
		return text + " (lags)"
	}
	return text
}
