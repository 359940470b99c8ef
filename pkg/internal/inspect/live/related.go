package live

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/source/keycheck"
)

// Declaring are the kinds with which a user declares a release.
func Declaring() []Kind {
	return []Kind{KindFor[fleet.HelmOp](), KindFor[fleet.GitRepo](), KindFor[helmv1.HelmChart](), KindFor[fleet.Bundle]()}
}

// standalone reports whether a Bundle was written by a user or by Rancher, and
// not for a HelmOp, a GitRepo or one of Fleet's agents. A GitRepo that may not be read is taken to exist.
func (v *View) standalone(bundle *fleet.Bundle) (bool, error) {
	if bundle.Labels[fleet.LabelHelmOp] != "" || IsFleetAgent(bundle) {
		return false, nil
	}
	// "drover apply" sets this label too, with no GitRepo behind it.
	repo, err := Get[fleet.GitRepo](v, bundle.Namespace, bundle.Labels[fleet.LabelRepo])
	if IsUnread(err) {
		return false, nil
	}
	return repo == nil, err
}

// IsFleetAgent reports whether a Bundle is one with which Fleet maintains an agent.
func IsFleetAgent(bundle *fleet.Bundle) bool { return status.IsFleetAgent(bundle.Name, bundle.Labels) }

// Declared returns the objects of the Declaring kinds in a namespace, or in all.
// A kind that the user may not list is left out, unless all are.
func (v *View) Declared(namespace string) (objects []metav1.Object, skipped []error, err error) {
	refused := 0
	for _, kind := range Declaring() {
		found, err := v.Objects(Query{Kind: kind, Namespace: namespace})
		if apierrors.IsForbidden(err) && refused < len(Declaring())-1 {
			if refused++; kind.Kind != "HelmChart" || !v.servesOnlyFleet() {
				skipped = append(skipped, err)
			}
		} else if err != nil {
			return nil, nil, err
		}
		for _, object := range found {
			if bundle, isBundle := object.(*fleet.Bundle); isBundle {
				if alone, err := v.standalone(bundle); err != nil {
					return nil, nil, err
				} else if !alone {
					continue
				}
			}
			objects = append(objects, object)
		}
	}
	return objects, skipped, nil
}

// servesOnlyFleet reports whether Drover runs without HelmCharts. Its roles for people then have no right to them.
func (v *View) servesOnlyFleet() bool {
	return v.NoServer(&fleet.Bundle{}) == nil && v.NoServer(&helmv1.HelmChart{}) != nil
}

// Rotations returns those of a namespace, or of all. A user who may not list them sees none.
func (v *View) Rotations(namespace string) ([]*drover.Rotation, error) {
	return ListIfAllowed[drover.Rotation](v, namespace)
}

// Listed is Declared, with the Rotations.
func (v *View) Listed(namespace string) (objects []metav1.Object, skipped []error, err error) {
	if objects, skipped, err = v.Declared(namespace); err != nil {
		return nil, nil, err
	}
	rotations, err := v.Rotations(namespace)
	for _, rotation := range rotations {
		objects = append(objects, rotation)
	}
	return objects, skipped, err
}

// SourceOf returns the Secret or ConfigMap that a Rotation rolls out.
func SourceOf(r *drover.Rotation) Ref {
	return Ref{Kind: r.Spec.Source.Kind, Namespace: r.Namespace, Name: r.Spec.Source.Name}
}

// NotFoundError says that no object has the name that a user gave.
type NotFoundError struct{ message string }

func (e *NotFoundError) Error() string { return e.message }

// Find returns the objects that KIND/NAME or a bare NAME stands for. An empty
// namespace searches all.
func (v *View) Find(namespace, argument string) ([]metav1.Object, error) {
	searched, name, err := parseName(argument)
	if err != nil {
		return nil, err
	}
	var found []metav1.Object
	var refused error
	for _, kind := range searched {
		// A bare name means a Bundle or a Notifier only if nothing before it has it.
		if (kind.Kind == "Bundle" || kind.Kind == "Notifier") && len(found) > 0 {
			continue
		}
		objects, err := v.named(kind, namespace, name)
		switch {
		case err != nil && !apierrors.IsForbidden(err):
			return nil, err
		case err != nil && (kind.Group != drover.GroupVersion.Group || len(searched) == 1):
			// A user who has no right on Drover's own kinds is told so only after asking for one.
			refused = err
		}
		found = append(found, objects...)
	}
	switch {
	case len(found) > 0:
		return found, nil
	case refused != nil:
		return nil, refused
	}
	what := "HelmOp, GitRepo, HelmChart or Bundle"
	if len(searched) == 1 {
		what = searched[0].Kind
	}
	where := "any namespace"
	if namespace != "" {
		where = "namespace " + namespace
	}
	return nil, &NotFoundError{fmt.Sprintf("%s %q not found in %s; %s", what, name, where, v.hint(searched, namespace, name))}
}

