// Package explain is "drover explain": why a cluster gets what it gets, and what its
// deployment waits for.
package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/overview"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

type Report struct {
	overview.Item
	// Cases are the distinct answers, those of targeted clusters first.
	Cases []Case `json:"cases"`
	// Unread says what the user has no right to read, and what is missing for that.
	Unread []string `json:"unread,omitempty"`
}

// Case is the answer for the clusters that share it.
type Case struct {
	Bundle string `json:"bundle,omitempty"`
	// Clusters are namespace/name. A HelmChart has none.
	Clusters []string `json:"clusters,omitempty"`
	Targeted bool     `json:"targeted"`
	Targets  []Target `json:"targets,omitempty"`
	Release  string   `json:"release,omitempty"`
	Chart    string   `json:"chart,omitempty"`
	// Signature says whose signature the chart or the commit needs.
	Signature string `json:"signature,omitempty"`
	// Values are final. One that is null removes the chart's default.
	Values     []values.Origin `json:"values,omitempty"`
	Copies     []Copy          `json:"copies,omitempty"`
	State      string          `json:"state,omitempty"`
	WaitingFor []string        `json:"waitingFor,omitempty"`
	Unknown    []string        `json:"unknown,omitempty"`
	// Patches name what each is aimed at, in the order that they are applied.
	Patches []string `json:"patches,omitempty"`
	// Readiness holds the rules that replace built-in ones. Test says that the chart's tests have to pass too.
	Readiness []fleet.ReadinessRule `json:"readiness,omitempty"`
	Test      bool                  `json:"test,omitempty"`

	// droppedDefaults counts the values that DropDefaults has left out.
	droppedDefaults int
}

// Target is one entry that was tried.
type Target struct {
	Role    target.Role `json:"role"`
	Index   int         `json:"index"`
	Name    string      `json:"name,omitempty"`
	Matched bool        `json:"matched"`
	// Applied says that the entry's options are merged.
	Applied bool   `json:"applied"`
	Reason  string `json:"reason,omitempty"`
}

// Copy is one entry of downstreamResources.
type Copy struct {
	live.Ref
	Source live.Ref `json:"source"`
	preview.CopyDetails
	// Outdated says that the copy does not have the content that its Rotation rolls out.
	Outdated  bool   `json:"outdated,omitempty"`
	Delivered bool   `json:"delivered"`
	Problem   string `json:"problem,omitempty"`
	// AlsoHeldBy are the other releases on the cluster that keep the copy there.
	AlsoHeldBy []live.Ref `json:"alsoHeldBy,omitempty"`

	// deliveryUnknown says that Delivered and AlsoHeldBy tell nothing, since the deployments could not be read.
	deliveryUnknown bool
}

type explainer struct {
	*preview.Previewer
	report *Report
	// indexOf finds a Case by its content, and defaults a chart's values by its name.
	indexOf  map[string]int
	defaults map[string]chartDefaults
	// everywhere lists all deployments at once, which is cheaper than cluster by cluster.
	everywhere  bool
	byNamespace map[string][]*fleet.BundleDeployment
	// inSecrets holds the paths of the values that a chart puts into Secrets, by the chart and the values' keys.
	inSecrets map[string][][]string
	// noDeployments says that the user may not read them.
	noDeployments bool
}

type chartDefaults struct {
	values values.Tree
	err    error
}

