package rotation

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
)

func TestContentSurvivesItsSecret(t *testing.T) {
	key := []byte("key")
	for _, source := range []desired.Object{
		&corev1.Secret{Type: corev1.SecretTypeTLS, Immutable: new(true), Data: map[string][]byte{"a": {0xff}}},
		&corev1.ConfigMap{
			Immutable: new(false), Data: map[string]string{"a": "1"}, BinaryData: map[string][]byte{"b": {'2'}},
		},
	} {
		content := ContentOf(source)
		version := content.Version(key)
		secret := ContentSecret("ns", drover.RotationSource{}, version, content)
		read, intact := ReadContent(secret, key, version)
		if !intact || !equality.Semantic.DeepEqual(read.In(source), source) {
			t.Errorf("%v comes back as %v", source, read.In(source))
		}
		if version == content.Version([]byte("another")) {
			t.Error("the version does not depend on the key")
		}
		if desired.CheckCopyable(secret, false) == nil {
			t.Error("a content may be copied")
		}
		secret.Data = map[string][]byte{"a": []byte("edited")}
		if _, intact := ReadContent(secret, key, version); intact {
			t.Error("an edit goes unnoticed")
		}
	}
}

func TestBeginKeepsWhatIsStaged(t *testing.T) {
	content := func(user, password string) Content {
		return Content{Data: map[string][]byte{"user": []byte(user), "password": []byte(password)}}
	}
	only := func(key, value string) Content { return Content{Data: map[string][]byte{key: []byte(value)}} }
	source := content("me", "new")
	state, contents := Begin(&drover.Rotation{}, []byte("key"), source, []Staged{
		{ClusterNamespace: "behind", Content: only("password", "old")},
		{ClusterNamespace: "unaffected", Content: only("user", "me")},
		{ClusterNamespace: "ahead", Content: source, Whole: true},
	})
	old := content("me", "old")
	for namespace, want := range map[string]Content{"behind": old, "unaffected": old, "ahead": content("me", "new")} {
		if got := contents[state.VersionFor(namespace)]; !got.Equal(want) {
			t.Errorf("%s gets %s, want %s", namespace, got.Data, want.Data)
		}
	}
	if !contents[state.Complete].Equal(old) {
		t.Errorf("the way back is %s", contents[state.Complete].Data)
	}
}
