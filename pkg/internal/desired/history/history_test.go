package history

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	parsed := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestChangesNameKeysAndNoValues(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{"helm: {version: '1'}", "{helm: {version: '1'}, valuesHash: x, contentsId: z}", ""},
		{"helm: {version: '1'}", "helm: {version: '2', atomic: true}", "Added Option helm.atomic; Changed Option helm.version"},
		{"{}", "helm: {values: {db: {user: hush}}}", "Added Value db.user"},
		{"helm: {values: {a: [1], b: {c: 1}, d: null}}", "helm: {values: {a: [2], b: hush}}", "Changed Value a; Changed Value b; Removed Value d"},
		{"targets: [{name: a}, {name: b}]", "targets: [{name: a, helm: {values: {x: hush}}}, {name: c}]", "Added Value a:x; Removed Option b:; Added Option c:"},
		{"targets: [{name: a}, {name: b}]", "targets: [{name: b}, {name: a}]", "Changed Option targets"},
	} {
		var got []string
		for _, change := range SpecChanges(parse[fleet.BundleSpec](t, c.before), parse[fleet.BundleSpec](t, c.after)) {
			got = append(got, fmt.Sprintf("%s %s %s", change.Action, change.Kind, strings.TrimPrefix(change.Target+":"+change.Path, ":")))
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("from %s to %s: got %q, want %q", c.before, c.after, got, c.want)
		}
	}
}

func TestAnEntryListsBundlesFirstAndCountsTheRest(t *testing.T) {
	changes := slices.Repeat([]Change{changeAt([]string{strings.Repeat("x", 1000)}, fleet.ChangeAdded)}, 30)
	var e Entry
	e.List(append(changes, Change{HistoryChange: fleet.HistoryChange{Kind: fleet.ChangeOfBundle}}))
	if len(e.Changes) != 20 || e.MoreChanges != 11 || e.Changes[0].Kind != fleet.ChangeOfBundle || len(e.Changes[1].Path) > maxPath {
		t.Errorf("got %+v", e)
	}
}

func TestIndexKeepsTheLastEntries(t *testing.T) {
	x := &Index{}
	for i := range 12 {
		x = x.With(Entry{Source: fmt.Sprint(i), Incomplete: i == 11, HistoryEntry: fleet.HistoryEntry{Outcome: fleet.OutcomeProgressing}}, nil)
	}
	// A build that is completed later is the same change.
	x = x.With(Entry{Source: "11", HistoryEntry: fleet.HistoryEntry{Outcome: fleet.OutcomeProgressing}}, nil)
	if len(x.Entries) != Length || x.Entries[0].Number != 3 || x.Latest().Number != 12 || x.Latest().Incomplete {
		t.Errorf("got %+v", x.Entries)
	}
	x = x.WithOutcomes([]fleet.HistoryEntry{
		{Number: 9, Outcome: fleet.OutcomeReady, Time: metav1.Now()}, // of an earlier history
		{Number: 10, Outcome: fleet.OutcomeReady},
		{Number: 11, Outcome: fleet.OutcomeProgressing}, // older than the index
	})
	got := []fleet.HistoryOutcome{x.Find(9).Outcome, x.Find(10).Outcome, x.Find(11).Outcome}
	if want := []fleet.HistoryOutcome{fleet.OutcomeSuperseded, fleet.OutcomeReady, fleet.OutcomeSuperseded}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for request, valid := range map[string]bool{
		"to=3,from=12": true, "to=2,from=12": false, "to=3,from=13": false, "to=12,from=12": false, "to=3,from=12,x": false, "3": false,
	} {
		if _, _, err := x.Resolve(request); (err == nil) != valid {
			t.Errorf("%s gives %v", request, err)
		}
	}
}

func TestStoredFormats(t *testing.T) {
	snapshot := Snapshot{Spec: *parse[fleet.BundleSpec](t, "helm: {values: {a: 9007199254740993}}"), SecretFiles: []byte("files")}
	secret := &corev1.Secret{Type: fleet.SecretTypeHistory, Data: snapshot.Data()}
	read, err := ReadSnapshot(secret)
	if err != nil || string(read.Spec.Helm.Values.Raw) != `{"a":9007199254740993}` || string(read.SecretFiles) != "files" {
		t.Errorf("got %+v, %v", read, err)
	}
	if (&Index{Key: "a"}).Digest("b", snapshot, nil) == (&Index{Key: "b"}).Digest("b", snapshot, nil) {
		t.Error("a snapshot's digest does not depend on the key")
	}
	secret.Data = map[string][]byte{"drover.history.v2": nil}
	if _, err := ReadIndex(secret); !errors.As(err, new(*fault.FormatError)) {
		t.Errorf("a newer format gives %v", err)
	}
	secret.Data = map[string][]byte{"drover.history.v1": []byte("hush")}
	if _, err := ReadIndex(secret); !fault.IsPermanent(err) || strings.Contains(err.Error(), "hush") {
		t.Errorf("damage gives %v", err)
	}
}

