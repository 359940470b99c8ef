package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

// ReleaseChanges are what a takeover would do to the objects of one release, on the clusters with the same result.
type ReleaseChanges struct {
	// Ref is the HelmOp, the Bundle or the HelmChart, which has no Clusters.
	live.Ref
	// Release is namespace/name.
	Release  string         `json:"release"`
	Clusters []string       `json:"clusters,omitempty"`
	Objects  []ObjectChange `json:"objects,omitempty"`
	// Unknown says why the list may be incomplete.
	Unknown []string `json:"unknown,omitempty"`
}

// ObjectChange is what would happen to one object. It has no diff, so it holds no value.
type ObjectChange struct {
	// Action is add, change, recreate, refuse, prune, or keep for an object that leaves the release and stays.
	Action string `json:"action"`
	live.Ref
}

// takeover is one Bundle as Fleet stored it, and as Drover would write it. Either can be nil.
type takeover struct {
	ref            live.Ref
	stored, wanted *preview.Bundle
}

type placedObject struct {
	cluster string
	live.Ref
}

// comparison is the outcome for one pair of releases, on whichever cluster.
type comparison struct {
	objects []ObjectChange
	unknown []string
	// holds are the objects of the new release.
	holds []live.Ref
}

// addTakeovers pairs an object's Bundles by name.
func addTakeovers(f *findings, stored, wanted map[string]*preview.Bundle) {
	for name, bundle := range wanted {
		if bundle != nil {
			f.takeovers = append(f.takeovers, takeover{ref: bundle.Ref, stored: stored[name], wanted: bundle})
		}
	}
	for name, bundle := range stored {
		if wanted[name] == nil {
			f.takeovers = append(f.takeovers, takeover{ref: bundle.Ref, stored: bundle})
		}
	}
}

// compareReleases runs after the downloads, and one Bundle at a time, so that few renderings are in memory at once.
func compareReleases(f *findings, p *preview.Previewer) {
	slices.SortFunc(f.takeovers, func(a, b takeover) int { return a.ref.Compare(b.ref) })
	holders := map[placedObject][]live.Ref{}
	for _, t := range f.takeovers {
		f.Changes = append(f.Changes, compareBundle(f, p, t, holders)...)
	}
	checkSharedObjects(f, holders)
	slices.SortFunc(f.helmCharts, func(a, b *helmv1.HelmChart) int { return live.RefOf(a).Compare(live.RefOf(b)) })
	for _, chart := range f.helmCharts {
		compareHelmChart(f, p, chart)
	}
}

