package notification

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// simulation runs one Notifier on a clock of its own, from start.
type simulation struct {
	*State
	spec    drover.NotifierSpec
	now     time.Time
	pending Pending
	ids     int
}

func simulate(kind drover.NotifierType, events ...drover.Event) *simulation {
	return &simulation{State: NewState(start, "100"), spec: drover.NotifierSpec{Type: kind, Events: events}, now: start}
}

// show lets the subjects last for some seconds.
func (s *simulation) show(seconds int, subjects ...*Subject) {
	filter, _ := FilterOf(&s.spec)
	for range seconds {
		s.now = s.now.Add(time.Second)
		newID := func() string { s.ids++; return fmt.Sprint(s.ids) }
		s.pending, _ = s.Advance(Inputs{Filter: filter, Subjects: subjects, Now: s.now, NewID: newID}, s.pending)
	}
}

func (s *simulation) restart(t *testing.T) {
	t.Helper()
	var err error
	s.State, err = Decode("the state", s.Encode())
	if s.pending = nil; err != nil || s.State == nil {
		t.Fatalf("the state does not come back: %v", err)
	}
}

func (s *simulation) events() string {
	var events []string
	for _, m := range s.Outbox {
		events = append(events, string(m.Event)+strings.TrimSuffix(":"+m.Commit, ":"))
	}
	return strings.Join(events, " ")
}

func created(name string, at time.Time) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "shop", Name: name, UID: types.UID(name), Generation: 1, ResourceVersion: "200",
		CreationTimestamp: metav1.NewTime(at),
	}
}

// repoWith returns a GitRepo on 500 clusters, with the status that the server would give it.
func repoWith(commit string, failing, waiting int, notes status.Notes) *Subject {
	deployments := make([]status.Deployment, 500)
	for i := range deployments {
		d := &deployments[i]
		switch d.Cluster, d.State = fmt.Sprintf("shop/c%03d", i), fleet.Ready; {
		case i < failing:
			d.State, d.Failed, d.Message = fleet.ErrApplied, true, "the image is missing"
		case i < failing+waiting:
			d.State = fleet.Pending
		}
	}
	b := &fleet.Bundle{ObjectMeta: created("apps-web", start)}
	status.Bundle(&b.Status, 1, deployments, notes)
	repo := &fleet.GitRepo{ObjectMeta: created("apps", start), Spec: fleet.GitRepoSpec{Repo: "git@example.com:org/apps.git"}}
	repo.Status.Commit, repo.Status.GitJobStatus = commit, "Current"
	status.SetError(&repo.Status.Conditions, fleet.ConditionGitPolling, 1, nil)
	status.Owner(&repo.Status.StatusBase, status.Owned{Generation: 1, Bundles: []*fleet.Bundle{b}})
	// The conditions have the time of the real clock.
	status.Find(repo.Status.Conditions, fleet.ConditionReady).LastTransitionTime = ""
	none := Fleet{Deployments: func(*fleet.Bundle) []*fleet.BundleDeployment { return nil }}
	return none.OfGitRepo(repo, []*fleet.Bundle{b})
}

func TestAFailureThatSpreadsIsOneMessage(t *testing.T) {
	s := simulate(drover.Webhook)
	for failing := 100; failing <= 500; failing += 100 {
		s.show(2, repoWith("a", failing, 500-failing, nil))
	}
	s.show(600, repoWith("a", 500, 0, nil))
	want := "GitRepo shop/apps failed at commit a on 500 clusters (c000, c001, c002, c003, c004 and 495 more): the image is missing"
	if len(s.Outbox) != 1 || s.Outbox[0].Message != want || s.Outbox[0].Repository != "org/apps" {
		t.Errorf("got %+v", s.Outbox)
	}
}

func TestOneChangeOfStateIsOneMessageUnderAnEventThatIsAskedFor(t *testing.T) {
	rolledBack := status.Notes{fleet.ConditionRolledBack: {Reason: "UpdateFailed", Message: "it failed"}}
	story := []*Subject{
		repoWith("a", 0, 0, nil), repoWith("a", 1, 0, nil), repoWith("a", 0, 0, nil),
		repoWith("b", 0, 9, nil), repoWith("b", 0, 1, rolledBack), repoWith("c", 0, 0, nil),
	}
	for want, s := range map[string]*simulation{
		"Failed:a Recovered:a RolledBack:b Recovered:c":            simulate(drover.Slack),
		"Failed:a Failed:b":                                        simulate(drover.Slack, drover.EventFailed),
		"Deployed:a Deployed:c":                                    simulate(drover.Slack, drover.EventDeployed),
		"Deployed:a Failed:a Recovered:a RolledBack:b Recovered:c": simulate(drover.GitHub),
		"Deployed:a Failed:a Deployed:a Failed:b Deployed:c":       simulate(drover.GitLab, drover.EventFailed),
	} {
		for _, subject := range story {
			s.show(20, subject)
			s.restart(t)
		}
		if s.events() != want {
			t.Errorf("%+v: got %q, want %q", s.spec, s.events(), want)
		}
	}
}

func TestDriftIsReportedAgainThoughTheReleaseWasNeverReady(t *testing.T) {
	for _, failing := range []int{0, 1} {
		s := simulate(drover.Webhook, drover.EventDrifted)
		mended, drifted := repoWith("a", failing, 1, nil), repoWith("a", failing, 1, nil)
		drifted.facts[drift] = fact{keys: []string{"Drifted"}, event: drover.EventDrifted}
		for _, subject := range []*Subject{drifted, mended, drifted} {
			s.show(20, subject)
		}
		if s.events() != "Drifted Drifted" {
			t.Errorf("with %d failing: got %q", failing, s.events())
		}
	}
}