// Object explains an object for one cluster, or for all that it may target.
func Object(p *preview.Previewer, object metav1.Object, cluster string) (*Report, error) {
	bundles, err := p.View.Bundles(object)
	if err != nil {
		return nil, err
	}
	item, err := overview.ReadItem(p.View, object, bundles)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	e := explainer{
		Previewer: p, report: &Report{Item: item, Cases: []Case{}},
		indexOf: map[string]int{}, defaults: map[string]chartDefaults{}, everywhere: cluster == "",
		inSecrets: map[string][][]string{},
	}
	if chart, isChart := object.(*helmv1.HelmChart); isChart {
		e.helmChart(chart)
		return e.report, nil
	}
	if op, isOp := object.(*fleet.HelmOp); isOp && len(bundles) == 0 {
		// It is new or refused, and its targets can be explained all the same.
		bundles = []*fleet.Bundle{target.BundleOf(op)}
	}
	for _, bundle := range bundles {
		if err := e.bundle(bundle, cluster); err != nil {
			return nil, err
		}
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(e.report.Cases, func(a, b Case) int { return rank[a.Targeted] - rank[b.Targeted] })
	return e.report, nil
}

func (e *explainer) helmChart(chart *helmv1.HelmChart) {
	c := Case{Targeted: true, State: e.report.State}
	r, err := e.RunningHelmChart(chart)
	if err == nil {
		e.release(&c, r)
	} else {
		// A chart that cannot be had leaves its values to be explained.
		in, _ := e.HelmChartInputs(chart)
		given, _ := in.Values()
		c.Values = values.Origins(given.Layers)
	}
	if e.unread("some of its values", err) != nil {
		c.WaitingFor = []string{err.Error()}
	} else if !e.report.Ready {
		c.WaitingFor = []string{e.report.Message}
	}
	e.report.Cases = []Case{c}
}

// unread notes what is missing for lack of a right, and returns any other error.
func (e *explainer) unread(what string, err error) error {
	if !live.IsUnread(err) {
		return err
	}
	e.report.Unread = status.AppendNew(e.report.Unread, fmt.Sprintf("%s: %v", what, err))
	return nil
}

func (e *explainer) bundle(stored *fleet.Bundle, only string) error {
	bundle, err := e.BundleAsReadable(stored)
	if err != nil {
		return e.unread("its inputs", fmt.Errorf("%s: %w", live.RefOf(stored), err))
	}
	clusters, err := bundle.Candidates()
	if live.IsUnread(err) && len(clusters) == 0 {
		return e.unread("its Clusters", err)
	}
	err = e.unread("the Clusters of other namespaces", err)
	if err == nil && only != "" {
		var cluster *fleet.Cluster
		cluster, err = live.Cluster(clusters, only)
		clusters = []*fleet.Cluster{cluster}
	}
	if err != nil {
		return err
	}
	deployments, err := e.View.Deployments(stored.Namespace, stored.Name)
	e.noDeployments = live.IsUnread(err)
	if err := e.unread("its deployments, so state is from the Bundle's status", err); err != nil {
		return err
	}
	for _, cluster := range clusters {
		id := cluster.Namespace + "/" + cluster.Name
		c, err := e.cluster(bundle, cluster, deployments[id])
		if err != nil {
			return err
		}
		key, _ := json.Marshal(c)
		if _, known := e.indexOf[string(key)]; !known {
			e.indexOf[string(key)], e.report.Cases = len(e.report.Cases), append(e.report.Cases, c)
		}
		shared := &e.report.Cases[e.indexOf[string(key)]]
		shared.Clusters = append(shared.Clusters, id)
	}
	return nil
}

func (e *explainer) cluster(bundle *preview.Bundle, cluster *fleet.Cluster, bd *fleet.BundleDeployment) (Case, error) {
	d := bundle.Decide(cluster)
	c := Case{Bundle: bundle.Name, Targeted: d.Deploy}
	for _, step := range d.Steps {
		t := Target{
			Role: step.Role, Index: step.Index, Name: step.Name,
			Matched: step.Matched(), Applied: slices.Contains(d.Applied, step), Reason: step.Why(cluster, d.Groups),
		}
		if step.Matched() && step.DoNotDeploy {
			t.Reason = "doNotDeploy leaves the cluster out"
		}
		c.Targets = append(c.Targets, t)
	}
	var onCluster []*fleet.BundleDeployment
	if d.Deploy && !e.noDeployments && len(d.Options.DownstreamResources)+len(bundle.Spec.DependsOn) > 0 {
		var err error
		if onCluster, err = e.deploymentsOn(cluster); err != nil {
			return c, err
		}
	}
	if d.Release != nil {
		if bundle.Spec.ValuesHash != "" && bundle.FromGit() {
			e.hideSecretData(d.Release)
		}
		e.release(&c, d.Release)
		for _, entry := range d.Release.Copies {
			restarts, err := e.Restarts(d.Release, entry, bd, "")
			described := describeCopy(entry, bd, onCluster)
			if described.CopyDetails = entry.Details(restarts); err != nil {
				described.Restart = false
				c.Unknown = append(c.Unknown,
					fmt.Sprintf("which workloads new content in %s restarts: %v", entry.Ref, err))
			}
			described.deliveryUnknown = e.noDeployments
			c.Copies = append(c.Copies, described)
		}
	} else if d.Deploy {
		c.Values = values.Origins(d.Layers)
	}
	if bundle.Unread != nil && d.Deploy {
		c.Unknown = append(c.Unknown, bundle.Unread.Error())
		c.Values = slices.DeleteFunc(c.Values, func(origin values.Origin) bool { return origin.Layer == DefaultsLayer })
	}
	if e.noDeployments {
		c.State, c.WaitingFor = reportedWaiting(bundle, d)
	} else if d.Deploy || bd != nil || d.Err != nil {
		c.State, c.WaitingFor = waiting(bundle, d, bd, onCluster)
	}
	return c, nil
}

// hideSecretData hides the values that are plain in Git and yet become a Secret's data.
func (e *explainer) hideSecretData(r *preview.Release) {
	// Clusters whose values have the same keys share one rendering.
	key := r.ChartID()
	for _, origin := range values.Origins(r.Layers) {
		key += "\n" + origin.Layer + origin.Path
	}
	if _, known := e.inSecrets[key]; !known {
		e.inSecrets[key] = r.PathsInSecrets(e.View.Context())
	}
	r.Layers = values.MarkSecret(r.Layers, e.inSecrets[key])
}

func (e *explainer) deploymentsOn(cluster *fleet.Cluster) ([]*fleet.BundleDeployment, error) {
	if cluster.Status.Namespace == "" {
		return nil, nil
	}
	if !e.everywhere {
		return live.List[fleet.BundleDeployment](e.View, cluster.Status.Namespace)
	}
	if e.byNamespace == nil {
		all, err := live.List[fleet.BundleDeployment](e.View, "")
		if err != nil {
			return nil, err
		}
		e.byNamespace = map[string][]*fleet.BundleDeployment{}
		for _, bd := range all {
			e.byNamespace[bd.Namespace] = append(e.byNamespace[bd.Namespace], bd)
		}
	}
	return e.byNamespace[cluster.Status.Namespace], nil
}

func (e *explainer) release(c *Case, r *preview.Release) {
	c.Release, c.Chart, c.Unknown = r.Namespace+"/"+r.Name, r.Chart, slices.Clip(r.Unknown)
	c.Patches = r.Patches()
	c.Readiness, c.Test = r.Readiness()
	c.Signature = r.Signature
	defaults, known := e.defaults[r.ChartID()]
	if !known {
		defaults.values, defaults.err = r.Defaults(e.View.Context())
		e.defaults[r.ChartID()] = defaults
	}
	if defaults.err != nil {
		c.Unknown = append(c.Unknown, fmt.Sprintf("the chart's defaults are left out: %v", defaults.err))
	}
	c.Values = values.OriginsOver(values.Layer{Name: DefaultsLayer, Values: defaults.values}, r.Layers)
}

func describeCopy(entry preview.Copy, bd *fleet.BundleDeployment, onCluster []*fleet.BundleDeployment) Copy {
	c := Copy{Ref: entry.Ref, Source: entry.SourceRef()}
	if entry.Rotation != nil && bd != nil {
		c.Outdated, c.Problem = progress(entry, bd)
	}
	if entry.Err != nil {
		c.Problem = entry.Err.Error()
	}
	isThis := func(held preview.Copy) bool { return held.Ref == c.Ref }
	for _, other := range onCluster {
		switch {
		case !slices.ContainsFunc(preview.DeliveredCopies(other), isThis):
		case bd != nil && other.Name == bd.Name:
			// DeliveredCopies goes by the spec until a deployer has reported. Only one of Fleet's has applied by then.
			c.Delivered = bd.Status.ObservedGeneration != 0 || bd.Status.AppliedDeploymentID != ""
		default:
			c.AlsoHeldBy = append(c.AlsoHeldBy, ownerOf(other))
		}
	}
	return c
}

// progress returns what a deployer has reported to a copy's Rotation.
func progress(c preview.Copy, bd *fleet.BundleDeployment) (outdated bool, problem string) {
	for _, held := range bd.Status.Copies {
		if (live.Ref{Kind: held.Kind, Namespace: held.Namespace, Name: held.Name}) == c.Ref {
			rotating := c.Rotation.Status.Version != "" && c.Rotation.Status.Phase != drover.Complete
			return rotating && held.Version != c.Rotation.Status.Version, cmp.Or(held.Failure, held.Waiting)
		}
	}
	return false, ""
}

// ownerOf returns a deployment's HelmOp, or else its Bundle.
func ownerOf(bd *fleet.BundleDeployment) live.Ref {
	namespace := bd.Labels[fleet.LabelBundleNamespace]
	if name := bd.Labels[fleet.LabelHelmOp]; name != "" {
		return live.Ref{Kind: "HelmOp", Namespace: namespace, Name: name}
	}
	return live.Ref{Kind: "Bundle", Namespace: namespace, Name: bd.Labels[fleet.LabelBundleName]}
}
