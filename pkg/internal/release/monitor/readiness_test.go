package monitor

import (
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/release"
)

func TestStatesThatAreMeantToLast(t *testing.T) {
	const (
		onDelete = "apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {generation: 2}\nspec: {updateStrategy: {type: OnDelete}}\n"
		scaler   = "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\n"
	)
	for object, want := range map[string]bool{
		onDelete + "status: {observedGeneration: 2, desiredNumberScheduled: 2, numberAvailable: 2}":                                  true,
		onDelete + "status: {observedGeneration: 2, desiredNumberScheduled: 2, numberAvailable: 1}":                                  false,
		scaler + "status: {conditions: [{type: ScalingActive, status: 'False', reason: ScalingDisabled}]}":                           true,
		scaler + "status: {conditions: [{type: ScalingActive, status: 'False', reason: FailedGetResourceMetric}]}":                   false,
		"apiVersion: v1\nkind: Pod\nspec: {schedulingGates: [{name: a}]}\nstatus: {phase: Pending}":                                  true,
		deployment + "metadata: {generation: 2}\nspec: {paused: true}\nstatus: {observedGeneration: 1}":                              false,
		widget + "status: {conditions: [{type: Paused, status: 'True'}, {type: Ready, status: 'False'}]}":                            false,
		widget + "metadata: {generation: 2}\nstatus: {observedGeneration: 1, conditions: [{type: Ready, status: 'True'}]}":           false,
		widget + "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}, {type: Reconciling, status: 'True'}]}": false,
	} {
		if summary, ready := readiness(decode(t, object), nil); ready != want {
			t.Errorf("%s: got %+v", object, summary)
		}
	}
}

func TestObjectsThatKubernetesRemoves(t *testing.T) {
	const token = secret + "type: bootstrap.kubernetes.io/token\nstringData: {expiration: "
	for object, missing := range map[string]bool{
		"apiVersion: batch/v1\nkind: Job\nspec: {ttlSecondsAfterFinished: 60}": false,
		"apiVersion: batch/v1\nkind: Job":                                      true,
		"apiVersion: certificates.k8s.io/v1\nkind: CertificateSigningRequest":  false,
		token + "'2000-01-01T00:00:00Z'}":                                      false,
		token + "'2200-01-01T00:00:00Z'}":                                      true,
	} {
		v, err := newEvaluator(release.Result{Ref: web}, Rules{}).evaluate(t.Context(), declared(t, object), nil)
		if err != nil || (v.modified != nil) != missing {
			t.Errorf("%s: got %+v, %v", object, v, err)
		}
	}
}

func TestFailedJobStaysFailedAfterARestart(t *testing.T) {
	job := declared(t, "apiVersion: batch/v1\nkind: Job\nspec: {ttlSecondsAfterFinished: 60}")
	result, watcher := release.Result{Ref: web, Objects: []release.Object{job}}, New(nil).Open(func() {})
	watcher.Recall([]fleet.NonReadyStatus{{ResourceKey: keyOfObject(job), Summary: fleet.ObjectSummary{Error: true}}})
	j := newEvaluator(result, Rules{})
	j.goneJobs = watcher.currentGoneJobs(result)
	if v, err := j.evaluate(t.Context(), job, nil); err != nil || v.notReady == nil || v.wanted != nil {
		t.Errorf("got %+v, %v", v, err)
	}
}

func TestSpellingsOfOneValue(t *testing.T) {
	for _, c := range []struct {
		wanted, actual string
		drifts         bool
	}{
		{"720h", "720h0m0s", false}, {"90s", "1m30s", false}, {"30d", "720h", false}, {"'0'", "0s", false}, {"1h", "61m", true},
		{"1024Mi", "1Gi", false}, {"0.5", "500m", false}, {"1073741824", "1Gi", false}, {"1G", "1Gi", true},
		{"'1.10'", "'1.1'", true}, {"'010'", "'10'", true}, {"''", "0s", true},
	} {
		got := patchOf(t, newEvaluator(release.Result{Ref: web}, Rules{}), widget+"spec: {a: "+c.wanted+"}", widget+"spec: {a: "+c.actual+"}")
		if (got != "") != c.drifts {
			t.Errorf("%s against %s: got %q", c.wanted, c.actual, got)
		}
	}
}
