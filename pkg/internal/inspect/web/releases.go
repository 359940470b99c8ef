package web

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/inventory"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// releaseMatrix answers "what runs where?".
type releaseMatrix struct {
	Counted    int
	Namespaces choice
	Columns    []column
	Rows       []*releaseRow
	Warnings   []string
}

// column is a ClusterGroup or, in a fleet without any, the clusters that run the same.
type column struct {
	link
	// Clusters are namespace/name.
	Clusters []string
	// Index finds the column's cell in a row.
	Index int
}

// releaseRow is one Helm release: a HelmOp, a HelmChart, or a Bundle.
type releaseRow struct {
	*release
	// From is the GitRepo of a Bundle.
	From link
	// Behind counts the clusters that lag.
	Behind int
	// Cells are filled in only for the rows that are shown.
	Cells []cell
}

// cell is what the clusters of one column run, with those that do not lag first.
type cell []versionCount

type versionCount struct {
	Version string
	Behind  bool
	Tally   tally
}

// State is that of most concern. A few clusters that are out of reach do not speak for the rest.
func (v versionCount) State() state {
	if worst := v.Tally.worst(); worst.Tone != toneAway || v.Tally.Done() == 0 {
		return worst
	}
	return stateReady
}

// rowsPerPage is also in the template.
const rowsPerPage = 40

func releasesPage(r request) (page, error) {
	releases, warnings, err := r.releases()
	if err != nil {
		return page{}, err
	}
	m, search := releaseMatrix{Warnings: warnings}, r.search()
	var namespaces []string
	for _, row := range r.releaseRows(releases) {
		m.Counted, namespaces = m.Counted+1, append(namespaces, row.Namespace)
		found := func(s state) bool {
			return search.matches(s, row.Behind > 0, row.Name, row.Namespace, row.Kind, row.Version, row.From.Name)
		}
		if cmp.Or(r.query("ns"), row.Namespace) == row.Namespace &&
			(found(row.Status) || slices.ContainsFunc(row.Holds, found)) {
			m.Rows = append(m.Rows, row)
		}
	}
	m.Namespaces = choiceOf("ns", "All namespaces", namespaces)
	start, end := window(r.query("from"), rowsPerPage, len(m.Rows))
	m.fill(r, m.Rows[start:end])
	return page{Title: "Releases", Section: "releases", template: "releases", Body: m}, nil
}

func (r request) releaseRows(releases []*release) (rows []*releaseRow) {
	for _, release := range releases {
		if release.Kind != "GitRepo" || len(release.bundles) == 0 {
			rows = append(rows, &releaseRow{release: release})
			continue
		}
		for _, bundle := range release.bundles {
			rows = append(rows, &releaseRow{release: readRelease(r.view, bundle, r.clusters), From: release.Link})
		}
	}
	for _, row := range rows {
		for _, bundle := range row.bundles {
			for _, group := range bundle.Status.Running {
				if group.Behind {
					row.Behind += group.Count
				}
			}
		}
	}
	return rows
}

func (m *releaseMatrix) fill(r request, rows []*releaseRow) {
	var bundles []*fleet.Bundle
	for _, row := range rows {
		bundles = append(bundles, row.bundles...)
	}
	versions := inventory.VersionsOf(bundles, nil)
	m.Warnings = append(m.Warnings, versions.Warnings...)
	var clusters []string
	for _, like := range versions.Columns {
		clusters = append(clusters, like.Clusters...)
	}
	if m.Columns = groupColumns(clusters, r.clusters); len(m.Columns) == 0 {
		for _, like := range versions.Columns {
			m.Columns = append(m.Columns, likeColumn(like.Clusters))
		}
	}
	columnsOf := map[string][]int{}
	for i := range m.Columns {
		m.Columns[i].Index = i
		for _, id := range m.Columns[i].Clusters {
			columnsOf[id] = append(columnsOf[id], i)
		}
	}
	for _, row := range rows {
		row.Cells = make([]cell, len(m.Columns))
		for _, bundle := range row.bundles {
			for _, deployed := range membersOf(bundle, r.clusters) {
				for _, i := range columnsOf[deployed.ID] {
					row.Cells[i].add(deployed)
				}
			}
		}
	}
}

func (c *cell) add(m member) {
	i := slices.IndexFunc(*c, func(v versionCount) bool { return v.Version == m.Version && v.Behind == m.Behind })
	if i < 0 {
		if i = 0; m.Behind {
			i = len(*c)
		}
		*c = slices.Insert(*c, i, versionCount{Version: m.Version, Behind: m.Behind})
	}
	(*c)[i].Tally.add(m.State, 1)
}

// groupColumns returns a column for each name of a ClusterGroup that has some of the clusters, and one for the rest.
// It returns none if no cluster is in a group.
func groupColumns(ids []string, clusters *live.ClusterIndex) (columns []column) {
	members := map[string][]string{}
	var rest []string
	for _, id := range ids {
		names := clusters.GroupNames(clusters.Get(id))
		for _, name := range names {
			members[name] = append(members[name], id)
		}
		if len(names) == 0 {
			rest = append(rest, id)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		path := "/clusters?" + url.Values{"group": {name}}.Encode()
		columns = append(columns, column{link: link{name, path}, Clusters: members[name]})
	}
	// Changes tend to go from small groups to large ones, and so read from left to right.
	slices.SortStableFunc(columns, func(a, b column) int { return len(a.Clusters) - len(b.Clusters) })
	if len(columns) > 0 && len(rest) > 0 {
		columns = append(columns, column{link: link{Name: "In no group"}, Clusters: rest})
	}
	return columns
}

func likeColumn(ids []string) column {
	c := column{link: clusterLink(ids[0]), Clusters: ids}
	if len(ids) == 2 {
		c.link = link{Name: c.Name + ", " + nameOf(ids[1])}
	} else if len(ids) > 2 {
		c.link = link{Name: fmt.Sprintf("%s and %s more", c.Name, number(len(ids)-1))}
	}
	return c
}
