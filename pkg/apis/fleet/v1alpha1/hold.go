package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Annotations that users set to stop changes, and to let them go on.
const (
	// AnnotationFreeze freezes a HelmOp, GitRepo, Bundle, Cluster or ClusterGroup. Its value is the reason.
	AnnotationFreeze = "drover.io/freeze"
	// AnnotationApprove holds tokens from status.approvals, separated by commas.
	AnnotationApprove = "drover.io/approve"
)

// Conditions that exist while a hold does. Their messages list what waits.
const (
	ConditionFrozen      = "Frozen"
	ConditionOffSchedule = "OffSchedule"
)

// HoldReason says why something waits.
type HoldReason string

// The reasons for which nothing at all is written to a target.
const (
	HoldFrozen      HoldReason = "Frozen"
	HoldOffSchedule HoldReason = "OffSchedule"
)

// The reasons for which only an installation, an update or a removal waits.
const (
	HoldPaused       HoldReason = "Paused"
	HoldApproval     HoldReason = "AwaitingApproval"
	HoldSoak         HoldReason = "Soaking"
	HoldRollout      HoldReason = "Waiting"
	HoldRemovalLimit HoldReason = "TooManyRemovals"
	HoldMissingGroup HoldReason = "ClusterGroupMissing"
)

// Hold says why something may not be written now.
type Hold struct {
	// Frozen or OffSchedule. In a list of what waits, also Paused, AwaitingApproval, Soaking, Waiting, TooManyRemovals
	// or ClusterGroupMissing.
	Reason HoldReason `json:"reason"`
	// The object that is frozen or paused, or the Schedule whose window opens next, as Kind namespace/name.
	By string `json:"by,omitempty"`
	// The reason given for a freeze, or the details of another wait.
	Message string `json:"message,omitempty"`
	// When the next window opens, or the soak ends.
	Until *metav1.Time `json:"until,omitempty"`
}

// Write is a kind of change to a cluster.
type Write string

// The writes that can wait.
const (
	WriteInstall    Write = "Install"
	WriteUpdate     Write = "Update"
	WriteRemoval    Write = "Removal"
	WriteCorrection Write = "DriftCorrection"
	WriteRestart    Write = "Restart"
	WriteCopy       Write = "CopyContent"
)

// WaitingWrite is a change to a cluster that waits.
type WaitingWrite struct {
	// The Cluster, as namespace/name.
	Cluster string `json:"cluster,omitempty"`
	// The Bundle's name.
	Bundle string `json:"bundle,omitempty"`
	// Install, Update, Removal, DriftCorrection, Restart or CopyContent.
	Write Write `json:"write"`
	// The copy or the workload, as Kind namespace/name.
	Object string `json:"object,omitempty"`

	Hold `json:",inline"`
}

// Approval lets one partition of one Bundle start with one change.
type Approval struct {
	// The Bundle's name.
	Bundle string `json:"bundle"`
	// The partition's name.
	Partition string `json:"partition"`
	// The value for the annotation drover.io/approve.
	Token string `json:"token"`
	// The partitions before it are done, so it waits for nothing else.
	Due bool `json:"due,omitempty"`
	// An earlier partition that has been approved for this change, and is not done.
	After string `json:"after,omitempty"`
}

// WaitStatus says what waits, and why.
type WaitStatus struct {
	// The freeze of this object, or of a Bundle's owner.
	Freeze *Hold `json:"freeze,omitempty"`
	// Deployments that are frozen, whatever object has the freeze.
	Frozen int `json:"frozen,omitempty"`
	// Deployments that are outside their windows, and not frozen.
	OffSchedule int `json:"offSchedule,omitempty"`
	// When the first of those gets its next window.
	NextWindow *metav1.Time `json:"nextWindow,omitempty"`
	// The first 20 writes that wait.
	Waiting []WaitingWrite `json:"waiting,omitempty"`
	// All writes that wait.
	WaitingCount int `json:"waitingCount,omitempty"`
	// For each Bundle, the next partition that needs approval, whether or not its turn has come. At most 500.
	Approvals []Approval `json:"approvals,omitempty"`
}

// PartitionPhase is how far a partition has come with a change.
type PartitionPhase string

// The phases of a partition.
const (
	PartitionPending          PartitionPhase = "Pending"
	PartitionAwaitingApproval PartitionPhase = "AwaitingApproval"
	PartitionProgressing      PartitionPhase = "Progressing"
	PartitionSoaking          PartitionPhase = "Soaking"
	PartitionComplete         PartitionPhase = "Complete"
)

// GateStatus says how far a change has come through one partition's soak and approval.
type GateStatus struct {
	// Pending, AwaitingApproval, Progressing, Soaking or Complete. It is empty unless some partition has a gate.
	Phase PartitionPhase `json:"phase,omitempty"`
	// The partition has been approved for this change.
	Approved bool `json:"approved,omitempty"`
	// Since when all its clusters have been Ready with this change.
	ReadySince *metav1.Time `json:"readySince,omitempty"`
	// When the soak ends, if they stay Ready.
	SoakUntil *metav1.Time `json:"soakUntil,omitempty"`
	// The change has been released to this partition and all later ones, so a cluster that joins needs no approval.
	Released bool `json:"released,omitempty"`
	// How often their clusters have become outdated since, as by an edit of a Cluster. Each time needs an approval.
	Round int `json:"round,omitempty"`
}

// GatedChange identifies the change that soaks and approvals are about.
type GatedChange struct {
	// A digest of the Bundle's spec, without paused and rolloutStrategy.
	Digest string `json:"digest,omitempty"`
	// Counts the changes of the digest, so that a return to an earlier spec is a new change.
	Number int64 `json:"number,omitempty"`
}

// IsSuspended reports whether the deployer leaves the release as it is, because of a pause, a freeze or a Schedule.
func (bd *BundleDeployment) IsSuspended() bool {
	return bd.Spec.Paused || (bd.Spec.Hold != nil || bd.Spec.OffSchedule) && !bd.IsRollingBack()
}

// IsRollingBack reports whether "drover rollback" has released a revision that has yet to be deployed.
// That passes a hold.
func (bd *BundleDeployment) IsRollingBack() bool {
	return bd.Spec.Rollback != "" && bd.Spec.Rollback != bd.Status.Rollback && bd.DeletionTimestamp == nil
}
