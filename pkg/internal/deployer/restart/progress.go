package restart

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
)

// Release is how a release stands after its restarts.
type Release struct {
	// Workloads are the live ones, at the moment of which NotReady tells.
	Workloads []*unstructured.Unstructured
	NotReady  []fleet.NonReadyStatus
	// Failed is Outcome.Failed.
	Failed map[string]error
	// Rendered says that the chart is rendered from the copy, by valuesFrom or a lookup, so that any object may use it.
	Rendered bool
}

// Progress says how far a copy's content has come in a release that has had the upgrade for it, if it needs one.
func (p Plan) Progress(c copies.Copy, r Release) fleet.CopyProgress {
	progress := fleet.CopyProgress{Version: c.Version}
	users := Users(r.Workloads, c.Namespace, c.ID)
	for _, workload := range users {
		isThis := func(other copies.Copy) bool { return placeOf(other) == placeOf(c) }
		if !slices.ContainsFunc(p.marksFor(workload, workload.GetLabels()).changed, isThis) {
			continue
		}
		switch err := r.Failed[nameOf(workload)]; {
		case err == nil:
			progress.Waiting = nameOf(workload) + " is about to be restarted"
		case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
			return fleet.CopyProgress{Version: c.Version, Failure: err.Error()}
		default:
			progress.Waiting = err.Error()
		}
	}
	if progress.Waiting != "" {
		return progress
	}
	progress.AppliedVersion = c.Version
	if r.Rendered {
		users = r.Workloads
	}
	progress.Waiting, progress.Failure = r.unready(users, r.Rendered || p.restarts(c))
	if progress.Waiting == "" && progress.Failure == "" {
		progress.ReadyVersion = c.Version
	}
	return progress
}

// unready names the first user of a copy that has failed, or else the first that is not ready.
// With newPods, a workload is not ready while it keeps pods of an earlier template.
func (r Release) unready(users []*unstructured.Unstructured, newPods bool) (waiting, failure string) {
	for _, status := range slices.Backward(r.NotReady) {
		name := status.Kind + " " + strings.TrimPrefix(status.Namespace+"/"+status.Name, "/")
		n := slices.IndexFunc(users, func(user *unstructured.Unstructured) bool { return nameOf(user) == name })
		if n < 0 && !r.Rendered {
			continue
		}
		detail := strings.Join(append([]string{status.Summary.State}, status.Summary.Message...), "; ")
		// Until its controller has seen a restart, a workload still shows the failure from before.
		if status.Summary.Error && (n < 0 || isObserved(users[n])) {
			failure = fmt.Sprintf("%s has failed: %s", name, detail)
		} else {
			waiting = fmt.Sprintf("%s is not ready: %s", name, detail)
		}
	}
	if failure != "" {
		return "", failure
	}
	for _, user := range users {
		if obstacle := obstacleOf(user); newPods && obstacle != "" && hasOldPods(user) {
			return nameOf(user) + " still has old pods: " + obstacle, ""
		}
	}
	return waiting, ""
}

// obstacleOf says why a workload does not replace all its pods by itself. Such a one counts as ready all the same.
func obstacleOf(workload *unstructured.Unstructured) string {
	paused, _, _ := unstructured.NestedBool(workload.Object, "spec", "paused")
	strategy, _, _ := unstructured.NestedString(workload.Object, "spec", "updateStrategy", "type")
	switch {
	case paused:
		return "it is paused, so its pods stay until its rollout is resumed"
	case strategy == "OnDelete":
		return "its update strategy is OnDelete, so its pods stay until they are deleted"
	case number(workload, "spec", "updateStrategy", "rollingUpdate", "partition") > 0:
		return "its rolling update has a partition, so the pods below that stay until it is lowered"
	}
	return ""
}

func hasOldPods(workload *unstructured.Unstructured) bool {
	all, updated := "replicas", "updatedReplicas"
	if workload.GetKind() == "DaemonSet" {
		all, updated = "currentNumberScheduled", "updatedNumberScheduled"
	}
	return !isObserved(workload) || number(workload, "status", updated) < number(workload, "status", all)
}

func isObserved(workload *unstructured.Unstructured) bool {
	return number(workload, "status", "observedGeneration") >= workload.GetGeneration()
}

func number(workload *unstructured.Unstructured, path ...string) int64 {
	n, _, _ := unstructured.NestedInt64(workload.Object, path...)
	return n
}
