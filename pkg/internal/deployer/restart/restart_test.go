package restart

import (
	"errors"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
)

var db = copies.ID{Kind: "Secret", Name: "db"}

const usesDB = "{containers: [{envFrom: [{secretRef: {name: db}}]}]}"

// workload returns ns/web with a pod spec, and with further fields of its own spec and its status.
func workload(t *testing.T, kind, pod, spec, status string) *unstructured.Unstructured {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("{apiVersion: apps/v1, kind: " + kind +
		", metadata: {name: web, namespace: ns, generation: 2}, status: {" + status + "}" +
		", spec: {template: {metadata: {annotations: null}, spec: " + pod + "}, " + spec + "}}"))
	obj := &unstructured.Unstructured{}
	if err := errors.Join(err, obj.UnmarshalJSON(data)); err != nil {
		t.Fatal(err)
	}
	return obj
}

// planWith returns a plan in which the Secret db has the given content.
func planWith(digest string, edits ...func(*Plan)) Plan {
	p := Plan{
		Copies: []copies.Copy{{ID: db, Namespace: "ns", Digest: digest, Version: "v-" + digest}},
		all:    true, key: []byte("key"), now: "at-" + digest,
	}
	for _, edit := range edits {
		edit(&p)
	}
	return p
}

func TestUsers(t *testing.T) {
	for pod, want := range map[string]bool{
		usesDB: true,
		"{containers: [{env: [{name: a}, {valueFrom: {secretKeyRef: {name: db}}}]}]}":    true,
		"{initContainers: [{envFrom: [{secretRef: {name: db}}]}]}":                       true,
		"{volumes: [{secret: {secretName: db}}]}":                                        true,
		"{volumes: [{projected: {sources: [{downwardAPI: {}}, {secret: {name: db}}]}}]}": true,
		"{volumes: [{csi: {nodePublishSecretRef: {name: db}}}]}":                         true,
		"{imagePullSecrets: [{name: db}]}":                                               false,
		"{volumes: [{configMap: {name: db}}, {secret: {secretName: other}}]}":            false,
		"{containers: [{envFrom: [{configMapRef: {name: db}}]}]}":                        false,
		"null": false,
	} {
		for kind, restartable := range map[string]bool{"StatefulSet": true, "DaemonSet": true, "ReplicaSet": false} {
			objects := []*unstructured.Unstructured{workload(t, kind, pod, "", "")}
			if got := len(Users(objects, "ns", db)) == 1; got != (want && restartable) {
				t.Errorf("%s with %s: uses the Secret: %t", kind, pod, got)
			}
			if len(Users(objects, "other", db)) > 0 {
				t.Errorf("%s with %s uses a Secret of another namespace", kind, pod)
			}
		}
	}
}

func TestAmendRestartsOnlyForNewContent(t *testing.T) {
	unlabelled := workload(t, "Deployment", usesDB, "", "")
	installed, restarted := unlabelled.DeepCopy(), unlabelled.DeepCopy()
	planWith("a").Amend(installed, nil)
	planWith("b").Amend(restarted, installed)
	for key, value := range installed.GetLabels() {
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); problems != nil {
			t.Errorf("label %s=%s: %v", key, value, problems)
		}
	}
	off := func(p *Plan) { p.all = false }
	for name, c := range map[string]struct {
		plan     Plan
		live     *unstructured.Unstructured
		want     string
		labelled bool
	}{
		"a first install": {planWith("a"), nil, "", true},
		"turning it on":   {planWith("a"), unlabelled, "", true},
		"turning it on with a change": {
			planWith("b", func(p *Plan) { p.seen = map[place]string{{"ns", db}: "a"} }), unlabelled, "at-b", true,
		},
		"the same content":      {planWith("a"), installed, "", true},
		"new content":           {planWith("b"), installed, "at-b", true},
		"the next upgrade":      {planWith("b", func(p *Plan) { p.now = "later" }), restarted, "at-b", true},
		"the way back":          {planWith("a"), restarted, "at-a", true},
		"turning it off":        {planWith("c", off), restarted, "at-b", false},
		"a Rotation's own wish": {planWith("c", off, func(p *Plan) { p.Copies[0].Restart = true }), restarted, "at-c", true},
		"a misspelt annotation": {planWith("c", off, func(p *Plan) { p.Invalid = errors.New("") }), restarted, "at-b", true},
		"another key":           {planWith("a", func(p *Plan) { p.key = []byte("new") }), installed, "", true},
		"an unwritten copy":     {planWith("b", func(p *Plan) { p.Copies[0].Stale = true }), installed, "", true},
		"an unknown copy":       {Plan{}, installed, "", true},
	} {
		want := unlabelled.DeepCopy()
		c.plan.Amend(want, c.live)
		if got, labelled := restartTime(want), len(ownLabels(want)) == 1; got != c.want || labelled != c.labelled {
			t.Errorf("%s: restarted at %q with the labels %v, want %q", name, got, want.GetLabels(), c.want)
		}
	}
}