func TestOutcomeFollowsTheBundles(t *testing.T) {
	const ready = "{summary: {ready: 1, desiredReady: 1}, conditions: [{type: Ready, status: 'True'}]}"
	for status, want := range map[string]fleet.HistoryOutcome{
		ready: fleet.OutcomeReady,
		"{}":  "",
		"{conditions: [{type: Ready, status: 'True', observedGeneration: 7}]}":                         "",
		"{conditions: [{type: Ready, status: 'True'}]}":                                                fleet.OutcomeNoClusters,
		"{summary: {desiredReady: 1}, conditions: [{type: Ready, status: 'False'}]}":                   fleet.OutcomeProgressing,
		"{summary: {desiredReady: 1}, conditions: [{type: Ready, status: 'False', reason: Error}]}":    fleet.OutcomeFailed,
		"{conditions: [{type: Ready, status: 'False'}, {type: RolledBack, status: 'True'}]}":           fleet.OutcomeRolledBack,
		"{conditions: [{type: Ready, status: 'True'}], observedRollback: 'to=1,from=2', summary: {} }": "",
	} {
		if got := OutcomeOf(&fleet.Bundle{Status: *parse[fleet.BundleStatus](t, status)}); got != want {
			t.Errorf("%s gives %q, want %q", status, got, want)
		}
	}
	var e Entry
	for i, step := range [][2]fleet.HistoryOutcome{
		{fleet.OutcomeFailed, fleet.OutcomeFailed}, {"", fleet.OutcomeFailed}, {fleet.OutcomeReady, fleet.OutcomeReady},
		{fleet.OutcomeFailed, fleet.OutcomeReady}, {fleet.OutcomeRolledBack, fleet.OutcomeRolledBack},
	} {
		if e.Follow(step[0]); e.Outcome != step[1] {
			t.Errorf("step %d gives %q, want %q", i, e.Outcome, step[1])
		}
	}
}

func TestManagerOwnsWhatChanged(t *testing.T) {
	entry := func(name string, second int64, fields string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{
			Manager: name, Time: new(metav1.NewTime(time.Unix(second, 0))), FieldsV1: &metav1.FieldsV1{Raw: []byte(fields)},
		}
	}
	managed := []metav1.ManagedFieldsEntry{
		entry("ci", 1, `{"f:spec":{"f:helm":{".":{},"f:values":{}}}}`),
		entry("edit", 2, `{"f:spec":{"f:helm":{"f:version":{}}}}`),
		entry("pause", 3, `{"f:spec":{"f:paused":{}}}`),
		entry("drover", 4, `{"f:status":{}}`),
	}
	for want, change := range map[string]Change{
		"ci":   changeAt([]string{"helm", "values", "a"}, fleet.ChangeChanged),
		"edit": changeAt([]string{"helm", "values", "a"}, fleet.ChangeRemoved),
	} {
		if got := Manager(managed, []Change{change}); got == nil || got.Manager != want {
			t.Errorf("%+v gives %+v, want %s", change, got, want)
		}
	}
}

func TestRestoredSpecIsNoReadierToDelete(t *testing.T) {
	earlier := parse[fleet.BundleSpec](t, "{deleteNamespace: true, helm: {repo: a, version: '1'}, helmOpOptions: {helmOpSecretName: old}}")
	for repo, login := range map[string]string{"a": "new", "b": "old"} {
		got := Restored(earlier, parse[fleet.BundleSpec](t,
			"{keepResources: true, rolloutStrategy: {maxUnavailable: 1}, helmOpOptions: {helmOpSecretName: new}, helm: {repo: "+repo+"}}"))
		if got.DeleteNamespace || !got.KeepResources || got.RolloutStrategy == nil || got.Helm.Version != "1" ||
			got.HelmOpOptions.SecretName != login {
			t.Errorf("with the repository %s: got %+v", repo, got)
		}
	}
}
