package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/kinds"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/staging"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// Release is one cluster's release, before it is rendered.
type Release struct {
	Name, Namespace string
	// Chart describes the chart and its version.
	Chart string
	// Settings are the options, without values or credentials, as JSON.
	Settings []byte
	Layers   []values.Layer
	Copies   []Copy
	Rules    manifest.Rules
	// DeleteNamespace says that a removal takes the namespace along.
	DeleteNamespace bool
	// Unknown lists the inputs that only the downstream cluster has.
	Unknown []string

	desired release.Desired
	// tracked changes when the server upgrades for the values.
	tracked values.Tree
	// resolved is the version to load, where the chart's ID holds only a constraint.
	resolved string
	// unversioned names a chart whose version is known only once it is loaded.
	unversioned string
}

// Copy is one entry of downstreamResources.
type Copy struct {
	// Ref is the copy's, downstream.
	kinds.Ref
	// From is the source's namespace.
	From string
	// Source has the copy's content. After an error it is what the server has staged
	// for the cluster and goes on with, or nil.
	Source metav1.Object
	Err    error

	inbox string
}

// Key is equal for releases that render alike.
func (r *Release) Key() string {
	if r == nil {
		return ""
	}
	inputs, _ := json.Marshal(r.desired.Inputs)
	secret, _ := json.Marshal(values.SecretPart(r.Layers))
	return naming.Hash(r.Namespace, r.Name, r.resolved, string(inputs), string(secret), strconv.FormatBool(r.desired.SkipSchemaValidation))
}

// Revision is equal for releases between which Helm does not run.
func (r *Release) Revision() string {
	if r == nil {
		return ""
	}
	inputs := r.desired.Inputs
	inputs.Values = r.tracked
	data, _ := json.Marshal(inputs)
	return naming.Hash(r.Namespace, r.Name, string(data))
}

// Reveal stops hiding the values that next sets alike in the open.
func (r *Release) Reveal(next *Release) {
	// The values of a HelmOp are in the open, but for random ones that have the seed of Drover's first release.
	if r == nil || next == nil || !r.Layers[0].Secret && !slices.ContainsFunc(next.Layers, target.IsRandom) {
		return
	}
	open := values.Flatten(slices.DeleteFunc(slices.Clone(next.Layers), func(layer values.Layer) bool { return layer.Secret }))
	stored := r.Layers[0].Values
	r.Layers = slices.Concat([]values.Layer{{Values: stored}, {Values: values.Changes(open, stored), Secret: true}}, r.Layers[1:])
}

// deployed is what a Bundle gives one cluster, or what a BundleDeployment holds.
type deployed struct {
	namespace, bundle, deployment string
	// inbox is the cluster namespace.
	inbox   string
	meta    metav1.ObjectMeta
	options fleet.BundleDeploymentOptions
	layers  []values.Layer
	unknown []string
	// download is nil where the chart is made from resources.
	download *fleet.BundleHelmOptions
	// content is a digest of what resources returns.
	content   string
	resources func() ([]fleet.BundleResource, error)
}

func (p *Previewer) fleetRelease(d deployed) (*Release, error) {
	options := d.options
	helm := *cmp.Or(options.Helm, &fleet.HelmOptions{})
	helm.Values, options.Helm = nil, &helm
	desired := deployer.Describe(d.deployment, options, "")
	desired.CRDs = release.CRDPolicyOf(d.meta.Annotations)
	// The marks of ownership are on every object and never change, so they are not shown.
	desired.ObjectLabels, desired.ObjectAnnotations = nil, nil
	r := &Release{
		Name: desired.Name, Namespace: desired.Namespace, desired: desired, Unknown: slices.Clip(d.unknown),
		Layers: slices.Clip(d.layers), DeleteNamespace: options.DeleteNamespace && !options.KeepResources,
		Rules: manifest.Rules{
			Keep: options.KeepResources, DeleteCRDs: options.DeleteCRDResources,
			Recreate: helm.Force || d.meta.Annotations[fleet.AnnotationRecreate] == "true",
		},
	}
	for _, entry := range options.DownstreamResources {
		if c := p.Copy(Copy{Ref: kinds.Ref{Kind: entry.Kind, Namespace: r.Namespace, Name: entry.Name}, From: d.namespace, inbox: d.inbox}); !slices.ContainsFunc(r.Copies, func(have Copy) bool { return have.Ref == c.Ref }) {
			r.Copies = append(r.Copies, c)
		}
	}
	for _, from := range helm.ValuesFrom {
		if err := cmp.Or(r.addValuesFrom("ConfigMap", from.ConfigMapKeyRef), r.addValuesFrom("Secret", from.SecretKeyRef)); err != nil {
			return nil, err
		}
	}
	r.tracked = values.Flatten(r.Layers)
	r.desired.Values = r.tracked
	if err := p.setChart(r, d); err != nil {
		return nil, err
	}
	if d.download != nil {
		// Chart says it, and without any login that a URL holds.
		helm.Repo, helm.Chart, helm.Version = "", "", ""
	} else {
		helm.Repo, helm.Chart = withoutLogin(helm.Repo), withoutLogin(helm.Chart)
	}
	var err error
	r.Settings, err = json.Marshal(options)
	return r, err
}

