package preview

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
)

// exampleName is the name of a cluster that is described by labels alone.
const exampleName = "example"

type ClusterChoice struct {
	// Name picks a Cluster. Without it, one is made up.
	Name   string
	Labels map[string]string
	// Groups are ClusterGroups that the cluster counts as a member of.
	Groups []string
	// KubeVersion is what charts are told that they run on.
	KubeVersion string
}

func (c ClusterChoice) given() bool { return c.Name != "" || len(c.Labels)+len(c.Groups) > 0 }

// Manifests is the report of "drover render". As JSON or YAML it is a List.
type Manifests struct {
	APIVersion string        `json:"apiVersion"`
	Kind       string        `json:"kind"`
	Items      []values.Tree `json:"items"`
	// Notes are for the user, and not part of the manifests.
	Notes []string `json:"-"`
	// Copies describe those that are more than a plain copy of a source. The text has them as comments.
	Copies []string `json:"-"`

	sections []section
}

type section struct {
	heading string
	objects []manifest.Object
	// comments go above the objects with their index.
	comments map[int]string
}

// Render renders what the objects and the build, which may be nil, give one cluster.
func Render(p *Previewer, objects []metav1.Object, build *Build, choice ClusterChoice) (*Manifests, error) {
	m := &Manifests{APIVersion: "v1", Kind: "List", Items: []values.Tree{}}
	if build != nil {
		for _, bundle := range build.Bundles {
			objects = append(objects, bundle)
		}
	}
	var charts []live.Ref
	for i := 0; i < len(objects); i++ {
		var bundle *Bundle
		var err error
		switch o := objects[i].(type) {
		case *fleet.HelmOp:
			bundle, err = p.HelmOp(o)
		case *fleet.Bundle:
			bundle, err = p.Bundle(o)
		case *fleet.GitRepo:
			if build != nil && build.Name == o.Name {
				continue
			}
			var fetched *Build
			if fetched, err = p.GitRepo(o); err == nil {
				m.Notes = append(m.Notes, fetched.Warnings...)
				for _, b := range fetched.Bundles {
					objects = append(objects, b)
				}
			}
		case *helmv1.HelmChart, *helmv1.HelmChartConfig:
			ref := live.Ref{Kind: "HelmChart", Namespace: o.GetNamespace(), Name: o.GetName()}
			if !slices.Contains(charts, ref) {
				charts, err = append(charts, ref), m.addHelmChart(p, ref, choice)
			}
		}
		if bundle != nil {
			err = m.addBundle(p.View, bundle, choice)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", live.RefOf(objects[i]), err)
		}
	}
	if len(m.sections) == 0 {
		return nil, errors.New(cmp.Or(strings.Join(m.Notes, "\n"),
			"nothing to render: the files hold no HelmOp, HelmChart, GitRepo or Bundle"))
	}
	return m, nil
}

func (m *Manifests) addHelmChart(p *Previewer, ref live.Ref, choice ClusterChoice) error {
	chart, err := live.Get[helmv1.HelmChart](p.View, ref.Namespace, ref.Name)
	if chart == nil {
		return cmp.Or(err, errors.New("there is no HelmChart of this name and namespace: add its file with another -f"))
	}
	r, err := p.HelmChart(chart)
	if err != nil {
		return err
	}
	return m.add(p, ref, "", r, choice.KubeVersion)
}

func (m *Manifests) addBundle(view *live.View, b *Bundle, choice ClusterChoice) error {
	cluster, err := choice.cluster(view, b)
	if err != nil {
		return err
	}
	d := b.Decide(cluster)
	if d.Err == nil && !d.Deploy && !choice.given() {
		m.Notes = append(m.Notes, fmt.Sprintf(
			"%s: no target's options are applied; choose a cluster with --cluster or --cluster-label", b.Ref))
		d = b.decideTopLevel(cluster)
	}
	switch {
	case d.Err != nil && d.Deploy && choice.Name == "":
		return fmt.Errorf("%w; the cluster is a made-up one, and --cluster uses a real one", d.Err)
	case d.Err != nil:
		return d.Err
	case !d.Deploy:
		note := fmt.Sprintf("%s does not target this cluster: %s", b.Ref, strings.Join(d.Why(), "; "))
		needsGroup := slices.ContainsFunc(d.Steps, func(s target.Step) bool { return !s.Matched() && s.Matcher.ClusterGroup != "" })
		if choice.Name == "" && needsGroup {
			note += "; give ClusterGroups with -f, or membership with --cluster-group"
		}
		m.Notes = append(m.Notes, note)
		return nil
	}
	return m.add(b.p, b.Ref, cluster.Name, d.Release, choice.KubeVersion)
}

