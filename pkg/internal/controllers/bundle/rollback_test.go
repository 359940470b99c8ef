package bundle

import (
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

var noon = time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)

// readyPlacement runs the wanted revision.
func readyPlacement(name string) *placement {
	return &placement{
		namespace: name, identity: "id", action: keep, cluster: &fleet.Cluster{},
		want: &cachedDeployment{Deployment: desired.Deployment{Revision: desired.Revision{ID: "1"}}},
		bd: &fleet.BundleDeployment{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{fleet.AnnotationClusterIdentity: "id"}},
			Spec:       fleet.BundleDeploymentSpec{DeploymentID: "1", StagedDeploymentID: "1"},
			Status:     fleet.BundleDeploymentStatus{AppliedDeploymentID: "1", Ready: true, NonModified: true},
		},
	}
}

// updatedPlacement was given its revision an hour before noon, and is not Ready.
func updatedPlacement() *placement {
	p := readyPlacement("a")
	p.bd.Annotations[fleet.AnnotationReleasedAt], p.bd.Status.Ready = noon.Add(-time.Hour).Format(time.RFC3339), false
	return p
}

func newRollback() rollback {
	return rollback{Waves: rollout.Waves{On: true, Deadline: 2 * time.Hour}, bundle: &fleet.Bundle{}, now: noon}
}

func stops(r rollback, st *state, p *placement) bool {
	return r.judge([]*placement{p}, st, &report{now: r.now, notes: status.Notes{}})
}

func TestTheDeadlineStartsAgainAfterAMoveOfObjects(t *testing.T) {
	p := updatedPlacement()
	r := newRollback()
	r.bundle.Annotations, p.bd.Annotations[fleet.AnnotationRetiring] = map[string]string{fleet.AnnotationRetiring: "partly"}, "partly"
	if got, _ := r.runningUpdates([]*placement{p}, nil); len(got) > 0 || parseTime(r.record(p).releasedAt).Equal(noon) {
		t.Errorf("a frozen deployment is judged or rewritten: %v", got)
	}
	r.bundle.Annotations = nil
	if got, _ := r.runningUpdates([]*placement{p}, nil); len(got) > 0 || !parseTime(r.record(p).releasedAt).Equal(noon) {
		t.Errorf("the deadline does not start again: %v", got)
	}
}

func TestASignedUpdateFallsBackOnlyToWhatWasSigned(t *testing.T) {
	p := readyPlacement("a")
	p.want.Revision.ID = "content:v1:2+v1-signed"
	for running, fallsBack := range map[string]bool{"content:v1:1": false, "content:v1:1+v1-signed": true} {
		p.bd.Spec.DeploymentID, p.bd.Spec.StagedDeploymentID, p.bd.Status.AppliedDeploymentID = running, running, running
		if got := newRollback().lastReady(p); (got != nil) != fallsBack {
			t.Errorf("from %s: got %v", running, got)
		}
	}
}

func TestTheGraceCountsFromTheError(t *testing.T) {
	p := updatedPlacement()
	r, st := newRollback(), &state{}
	for _, step := range []struct {
		second         int
		failing, stops bool
	}{{0, true, false}, {10, false, false}, {20, true, false}, {34, true, false}, {35, true, true}} {
		var workload fleet.NonReadyStatus
		workload.Kind, workload.Summary.Error = "Deployment", step.failing
		p.bd.Status.NonReadyStatus, r.now = []fleet.NonReadyStatus{workload}, noon.Add(time.Duration(step.second)*time.Second)
		if got := stops(r, st, p); got != step.stops {
			t.Errorf("%+v: got %v", step, got)
		}
	}
}

func TestOnlyAnErrorThatTheSpecBroughtStopsARollout(t *testing.T) {
	broken, changing := readyPlacement("x"), readyPlacement("y")
	broken.want.Err, changing.want.Revision.ID = errors.New("no such label"), "2"
	r, targeted := newRollback(), []*placement{broken, changing}
	if len(r.impossibleUpdates(targeted)) > 0 {
		t.Error("it counts although the spec has not changed")
	}
	mark := r.record(broken).standingError

	r.bundle.Generation++
	if len(r.impossibleUpdates(targeted)) != 1 {
		t.Error("it does not count although it came with the spec")
	}
	r.stopped = true
	if r.record(broken).standingError != "" {
		t.Error("the next spec would get past the error that stopped this one")
	}

	broken.bd.Annotations[rollout.AnnotationStandingError] = mark
	if len(r.impossibleUpdates(targeted)) > 0 {
		t.Error("it counts although it is older than the spec")
	}
}

func TestAChartThatDoesNotRenderStopsARolloutAtOnce(t *testing.T) {
	for observed, want := range map[int64]bool{0: false, 1: false, 2: true} {
		p := updatedPlacement()
		p.bd.Generation, p.bd.Status.AppliedDeploymentID = 2, "0"
		p.bd.Status.Conditions = []fleet.Condition{{Type: fleet.ConditionInstalled, Status: "False", Reason: fleet.ReasonError, ObservedGeneration: observed}}
		r := newRollback()
		if got := stops(r, &state{}, p); got != want {
			t.Errorf("a failure of generation %d: got %v", observed, got)
		}
	}
}

func TestASyncStartsAStoppedRolloutOnce(t *testing.T) {
	r := newRollback()
	r.bundle.Status.Conditions = []fleet.Condition{{Type: fleet.ConditionRolledBack, Status: "True", Message: "failed"}}
	for _, c := range []struct {
		asked, handled string
		stopped        bool
	}{{"", "", true}, {"1", "", false}, {"1", "1", true}, {"2", "1", false}, {"", "1", true}} {
		r.bundle.Annotations, r.bundle.Status.ObservedSync = map[string]string{fleet.AnnotationSync: c.asked}, c.handled
		if got := stops(r, &state{}, readyPlacement("a")); got != c.stopped {
			t.Errorf("%+v: got %t", c, got)
		}
	}

	r.bundle.Annotations[fleet.AnnotationSync] = "3"
	broken, changing := readyPlacement("x"), readyPlacement("y")
	broken.want.Err, changing.want.Revision.ID = errors.New("no such label"), "2"
	if len(r.impossibleUpdates([]*placement{broken, changing})) != 1 {
		t.Error("the retry gets past the error that stopped the rollout")
	}
}
