package preview

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rotation"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
)

// Copy is one entry of downstreamResources, on one cluster.
type Copy struct {
	// Ref is the copy's, downstream.
	live.Ref
	From desired.CopySource
	// Source has the copy's content. After an error, and while a Rotation is under way, it is what
	// the server has staged for the cluster. It is nil after an error if nothing is staged.
	Source metav1.Object
	Err    error
	// Unread is why the user cannot know the source. Source and Err are then nil.
	Unread error
	// Rotation is the one that acts on the source, or nil. Wave is an index into its rotation.WaveNames.
	Rotation *drover.Rotation
	Wave     int
	// Rotating says that the user's files give the source new content, which the Rotation rolls out.
	Rotating bool

	clusterNamespace string
	// annotated says that the release asks for restarts.
	annotated bool
}

// listedCopies returns the copies of a deployment's spec, without their content.
func listedCopies(bd *fleet.BundleDeployment) (listed []Copy) {
	for _, entry := range bd.Spec.Options.DownstreamResources {
		from := desired.SourceOfEntry(bd.Labels[fleet.LabelBundleNamespace], entry)
		ref := live.Ref{Kind: from.Kind, Namespace: bd.Spec.Options.ReleaseNamespace(), Name: entry.CopyName()}
		listed = append(listed, Copy{Ref: ref, From: from, clusterNamespace: bd.Namespace})
	}
	return listed
}

// DeliveredCopies returns the copies that a deployment has downstream, without their content.
func DeliveredCopies(bd *fleet.BundleDeployment) (delivered []Copy) {
	for _, held := range bd.Status.Copies {
		delivered = append(delivered, Copy{
			Ref:  live.Ref{Kind: held.Kind, Namespace: held.Namespace, Name: held.Name},
			From: desired.SourceOfHeld(bd.Labels[fleet.LabelBundleNamespace], held),
		})
	}
	if bd.Status.ObservedGeneration != 0 {
		return delivered
	}
	// Fleet's agents, and a deployer that has not reported yet, leave only the spec to go by.
	return append(delivered, listedCopies(bd)...)
}

// ReadCopy returns c with its source and Rotation as this Previewer sees them. Its Err is that of CopySource.Read.
func (p *Previewer) ReadCopy(c Copy) Copy {
	c.Source, c.Err = c.From.Read(p.View.Reader())
	if c.Unread = nil; live.IsUnread(c.Err) {
		c.Source, c.Err, c.Unread = nil, nil, c.Err
	}
	if _, copyable := desired.CopyKind(c.Kind); !copyable {
		return c
	}
	kind, _ := live.KindNamed(c.Kind)
	if fault.IsWaiting(c.Err) && p.View.Offline() {
		if source, _ := p.View.Object(kind, c.From.Namespace, c.From.Name); source == nil {
			c.Err = fault.Waiting("%s %q is not among the files", c.Kind, c.From.Name)
		}
	}
	rotations, err := p.View.Rotations(c.From.Namespace)
	if err != nil {
		c.Source, c.Err = nil, err
		return c
	}
	c.Rotation = rotation.Acting(rotations, drover.RotationSource{Kind: c.Kind, Name: c.From.Name})
	c.Rotating = c.Rotation != nil && p.ChangesContent(c.SourceRef())
	underWay := c.Rotation != nil && c.Rotation.Status.Phase != "" && c.Rotation.Status.Phase != drover.Complete
	if fault.IsWaiting(c.Err) || fault.IsPermanent(c.Err) || c.Err == nil && underWay && !c.Rotating {
		// One that cannot be read counts as not staged.
		staged, _ := p.Base.Object(kind, c.clusterNamespace, c.From.StagedName())
		if staged, found := staged.(desired.Object); found {
			c.Source = desired.DeliveredCopy(staged, c.From.Namespace, c.From.Name)
		}
	}
	return c
}