func TestRestartWaitsForFurtherChanges(t *testing.T) {
	var r Restarter
	start := time.Now()
	for _, step := range []struct {
		digest   string
		at, want int
	}{{"a", 0, 2}, {"a", 1, 1}, {"b", 1, 2}, {"b", 3, 0}, {"c", 9, 1}, {"d", 10, 0}} {
		now := start.Add(time.Duration(step.at) * time.Second)
		if got := r.delay(planWith(step.digest), now); got != time.Duration(step.want)*time.Second {
			t.Errorf("%+v: waits for %s", step, got)
		}
	}
}

func TestProgress(t *testing.T) {
	const current, outdated = "observedGeneration: 2, replicas: 2, updatedReplicas: 2", "observedGeneration: 2, replicas: 2"
	notReady := func(kind string, failed bool) []fleet.NonReadyStatus {
		return []fleet.NonReadyStatus{{
			ResourceKey: fleet.ResourceKey{Kind: kind, Namespace: "ns", Name: "web"},
			Summary:     fleet.ObjectSummary{Error: failed},
		}}
	}
	failedWith := func(err error) map[string]error { return map[string]error{"Deployment ns/web": err} }
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "web", errors.New("no"))
	for name, c := range map[string]struct {
		startedWith, kind, spec, status string
		release                         Release
		// want is how far the version has come, and what the message holds.
		want string
	}{
		"rolled out":      {"b", "Deployment", "", current, Release{}, "ready: "},
		"no replicas":     {"b", "Deployment", "paused: true", "observedGeneration: 2", Release{}, "ready: "},
		"not restarted":   {"a", "Deployment", "", current, Release{}, "waiting: ns/web is about to be restarted"},
		"refused":         {"a", "Deployment", "", current, Release{Failed: failedWith(forbidden)}, "failed: forbidden"},
		"an outage":       {"a", "Deployment", "", current, Release{Failed: failedWith(errors.New("EOF"))}, "waiting: EOF"},
		"rolling":         {"b", "Deployment", "", outdated, Release{NotReady: notReady("Deployment", false)}, "applied: ns/web"},
		"failed":          {"b", "Deployment", "", outdated, Release{NotReady: notReady("Deployment", true)}, "failed: ns/web"},
		"an old failure":  {"b", "Deployment", "", "", Release{NotReady: notReady("Deployment", true)}, "applied: ns/web"},
		"another object":  {"b", "Deployment", "", current, Release{NotReady: notReady("Job", true)}, "ready: "},
		"with valuesFrom": {"b", "Deployment", "", current, Release{NotReady: notReady("Job", true), Rendered: true}, "failed: Job"},
		"paused":          {"b", "Deployment", "paused: true", outdated, Release{}, "applied: paused"},
		"OnDelete":        {"b", "StatefulSet", "updateStrategy: {type: OnDelete}", outdated, Release{}, "applied: OnDelete"},
		"pods deleted":    {"b", "StatefulSet", "updateStrategy: {type: OnDelete}", current, Release{}, "ready: "},
		"a partition": {
			"b", "StatefulSet", "updateStrategy: {rollingUpdate: {partition: 1}}", outdated, Release{}, "applied: partition",
		},
	} {
		live, p := workload(t, c.kind, usesDB, c.spec, c.status), planWith("b")
		planWith(c.startedWith).Amend(live, nil)
		c.release.Workloads = []*unstructured.Unstructured{live}
		got, stage := p.Progress(p.Copies[0], c.release), "waiting"
		switch {
		case got.ReadyVersion == "v-b":
			stage = "ready"
		case got.Failure != "":
			stage = "failed"
		case got.AppliedVersion == "v-b":
			stage = "applied"
		}
		wantStage, text, _ := strings.Cut(c.want, ": ")
		if got.Version != "v-b" || stage != wantStage || !strings.Contains(got.Waiting+got.Failure, text) {
			t.Errorf("%s: %+v, want %s", name, got, c.want)
		}
	}
}

func TestChangeWhileTheDeployerWasAwayCounts(t *testing.T) {
	bd := &fleet.BundleDeployment{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{fleet.AnnotationRestartOnChange: "true"}},
	}
	inPlace := []copies.Copy{{ID: db, Namespace: "ns", Digest: "new", FirstDigest: "old"}}
	// A deployment that did not hold the copy before has not run with its old content.
	for want, held := range [][]fleet.HeldCopy{nil, {{Kind: "Secret", Namespace: "ns", Name: "db"}}} {
		bd.Status.Copies = held
		p, err := new(Restarter).Plan(bd, inPlace, func() ([]byte, error) { return []byte("key"), nil })
		if got := p.marksFor(workload(t, "Deployment", usesDB, "", ""), nil).changed; err != nil || len(got) != want {
			t.Errorf("holding %v: restarts for %v (%v)", held, got, err)
		}
	}
}
