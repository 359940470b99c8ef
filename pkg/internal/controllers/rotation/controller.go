// Package rotation runs Rotations: it keeps each one's state and contents in Secrets beside its source, and reports.
//
// It writes no copy. The Cluster controller stages what those Secrets say, by way of a Gate.
package rotation

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rotation"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

const (
	workers = 4
	// restoreGrace is how long a rotation that was restored from a backup waits for the clusters that it had.
	restoreGrace = 5 * time.Minute
)

type rotations = clients.Optional[*drover.Rotation, *drover.RotationList]

type reconciler struct {
	*clients.Management
	rotations *rotations
	queue     *controller.Controller[drover.Rotation, drover.RotationStatus, memory]
}

// memory is kept between the reconciles of one Rotation. It restores the Secrets if someone deletes them.
type memory struct {
	since    time.Time
	state    *rotation.State
	contents rotation.Contents
}

// Register adds the Rotation controller, and returns the Gate for the Cluster controller.
func Register(ctx context.Context, m *clients.Management) (*Gate, error) {
	kind, err := clients.NewOptional[*drover.Rotation, *drover.RotationList](
		ctx, m.Core, drover.GroupVersion, "rotations")
	if err != nil {
		return nil, err
	}
	r := &reconciler{Management: m, rotations: kind}
	r.queue = controller.New(ctx, controller.Config[drover.Rotation, drover.RotationStatus, memory]{
		Client:    r.rotations,
		Queue:     m.QueueOptions("rotations", workers),
		NewState:  func(*drover.Rotation, *memory) *memory { return &memory{since: time.Now()} },
		Reconcile: r.reconcile,
		Finalize:  r.finalize,
		Gone:      r.gone,
		Status: controller.StatusConfig[drover.Rotation, drover.RotationStatus]{
			Of:         func(rot *drover.Rotation) *drover.RotationStatus { return &rot.Status },
			Conditions: func(s *drover.RotationStatus) []fleet.Condition { return s.Conditions },
			Delay:      statusDelay,
			Recorder:   m.Recorder,
			Written:    r.recordEvents,
		},
	})
	m.OnceSynced(ctx, kind.Start)
	return newGate(m, kind), errors.Join(r.watch(ctx), addMetrics(m.Metrics, r.rotations))
}

// reconcile takes a Rotation one step further. It reports that step only once it is stored.
func (r *reconciler) reconcile(ctx context.Context, rot *drover.Rotation, mem *memory) (*drover.RotationStatus, error) {
	key := cache.MetaObjectToName(rot)
	in := rotation.Inputs{Rotation: rot, Now: time.Now(), Since: mem.since}
	source, sourceErr := desired.ReadCopySource(r.Reader(), rot.Spec.Source.Kind, rot.Namespace, rot.Spec.Source.Name)
	in.Refusal = errors.Join(rotation.Validate(&rot.Spec), sourceErr)

	state, stored, err := r.load(ctx, rot, mem)
	if err == nil && state == nil {
		err = r.checkAlone(rot)
	}
	switch {
	case fault.IsPermanent(err) || err == nil && state == nil && source == nil:
		in.Refusal = errors.Join(err, in.Refusal)
		return rotation.StatusFor(nil, in, source), nil
	case err != nil:
		return nil, err
	}

	in.Members, in.Holds = rotation.Fleet{
		Deployments: r.DeploymentsCopying(rot.Spec.Source.Kind, rot.Namespace, rot.Spec.Source.Name),
		ClusterOf:   r.ClusterOf,
		Groups:      r.Groups.In,
		HoldOf:      r.HoldOf,
	}.Members(rot, source)
	if r.awaitsRestore(state, stored, in.Members) && !r.queue.Due(key, mem.since.Add(restoreGrace)) {
		return rotation.Stalled(rot, fleet.ReasonWaiting, "waiting for its clusters to be restored from the backup"), nil
	}
	staged := func() []rotation.Staged { return r.stagedCopies(rot, in.Members) }
	if state == nil {
		state, mem.contents = rotation.Begin(rot, []byte(rand.Text()), rotation.ContentOf(source), staged())
	}
	in.Contents = collectContents(state, mem.contents, stored, staged)
	if source != nil {
		content := rotation.ContentOf(source)
		in.Version = content.Version(state.Key)
		in.Contents[in.Version] = content
	}

	next, recheck := rotation.Advance(state, in)
	r.queue.AddAt(key, recheck)
	if err := r.store(ctx, key, next, in.Contents); err != nil {
		return rotation.Stalled(rot, fleet.ReasonError, "storing its progress failed, and is retried: "+err.Error()), err
	}
	needed := next.Versions()
	maps.DeleteFunc(in.Contents, func(version string, _ rotation.Content) bool {
		return !slices.Contains(needed, version)
	})
	mem.state, mem.contents = next, in.Contents
	return rotation.StatusFor(next, in, source), nil
}

// checkAlone says why a Rotation that has no state may not begin, if its source has another.
func (r *reconciler) checkAlone(rot *drover.Rotation) error {
	source, other := rot.Spec.Source, ""
	if secret := stateSecretOf(r.Management, rotation.SourceOf(rot)); secret != nil {
		// Whatever the Rotations say, the state decides, until its own Rotation has pruned it.
		if other = ownerOf(secret).Name; other != rot.Name && r.rotations.Cached(rot.Namespace, other) == nil {
			return fault.Permanent("%s %q is held by Secret %s of the Rotation %s, which is gone: "+
				"if this lasts, restore that Rotation or delete the Secret", source.Kind, source.Name, secret.Name, other)
		}
	} else if acting := rotation.Acting(r.rotations.In(rot.Namespace), source); acting != nil {
		other = acting.Name
	}
	if other == "" || other == rot.Name {
		return nil
	}
	return fault.Permanent("%s %q already has the Rotation %s, so this one does nothing: delete one of the two",
		source.Kind, source.Name, other)
}

// stagedCopies returns the staged copies of a Rotation's source, in the order of their clusters and names.
func (r *reconciler) stagedCopies(rot *drover.Rotation, members []rotation.Member) (staged []rotation.Staged) {
	for _, m := range members {
		var copies []desired.Object
		for _, secret := range r.Secrets.In(m.Namespace) {
			copies = append(copies, secret)
		}
		for _, configMap := range r.ConfigMaps.In(m.Namespace) {
			copies = append(copies, configMap)
		}
		for _, obj := range target.SortedByName(copies) {
			if desired.IsStagedCopy(obj) && desired.SourceOfCopy(obj).Whole() == rotation.SourceOf(rot) {
				staged = append(staged, rotation.StagedOf(obj))
			}
		}
	}
	return staged
}