func withoutLogin(address string) string {
	address, _, _ = strings.Cut(address, "?")
	if scheme, rest, isURL := strings.Cut(address, "://"); isURL {
		return scheme + "://" + rest[strings.LastIndex(rest, "@")+1:]
	}
	return address
}

func (p *Previewer) setChart(r *Release, d deployed) error {
	use := target.ChartOf(&d.options)
	if d.download == nil {
		style, _ := json.Marshal([]any{use, d.options.Kustomize, d.options.YAML})
		r.Chart, r.desired.ChartID = "the Bundle's files", naming.Hash(d.bundle, d.content, string(style))
		r.desired.Load = func(ctx context.Context) (release.Chart, error) {
			resources, err := d.resources()
			if err != nil {
				return release.Chart{}, err
			}
			rendering, err := bundledir.Load(ctx, d.bundle, d.meta.Labels[fleet.LabelCommit], resources, d.options)
			return release.Chart{Chart: rendering.Chart, PostRender: rendering.PostRender, PostRenderHooks: rendering.PostRenderHooks}, err
		}
		return nil
	}
	ref, err := chartref.FleetRef(use.Repo, use.Chart, use.Version)
	r.Chart, r.desired.ChartID = ref.String(), naming.Hash(strings.TrimRight(use.Repo, "/"), use.Chart, use.Version)
	r.desired.Load = func(ctx context.Context) (release.Chart, error) {
		access, err := p.access(d.namespace, d.download)
		if err != nil {
			return release.Chart{}, err
		}
		rules, err := p.rules(d.namespace)
		if err != nil {
			return release.Chart{}, err
		}
		access.Addresses = source.ChartRule(rules.ChartRepoPatterns(), ref)
		chart, err := p.charts.Load(ctx, ref, access)
		if err != nil && p.offline() && d.download.SecretName != "" {
			err = fmt.Errorf("%w; without a cluster, Secret %s is used only if -f gives it", err, d.download.SecretName)
		}
		return release.Chart{Chart: chart}, err
	}
	return err
}

// Copy returns c with its source as this Previewer sees it. A missing source gives
// a fault.Waiting, and a refused one a fault.Permanent.
func (p *Previewer) Copy(c Copy) Copy {
	var copyable bool
	if c.Kind, copyable = staging.Kind(c.Kind); !copyable {
		c.Err = fault.Permanent("downstreamResources lists %q of kind %q: only Secrets and ConfigMaps can be copied", c.Name, c.Kind)
		return c
	}
	kind, _ := kinds.Named(c.Kind)
	c.Source, c.Err = p.View.Object(kind, c.From, c.Name)
	switch secret, isSecret := c.Source.(*corev1.Secret); {
	case c.Err != nil:
		return c
	case isSecret:
		c.Err = clients.Refusal(secret, p.isKubeconfig(secret))
	case c.Source == nil && p.offline():
		c.Err = fault.Waiting("%s %q is not among the files", c.Kind, c.Name)
	case c.Source == nil:
		c.Err = fault.Waiting("%s %q not found in namespace %q: create it there", c.Kind, c.Name, c.From)
	}
	if c.Err != nil {
		c.Source = nil
		// One that cannot be read counts as not staged, and Err says that something is amiss.
		staged, _ := p.Base.Object(kind, c.inbox, naming.StagedCopy(c.Kind, c.From, c.Name))
		if staged, found := staged.(applyset.Object); found {
			c.Source = staging.Delivered(staged, c.From, c.Name)
		}
	}
	return c
}

func (p *Previewer) isKubeconfig(secret *corev1.Secret) bool {
	if secret.Data["value"] == nil {
		return false
	}
	clusters, _ := live.List[fleet.Cluster](p.View, secret.Namespace)
	return slices.ContainsFunc(clusters, func(c *fleet.Cluster) bool { return c.Spec.KubeConfigSecret == secret.Name })
}

// addValuesFrom can read only what is copied from the management cluster.
func (r *Release) addValuesFrom(kind string, ref *fleet.KeyReference) error {
	if ref == nil {
		return nil
	}
	key := cmp.Or(ref.Key, "values.yaml")
	layer := values.Layer{Name: fmt.Sprintf("valuesFrom (%s %s, key %s)", kind, ref.Name, key), Secret: kind == "Secret"}
	i := slices.IndexFunc(r.Copies, func(c Copy) bool { return c.Kind == kind && c.Name == ref.Name })
	if i < 0 || r.Copies[i].Source == nil {
		r.Unknown = append(r.Unknown, fmt.Sprintf("valuesFrom reads %s %s/%s (key %s) on the downstream cluster; its values are left out here", kind, cmp.Or(ref.Namespace, r.Namespace), ref.Name, key))
		return nil
	}
	var data []byte
	var found bool
	switch object := r.Copies[i].Source.(type) {
	case *corev1.Secret:
		data, found = object.Data[key]
	case *corev1.ConfigMap:
		if data, found = object.BinaryData[key]; !found {
			_, found = object.Data[key]
			data = []byte(object.Data[key])
		}
	}
	if !found {
		return fmt.Errorf("valuesFrom: %s %s has no key %q: add it, or set key", kind, ref.Name, key)
	}
	var err error
	layer.Values, err = values.Parse(layer.Name, data)
	r.Layers = append(r.Layers, layer)
	return err
}

// ChartID is equal for releases of the same chart.
func (r *Release) ChartID() string { return r.desired.ChartID }
