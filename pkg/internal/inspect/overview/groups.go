package overview

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// Group is the clusters on which one Bundle has the same status.
type Group struct {
	Bundle string `json:"bundle,omitempty"`
	// Clusters are namespace/name. A HelmChart has none: it is for its own cluster.
	Clusters []string `json:"clusters,omitempty"`
	State    string   `json:"state"`
	// Message is the first cluster's; the others' differ only in names and addresses.
	Message string `json:"message,omitempty"`
	// Releases are the distinct ones, as namespace/name, with their revisions.
	Releases []Release  `json:"releases,omitempty"`
	Copies   []live.Ref `json:"copies,omitempty"`
	// Failed tells a failure from mere progress.
	Failed bool `json:"failed,omitempty"`
}

// Release is a Helm release on one or more clusters.
type Release struct {
	Name      string `json:"name"`
	Revisions []int  `json:"revisions"`
}

// readGroups reads the deployments of an object, and groups those with the same status, worst first.
func readGroups(view *live.View, object metav1.Object, item Item) ([]Group, error) {
	if chart, isChart := object.(*helmv1.HelmChart); isChart {
		group := Group{State: item.State, Failed: item.Failed}
		if chart.Status.Revision > 0 {
			group.Releases = []Release{{Name: helmchart.Namespace(chart) + "/" + chart.Name, Revisions: []int{chart.Status.Revision}}}
		}
		return []Group{group}, nil
	}
	bundles, err := view.Bundles(object)
	if err != nil {
		return nil, err
	}
	var all []Group
	clusters := live.IndexClusters(view)
	for _, bundle := range bundles {
		groups, err := groupsOf(view, bundle, clusters)
		if err != nil {
			return nil, err
		}
		slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.urgency(), a.urgency()) })
		all = append(all, groups...)
	}
	return all, nil
}

func groupsOf(view *live.View, bundle *fleet.Bundle, clusters *live.ClusterIndex) ([]Group, error) {
	deployments, err := live.List[fleet.BundleDeployment](view, "",
		fleet.LabelBundleNamespace, bundle.Namespace, fleet.LabelBundleName, bundle.Name)
	if apierrors.IsForbidden(err) {
		return groupsInStatus(bundle), nil
	} else if err != nil {
		return nil, err
	}
	// The Bundle alone knows of clusters that it could write no deployment for.
	withoutDeployment := slices.Clone(bundle.Status.Summary.NonReadyResources)
	g := grouper{bundle: bundle.Name, indexOf: map[string]int{}}
	slices.SortFunc(deployments, func(a, b *fleet.BundleDeployment) int {
		return strings.Compare(status.ClusterID(a), status.ClusterID(b))
	})
	described := make([]status.Deployment, len(deployments))
	for i, bd := range deployments {
		// Without the right to list Clusters, only their reachability is missed.
		described[i] = status.Of(bd, clusters.Get(status.ClusterID(bd)))
	}
	status.AddCauses(described, bundle.Status.Summary)
	for i, d := range described {
		withoutDeployment = slices.DeleteFunc(withoutDeployment, func(entry fleet.NonReadyResource) bool {
			return entry.Name == d.Cluster
		})
		g.add(d, deployments[i])
	}
	for _, entry := range withoutDeployment {
		g.add(status.OfEntry(entry), &fleet.BundleDeployment{})
	}
	return g.groups, nil
}

func (g Group) urgency() int {
	switch {
	case g.Failed:
		return 2
	case g.State != string(fleet.Ready):
		return 1
	}
	return 0
}

type grouper struct {
	bundle  string
	groups  []Group
	indexOf map[string]int
}

var address = regexp.MustCompile(`https?://[^\s"]+|\d+(\.\d+){3}(:\d+)?`)

func (g *grouper) add(d status.Deployment, bd *fleet.BundleDeployment) {
	group := Group{Bundle: g.bundle, State: string(d.State), Message: d.Cause(), Failed: d.Failed}
	if bd.DeletionTimestamp != nil {
		group.State = "Removing"
	}
	for _, held := range bd.Status.Copies {
		group.Copies = append(group.Copies, live.Ref{Kind: held.Kind, Namespace: held.Namespace, Name: held.Name})
	}
	_, name, _ := strings.Cut(d.Cluster, "/")
	// Messages that differ only in a cluster's name or address are shown once.
	isSeparator := func(r rune) bool { return strings.ContainsRune(` "/:,`, r) }
	words := strings.FieldsFunc(address.ReplaceAllString(group.Message, ""), isSeparator)
	words = slices.DeleteFunc(words, func(word string) bool { return word == name || word == bd.Namespace })
	key := fmt.Sprint(group.State, words, group.Copies)
	i, known := g.indexOf[key]
	if !known {
		i, g.indexOf[key] = len(g.groups), len(g.groups)
		g.groups = append(g.groups, group)
	}
	g.groups[i].Clusters = append(g.groups[i].Clusters, d.Cluster)
	g.groups[i].addRelease(bd.Status.Release)
}

func (g *Group) addRelease(release string) {
	name, digits, _ := strings.Cut(release, ":")
	if name == "" {
		return
	}
	i := slices.IndexFunc(g.Releases, func(r Release) bool { return r.Name == name })
	if i < 0 {
		i, g.Releases = len(g.Releases), append(g.Releases, Release{Name: name})
	}
	revision, _ := strconv.Atoi(digits)
	if at, found := slices.BinarySearch(g.Releases[i].Revisions, revision); !found {
		g.Releases[i].Revisions = slices.Insert(g.Releases[i].Revisions, at, revision)
	}
}

// groupsInStatus is groupsOf for a user who may read only the workspace, where the deployments are not.
// The Bundle's status has each cluster's state and some messages, but no releases or copies.
func groupsInStatus(bundle *fleet.Bundle) []Group {
	g := grouper{bundle: bundle.Name, indexOf: map[string]int{}}
	for _, running := range bundle.Status.Running {
		for _, name := range running.Clusters {
			id := live.ClusterID(bundle.Namespace, name)
			d := status.InSummary(bundle.Status.Summary, id)
			d.Cluster, d.State, d.Failed = id, running.State, d.Failed || running.State == fleet.ErrApplied
			if running.Leaving {
				d.State = "Removing"
			}
			g.add(d, &fleet.BundleDeployment{})
		}
	}
	return g.groups
}
