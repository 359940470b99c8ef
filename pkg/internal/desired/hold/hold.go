// Package hold says why a target may not be written now: a freeze, or a Schedule without an open window.
//
// The answer follows from objects and the clock alone. The Bundle controller, the stager and the Rotations ask for it
// before they hand anything out, and a deployment's spec.hold carries it to the deployer.
package hold

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/window"
)

// MaxReason bounds the reason of a freeze, in bytes. It is repeated on every deployment.
const MaxReason = 512

// Annotations that Drover sets on a BundleDeployment.
const (
	// AnnotationRemovalWaits says that it would be deleted but for its hold.
	AnnotationRemovalWaits = "drover.io/removal-waits"
	// AnnotationRolledBack names the rollback that has reached it. A rollback passes a hold only once.
	AnnotationRolledBack = "drover.io/rolled-back"
)

// Freeze returns an object's own freeze, or nil. The annotation freezes whatever its value, even an empty one.
func Freeze(kind string, obj metav1.Object) *fleet.Hold {
	reason, frozen := obj.GetAnnotations()[fleet.AnnotationFreeze]
	if !frozen {
		return nil
	}
	reason = strings.ToValidUTF8(reason[:min(len(reason), MaxReason)], "")
	return &fleet.Hold{Reason: fleet.HoldFrozen, By: By(kind, obj), Message: reason}
}

// By returns what stands for an object in a hold's field of that name.
func By(kind string, obj metav1.Object) string {
	return kind + " " + obj.GetNamespace() + "/" + obj.GetName()
}

// Release is what declares a release. Any of its objects may be nil.
type Release struct {
	HelmOp  *fleet.HelmOp
	GitRepo *fleet.GitRepo
	Bundle  *fleet.Bundle
}

// Freeze returns the freeze of the owner or of the Bundle, or nil. The owner's is not copied to its Bundles,
// so that it works while the owner is refused or its source is out of reach.
func (r Release) Freeze() (freeze *fleet.Hold) {
	if r.HelmOp != nil {
		freeze = Freeze("HelmOp", r.HelmOp)
	}
	if r.GitRepo != nil && freeze == nil {
		freeze = Freeze("GitRepo", r.GitRepo)
	}
	if r.Bundle != nil && freeze == nil {
		freeze = Freeze("Bundle", r.Bundle)
	}
	return freeze
}

// Cluster is what freezes and Schedules mean for one cluster at one moment.
type Cluster struct {
	// Hold is nil if the cluster may be written to. A freeze comes before a Schedule.
	Hold *fleet.Hold
	// Scheduled says that a Schedule covers the cluster, and State sums up the windows of all that do.
	Scheduled bool
	window.State
	// Recheck is when time alone changes the answer, or is zero.
	Recheck time.Time
}

// With returns the hold of a release that has this freeze, or none, on the cluster.
func (c Cluster) With(freeze *fleet.Hold) *fleet.Hold { return cmp.Or(freeze, c.Hold) }

// Workspace is what can hold the Clusters of one namespace.
type Workspace struct {
	Groups    []*fleet.ClusterGroup
	Schedules []*fleet.Schedule
}

// Of returns a cluster's hold. Any open window opens it. What cannot be read holds the clusters that it might be for.
func (w Workspace) Of(cluster *fleet.Cluster, now time.Time) (c Cluster) {
	var closed *fleet.Hold
	for _, schedule := range target.SortedByName(w.Schedules) {
		covers, matchErr := Covers(schedule, cluster, w.Groups)
		if !covers && matchErr == nil {
			continue
		}
		state, err := window.At(&schedule.Spec, now)
		own := &fleet.Hold{Reason: fleet.HoldOffSchedule, By: By("Schedule", schedule), Until: Time(state.Opens)}
		if err = cmp.Or(err, matchErr); err != nil {
			state, own.Until, own.Message = window.State{}, nil, "it is invalid: "+err.Error()
		}
		if first := window.Earlier(c.Opens, state.Opens); closed == nil || !first.Equal(c.Opens) {
			closed, c.Opens = own, first
		}
		if state.Closes.After(c.Closes) {
			c.Closes = state.Closes
		}
		c.Scheduled, c.Recheck = true, window.Earlier(c.Recheck, state.Changes())
	}

	c.Hold = Freeze("Cluster", cluster)
	for _, group := range target.SortedByName(w.Groups) {
		if freeze := Freeze("ClusterGroup", group); freeze != nil && c.Hold == nil {
			if member, err := target.InGroup(cluster, group); member || err != nil {
				c.Hold = freeze
			}
		}
	}
	if c.Hold == nil && !c.IsOpen() {
		c.Hold = closed
	}
	return c
}

