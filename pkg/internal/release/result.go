package release

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// Result describes the revision that runs. It is filled in after a failure too, if one runs.
type Result struct {
	Ref
	// Revision is zero if nothing is deployed.
	Revision     int
	ChartVersion string
	// Objects are those of the manifest, without hooks.
	Objects []Object
	// LooksUp reports that the manifest may hold what the chart read from the cluster.
	LooksUp bool
	// Unverified reports that the revision's record has no valid signature, so that its drift is not corrected.
	Unverified bool
	// Left lists other releases that claim the same owner without a valid signature, and were not removed.
	Left []UnverifiedError
	// Written holds the objects as the API server returned them during this call.
	Written []*unstructured.Unstructured
	// Notices say what this call did that deserves an Event.
	Notices []Notice
}

// Notice is something worth telling the user once.
type Notice struct{ Reason, Message string }

// The reasons of notices.
const (
	ReasonRecreated      = "Recreated"
	ReasonAdopted        = "Adopted"
	ReasonCorrected      = "DriftCorrected"
	ReasonCRDSkipped     = "CRDSkipped"
	ReasonRestored       = "ReleaseRestored"
	ReasonNotUninstalled = "NotUninstalled"
	ReasonUnverified     = "UnverifiedRecord"
)
