package overview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

type Request struct {
	// Namespace is empty for all.
	Namespace string
	// Name is NAME or KIND/NAME, or empty for a table of everything.
	Name string
	// Commit, if set, is what GitRepos and their Bundles must be at to count as Ready. It may be abbreviated.
	Commit string
	// MinClusters is how many clusters each object must have to count as Ready.
	MinClusters int
	// Wait says that the report decides a wait, so that what cannot be shown to be current is not Ready.
	Wait bool
}

type Report struct {
	Items []Item `json:"items"`
	// Warnings say what could not be read.
	Warnings []string `json:"warnings,omitempty"`
	// NoServer is nil while a server keeps the items' status.
	NoServer *live.NoServer `json:"noServer,omitempty"`

	request Request
}

func Read(view *live.View, request Request) (*Report, error) {
	report := &Report{Items: []Item{}, request: request}
	var objects []metav1.Object
	var skipped []error
	var err error
	if request.Name == "" {
		objects, skipped, err = view.Listed(request.Namespace)
		notifiers, errNotifiers := live.ListIfAllowed[drover.Notifier](view, request.Namespace)
		for _, n := range notifiers {
			objects = append(objects, n)
		}
		err = cmp.Or(err, errNotifiers)
	} else {
		objects, err = view.Find(request.Namespace, request.Name)
	}
	if err != nil {
		return nil, err
	}
	if request.Commit != "" && len(objects) > 0 && !slices.ContainsFunc(objects, hasCommit) {
		return nil, errors.New("--commit needs a GitRepo, or a Bundle that has a commit")
	}
	report.NoServer = view.NoServer(objects...)
	bundlesOf, clusters := readBundles(view, objects, request.Name != ""), live.IndexClusters(view)
	for _, object := range objects {
		bundles := bundlesOf[live.RefOf(object)]
		item, err := ReadItem(view, object, bundles)
		item.require(request, object)
		var errGroups error
		if request.Name != "" {
			item.Groups, errGroups = readGroups(view, object, item)
		}
		if err = cmp.Or(err, errGroups); apierrors.IsForbidden(err) {
			skipped = append(skipped, err)
		} else if err != nil {
			return nil, err
		}
		item.addRunning(bundles, clusters)
		report.Items = append(report.Items, item)
	}
	for _, err := range skipped {
		report.Warnings = append(report.Warnings, err.Error())
	}
	slices.SortStableFunc(report.Items, func(a, b Item) int { return strings.Compare(a.Namespace, b.Namespace) })
	return report, nil
}

// watched lists what the report is made from. A change of a Rotation's source soon shows in its status.
func (r *Report) watched() []live.Query {
	kinds, namespace := live.Declaring(), r.request.Namespace
	if r.request.Name == "" || slices.ContainsFunc(r.Items, func(item Item) bool { return item.Kind == "Rotation" }) {
		kinds = append(kinds, live.KindFor[drover.Rotation]())
	}
	if slices.ContainsFunc(r.Items, func(item Item) bool { return item.Kind == "Notifier" }) {
		kinds = append(kinds, live.KindFor[drover.Notifier]())
	}
	var queries []live.Query
	for _, kind := range kinds {
		queries = append(queries, live.Query{Kind: kind, Namespace: namespace})
	}
	if r.request.Name != "" && namespace != "" {
		selector := fleet.LabelBundleNamespace + "=" + namespace
		queries = append(queries, live.Query{Kind: live.KindFor[fleet.BundleDeployment](), Labels: selector})
	}
	return queries
}

// Awaited returns the items that a wait is for. A Notifier is one only by name, since its receiver holds up no release.
func (r *Report) Awaited() []Item {
	return slices.DeleteFunc(slices.Clone(r.Items), func(item Item) bool {
		return item.Kind == "Notifier" && r.request.Name == ""
	})
}

// Unready says which object is not Ready and why, and is nil if all are. What a stopped server left does not count.
func (r *Report) Unready() error {
	unready := slices.DeleteFunc(r.Awaited(), func(item Item) bool { return item.Ready })
	if r.NoServer != nil && r.NoServer.Stopped {
		return errors.New(r.NoServer.Message)
	}
	if len(unready) == 0 {
		return nil
	}
	if len(unready) > 1 {
		return fmt.Errorf("%d objects are not Ready; %w", len(unready), unready[0].err())
	}
	return unready[0].err()
}

// Failure says why there is no use in waiting, and is nil while there is.
func (r *Report) Failure() error {
	for _, item := range r.Items {
		if item.final {
			return item.err()
		}
	}
	return nil
}

func (item Item) err() error {
	cause := console.Clean(cmp.Or(item.Message, "no cause is given yet"))
	return fmt.Errorf("%s is %s (%s): %s", item.Ref, item.markedState(), item.Deployments, cause)
}