func TestFlappingIsDampedAndEndsInTheTruth(t *testing.T) {
	states := []*Subject{repoWith("a", 0, 0, nil), repoWith("a", 3, 0, nil)}
	for seed := range uint64(50) {
		r, s := rand.New(rand.NewPCG(seed, 0)), simulate(drover.Webhook)
		for i := range 100 {
			if s.show(1+r.IntN(25), states[i%2]); r.IntN(10) == 0 {
				s.restart(t)
			}
		}
		last := r.IntN(2)
		s.show(700, states[last])
		atRest := s.Clone()
		s.show(4000, states[last])
		ending := []drover.Event{drover.EventRecovered, drover.EventFailed}[last]
		if len(s.Outbox) > 6 || s.Outbox[len(s.Outbox)-1].Event != ending || !reflect.DeepEqual(atRest, s.State) {
			t.Fatalf("seed %d: 100 changes that end in %s give %q", seed, ending, s.events())
		}
	}
}

func cluster(name string, at time.Time, reachable corev1.ConditionStatus) *Subject {
	c := &fleet.Cluster{ObjectMeta: created(name, at)}
	c.Status.Conditions = []fleet.Condition{{Type: fleet.ConditionReachable, Status: reachable, Message: "no route"}}
	return OfCluster(c)
}

func TestOldStateIsNotReported(t *testing.T) {
	s, earlier := simulate(drover.Webhook), start.Add(-time.Hour)
	s.spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}}
	unselected := cluster("unselected", start, corev1.ConditionFalse)
	s.show(60, unselected)
	s.spec.Selector = nil
	s.show(60, unselected, cluster("old", earlier, corev1.ConditionFalse), cluster("new", start, corev1.ConditionFalse))
	if len(s.Outbox) != 1 || s.Outbox[0].Name != "new" {
		t.Errorf("got %+v", s.Outbox)
	}
	if s.show(1); len(s.Objects) > 0 {
		t.Errorf("objects that are gone are remembered: %v", s.Objects)
	}
}

func TestAHelmChartWhoseCRDDropsTheGeneration(t *testing.T) {
	ready := helmv1.Condition{Type: fleet.ConditionReady, Status: corev1.ConditionTrue}
	unready := helmv1.Condition{Type: fleet.ConditionReady, Status: corev1.ConditionFalse}
	failed := helmv1.Condition{Type: "Failed", Status: corev1.ConditionTrue, Message: "spec.patches is gone"}
	held := helmv1.Condition{Type: "HelmControllerRunning", Status: corev1.ConditionTrue}
	dated := helmv1.Condition{Type: fleet.ConditionReady, Status: corev1.ConditionTrue, ObservedGeneration: 1}
	for name, test := range map[string]struct {
		story [][]helmv1.Condition
		want  string
	}{
		"it fails and recovers":     {[][]helmv1.Condition{{ready}, {unready, failed}, {ready}}, "Failed Recovered"},
		"the CRD goes and returns":  {[][]helmv1.Condition{{dated}, {ready}, {dated}}, "Deployed"},
		"helm-controller serves it": {[][]helmv1.Condition{{failed}, {failed, unready, held}}, ""},
	} {
		s := simulate(drover.Webhook, drover.EventDeployed, drover.EventFailed, drover.EventRecovered)
		for _, conditions := range test.story {
			chart := &helmv1.HelmChart{ObjectMeta: created("web", start)}
			if chart.Status.Conditions = conditions; conditions[0] == dated {
				chart.Status.Revision = 3
			}
			s.show(20, OfHelmChart(chart))
		}
		if s.events() != test.want {
			t.Errorf("%s: got %q, want %q", name, s.events(), test.want)
		}
	}
}

func TestAThousandUnreachableClustersAreAFewMessages(t *testing.T) {
	s := simulate(drover.Webhook)
	var all []*Subject
	for i := range 1000 {
		all = append(all, cluster(fmt.Sprint(i), start, corev1.ConditionFalse))
	}
	s.show(5, all...)
	if last := s.Outbox[len(s.Outbox)-1]; len(s.Outbox) != foldAfter || last.ClusterCount != 1001-foldAfter {
		t.Errorf("%d messages, of which the last is %+v", len(s.Outbox), last)
	}
}

func TestOutboxIsBoundedAndKeepsEachObjectInOrder(t *testing.T) {
	s := NewState(start, "1")
	for i := range MaxOutbox + 2 {
		s.enqueue(Message{ID: fmt.Sprint(i), Name: fmt.Sprint(i % 2)})
	}
	s.Delivered("4")
	if s.Dropped != 3 || len(s.Outbox) != MaxOutbox-2 || s.Outbox[0].ID != "3" || s.Outbox[1].ID != "5" {
		t.Errorf("%d dropped and %d left, from %+v", s.Dropped, len(s.Outbox), s.Outbox[:2])
	}
	if _, err := Decode("it", map[string][]byte{keyPrefix + "v2": nil}); err == nil {
		t.Error("a newer format is not refused")
	}
}

func TestAnInvalidSelectorAlwaysGetsTheSameMessage(t *testing.T) {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"a": "not valid", "b": "nor this", "c": "nor that"}}
	for range 100 {
		_, err := FilterOf(&drover.NotifierSpec{Selector: selector})
		if err == nil || !strings.Contains(err.Error(), "not valid") {
			t.Fatalf("the first label is not the one that is named: %v", err)
		}
	}
}