// Covers reports whether a Schedule is for a cluster. An error means that it is not known.
func Covers(schedule *fleet.Schedule, cluster *fleet.Cluster, groups []*fleet.ClusterGroup) (_ bool, unknown error) {
	if schedule.DeletionTimestamp != nil {
		return false, nil
	}
	for i, selection := range schedule.Spec.Targets.Clusters {
		covers, err := target.Matches(selection.ClusterMatcher, cluster, groups)
		if covers {
			return true, nil
		}
		if err != nil && unknown == nil {
			unknown = fmt.Errorf("spec.targets.clusters[%d]: %w", i, err)
		}
	}
	return false, unknown
}

// Reported returns the hold that a Cluster object shows, for a reader that sees no Schedules and no ClusterGroups.
// A window ends on time even if the status is not brought up to date.
func Reported(cluster *fleet.Cluster, now time.Time) *fleet.Hold {
	s := &cluster.Status
	if known := cmp.Or(Freeze("Cluster", cluster), s.Hold); known != nil {
		return known
	}
	if s.Scheduled && (s.WindowCloses == nil || !now.Before(s.WindowCloses.Time)) {
		return &fleet.Hold{Reason: fleet.HoldOffSchedule, Until: s.Waits.NextWindow}
	}
	return nil
}

// Time returns a moment as the API stores it, or nil for the zero time.
func Time(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return new(metav1.NewTime(t.Truncate(time.Second).Local()))
}

// Mark writes a hold, or nil, into a deployment's spec. agentFormat is as in the Cluster's status.agent.format,
// and applied is the deployment's status.appliedDeploymentID.
//
// An older agent reads only offSchedule, and knows nothing of rollbacks. For it, that field stands for every hold,
// and is left out until a rollback has been applied.
func Mark(spec *fleet.BundleDeploymentSpec, hold *fleet.Hold, agentFormat int, applied string) {
	spec.Hold, spec.OffSchedule = hold, hold != nil && hold.Reason == fleet.HoldOffSchedule
	if hold != nil && agentFormat < fleet.AgentFormatHolds {
		spec.OffSchedule = spec.Rollback == "" || applied == spec.DeploymentID
	}
}

// FormatTime returns a moment as messages have it.
func FormatTime(t *metav1.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// Describe returns a hold as a clause, such as: Cluster prod/eu is frozen (incident 42).
func Describe(h fleet.Hold) string {
	switch {
	case h.Reason == fleet.HoldFrozen && h.Message == "":
		return h.By + " is frozen"
	case h.Reason == fleet.HoldFrozen:
		return fmt.Sprintf("%s is frozen (%s)", h.By, h.Message)
	case h.Reason != fleet.HoldOffSchedule:
		return h.Message
	case h.By == "":
		return "the cluster's window has closed"
	case h.Message != "":
		return fmt.Sprintf("%s opens no window, since %s", h.By, h.Message)
	case h.Until == nil:
		return h.By + " has no further window"
	}
	return fmt.Sprintf("the next window of %s opens at %s", h.By, FormatTime(h.Until))
}

// WithRemedy is Describe, with the command that ends a freeze.
func WithRemedy(h fleet.Hold) string {
	kind, rest, _ := strings.Cut(h.By, " ")
	namespace, name, named := strings.Cut(rest, "/")
	if h.Reason != fleet.HoldFrozen || !named {
		return Describe(h)
	}
	return fmt.Sprintf("%s, until: drover unfreeze -n %s %s/%s", Describe(h), namespace, strings.ToLower(kind), name)
}

var writeNames = map[fleet.Write]string{
	fleet.WriteInstall: "the installation", fleet.WriteUpdate: "an update", fleet.WriteRemoval: "the removal",
	fleet.WriteCorrection: "a drift correction", fleet.WriteRestart: "a restart", fleet.WriteCopy: "new content",
}

// DescribeWrite returns what waits as a phrase, such as: a restart of Deployment web/api.
func DescribeWrite(w fleet.WaitingWrite) string {
	if w.Object == "" {
		return writeNames[w.Write]
	}
	return writeNames[w.Write] + " of " + w.Object
}