// cluster finds or makes up the cluster, and the groups that it is said to be in.
func (c ClusterChoice) cluster(view *live.View, b *Bundle) (*fleet.Cluster, error) {
	cluster := &fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: exampleName}}
	groups := c.Groups
	if c.Name != "" {
		candidates, err := b.Candidates()
		if err != nil {
			return nil, err
		}
		if cluster, err = live.Cluster(candidates, c.Name); err != nil {
			return nil, fmt.Errorf("%w (the namespace is %s)", err, b.Namespace)
		}
		cluster = cluster.DeepCopy()
	} else if len(b.Spec.Targets) == 1 && b.Spec.Targets[0].ClusterGroup == "default" {
		// This is the target of an object that names none, and the files need not define it.
		if group, _ := live.Get[fleet.ClusterGroup](view, b.Namespace, "default"); group == nil {
			groups = append(slices.Clip(groups), "default")
		}
	}
	cluster.Labels = labels.Merge(cluster.Labels, c.Labels)
	for _, name := range groups {
		group, err := live.Get[fleet.ClusterGroup](view, cluster.Namespace, name)
		if err != nil {
			return nil, err
		}
		group = cmp.Or(group.DeepCopy(), &fleet.ClusterGroup{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: name}})
		group.Spec.Selector = &metav1.LabelSelector{}
		view.Put(group)
	}
	return cluster, nil
}

func (m *Manifests) add(p *Previewer, ref live.Ref, cluster string, r *Release, kubeVersion string) error {
	rendering, err := r.Render(p.View.Context(), kubeVersion)
	if err != nil {
		return err
	}
	heading := fmt.Sprintf("%s: release %s/%s from %s", ref, r.Namespace, r.Name, rendering.Chart)
	if cluster != "" && cluster != exampleName {
		heading += ", on cluster " + cluster
	}
	var objects []manifest.Object
	comments := map[int]string{}
	for _, c := range r.Copies {
		if c.Source == nil {
			m.Notes = append(m.Notes,
				fmt.Sprintf("%s: the copy of %s %s is left out: %v", ref, c.Kind, c.From.Name, cmp.Or(c.Err, c.Unread)))
			continue
		}
		if details := c.Details(usersOf(c, rendering.Objects)).Text(); len(details) > 0 || c.From.Name != c.Name {
			from := fmt.Sprintf("%s from %s", c.Ref, c.From.Whole())
			comments[len(objects)] = strings.Join(append([]string{from}, details...), "; ")
			m.Copies = append(m.Copies, comments[len(objects)])
		}
		objects = append(objects, c.Object())
	}
	objects = append(objects, rendering.Objects...)
	for _, object := range objects {
		m.Items = append(m.Items, object.Tree())
	}
	for _, note := range slices.Concat(rendering.Notes, rendering.Unknown) {
		m.Notes = append(m.Notes, ref.String()+": "+note)
	}
	m.sections = append(m.sections, section{heading: heading, objects: objects, comments: comments})
	return nil
}

// Print writes a stream of YAML documents.
func (m *Manifests) Print(p *console.Printer) {
	for _, s := range m.sections {
		if len(s.objects) == 0 {
			p.Line(console.Cyan, "# %s: no objects", s.heading)
		}
		for i, object := range s.objects {
			p.Raw("---\n")
			if i == 0 {
				p.Line(console.Cyan, "# %s", s.heading)
			}
			if comment := s.comments[i]; comment != "" {
				p.Line(console.Cyan, "# %s", comment)
			}
			p.Raw(object.YAML())
		}
	}
}
