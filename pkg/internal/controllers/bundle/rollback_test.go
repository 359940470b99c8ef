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

// readySite runs the wanted revision.
func readySite(name string) *site {
	return &site{
		namespace: name, identity: "id", fate: keep, cluster: &fleet.Cluster{}, want: &wanted{revision: desired.Revision{ID: "1"}},
		bd: &fleet.BundleDeployment{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{fleet.AnnotationClusterIdentity: "id"}},
			Spec:       fleet.BundleDeploymentSpec{DeploymentID: "1", StagedDeploymentID: "1"},
			Status:     fleet.BundleDeploymentStatus{AppliedDeploymentID: "1", Ready: true, NonModified: true},
		},
	}
}

// updatedSite was given its revision an hour before noon, and is not Ready.
func updatedSite() *site {
	s := readySite("a")
	s.bd.Annotations[fleet.AnnotationReleasedAt], s.bd.Status.Ready = noon.Add(-time.Hour).Format(time.RFC3339), false
	return s
}

func passOver(sites ...*site) *pass {
	return &pass{bundle: &fleet.Bundle{}, memory: &memory{}, now: noon, notes: status.Notes{}, targeted: sites, waves: rollout.Waves{On: true, Deadline: 2 * time.Hour}}
}

func TestADonorsClockStartsWhenItsMarkGoes(t *testing.T) {
	s := updatedSite()
	p := passOver(s)
	p.bundle.Annotations, s.bd.Annotations[fleet.AnnotationRetiring] = map[string]string{fleet.AnnotationRetiring: "partly"}, "partly"
	if got := p.runningUpdates(); len(got) > 0 || parseTime(p.waveRecord(s, false).releasedAt).Equal(noon) {
		t.Errorf("a frozen donor is judged or rewritten: %v", got)
	}
	p.bundle.Annotations = nil
	if got := p.runningUpdates(); len(got) > 0 || !parseTime(p.waveRecord(s, false).releasedAt).Equal(noon) {
		t.Errorf("the clock does not start anew: %v", got)
	}
}

func TestTheGraceCountsFromTheError(t *testing.T) {
	s := updatedSite()
	p := passOver(s)
	for _, step := range []struct {
		second        int
		erring, stops bool
	}{{0, true, false}, {10, false, false}, {20, true, false}, {34, true, false}, {35, true, true}} {
		var workload fleet.NonReadyStatus
		workload.Kind, workload.Summary.Error = "Deployment", step.erring
		s.bd.Status.NonReadyStatus, p.now = []fleet.NonReadyStatus{workload}, noon.Add(time.Duration(step.second)*time.Second)
		if cause := p.waves.Judge(p.runningUpdates(), p.now).Cause; (cause != "") != step.stops {
			t.Errorf("%+v: got %q", step, cause)
		}
	}
}

func TestOnlyAnErrorThatTheSpecBroughtStopsARollout(t *testing.T) {
	broken, changing := readySite("x"), readySite("y")
	broken.want.err, changing.want.revision.ID = errors.New("no such label"), "2"
	p := passOver(broken, changing)
	if len(p.impossibleUpdates()) > 0 {
		t.Error("it counts although the spec has not changed")
	}
	mark := p.waveRecord(broken, false).standingError

	p.bundle.Generation++
	if len(p.impossibleUpdates()) != 1 {
		t.Error("it does not count although it came with the spec")
	}
	p.notes[fleet.ConditionRolledBack] = status.Note{Message: "stopped"}
	if p.waveRecord(broken, false).standingError != "" {
		t.Error("the next spec would get past the error that stopped this one")
	}

	broken.bd.Annotations[rollout.AnnotationStandingError] = mark
	if len(p.impossibleUpdates()) > 0 {
		t.Error("it counts although it is older than the spec")
	}
}

func TestAChartThatDoesNotRenderStopsARolloutAtOnce(t *testing.T) {
	for observed, stops := range map[int64]bool{0: false, 1: false, 2: true} {
		s := updatedSite()
		s.bd.Generation, s.bd.Status.AppliedDeploymentID = 2, "0"
		s.bd.Status.Conditions = []fleet.Condition{{Type: fleet.ConditionInstalled, Status: "False", Reason: fleet.ReasonError, ObservedGeneration: observed}}
		p := passOver(s)
		if cause := p.waves.Judge(p.runningUpdates(), p.now).Cause; (cause != "") != stops {
			t.Errorf("a failure of generation %d: got %q", observed, cause)
		}
	}
}
