package release

import (
	"cmp"
	"strings"

	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

// Driver is where Helm keeps a release's records.
type Driver string

// The drivers. The zero value is the usual one.
const (
	Secrets    Driver = ""
	ConfigMaps Driver = "configmap"
)

// Ref names a release.
type Ref struct {
	Namespace, Name string
	Driver          Driver
}

func (r Ref) String() string { return r.Namespace + "/" + r.Name }

func (r Ref) validate() error {
	if chartutil.ValidateReleaseName(r.Name) != nil {
		return fault.Permanent("%q cannot name a release: use at most 53 lower-case letters, digits, dashes and dots",
			r.Name)
	}
	if problems := validation.IsDNS1123Label(r.Namespace); len(problems) > 0 {
		return fault.Permanent("%q cannot name a namespace: %s", r.Namespace, strings.Join(problems, "; "))
	}
	return nil
}

func (r Ref) compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name),
		cmp.Compare(r.Driver, other.Driver))
}

// otherDriver is the release of the same name under the other driver. The marks on objects cannot tell the two apart.
func (r Ref) otherDriver() Ref {
	if r.Driver == Secrets {
		return Ref{Namespace: r.Namespace, Name: r.Name, Driver: ConfigMaps}
	}
	return Ref{Namespace: r.Namespace, Name: r.Name}
}

// Owner is the object that declares a release.
type Owner struct {
	// Scope tells installations, and incarnations of a Cluster, apart. Only releases of one's own scope are ever
	// removed.
	Scope                 string
	Kind, Namespace, Name string
}

func (o Owner) String() string { return o.Kind + " " + o.Namespace + "/" + o.Name }

// Marks are an Owner as the labels of a record hold it.
type Marks struct {
	Scope string `json:"scope,omitempty"`
	Owner string `json:"owner,omitempty"`
}

func (o Owner) Marks() Marks {
	return Marks{Scope: "v1-" + naming.Hash(o.Scope), Owner: kindPrefix(o.Kind) + naming.Hash(o.Namespace, o.Name)}
}

// inOtherScope reports whether the marks are those of the same owner in another installation or Cluster.
func (m Marks) inOtherScope(ours Marks) bool { return m.Owner == ours.Owner && m != ours }

// OfKind reports whether the marks are those of some owner of the given kind.
func (m Marks) OfKind(kind string) bool { return strings.HasPrefix(m.Owner, kindPrefix(kind)) }

func kindPrefix(kind string) string { return "v1-" + strings.ToLower(kind) + "-" }