func parseName(argument string) ([]Kind, string, error) {
	word, name, qualified := strings.Cut(argument, "/")
	kinds := append(Declaring(), KindFor[drover.Rotation](), KindFor[drover.Notifier]())
	if !qualified {
		return kinds, argument, nil
	}
	kind, _ := KindNamed(word)
	if kind.Kind == "HelmChartConfig" {
		kind = KindFor[helmv1.HelmChart]()
	}
	if !slices.Contains(kinds, kind) || name == "" || strings.Contains(name, "/") {
		return nil, "", fmt.Errorf("%q is not KIND/NAME: the kind is helmop, gitrepo, helmchart, bundle, "+
			"rotation or notifier, and the namespace goes in -n", argument)
	}
	return []Kind{kind}, name, nil
}

func (v *View) named(kind Kind, namespace, name string) ([]metav1.Object, error) {
	if namespace == "" {
		objects, err := v.Objects(Query{Kind: kind})
		return slices.DeleteFunc(objects, func(o metav1.Object) bool { return o.GetName() != name }), err
	}
	object, err := v.Object(kind, namespace, name)
	if object == nil {
		return nil, err
	}
	return []metav1.Object{object}, nil
}

func (v *View) hint(searched []Kind, namespace, name string) string {
	var names []string
	for _, kind := range searched {
		objects, _ := v.Objects(Query{Kind: kind})
		for _, object := range objects {
			if object.GetName() == name {
				return fmt.Sprintf("there is one in %s: add -n %[1]s", object.GetNamespace())
			}
			if namespace == "" || object.GetNamespace() == namespace {
				names = append(names, object.GetName())
			}
		}
	}
	return keycheck.Hint(name, names, `"drover status -A" lists what there is`)
}

// Bundles returns the Bundles of a HelmOp or GitRepo. A Bundle gives itself.
func (v *View) Bundles(owner metav1.Object) ([]*fleet.Bundle, error) {
	switch owner := owner.(type) {
	case *fleet.Bundle:
		return []*fleet.Bundle{owner}, nil
	case *fleet.HelmOp:
		return List[fleet.Bundle](v, owner.Namespace, fleet.LabelHelmOp, owner.Name)
	case *fleet.GitRepo:
		return List[fleet.Bundle](v, owner.Namespace, fleet.LabelRepo, owner.Name)
	}
	return nil, nil
}

// Deployments returns the BundleDeployments of a Bundle, which need not exist, by namespace/name of their Cluster.
func (v *View) Deployments(namespace, bundle string) (map[string]*fleet.BundleDeployment, error) {
	found, err := List[fleet.BundleDeployment](v, "", fleet.LabelBundleNamespace, namespace, fleet.LabelBundleName, bundle)
	byCluster := map[string]*fleet.BundleDeployment{}
	for _, bd := range found {
		// One that is being deleted does not hide its successor under another name.
		if id := status.ClusterID(bd); byCluster[id] == nil || bd.DeletionTimestamp == nil {
			byCluster[id] = bd
		}
	}
	return byCluster, err
}

// Cluster finds a Cluster by NAME, NAMESPACE/NAME or Rancher's display name among
// those given.
func Cluster(clusters []*fleet.Cluster, name string) (*fleet.Cluster, error) {
	var names []string
	for _, c := range clusters {
		if name == c.Name || name == c.Namespace+"/"+c.Name {
			return c, nil
		}
		names = append(names, c.Name)
	}
	for _, c := range clusters {
		if name == c.Labels[fleet.LabelDisplayName] {
			return c, nil
		}
	}
	hint := keycheck.Hint(name, names, `"kubectl get clusters.fleet.cattle.io -A" lists them`)
	return nil, fmt.Errorf("no Cluster %q among those that this namespace can target; %s", name, hint)
}

// DependableFrom returns the Bundles that one of a namespace may depend on. A selector can match those
// of any namespace, so they are all, unless the user may list only that one.
func (v *View) DependableFrom(namespace string) ([]*fleet.Bundle, error) {
	bundles, err := List[fleet.Bundle](v, "")
	if IsUnread(err) {
		return List[fleet.Bundle](v, namespace)
	}
	return bundles, err
}
