package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Versions is a table of releases against clusters.
type Versions struct {
	// Columns are the groups of clusters that run the same, largest first.
	Columns  []Column  `json:"columns"`
	Releases []Release `json:"releases"`
	// Warnings say what is left out.
	Warnings []string `json:"warnings,omitempty"`

	// namespace is left out of the names that are printed.
	namespace string
}

// Column is the clusters that have the same marks, and the same version of every release.
type Column struct {
	// Clusters are namespace/name.
	Clusters []string `json:"clusters"`
	// Marks are as in Cluster.
	Marks []string `json:"marks,omitempty"`
}

// Release is the row of one Bundle or HelmChart.
type Release struct {
	live.Ref
	// Owner is the HelmOp or GitRepo, or the Bundle itself.
	Owner live.Ref `json:"owner"`
	// Cells are by column, and nil where the Bundle has no deployment.
	Cells []*Cell `json:"cells"`
}

// Cell is what the clusters of one column run of one release.
type Cell struct {
	fleet.Running
	// NotReady counts those whose deployment is not Ready.
	NotReady int `json:"notReady,omitempty"`
}

// ReadVersions is VersionsOf with the Clusters of a namespace, or of all for an empty one.
func ReadVersions(view *live.View, namespace string, bundles []*fleet.Bundle, charts []*helmv1.HelmChart) (
	*Versions, error,
) {
	// Without the Clusters, only their marks and those that run nothing are missed.
	clusters, err := live.ListIfAllowed[fleet.Cluster](view, namespace)
	if err != nil {
		return nil, err
	}
	report := VersionsOf(bundles, clusters, charts...)
	report.namespace = namespace
	return report, nil
}

// place is a cluster's name as a key that needs no allocation.
type place struct{ namespace, name string }

// declared is what a Bundle or a HelmChart says of its clusters, of which it is to have so many.
type declared struct {
	ref, owner live.Ref
	running    []fleet.RunningGroup
	clusters   int
}

// eachCluster calls visit for every cluster that a release names, and returns how many it does not name.
func eachCluster(d declared, visit func(place, *fleet.RunningGroup)) (unnamed int) {
	unnamed = d.clusters
	for i := range d.running {
		group := &d.running[i]
		for _, name := range group.Clusters {
			at := place{d.ref.Namespace, name}
			if namespace, bare, qualified := strings.Cut(name, "/"); qualified {
				at = place{namespace, bare}
			}
			visit(at, group)
		}
		if !group.Leaving {
			unnamed -= len(group.Clusters)
		}
	}
	return unnamed
}

// VersionsOf builds the table. It takes time in proportion to the number of deployments.
func VersionsOf(bundles []*fleet.Bundle, clusters []*fleet.Cluster, charts ...*helmv1.HelmChart) *Versions {
	bundles = slices.DeleteFunc(slices.Clone(bundles), live.IsFleetAgent)
	slices.SortFunc(bundles, func(a, b *fleet.Bundle) int { return live.RefOf(a).Compare(live.RefOf(b)) })
	var releases []declared
	for _, b := range bundles {
		releases = append(releases,
			declared{live.RefOf(b), live.OwnerOf(b), b.Status.Running, b.Status.Summary.DesiredReady})
	}
	for _, chart := range charts {
		releases = append(releases, chartRow(chart))
	}
	report := &Versions{Releases: []Release{}}
	var columnOf map[place]int
	report.Columns, columnOf = groupClusters(releases, clusters)
	for _, d := range releases {
		row := Release{Ref: d.ref, Owner: d.owner, Cells: make([]*Cell, len(report.Columns))}
		unnamed := eachCluster(d, func(at place, group *fleet.RunningGroup) {
			column := columnOf[at]
			if row.Cells[column] == nil {
				row.Cells[column] = &Cell{Running: group.Running}
			}
			if group.State != fleet.Ready {
				row.Cells[column].NotReady++
			}
		})
		if unnamed > 0 {
			report.Warnings = append(report.Warnings, fmt.Sprintf(
				"the status of %s does not say what runs on %s", row.Ref, console.Count(unnamed, "cluster")))
		}
		report.Releases = append(report.Releases, row)
	}
	return report
}