// ChangesContent reports whether the user's files give a Secret or ConfigMap new content.
func (p *Previewer) ChangesContent(source live.Ref) bool {
	kind, _ := live.KindNamed(source.Kind)
	if _, copyable := desired.CopyKind(source.Kind); !copyable || p.View == p.Base {
		return false
	}
	// A source that cannot be read is reported for its copies.
	was, _ := p.Base.Object(kind, source.Namespace, source.Name)
	now, _ := p.View.Object(kind, source.Namespace, source.Name)
	if was == nil || now == nil {
		return now != nil
	}
	before, after := desired.SameContent(was.(desired.Object)), desired.SameContent(now.(desired.Object))
	return !equality.Semantic.DeepEqual(before, after)
}

// SourceRef names the Secret or ConfigMap on the management cluster.
func (c Copy) SourceRef() live.Ref {
	return live.Ref{Kind: c.Kind, Namespace: c.From.Namespace, Name: c.From.Name}
}

// Renews reports whether c has other data than was, which is what restarts a workload.
func (c Copy) Renews(was Copy) bool {
	return c.Source != nil && was.Source != nil &&
		!equality.Semantic.DeepEqual(copies.Data(c.Source), copies.Data(was.Source))
}

// WaveName is empty for a copy without a Rotation.
func (c Copy) WaveName() string {
	if c.Rotation == nil {
		return ""
	}
	return rotation.WaveNames(&c.Rotation.Spec)[c.Wave]
}

func (c Copy) restarts() bool { return c.annotated || c.Rotation != nil && c.Rotation.Spec.Restart }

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

// workloads are those of one rendering.
type workloads struct {
	objects []manifest.Object
	err     error
}

// Restarts returns the workloads of a release that new content in one of its copies restarts.
// bd, which may be nil, has the names that are no secret.
func (p *Previewer) Restarts(r *Release, c Copy, bd *fleet.BundleDeployment, kubeVersion string) ([]live.Ref, error) {
	if !c.restarts() {
		return nil, nil
	}
	key := r.Key()
	found, known := p.workloads[key]
	if !known {
		var rendering *Rendering
		if rendering, found.err = r.Render(p.View.Context(), kubeVersion); found.err == nil {
			found.objects = slices.DeleteFunc(rendering.Objects, func(o manifest.Object) bool {
				return !o.IsWorkload()
			})
		}
		p.workloads[key] = found
	}
	return usersOf(c, manifest.Disclose(found.objects, manifest.Reported(bd))), found.err
}

// Users is Restarts for any copy: the workloads that use it, whether or not new content restarts them.
func (p *Previewer) Users(r *Release, c Copy, bd *fleet.BundleDeployment) ([]live.Ref, error) {
	c.annotated = true
	return p.Restarts(r, c, bd, "")
}

func usersOf(c Copy, objects []manifest.Object) (users []live.Ref) {
	for _, object := range objects {
		if c.restarts() && object.Uses(c.Ref) {
			users = append(users, object.Ref())
		}
	}
	return users
}

// CopyDetails are what sets a copy apart from a plain one.
type CopyDetails struct {
	// Keys are those that are copied. Empty means all.
	Keys     []string `json:"keys,omitempty"`
	Rotation string   `json:"rotation,omitempty"`
	Wave     string   `json:"wave,omitempty"`
	// Restart says that new content restarts the workloads that use the copy, which are Restarts.
	Restart  bool       `json:"restart,omitempty"`
	Restarts []live.Ref `json:"restarts,omitempty"`
}

// Details describes a copy, given the workloads that it restarts.
func (c Copy) Details(restarts []live.Ref) CopyDetails {
	details := CopyDetails{Keys: c.From.KeyList(), Wave: c.WaveName(), Restart: c.restarts(), Restarts: restarts}
	if c.Rotation != nil {
		details.Rotation = c.Rotation.Name
	}
	return details
}

func (d CopyDetails) Text() (phrases []string) {
	if len(d.Keys) > 0 {
		phrases = append(phrases, "only the keys "+strings.Join(d.Keys, ", "))
	}
	if d.Rotation != "" {
		phrases = append(phrases, fmt.Sprintf("in wave %s of Rotation %s", d.Wave, d.Rotation))
	}
	var names []string
	for _, workload := range d.Restarts {
		names = append(names, workload.String())
	}
	if len(names) > 0 {
		phrases = append(phrases, "new content restarts "+strings.Join(names, ", "))
	} else if d.Restart {
		phrases = append(phrases, "new content restarts nothing, since no workload of the release uses it")
	}
	return phrases
}
