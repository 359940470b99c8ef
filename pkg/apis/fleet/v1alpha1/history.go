package v1alpha1

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// AnnotationRollback, on a HelmOp, GitRepo or Bundle, asks for an earlier entry of its history, as "to=3,from=5".
	// from is the latest entry. Drover removes the annotation at the next change, and "drover resume" at once.
	AnnotationRollback = "drover.io/rollback"
	// AnnotationOwnerRollback is set by Drover on a Bundle that has an earlier spec because its owner is rolled back.
	AnnotationOwnerRollback = "drover.io/owner-rollback"
	// AnnotationCommitAuthor and AnnotationCommitSubject are set by Drover on the Bundles of a GitRepo.
	AnnotationCommitAuthor  = "drover.io/commit-author"
	AnnotationCommitSubject = "drover.io/commit-subject"

	// ConditionRollbackActive says which entry of the history is deployed in place of the spec, and how that ends.
	ConditionRollbackActive = "RollbackActive"
	// ConditionHistory is False while a change cannot be recorded or a rollback is refused, and absent otherwise.
	ConditionHistory = "History"

	// SecretTypeHistory is the type of the Secrets that hold a history, and the values of its entries.
	SecretTypeHistory corev1.SecretType = "drover.io/history"
)

// HistoryStatus is the part of a status that tells what has changed, and whether that is rolled back.
type HistoryStatus struct {
	// The last ten changes, oldest first. The Bundle of a HelmOp has none of its own.
	History []HistoryEntry `json:"history,omitempty"`
	// Set while an earlier entry is deployed in place of the spec.
	Rollback *RollbackStatus `json:"rollback,omitempty"`
	// The request for a rollback that this status describes, whether it is in force or refused.
	ObservedRollback string `json:"observedRollback,omitempty"`
}

// RollbackStatus describes a rollback that is in force.
type RollbackStatus struct {
	// The entry that is deployed.
	To int64 `json:"to"`
	// The latest entry, which the spec asks for.
	From int64 `json:"from"`
	// The chart version of the entry that is deployed.
	Version string `json:"version,omitempty"`
	// The commit of the entry that is deployed.
	Commit string `json:"commit,omitempty"`
}

// HistoryEntry is one change. It names keys, and holds no value.
type HistoryEntry struct {
	// Counts the object's changes from 1.
	Number int64 `json:"number"`
	// When Drover saw the change.
	Time metav1.Time `json:"time"`
	// The chart, if one is downloaded.
	Chart string `json:"chart,omitempty"`
	// Its exact version.
	Version string `json:"version,omitempty"`
	// The commit, for content from Git.
	Commit string `json:"commit,omitempty"`
	// The commit's author.
	Author string `json:"author,omitempty"`
	// The first line of the commit's message.
	Subject string `json:"subject,omitempty"`
	// The field manager that wrote the spec, such as kubectl-edit. Kubernetes records no user in an object.
	Manager string `json:"manager,omitempty"`
	// Up to twenty differences from the entry before.
	Changes []HistoryChange `json:"changes,omitempty"`
	// How many more there are.
	MoreChanges int `json:"moreChanges,omitempty"`
	// Progressing, Ready, Failed, NoClusters, Superseded or RolledBack.
	Outcome HistoryOutcome `json:"outcome"`
	// Why a rollback cannot return to this entry, if it cannot.
	Unavailable string `json:"unavailable,omitempty"`
}

// HistoryChange is one difference between two entries.
type HistoryChange struct {
	// Bundle, Option, Value or File.
	Kind ChangeKind `json:"kind"`
	// Added, Changed or Removed.
	Action ChangeAction `json:"action"`
	// The Bundle that it is in, for a GitRepo. It is empty for the GitRepo's own fields.
	Bundle string `json:"bundle,omitempty"`
	// The target that it is in, or empty for the top level.
	Target string `json:"target,omitempty"`
	// The field, the key of the value, or the file.
	Path string `json:"path,omitempty"`
}

// ChangeKind says what has changed.
type ChangeKind string

// The kinds of change.
const (
	ChangeOfBundle ChangeKind = "Bundle"
	ChangeOfOption ChangeKind = "Option"
	ChangeOfValue  ChangeKind = "Value"
	ChangeOfFile   ChangeKind = "File"
)

// ChangeAction says how something has changed.
type ChangeAction string

// The ways to change.
const (
	ChangeAdded   ChangeAction = "Added"
	ChangeChanged ChangeAction = "Changed"
	ChangeRemoved ChangeAction = "Removed"
)

// HistoryOutcome says what became of a change.
type HistoryOutcome string

// The outcomes of a change.
const (
	// OutcomeProgressing is a change that has not reached all its clusters.
	OutcomeProgressing HistoryOutcome = "Progressing"
	// OutcomeReady is a change that was Ready on all its clusters at once. Later trouble does not take that back.
	OutcomeReady HistoryOutcome = "Ready"
	// OutcomeFailed is a change that could not be built or deployed, or passed its progress deadline.
	OutcomeFailed HistoryOutcome = "Failed"
	// OutcomeNoClusters is a change that targets no cluster.
	OutcomeNoClusters HistoryOutcome = "NoClusters"
	// OutcomeSuperseded is a change that the next one replaced while it was progressing.
	OutcomeSuperseded HistoryOutcome = "Superseded"
	// OutcomeRolledBack is a change that was undone, by request or by wave rollback.
	OutcomeRolledBack HistoryOutcome = "RolledBack"
)

// RollbackRequest returns the request for a rollback that applies to the Bundle: its owner's, or else its own.
func (b *Bundle) RollbackRequest() string {
	return cmp.Or(b.Annotations[AnnotationOwnerRollback], b.Annotations[AnnotationRollback])
}