// groupClusters starts with one class for each set of marks, and lets each release split the classes further.
func groupClusters(releases []declared, clusters []*fleet.Cluster) ([]Column, map[place]int) {
	classOf, marks, byMarks := map[place]int{}, map[place][]string{}, map[string]int{"": 0}
	for _, c := range clusters {
		at := place{c.Namespace, c.Name}
		marks[at] = status.Marks(c)
		key := strings.Join(marks[at], ",")
		if _, known := byMarks[key]; !known {
			byMarks[key] = len(byMarks)
		}
		classOf[at] = byMarks[key]
	}
	type split struct {
		class   int
		running fleet.Running
	}
	classes := len(byMarks)
	for _, d := range releases {
		splits := map[split]int{}
		eachCluster(d, func(at place, group *fleet.RunningGroup) {
			key := split{classOf[at], group.Running}
			if splits[key] == 0 {
				splits[key], classes = classes, classes+1
			}
			classOf[at] = splits[key]
		})
	}

	members := map[int][]place{}
	for at, class := range classOf {
		members[class] = append(members[class], at)
	}
	byName := func(a, b place) int {
		return slices.Compare([]string{a.namespace, a.name}, []string{b.namespace, b.name})
	}
	groups := slices.Collect(maps.Values(members))
	for _, group := range groups {
		slices.SortFunc(group, byName)
	}
	slices.SortFunc(groups, func(a, b []place) int { return cmp.Or(len(b)-len(a), byName(a[0], b[0])) })
	columns := make([]Column, len(groups))
	for i, group := range groups {
		columns[i].Marks = marks[group[0]]
		for _, at := range group {
			columns[i].Clusters, classOf[at] = append(columns[i].Clusters, at.namespace+"/"+at.name), i
		}
	}
	return columns, classOf
}

const (
	// maxColumns is the widest table that a terminal takes.
	maxColumns = 6
	// A heading names so many clusters, and a list so many.
	inHeading, inList = 3, 20
)

// Print shows the table, or where that would be too wide a list for each release.
func (v *Versions) Print(p *console.Printer) {
	if len(v.Releases) == 0 {
		return
	}
	if len(v.Columns) > maxColumns {
		for _, release := range v.Releases {
			p.Tree(v.tree(release))
		}
		return
	}
	rows := []console.Row{{Colour: console.Bold, Cells: []string{"RELEASE"}}}
	for _, column := range v.Columns {
		rows[0].Cells = append(rows[0].Cells, v.heading(column, inHeading))
	}
	for _, release := range v.Releases {
		row := console.Row{Cells: []string{v.name(release)}}
		for _, cell := range release.Cells {
			if row.Cells = append(row.Cells, cell.String()); cell != nil && (cell.Behind || cell.NotReady > 0) {
				row.Colour = console.Yellow
			}
		}
		rows = append(rows, row)
	}
	p.Table("", rows)
	for i, column := range v.Columns {
		if len(column.Clusters) > inHeading {
			p.Line(console.Plain, "Column %d: %s", i+1, v.heading(column, inList))
		}
	}
}

// name tells a HelmChart from a Bundle, which may have the same name.
func (v *Versions) name(release Release) string {
	if release.Kind == "HelmChart" {
		return nameIn(v.namespace, release.Ref) + " (HelmChart)"
	}
	return nameIn(v.namespace, release.Ref)
}

func (v *Versions) heading(column Column, few int) string {
	text := console.Clusters(column.Clusters, v.namespace, few)
	if len(column.Marks) > 0 {
		text += " (" + strings.Join(column.Marks, ", ") + ")"
	}
	return text
}

func (v *Versions) tree(release Release) console.Node {
	var cells []Cell
	clusters := map[fleet.Running][]string{}
	for i, cell := range release.Cells {
		if cell == nil {
			continue
		}
		if at := slices.IndexFunc(cells, func(c Cell) bool { return c.Running == cell.Running }); at >= 0 {
			cells[at].NotReady += cell.NotReady
		} else {
			cells = append(cells, *cell)
		}
		clusters[cell.Running] = append(clusters[cell.Running], v.Columns[i].Clusters...)
	}
	root := console.Node{Colour: console.Bold, Text: v.name(release)}
	for _, cell := range cells {
		colour, names := console.Plain, slices.Sorted(slices.Values(clusters[cell.Running]))
		if cell.Behind || cell.NotReady > 0 {
			colour = console.Yellow
		}
		root.Add(colour, "%s on %s", cell.String(), console.Clusters(names, v.namespace, inList))
	}
	return root
}

func (c *Cell) String() string {
	switch {
	case c == nil:
		return "-"
	case c.NotReady > 0 && !c.Behind && !c.Leaving:
		return fmt.Sprintf("%s (%d not Ready)", Describe(c.Running), c.NotReady)
	}
	return Describe(c.Running)
}
