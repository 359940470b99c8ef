package preview

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// Copy is one entry of downstreamResources.
type Copy struct {
	// Ref is the copy's, downstream.
	live.Ref
	// From is the source's namespace.
	From string
	// Source has the copy's content. After an error it is what the server has staged
	// for the cluster and goes on with, or nil.
	Source metav1.Object
	Err    error

	clusterNamespace string
}

// ReadCopy returns c with its source as this Previewer sees it. Its Err is that of desired.ReadCopySource.
func (p *Previewer) ReadCopy(c Copy) Copy {
	var copyable bool
	c.Source, c.Err = desired.ReadCopySource(p.View.Reader(), c.Kind, c.From, c.Name)
	if c.Kind, copyable = desired.CopyKind(c.Kind); !copyable {
		return c
	}
	if fault.IsWaiting(c.Err) && p.View.Offline() {
		c.Err = fault.Waiting("%s %q is not among the files", c.Kind, c.Name)
	}
	if fault.IsWaiting(c.Err) || fault.IsPermanent(c.Err) {
		// One that cannot be read counts as not staged, and Err already says that something is wrong.
		kind, _ := live.KindNamed(c.Kind)
		staged, _ := p.Base.Object(kind, c.clusterNamespace, naming.StagedCopy(c.Kind, c.From, c.Name))
		if staged, found := staged.(applyset.Object); found {
			c.Source = desired.DeliveredCopy(staged, c.From, c.Name)
		}
	}
	return c
}

// Object returns a copy as it arrives downstream: the source's content and type,
// and nothing of its metadata.
func (c Copy) Object() manifest.Object {
	tree := values.Tree{}
	if c.Source != nil {
		// Both kinds of source convert.
		tree, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(c.Source)
	}
	tree["apiVersion"], tree["kind"] = "v1", c.Kind
	tree["metadata"] = values.Tree{"name": c.Name, "namespace": c.Namespace}
	return manifest.New(tree, c.Namespace)
}

// DeliveredCopies returns the copies that a deployment has downstream.
func DeliveredCopies(bd *fleet.BundleDeployment) (refs []live.Ref) {
	for _, held := range bd.Status.Copies {
		refs = append(refs, live.Ref{Kind: held.Kind, Namespace: held.Namespace, Name: held.Name})
	}
	if bd.Status.ObservedGeneration != 0 {
		return refs
	}
	// Fleet's agents, and a deployer that has not reported yet, leave only the spec to go by.
	for _, entry := range bd.Spec.Options.DownstreamResources {
		if kind, known := live.KindNamed(entry.Kind); known {
			refs = append(refs, live.Ref{Kind: kind.Kind, Namespace: bd.Spec.Options.ReleaseNamespace(), Name: entry.Name})
		}
	}
	return refs
}