func compareBundle(f *findings, p *preview.Previewer, t takeover, holders map[placedObject][]live.Ref) (all []ReleaseChanges) {
	deployments, err := p.View.Deployments(t.ref.Namespace, t.ref.Name)
	f.readFailed(err)
	maps.DeleteFunc(deployments, func(_ string, bd *fleet.BundleDeployment) bool {
		return bd.DeletionTimestamp != nil || bd.Spec.DeploymentID == ""
	})
	clusters, err := cmp.Or(t.wanted, t.stored).Candidates()
	f.readFailed(err)
	compared, failing := map[string]comparison{}, map[string][]string{}
	for _, cluster := range clusters {
		id := cluster.Namespace + "/" + cluster.Name
		bd := deployments[id]
		var after preview.Decision
		if t.wanted != nil {
			after = t.wanted.Decide(cluster)
		}
		var before *preview.Release
		switch {
		case after.Err != nil && t.stored != nil && t.stored.Decide(cluster).Err == nil:
			// An error that the stored Bundle has too is reported with that.
			failing[after.Err.Error()] = append(failing[after.Err.Error()], id)
			continue
		case after.Err != nil, bd == nil && after.Release == nil:
			continue
		case t.wanted != nil && !after.Deploy && len(removalAwaits(t.wanted.Bundle, after)) > 0:
			// The release stays, so nothing of it is pruned.
			continue
		case bd != nil && t.ref.Kind == "HelmOp" && bd.Spec.HelmChartOptions == nil:
			// The deployment names no chart, so only the objects in its status can be compared.
			before = after.Release
		case bd != nil:
			before = deployedBy(p, bd, t.stored, cluster, after.Release)
		}
		listed := manifest.Reported(bd)
		key := fmt.Sprint(before.Key(), after.Release.Key(), bd == nil, refsOf(listed))
		if _, done := compared[key]; !done {
			compared[key] = compareObjects(p.View.Context(), bd, before, after.Release, listed)
		}
		c := compared[key]
		for _, ref := range c.holds {
			holders[placedObject{id, ref}] = append(holders[placedObject{id, ref}], t.ref)
		}
		if len(c.objects)+len(c.unknown) == 0 {
			continue
		}
		release := releaseOf(bd, cmp.Or(after.Release, before))
		changes := ReleaseChanges{Ref: t.ref, Release: release, Objects: c.objects, Unknown: c.unknown}
		at := slices.IndexFunc(all, func(other ReleaseChanges) bool {
			return other.Release == changes.Release && slices.Equal(other.Objects, c.objects) &&
				slices.Equal(other.Unknown, c.unknown)
		})
		if at < 0 {
			at, all = len(all), append(all, changes)
		}
		all[at].Clusters = append(all[at].Clusters, id)
	}
	for failure, ids := range failing {
		f.Differences = append(f.Differences, Entry{Ref: t.ref, Message: fmt.Sprintf(
			"on %s: Drover reports an error, and changes nothing: %s", console.Clusters(ids, t.ref.Namespace, 10), failure)})
	}
	return all
}

func releaseOf(bd *fleet.BundleDeployment, r *preview.Release) string {
	if r != nil {
		return r.Namespace + "/" + r.Name
	}
	name, _, _ := strings.Cut(bd.Status.Release, ":")
	return cmp.Or(name, bd.Name)
}

// deployedBy returns the release that Fleet gave a cluster.
// Where the deployment's own inputs are gone, the stored Bundle stands in.
func deployedBy(
	p *preview.Previewer, bd *fleet.BundleDeployment, stored *preview.Bundle, cluster *fleet.Cluster, next *preview.Release,
) *preview.Release {
	running, err := p.Running(bd)
	if err == nil && hasContent(p.View, bd) {
		running.Reveal(next)
		return running
	}
	if stored == nil {
		return nil
	}
	return stored.Decide(cluster).Release
}

func refsOf(objects []manifest.Object) (refs []live.Ref) {
	for _, object := range objects {
		if !object.Hook {
			refs = append(refs, object.Ref())
		}
	}
	return refs
}

var errNoInputs = errors.New("its files or values are gone")

func compareObjects(
	ctx context.Context, bd *fleet.BundleDeployment, before, after *preview.Release, listed []manifest.Object,
) (c comparison) {
	same := before != nil && after != nil && before.Revision() == after.Revision()
	wanted := &preview.Rendering{}
	if after != nil {
		var err error
		if wanted, err = after.Render(ctx, ""); err != nil {
			// A chart that cannot be downloaded is among the sources that cannot be reached.
			if !same && bd != nil {
				c.unknown = []string{fmt.Sprintf("its objects cannot be compared, since it does not render here: %v", err)}
			}
			return c
		}
	}
	objects := manifest.Disclose(wanted.Objects, listed)
	// Charts share the definitions in their crds directories.
	c.holds = refsOf(slices.DeleteFunc(slices.Clone(objects), func(object manifest.Object) bool { return object.FromCRDs }))
	rules := cmp.Or(after, before, &preview.Release{}).Rules
	rules.Keep, rules.Uninstall = rules.Keep && after == nil, after == nil

	var changes []manifest.Change
	switch {
	case bd == nil:
		changes = manifest.Compare(nil, objects, rules)
	case !same:
		had, err := &preview.Rendering{}, errNoInputs
		if before != nil {
			had, err = before.Render(ctx, "")
		}
		if err == nil {
			changes = manifest.Compare(manifest.Disclose(had.Objects, listed), objects, rules)
		} else {
			c.unknown = []string{fmt.Sprintf(
				"objects are compared by name only, since what Fleet deployed cannot be rendered: %v", err)}
			changes = slices.DeleteFunc(manifest.Compare(listed, objects, rules), func(change manifest.Change) bool {
				return slices.Contains(refsOf(listed), change.Ref) && slices.Contains(refsOf(objects), change.Ref)
			})
		}
	}
	if len(wanted.Unknown) == 0 {
		changes = append(changes, unrendered(listed, objects, changes, rules)...)
	} else if len(changes) > 0 {
		c.unknown = append(c.unknown, wanted.Unknown...)
	}
	manifest.Sort(changes)
	c.objects = objectChanges(changes)
	return c
}