// Print shows a table, or a tree for each object that was asked for by name.
func (r *Report) Print(p *console.Printer) {
	if r.request.Name != "" {
		for i, item := range r.Items {
			if i > 0 {
				p.Blank()
			}
			p.Tree(item.tree())
		}
		return
	}
	if len(r.Items) == 0 {
		return
	}
	heading := []string{"NAMESPACE", "KIND", "NAME", "READY", "STATE", "VERSION", "MESSAGE"}
	rows := []console.Row{{Colour: console.Bold, Cells: heading}}
	for _, item := range r.Items {
		version, message := cmp.Or(item.Version, "-"), status.Clip(item.Message, 400)
		rows = append(rows, console.Row{
			Colour: item.colour(),
			Cells: []string{
				item.Namespace, item.Kind, item.Name, item.Deployments, item.markedState(), version, message,
			},
		})
	}
	for i := 0; i < len(rows) && r.request.Namespace != ""; i++ {
		rows[i].Cells = rows[i].Cells[1:]
	}
	p.Table("", rows)
}

func (item Item) colour() console.Colour {
	return colourOf(item.Ready && len(item.Marks) == 0, item.Failed)
}

func colourOf(ready, failed bool) console.Colour {
	switch {
	case ready:
		return console.Green
	case failed:
		return console.Red
	}
	return console.Yellow
}

func (item Item) tree() console.Node {
	root := console.Node{Colour: item.colour()}
	root.Text = fmt.Sprintf("%s: %s, %s", item.Ref, item.markedState(), item.Deployments)
	if item.Version != "" {
		root.Text += ", at " + item.Version
	}
	if item.ConfigGeneration != 0 {
		root.Text += fmt.Sprintf(", with generation %d of its HelmChartConfig", item.ConfigGeneration)
	}
	shown := item.Message == "" || slices.ContainsFunc(item.Groups, func(g Group) bool {
		return g.Message != "" && strings.Contains(item.Message, g.Message[:min(len(g.Message), 100)])
	})
	for _, note := range item.Notes {
		root.Add(console.Yellow, "%s: %s", note.Type, note.Message)
		shown = shown || note.Message == item.Message
	}
	if !shown {
		root.Add(root.Colour, "%s", item.Message)
	}
	for _, mark := range item.Marks {
		if len(mark.Clusters) > 0 {
			root.Add(console.Yellow, "%s: %s", mark.Text, console.Clusters(mark.Clusters, item.Namespace, 20))
		}
	}
	if item.Rotation != nil {
		root.Children = append(root.Children, item.Rotation.tree()...)
	}
	for i, group := range item.Groups {
		parent := &root
		if item.Kind == "GitRepo" {
			if i == 0 || item.Groups[i-1].Bundle != group.Bundle {
				root.Add(console.Bold, "Bundle %s", group.Bundle)
			}
			parent = &root.Children[len(root.Children)-1]
		}
		parent.Children = append(parent.Children, group.tree(item.Namespace))
	}
	return root
}

func (g Group) tree(namespace string) console.Node {
	const few = 20
	where := "this cluster"
	if len(g.Clusters) > 0 {
		where = console.Count(len(g.Clusters), "cluster") + ": " + console.Clusters(g.Clusters, namespace, few)
	}
	node := console.Node{Colour: colourOf(g.State == string(fleet.Ready), g.Failed), Text: g.State + " on " + where}
	if g.Message != "" {
		node.Add(node.Colour, "%s", g.Message)
	}
	for _, release := range g.Releases[:min(len(g.Releases), few)] {
		if first, last := release.Revisions[0], release.Revisions[len(release.Revisions)-1]; first == last {
			node.Add(console.Plain, "release %s, revision %d", release.Name, first)
		} else {
			node.Add(console.Plain, "release %s, revisions %d to %d", release.Name, first, last)
		}
	}
	if len(g.Releases) > few {
		node.Add(console.Plain, "and %d more releases", len(g.Releases)-few)
	}
	for _, held := range g.Copies {
		node.Add(console.Plain, "copy %s", held)
	}
	return node
}

// minInterval keeps a rollout to a thousand clusters from causing a thousand readings.
const minInterval = 200 * time.Millisecond

// Follow calls show with first, and again each time the report changes, until
// show returns true or ctx ends. A failed reading goes to warn and is tried again,
// since a rollout can outlast a restart of the API server. It returns the last report.
func Follow(
	ctx context.Context, client *live.Client, first *Report, show func(*Report) (done bool), warn func(error),
) (*Report, error) {
	last := first
	if show(last) {
		return last, nil
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changed := client.Changes(ctx, first.watched()...)
	// An object deleted before its watch opened sends no event.
	// Neither does a server that starts, so while there is none the readings come sooner.
	tick := time.NewTicker(10 * time.Second)
	defer tick.Stop()
	warned := ""
	for {
		if last.NoServer != nil && last.NoServer.Stopped {
			tick.Reset(time.Second)
		} else {
			tick.Reset(10 * time.Second)
		}
		select {
		case <-ctx.Done():
			return last, ctx.Err()
		case <-changed:
		case <-tick.C:
		}
		started := time.Now()
		report, err := Read(live.NewView(ctx, client), first.request)
		switch {
		case ctx.Err() != nil:
		case errors.As(err, new(*live.NotFoundError)):
			return last, err
		case err != nil:
			if err.Error() != warned {
				warned = err.Error()
				warn(err)
			}
		case !reflect.DeepEqual(report, last):
			report.noteSuperseded(last)
			if last, warned = report, ""; show(last) {
				return last, nil
			}
		}
		work.Sleep(ctx, max(minInterval, time.Since(started)))
	}
}
