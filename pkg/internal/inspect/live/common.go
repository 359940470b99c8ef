package live

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// Common holds the fields that several of Fleet's kinds have, each in a place of its own.
// Of a Cluster or a ClusterGroup it has only Waits and Paused, and of other kinds nothing.
type Common struct {
	fleet.StatusBase
	Paused bool
	// RollbackRequest is the rollback that is asked for. ObservedRollback is the one that the status is about.
	RollbackRequest string
}

// CommonOf shares slices and pointers with the object.
func CommonOf(object metav1.Object) Common {
	request := object.GetAnnotations()[fleet.AnnotationRollback]
	switch o := object.(type) {
	case *fleet.HelmOp:
		return Common{StatusBase: o.Status.StatusBase, Paused: o.Spec.Paused, RollbackRequest: request}
	case *fleet.GitRepo:
		return Common{StatusBase: o.Status.StatusBase, Paused: o.Spec.Paused, RollbackRequest: request}
	case *fleet.Bundle:
		s := &o.Status
		return Common{Paused: o.Spec.Paused, RollbackRequest: o.RollbackRequest(), StatusBase: fleet.StatusBase{
			HistoryStatus: s.HistoryStatus, ObservedGeneration: s.ObservedGeneration, Conditions: s.Conditions,
			Summary: s.Summary, DesiredReadyClusters: s.Summary.DesiredReady, Waits: s.Waits,
			ObservedSync: s.ObservedSync,
		}}
	case *fleet.Cluster:
		return Common{StatusBase: fleet.StatusBase{Waits: o.Status.Waits}, Paused: o.Spec.Paused}
	case *fleet.ClusterGroup:
		return Common{StatusBase: fleet.StatusBase{Waits: o.Status.Waits}}
	}
	return Common{}
}

// OwnerOf returns the HelmOp or GitRepo that a Bundle's labels name, and for any other object that object.
func OwnerOf(object metav1.Object) Ref {
	ref, labels := RefOf(object), object.GetLabels()
	switch {
	case ref.Kind != "Bundle":
	case labels[fleet.LabelHelmOp] != "":
		ref.Kind, ref.Name = "HelmOp", labels[fleet.LabelHelmOp]
	case labels[fleet.LabelRepo] != "":
		ref.Kind, ref.Name = "GitRepo", labels[fleet.LabelRepo]
	}
	return ref
}

// IsFrozen goes by the object's own annotation, which freezes even if it is empty.
func IsFrozen(object metav1.Object) bool {
	_, annotated := object.GetAnnotations()[fleet.AnnotationFreeze]
	return annotated
}
