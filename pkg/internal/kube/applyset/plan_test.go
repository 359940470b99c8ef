package applyset

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func secret(data string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "login", Labels: map[string]string{"team": "a"}},
		Data:       map[string][]byte{"password": []byte(data)},
	}
}

func deployment(values string) *fleet.BundleDeployment {
	bd := &fleet.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "web"}}
	bd.Spec.Options.Helm = &fleet.HelmOptions{Values: &apiextensionsv1.JSON{Raw: []byte(values)}}
	return bd
}

func edited[T Object](obj T, edit func(T)) T {
	edit(obj)
	return obj
}

// decide returns "write", "prune" or "" for a set of at most one object.
func decide(t *testing.T, c *Client, live Object, members ...Member) string {
	t.Helper()
	objects := map[Key]Object{}
	if live != nil {
		objects[KeyOf(live)] = live
	}
	_, declared, err := c.index(members)
	if err != nil {
		t.Fatal(err)
	}
	p, err := c.plan(testSet.marks(), nil, objects, declared)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Repeat("write", len(p.write)) + strings.Repeat("prune", len(p.prune))
}

func TestPlan(t *testing.T) {
	live := func(edit func(*corev1.Secret)) Object { return edited(stored(secret("a")), edit) }
	declared := []Member{{Object: secret("a")}}
	// One client serves all cases, so that a plan that is remembered for too long shows.
	client := cachedClient(t)
	for _, c := range []struct {
		name    string
		live    Object
		members []Member
		want    string
	}{
		{"missing", nil, declared, "write"},
		{"in sync", stored(secret("a")), declared, ""},
		{"other data", stored(secret("b")), declared, "write"},
		{"not declared", stored(secret("a")), nil, "prune"},
		{"held", stored(secret("b")), []Member{{Object: secret("a"), Hold: true}}, ""},
		{"held and missing", nil, []Member{{Object: secret("a"), Hold: true}}, ""},
		{"another's label", live(func(s *corev1.Secret) { s.Labels["other"] = "x" }), declared, ""},
		{"another's finalizer", live(func(s *corev1.Secret) { s.Finalizers = []string{"other"} }), declared, ""},
		{"a declared label is gone", live(func(s *corev1.Secret) { delete(s.Labels, "team") }), declared, "write"},
		{"a data key was added", live(func(s *corev1.Secret) { s.Data["other"] = nil }), declared, "write"},
		{"being deleted", live(func(s *corev1.Secret) { s.DeletionTimestamp = new(metav1.Now()) }), declared, "write"},
		{
			"a label left the declaration", stored(secret("a")),
			[]Member{{Object: edited(secret("a"), func(s *corev1.Secret) { s.Labels = nil })}}, "write",
		},
		{"empty and nil bytes", live(func(s *corev1.Secret) { s.Data["password"] = nil }), []Member{{Object: secret("")}}, ""},
		{"JSON in another order", stored(deployment(`{"a":1,"b":2}`)), []Member{{Object: deployment(`{"b": 2, "a": 1}`)}}, ""},
		{"other JSON", stored(deployment(`{"a":1}`)), []Member{{Object: deployment(`{"a":"1"}`)}}, "write"},
	} {
		for range 2 {
			if got := decide(t, client, c.live, c.members...); got != c.want {
				t.Errorf("%s: got %q, want %q", c.name, got, c.want)
			}
		}
	}
}

func TestWranglerLogsNoSecretData(t *testing.T) {
	var log bytes.Buffer
	defer logrus.SetOutput(logrus.StandardLogger().Out)
	defer logrus.SetLevel(logrus.GetLevel())
	logrus.SetOutput(&log)
	logrus.SetLevel(logrus.DebugLevel)

	decide(t, cachedClient(t), stored(secret("old-password")), Member{Object: secret("new-password")})
	if !strings.Contains(log.String(), annotationDigest) {
		t.Fatalf("Wrangler logged no patch: %s", &log)
	}
	for _, data := range []string{"old-password", "new-password"} {
		if strings.Contains(log.String(), data) || strings.Contains(log.String(), base64.StdEncoding.EncodeToString([]byte(data))) {
			t.Errorf("the log holds %s: %s", data, &log)
		}
	}
}

func TestMembersAreWrittenAfterTheirPrerequisites(t *testing.T) {
	members, _ := wideSet(6 * batchSize)
	slices.Reverse(members)
	keys, declared, err := cachedClient(t).index(members)
	if err != nil {
		t.Fatal(err)
	}
	stepOf := map[Key]int{}
	for i, step := range inSteps(keys, declared) {
		for _, key := range step {
			stepOf[key] = i
		}
	}
	if len(stepOf) != len(keys) {
		t.Fatalf("%d of %d members are written", len(stepOf), len(keys))
	}
	for key, member := range declared {
		for _, before := range member.After {
			if stepOf[before] != stepOf[key]-1 {
				t.Errorf("%s is in step %d, and %s in step %d", before, stepOf[before], key, stepOf[key])
			}
		}
	}
}