func objectChanges(changes []manifest.Change) (objects []ObjectChange) {
	for _, change := range changes {
		action := string(change.Action)
		if change.Action == manifest.Create {
			action = "add"
		}
		objects = append(objects, ObjectChange{Action: action, Ref: change.Ref})
	}
	return objects
}

// unrendered returns the removals of the objects that Fleet's agent reports, and that neither rendering has.
// It goes by kind and name, since only the cluster knows whether a custom kind has namespaces.
func unrendered(listed, wanted []manifest.Object, known []manifest.Change, rules manifest.Rules) []manifest.Change {
	accounted := map[[2]string]bool{}
	for _, object := range wanted {
		ref := object.Ref()
		if strings.Contains(ref.Name, manifest.Hidden) {
			return nil
		}
		accounted[[2]string{ref.Kind, ref.Name}] = true
	}
	for _, change := range known {
		accounted[[2]string{change.Kind, change.Name}] = true
	}
	return manifest.Compare(slices.DeleteFunc(slices.Clone(listed), func(object manifest.Object) bool {
		return accounted[[2]string{object.Ref().Kind, object.Ref().Name}]
	}), nil, rules)
}

// checkSharedObjects reports the objects that two releases hold on one cluster, which Fleet lets take turns.
func checkSharedObjects(f *findings, holders map[placedObject][]live.Ref) {
	type clash struct{ holder, other, object live.Ref }
	clusters := map[clash][]string{}
	for placed, refs := range holders {
		if strings.Contains(placed.Name, manifest.Hidden) {
			continue
		}
		for _, holder := range refs[1:] {
			if key := (clash{holder, refs[0], placed.Ref}); holder != refs[0] {
				clusters[key] = append(clusters[key], placed.cluster)
			}
		}
	}
	for c, ids := range clusters {
		slices.Sort(ids)
		f.Differences = append(f.Differences, Entry{Ref: c.holder, Message: fmt.Sprintf(
			"on %s: %s is also in %s. Fleet lets both write it under takeOwnership; Drover gives an object to one release, "+
				"and blocks the other: remove it from one of them first, with helm.sh/resource-policy: "+
				"keep on it so that Fleet leaves it",
			console.Clusters(ids, c.holder.Namespace, 10), c.object, c.other)})
	}
}

func (c ReleaseChanges) print(p *console.Printer) {
	var where string
	if len(c.Clusters) > 0 {
		where = " on " + console.Clusters(c.Clusters, c.Namespace, 10)
	}
	p.Line(console.Yellow, "  %s: release %s%s", c.Ref, c.Release, where)
	for _, object := range c.Objects {
		colour := console.Yellow
		if object.Action == string(manifest.Prune) {
			colour = console.Red
		}
		p.Line(colour, "    %s %s", object.Action, object.Ref)
	}
	for _, unknown := range c.Unknown {
		p.Line(console.Plain, "    not known: %s", unknown)
	}
}

// hasContent reports whether a deployment's chart can be had: it is downloaded, or its Content still exists.
func hasContent(view *live.View, bd *fleet.BundleDeployment) bool {
	if bd.Spec.HelmChartOptions != nil {
		return true
	}
	// One that cannot be read is of no more use than one that is gone.
	content, _ := live.Get[fleet.Content](view, "", desired.ContentOf(bd.Spec.DeploymentID))
	return content != nil
}
